# The C and C++ tests. ./dev runs the Python ones, with pytest.

find_package(Catch2 CONFIG REQUIRED)

string(FIND "${CMAKE_CXX_FLAGS}" "-fsanitize" sanitizer_flag)
if(sanitizer_flag GREATER_EQUAL 0)
  set(sanitized ON)
endif()

function(mixprec_test_target target)
  mixprec_defaults(${target})
  mixprec_internals(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
endfunction()

add_library(catch INTERFACE)
target_link_libraries(catch INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
if(Catch2_VERSION_MAJOR GREATER 2 OR (TARGET Catch2::Catch2WithMain AND NOT CMAKE_CROSSCOMPILING))
  target_link_libraries(catch INTERFACE Catch2::Catch2WithMain)
else()
  add_library(catch_main STATIC catch_main.cc)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
  target_compile_options(catch_main PRIVATE -O0)
  target_link_libraries(catch INTERFACE catch_main)
endif()
target_compile_definitions(catch INTERFACE MIXPREC_CATCH2_MAJOR=${Catch2_VERSION_MAJOR}
  MIXPREC_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}" $<$<BOOL:${sanitized}>:MIXPREC_SANITIZED>)

function(mixprec_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;THREADED;LINK")
  # The thread sanitizer is slow, and learns nothing from files whose tests start no thread.
  if(arg_THREADED AND CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
    set(arg_SOURCES "")
  endif()
  add_executable(${name}_test ${arg_SOURCES} ${arg_THREADED})
  target_link_libraries(${name}_test PRIVATE catch ${arg_LINK})
  mixprec_optimise(${name}_test -Og)
  mixprec_test_target(${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test --order rand --rng-seed 1 "~[alone]")
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABEL}")
endfunction()

mixprec_test(core LINK mixprec::analysis
  SOURCES answers_test.cc audit_test.cc c_analysis_test.cc chips_test.cc config_test.cc
          conformance_test.cc environment_test.cc hardware_test.cc headers_test.cc
          model_keys_test.cc own_ops_test.cc planner_test.cc promises_test.cc property_test.cc
          recipe_test.cc resolve_test.cc runtime_test.cc scope_test.cc search_test.cc tree_test.cc
  THREADED c_api_test.cc modules_test.cc scenarios_test.cc threads_test.cc)
add_test(NAME core.alone COMMAND core_test "[alone]")
mixprec_test(numerics LINK mixprec::mixprec mixprec::numerics
  SOURCES quantize_test.cc round_test.cc tensor_core_test.cc THREADED matmul_test.cc
  hard_cases_test.cc)
mixprec_test(translate LINK mixprec::mixprec LABEL peer SOURCES translate_test.cc)
# CTest hides the output of a test that passes, so each missing header is a skipped test of its own.
foreach(vendor cuBLAS cuDNN hipBLASLt oneDNN)
  add_test(NAME translate.${vendor} COMMAND translate_test)
  set_tests_properties(translate.${vendor} PROPERTIES LABELS peer
                       SKIP_REGULAR_EXPRESSION "${vendor}'s numbers were not checked")
endforeach()
if(CUDAToolkit_FOUND)
  target_include_directories(translate_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

add_executable(recordings recordings.cc)
target_link_libraries(recordings PRIVATE mixprec::mixprec mixprec::numerics)
mixprec_test_target(recordings)
mixprec_optimise(recordings -Og)
add_test(NAME recordings COMMAND recordings)
set_tests_properties(recordings PROPERTIES SKIP_RETURN_CODE 77)

add_executable(static_lifetime static_lifetime.cc)
target_link_libraries(static_lifetime PRIVATE mixprec::mixprec)
target_compile_options(static_lifetime PRIVATE -fno-exceptions)
mixprec_defaults(static_lifetime)
add_test(NAME static_lifetime COMMAND static_lifetime)

if(MIXPREC_SHARED)
  foreach(plugin first_plugin second_plugin)
    add_library(${plugin} MODULE plugins/plugin.cc)
    target_link_libraries(${plugin} PRIVATE mixprec::mixprec)
    set_target_properties(${plugin} PROPERTIES CXX_VISIBILITY_PRESET hidden
                          VISIBILITY_INLINES_HIDDEN ON)
    # With GCC's unique symbols, dlclose would not really unload it.
    target_compile_options(${plugin} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
    target_link_options(${plugin} PRIVATE LINKER:--exclude-libs,ALL)  # For a static Abseil's.
    mixprec_defaults(${plugin})
  endforeach()
  mixprec_test(plugins SOURCES plugins/plugin_test.cc)
  add_dependencies(plugins_test first_plugin second_plugin)
  target_include_directories(plugins_test PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(plugins_test PRIVATE
    MIXPREC_FIRST_PLUGIN="$<TARGET_FILE:first_plugin>"
    MIXPREC_SECOND_PLUGIN="$<TARGET_FILE:second_plugin>")
endif()

if(NOT sanitized)
  mixprec_test(hot_path LINK mixprec::mixprec SOURCES hot_path_test.cc)
endif()
if(NOT sanitized AND MIXPREC_SHARED AND MIXPREC_BUILD_CLI)
  add_subdirectory(bench)
endif()

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_subdirectory(fuzz)
  # No fuzzer needs coverage of these, and it slows both their build and their tests.
  foreach(target mixprec_numerics mixprec_cli core_test numerics_test)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
    endif()
  endforeach()
endif()
if(sanitized)
  # Optimising these would take longer than it saves.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/numerics/vector_unit.cc
                              TARGET_DIRECTORY mixprec_numerics PROPERTIES COMPILE_OPTIONS -O0)
  foreach(target mixprec_analysis mixprec_cli core_test npy_fuzzer safetensors_fuzzer recordings
          gguf_fuzzer translate_test plugins_test)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -O0)
    endif()
  endforeach()
endif()

if(TARGET mixprec_peer::onednn)
  target_link_libraries(translate_test PRIVATE mixprec_peer::onednn)
  # ccache cannot see that a header has been installed since, so the command must differ.
  target_compile_definitions(translate_test PRIVATE MIXPREC_WITH_ONEDNN)
endif()
if(TARGET mixprec_peer::torch)
  mixprec_test(torch_context LINK mixprec::mixprec mixprec_peer::torch LABEL peer
               SOURCES peers/torch_context_test.cc)
endif()
if(TARGET mixprec_peer::ggml)
  mixprec_test(ggml LINK mixprec::analysis mixprec_peer::ggml LABEL peer SOURCES peers/ggml_test.cc)
endif()
if(MIXPREC_BUILD_PYTHON)
  add_executable(print_translations peers/print_translations.cc)
  target_link_libraries(print_translations PRIVATE mixprec::mixprec)
  mixprec_defaults(print_translations)
  # All that tests/peers and the tests with the label `peer` need.
  add_custom_target(peers)
  foreach(target _core autocast_backend cublas_matmul first_plugin ggml_llama ggml_test mixprec_cli
          onednn_matmul print_translations torch_context_test translate_test)
    if(TARGET ${target})
      add_dependencies(peers ${target})
    endif()
  endforeach()
endif()
