# Run by cpack on the installed tree: adds what Debian expects beyond `cmake --install`.
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(usr ${root}/usr)

file(COPY ${usr}/share/profd/profd.conf DESTINATION ${root}/etc/profd)
file(RENAME ${usr}/share/doc/profd/LICENSE ${usr}/share/doc/profd/copyright)

if(EXISTS ${usr}/lib/profd/python)
  file(COPY ${CMAKE_CURRENT_LIST_DIR}/../../libclient/python/boot/profd.pth DESTINATION ${usr}/lib/python3/dist-packages)
  file(CREATE_LINK ../../profd/python/profd ${usr}/lib/python3/dist-packages/profd SYMBOLIC)
endif()

if(EXISTS ${usr}/share/man)
  file(RENAME ${usr}/share/zsh/site-functions ${usr}/share/zsh/vendor-completions)
  execute_process(COMMAND gzip -9nr ${usr}/share/man COMMAND_ERROR_IS_FATAL ANY)
endif()

# Whatever the umask of whoever built it.
execute_process(COMMAND chmod -R u+w,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
