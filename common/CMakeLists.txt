profd_folder_library(common PkgConfig::URING PkgConfig::MSGPACK Threads::Threads m)
