# A project that uses mixprec: installed, from MIXPREC_FOLDER, or from MIXPREC_URL.
cmake_minimum_required(VERSION 3.21)
project(consumer C CXX)

function(snapshot result)
  get_directory_property(options COMPILE_OPTIONS)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  foreach(name CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD CMAKE_BUILD_TYPE CMAKE_UNITY_BUILD
          CMAKE_POSITION_INDEPENDENT_CODE CMAKE_RUNTIME_OUTPUT_DIRECTORY BUILD_SHARED_LIBS
          BUILD_TESTING)
    list(APPEND values "${name}=${${name}}")
  endforeach()
  set(${result} "${options} ${definitions} ${values}" PARENT_SCOPE)
endfunction()

# As a project does that has its own copies of the dependencies.
foreach(folder ${VENDORED})
  add_subdirectory(${folder})
endforeach()

snapshot(before)
if(MIXPREC_FOLDER)
  add_subdirectory(${MIXPREC_FOLDER} mixprec EXCLUDE_FROM_ALL)
elseif(MIXPREC_URL)
  include(FetchContent)
  FetchContent_Declare(mixprec GIT_REPOSITORY ${MIXPREC_URL} GIT_TAG main)
  FetchContent_MakeAvailable(mixprec)
else()
  find_package(mixprec 1 REQUIRED)
endif()
snapshot(after)
if(NOT before STREQUAL after OR TARGET mixprec_cli OR NOT TARGET mixprec::numerics)
  message(FATAL_ERROR "mixprec changed this project's settings or targets: ${after}")
endif()

add_executable(backend backend.cc)
add_executable(c_backend c_backend.c)
target_link_libraries(backend PRIVATE mixprec::mixprec)
target_link_libraries(c_backend PRIVATE mixprec::c)

add_executable(ggml_llama ggml/llama.cc)
target_include_directories(ggml_llama PRIVATE ${GGML_PREFIX}/include)
target_link_directories(ggml_llama PRIVATE ${GGML_PREFIX}/lib)
target_link_libraries(ggml_llama PRIVATE mixprec::analysis ggml-cpu ggml-base)
