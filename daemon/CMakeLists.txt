add_subdirectory(protocol)

profd_require(INIH libinih-dev inih)
profd_folder_library(daemon protocol shm trace exporters PkgConfig::INIH)
add_executable(profd main.c)
target_link_libraries(profd PRIVATE daemon)
