file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(client SHARED ${sources})
target_include_directories(client PUBLIC include)
target_link_libraries(client PRIVATE shm Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: the library's thread and thread-exit hooks must outlive a dlclose.
target_link_options(client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libprofd.map LINKER:-z,nodelete LINKER:-z,now)
set_target_properties(client PROPERTIES
  OUTPUT_NAME profd SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libprofd.map)
add_subdirectory(cuda)
