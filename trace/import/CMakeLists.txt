# The importer is part of the trace library, whose reader calls it.
file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(trace PRIVATE ${sources})

profd_require(INFLATER zlib1g-dev libisal zlib)
target_link_libraries(trace PRIVATE PkgConfig::INFLATER)
if(INFLATER_MODULE_NAME STREQUAL "libisal")
  target_compile_definitions(trace PRIVATE PROFD_HAVE_ISAL)
endif()

# What tests/unit/import links. It writes its gzip with zlib, whichever library reads it.
if(PROFD_TESTS)
  add_library(import INTERFACE)
  target_link_libraries(import INTERFACE exporters z)
endif()
