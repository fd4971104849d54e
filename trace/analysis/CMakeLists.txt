profd_folder_library(analysis trace m)
