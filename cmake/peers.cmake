# Other projects' libraries, for the adapters' examples and tests. The library needs none of them.

set(MIXPREC_PEERS "" CACHE STRING "Peers that must be found and tested: ggml, onednn, torch")

# Wherever it is installed.
find_package(CUDAToolkit 11 QUIET)

if("ggml" IN_LIST MIXPREC_PEERS)
  # Not through its CMake package, which asks for every backend that it was built with.
  find_path(MIXPREC_GGML_INCLUDE ggml.h HINTS ${MIXPREC_GGML_PREFIX}/include REQUIRED)
  find_library(MIXPREC_GGML_BASE_LIBRARY ggml-base HINTS ${MIXPREC_GGML_PREFIX}/lib REQUIRED)
  find_library(MIXPREC_GGML_CPU_LIBRARY ggml-cpu HINTS ${MIXPREC_GGML_PREFIX}/lib REQUIRED)
  add_library(mixprec_peer::ggml INTERFACE IMPORTED)
  target_include_directories(mixprec_peer::ggml INTERFACE ${MIXPREC_GGML_INCLUDE})
  target_link_libraries(mixprec_peer::ggml INTERFACE ${MIXPREC_GGML_CPU_LIBRARY}
                        ${MIXPREC_GGML_BASE_LIBRARY})
endif()

if("onednn" IN_LIST MIXPREC_PEERS)
  # Not through its CMake package, which on Debian asks for an OpenCL SDK.
  find_path(MIXPREC_ONEDNN_INCLUDE oneapi/dnnl/dnnl.hpp REQUIRED)
  find_library(MIXPREC_ONEDNN_LIBRARY dnnl REQUIRED)
  add_library(mixprec_peer::onednn INTERFACE IMPORTED)
  target_include_directories(mixprec_peer::onednn INTERFACE ${MIXPREC_ONEDNN_INCLUDE})
  target_link_libraries(mixprec_peer::onednn INTERFACE ${MIXPREC_ONEDNN_LIBRARY})
endif()

if("torch" IN_LIST MIXPREC_PEERS)
  # Not through its CMake package, which changes global flags and asks for protobuf and MKL.
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(torch ${Python_SITEARCH}/torch)
  find_path(MIXPREC_TORCH_INCLUDE ATen/Context.h HINTS ${torch}/include REQUIRED)
  find_library(MIXPREC_TORCH_LIBRARY torch_cpu HINTS ${torch}/lib REQUIRED)
  find_library(MIXPREC_C10_LIBRARY c10 HINTS ${torch}/lib REQUIRED)
  add_library(mixprec_peer::torch INTERFACE IMPORTED)
  target_include_directories(mixprec_peer::torch INTERFACE ${MIXPREC_TORCH_INCLUDE}
                             ${MIXPREC_TORCH_INCLUDE}/torch/csrc/api/include)
  target_link_libraries(mixprec_peer::torch INTERFACE ${MIXPREC_TORCH_LIBRARY}
                        ${MIXPREC_C10_LIBRARY})
  target_compile_features(mixprec_peer::torch INTERFACE cxx_std_20)
endif()
