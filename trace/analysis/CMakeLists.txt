profd_folder_library(analysis trace m)
file(GLOB findings CONFIGURE_DEPENDS findings/*.c)
target_sources(analysis PRIVATE ${findings})
