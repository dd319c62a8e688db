cmake_minimum_required(VERSION 3.21)

file(STRINGS include/mixprec/version.h version_lines REGEX "define MIXPREC_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts . version)
project(mixprec VERSION ${version} DESCRIPTION "Mixed-precision policy for ML backends"
        LANGUAGES CXX)

# A subproject stays shared whatever its parent's default is, so that a process has one policy.
set(shared_by_default ON)
if(PROJECT_IS_TOP_LEVEL AND DEFINED BUILD_SHARED_LIBS)
  set(shared_by_default ${BUILD_SHARED_LIBS})
endif()
option(MIXPREC_SHARED "Build shared libraries" ${shared_by_default})
option(MIXPREC_INITIAL_EXEC_TLS "Use initial-exec TLS where the C library is glibc" ON)
option(MIXPREC_BUILD_CLI "Build the mixprec command" ${PROJECT_IS_TOP_LEVEL})
option(MIXPREC_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(MIXPREC_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and examples" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  if(NOT CMAKE_CXX_STANDARD)
    set(CMAKE_CXX_STANDARD 17)
  endif()
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()

include(GNUInstallDirs)
include(cmake/targets.cmake)

find_package(absl CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json 3.10 CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(src)

if(MIXPREC_INSTALL)
  include(cmake/install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_language(C)
  enable_testing()
  include(cmake/peers.cmake)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
