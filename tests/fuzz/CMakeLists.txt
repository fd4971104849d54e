# fuzz_NAME.c is one libFuzzer program, with its first inputs in seeds/NAME. `make fuzz` runs them.
# Other builds only compile them, so that they stay correct.
function(profd_fuzzer name)
  if(PROFD_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT fuzz_${name}.c)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
endfunction()

profd_fuzzer(import analysis)
