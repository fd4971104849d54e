add_subdirectory(protocol)

profd_folder_library(daemon protocol shm trace exporters)
add_executable(profd main.c)
target_link_libraries(profd PRIVATE daemon)
