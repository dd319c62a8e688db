# Each example is also a test, which passes if it prints what is expected.

set(policies ${CMAKE_CURRENT_SOURCE_DIR}/policies)

function(mixprec_example name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXPECT;LABEL" "SOURCES;LINK;ARGS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE mixprec::mixprec ${arg_LINK})
  mixprec_defaults(${name})
  add_test(NAME example.${name} COMMAND ${name} ${arg_ARGS})
  set_tests_properties(example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${arg_EXPECT}"
                       FAIL_REGULAR_EXPRESSION "LESS ACCURATE|DIFFER|Sanitizer|runtime error"
                       SKIP_REGULAR_EXPRESSION "^skipped" LABELS "${arg_LABEL}")
endfunction()

mixprec_example(transformer_block SOURCES transformer_block.cc ARGS ${policies}/inference.json
  EXPECT "linear +bf16 bf16 bf16 .*bmm +f32 f32 +-> f32 +tf32 +fp32, as you set.*In float32")
mixprec_example(fleet SOURCES fleet.cc ARGS ${policies}/mixed_fleet.json
  EXPECT "sm_70 +float16 +ieee.*sm_90 +bfloat16 +tf32.*gfx942 +bfloat16 +ieee.*\
tpu_v4 +bfloat16 +bf16x3.*trn1 +float8_e4m3 +tf32")
mixprec_example(eager_modules SOURCES eager_modules.cc ARGS ${policies}/llama.json
  EXPECT "0.self_attn.q_proj +float32 .*rule 1.*10.self_attn.q_proj +bfloat16 .*lm_head +float32")
mixprec_example(c_backend SOURCES c_backend.c ARGS ${policies}/fast_training.json
  EXPECT "cuda.matmul: tf32. mm under autocast: bfloat16")
mixprec_example(c_runtime SOURCES c_runtime.c LINK mixprec::c m ARGS ${policies}/fp8.json sm_90
  EXPECT "mlp +float8_e4m3fn.lm_head +float32.* 68.relative error [1-6]e-02")
set_target_properties(c_backend c_runtime PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                      LINKER_LANGUAGE CXX)  # For the sanitizers' C++ runtime.

add_executable(headers_only headers_only.cc)
target_link_libraries(headers_only PRIVATE mixprec::headers)
mixprec_defaults(headers_only)
add_test(NAME example.headers_only COMMAND headers_only high)
set_tests_properties(example.headers_only PROPERTIES
  PASS_REGULAR_EXPRESSION
  "cuda.matmul: tf32. mm under autocast: bfloat16.first layer: bfloat16. last layer: float32")

if(TARGET mixprec_peer::onednn)
  mixprec_example(onednn_matmul SOURCES onednn_matmul.cc LINK mixprec_peer::onednn LABEL peer
    ARGS ${policies}/fast_training.json EXPECT "allows ieee +effective ieee +ran ieee.*allows bf16")
endif()

if(TARGET mixprec_peer::ggml)
  # tests/trained/ggml_test.py runs this one on a trained model.
  add_executable(ggml_llama ggml/llama.cc)
  target_link_libraries(ggml_llama PRIVATE mixprec::analysis mixprec_peer::ggml
                        nlohmann_json::nlohmann_json)
  mixprec_defaults(ggml_llama)
  mixprec_optimise(ggml_llama -O1)
endif()

if(TARGET CUDA::cublas)
  mixprec_example(cublas_matmul SOURCES cublas_matmul.cc LINK CUDA::cublas CUDA::cudart LABEL peer
    ARGS ${policies}/fast_training.json EXPECT "allows ieee +effective ieee +ran ieee.*allows bf16x9")
endif()

if(TARGET mixprec_peer::torch)
  # tests/peers/torch_backend_test.py loads this one into Python.
  add_library(autocast_backend MODULE torch/autocast_backend.cc)
  target_link_libraries(autocast_backend PRIVATE mixprec::mixprec mixprec_peer::torch)
  mixprec_defaults(autocast_backend)
endif()
