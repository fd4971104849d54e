add_subdirectory(protocol)

pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
profd_folder_library(daemon protocol shm trace exporters PkgConfig::INIH)
add_executable(profd main.c)
target_link_libraries(profd PRIVATE daemon)
