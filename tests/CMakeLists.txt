add_subdirectory(unit)
add_subdirectory(fuzz)
