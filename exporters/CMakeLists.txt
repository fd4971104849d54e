# ISA-L compresses several times as fast as zlib, but not every system has it.
pkg_check_modules(ISAL IMPORTED_TARGET libisal)
profd_require(ZLIB zlib1g-dev zlib)

profd_folder_library(exporters trace analysis)
file(GLOB formats CONFIGURE_DEPENDS formats/*.c)
target_sources(exporters PRIVATE ${formats})
if(ISAL_FOUND)
  target_compile_definitions(exporters PRIVATE HAVE_ISAL)
  target_link_libraries(exporters PRIVATE PkgConfig::ISAL)
else()
  message(STATUS "ISA-L not found: gzip output uses zlib, which is slower")
  target_link_libraries(exporters PRIVATE PkgConfig::ZLIB)
endif()
