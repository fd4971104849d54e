# GCC clears a structure of a few hundred bytes with an instruction that takes longer than memset() does. The
# passes clear one for each event.
check_c_compiler_flag(-mstringop-strategy=libcall PROFD_CLEARS_BY_CALL)
if(PROFD_CLEARS_BY_CALL)
  add_compile_options(-mstringop-strategy=libcall)
endif()

# From the bottom up: each folder uses only those before it.
add_subdirectory(table)
add_subdirectory(graph)
add_subdirectory(measure)
add_subdirectory(align)
add_subdirectory(runs)
add_subdirectory(ledger)
add_subdirectory(views)
add_subdirectory(grid)
add_subdirectory(findings)
add_subdirectory(diff)

# What a program links to analyse traces.
add_library(analysis INTERFACE)
target_link_libraries(analysis INTERFACE
  analysis_table analysis_measure analysis_align analysis_runs analysis_views analysis_findings analysis_diff)
