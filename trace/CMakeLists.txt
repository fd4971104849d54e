profd_folder_library(trace common PkgConfig::ZSTD PkgConfig::XXHASH)
