# fuzz_NAME.c is one libFuzzer program, with its first inputs in seeds/NAME:
#   CC=clang cmake -B build/fuzz -DPROFD_TESTS=ON -DPROFD_SANITIZE=fuzzer-no-link,address,undefined
#   cmake --build build/fuzz -t fuzz_import && mkdir -p build/fuzz/corpus
#   build/fuzz/bin/fuzz_import -max_total_time=60 build/fuzz/corpus tests/fuzz/seeds/import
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

profd_fuzzer(import trace)
