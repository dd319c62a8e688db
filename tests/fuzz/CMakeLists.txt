# libFuzzer targets, for a clang build with -fsanitize=fuzzer-no-link.

set(MIXPREC_FUZZ_BUDGET -runs=5000 CACHE STRING "libFuzzer's flag for how long each test runs")

foreach(input policy setting npy safetensors gguf)
  set(target ${input}_fuzzer)
  add_executable(${target} ${target}.cc)
  target_link_libraries(${target} PRIVATE mixprec::analysis)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  mixprec_test_target(${target})
  set(found ${CMAKE_CURRENT_BINARY_DIR}/corpus/${input})
  file(MAKE_DIRECTORY ${found})
  set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${input})
  if(input STREQUAL "policy")
    list(APPEND seeds ${PROJECT_SOURCE_DIR}/examples/policies ${PROJECT_SOURCE_DIR}/tests/data/v1)
  endif()
  add_test(NAME fuzz.${input} COMMAND ${target} -seed=1 ${MIXPREC_FUZZ_BUDGET} -max_len=4096
           -timeout=10 -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict ${found} ${seeds})
  set_tests_properties(fuzz.${input} PROPERTIES LABELS fuzz)
endforeach()
set(cli ${PROJECT_SOURCE_DIR}/src/cli)
target_sources(npy_fuzzer PRIVATE ${cli}/matrix_file.cc ${cli}/npy.cc)
target_sources(safetensors_fuzzer PRIVATE ${cli}/matrix_file.cc ${cli}/stored_tensor.cc)
