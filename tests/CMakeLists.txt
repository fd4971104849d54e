# What `make test` builds with each sanitizer.
add_custom_target(sanitized)
add_dependencies(sanitized profd profctl profd-transfer)

add_subdirectory(unit)
add_subdirectory(rigs/faults)
add_subdirectory(fuzz)
add_subdirectory(rigs/traces)
add_subdirectory(rigs/cluster)
if(PROFD_CUDA_VERSION GREATER_EQUAL 13000)
  add_subdirectory(rigs/cuda)
endif()
add_subdirectory(gpu)
add_subdirectory(rigs/jobs)
