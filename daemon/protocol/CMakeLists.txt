profd_folder_library(protocol common shm)
