# Installs the file `unit`, with its commands pointing into the prefix.
get_filename_component(programs "${CMAKE_INSTALL_PREFIX}/bin" ABSOLUTE)
if(CPACK_PACKAGING_INSTALL_PREFIX) # cpack's prefix is its staging folder
  set(programs ${CPACK_PACKAGING_INSTALL_PREFIX}/bin)
endif()
string(REPLACE "%" "%%" programs "${programs}")
file(READ "${unit}" text)
if(programs MATCHES " ")
  string(REGEX REPLACE "=/usr/bin/([a-z-]+)" "=\"/usr/bin/\\1\"" text "${text}")
endif()
string(REPLACE "/usr/bin/" "${programs}/" text "${text}")

set(folder "${CMAKE_INSTALL_PREFIX}/lib/systemd/system")
file(INSTALL "${unit}" DESTINATION "${folder}")
file(WRITE "$ENV{DESTDIR}${folder}/profd.service" "${text}")
