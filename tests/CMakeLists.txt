# What `make test` builds with each sanitizer.
add_custom_target(sanitized)
add_dependencies(sanitized profctl)

add_subdirectory(unit)
add_subdirectory(fuzz)
add_subdirectory(rigs/traces)
