file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(client SHARED ${sources})
target_include_directories(client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE packer)
target_link_libraries(client PRIVATE shm Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: the library's thread and thread-exit hooks must outlive a dlclose.
target_link_options(client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libprofd.map LINKER:-z,nodelete LINKER:-z,now)
set_target_properties(client PROPERTIES
  OUTPUT_NAME profd SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libprofd.map)
add_subdirectory(cuda)

if(SKBUILD)
  return() # python/ lays out the wheel
endif()
set_target_properties(client PROPERTIES EXPORT_NAME profd)
install(TARGETS client EXPORT profd DESTINATION lib INCLUDES DESTINATION include)
install(FILES include/profd.h DESTINATION include)
if(TARGET cuda_module)
  install(TARGETS cuda_module DESTINATION lib)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(profd-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT profd NAMESPACE profd:: FILE profd-config.cmake DESTINATION lib/cmake/profd)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/profd-config-version.cmake DESTINATION lib/cmake/profd)
configure_file(profd.pc.in profd.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/profd.pc DESTINATION lib/pkgconfig)
