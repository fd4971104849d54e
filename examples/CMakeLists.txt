# Each C file is one program in build/examples. Only `make demo` and the tests build them.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE client Threads::Threads m)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} EXCLUDE_FROM_ALL $<NOT:$<BOOL:${PROFD_TESTS}>>)
endforeach()

add_library(acme MODULE vendor_collector.c)
target_link_libraries(acme PRIVATE client Threads::Threads)
set_target_properties(acme PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} EXCLUDE_FROM_ALL $<NOT:$<BOOL:${PROFD_TESTS}>>)
