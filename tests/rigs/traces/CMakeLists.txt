add_executable(make_trace make_trace.c)
target_include_directories(make_trace PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
target_link_libraries(make_trace PRIVATE trace)
set_target_properties(make_trace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/rigs)
