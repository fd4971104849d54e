profd_folder_library(common PkgConfig::URING PkgConfig::MSGPACK PkgConfig::XXHASH Threads::Threads m)
