# Each dependency comes from a parent project's targets, or else from the system, or else from a
# pinned release that is downloaded. FETCHCONTENT_SOURCE_DIR_<NAME> gives local sources instead.

set(mixprec_source_of_absl
    https://github.com/abseil/abseil-cpp/archive/refs/tags/20260526.0.tar.gz
    6e1aee535473414164bf83e4ebc40240dec71a4701f8a642d906e95bea1aea0c)
set(mixprec_source_of_fmt https://github.com/fmtlib/fmt/archive/12.1.0.tar.gz
    ea7de4299689e12b6dddd392f9896f08fb0777ac7168897a244a6d6085043fea)
set(mixprec_source_of_nlohmann_json https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
    4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
set(mixprec_source_of_CLI11 https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
    46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da)

function(mixprec_stop_without package reason)
  # CMake prints an indented line as it is, so the commands can be pasted.
  message(FATAL_ERROR "mixprec needs ${package}, which is not installed, and ${reason}. "
    "Install the dependencies with one of these commands, and then try again:\n"
    "  sudo apt-get install libabsl-dev libfmt-dev nlohmann-json3-dev libcli11-dev\n"
    "  conda install -c conda-forge libabseil fmt nlohmann_json cli11\n")
endfunction()

# FetchContent's own download would retry for minutes behind a firewall.
function(mixprec_download package url sha256 archive)
  file(DOWNLOAD ${url} ${archive}.part TIMEOUT 8 STATUS status)
  file(SIZE ${archive}.part size)
  if(size AND NOT status MATCHES "^0;")  # The server answers, but slowly.
    file(DOWNLOAD ${url} ${archive}.part INACTIVITY_TIMEOUT 8 STATUS status)
  endif()
  file(SHA256 ${archive}.part found)
  if(NOT found STREQUAL sha256)
    list(GET status 1 reason)
    string(REPLACE "No error" "its hash is wrong" reason "${reason}")
    mixprec_stop_without(${package} "${url} could not be downloaded: ${reason}")
  endif()
  file(RENAME ${archive}.part ${archive})
endfunction()

function(mixprec_fetch package)
  if(NOT MIXPREC_FETCH)
    mixprec_stop_without(${package} "MIXPREC_FETCH is off")
  endif()
  message(STATUS "mixprec: ${package} is not installed, so it is built from source")
  if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
  endif()
  include(FetchContent)
  list(GET mixprec_source_of_${package} 0 url)
  list(GET mixprec_source_of_${package} 1 sha256)
  set(archive ${CMAKE_CURRENT_BINARY_DIR}/downloads/${sha256}.tar.gz)
  string(TOUPPER ${package} NAME)
  if(NOT (EXISTS ${archive} OR FETCHCONTENT_SOURCE_DIR_${NAME} OR FETCHCONTENT_FULLY_DISCONNECTED))
    mixprec_download(${package} ${url} ${sha256} ${archive})
  endif()
  # There is no such folder, so this only unpacks, and the sources are added with our own options.
  FetchContent_Declare(${package} URL ${archive} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${package})
  string(TOLOWER ${package} name)
  set(BUILD_SHARED_LIBS OFF)
  set(BUILD_TESTING OFF)
  set(ABSL_PROPAGATE_CXX_STD ON CACHE BOOL "")
  add_subdirectory(${${name}_SOURCE_DIR} ${${name}_BINARY_DIR} EXCLUDE_FROM_ALL)
endfunction()

# A macro, so that what find_package sets reaches the caller.
macro(mixprec_need package target)
  if(NOT TARGET ${target})
    find_package(${package} ${ARGN} CONFIG QUIET)
  endif()
  if(NOT TARGET ${target})
    mixprec_fetch(${package})
  endif()
endmacro()

# A static library that is built beside mixprec goes into its shared libraries.
function(mixprec_make_position_independent)
  foreach(name ${ARGN})
    if(NOT TARGET ${name})
      continue()
    endif()
    get_target_property(target ${name} ALIASED_TARGET)
    if(NOT target)
      set(target ${name})
    endif()
    get_target_property(is_imported ${target} IMPORTED)
    get_target_property(is_done ${target} POSITION_INDEPENDENT_CODE)
    if(NOT is_imported AND NOT is_done)
      set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
      get_target_property(needs ${target} INTERFACE_LINK_LIBRARIES)
      mixprec_make_position_independent(${needs})
    endif()
  endforeach()
endfunction()

mixprec_need(absl absl::statusor)
mixprec_need(fmt fmt::fmt-header-only)
mixprec_need(nlohmann_json nlohmann_json::nlohmann_json 3.10)
if(MIXPREC_BUILD_CLI)
  mixprec_need(CLI11 CLI11::CLI11)
endif()
find_package(Threads REQUIRED)
if(MIXPREC_SHARED)
  mixprec_make_position_independent(absl::statusor absl::inlined_vector)
endif()

# Abseil's release, from its package or its sources. It stays empty for Abseil's main branch.
string(REGEX MATCH "^[0-9]+" mixprec_abseil_release "${absl_VERSION}")
if(NOT mixprec_abseil_release AND EXISTS ${absl_SOURCE_DIR}/absl/base/config.h)
  file(STRINGS ${absl_SOURCE_DIR}/absl/base/config.h line REGEX "^#define ABSL_LTS_RELEASE_VERSION")
  string(REGEX MATCH "[0-9]+" mixprec_abseil_release "${line}")
endif()

# What a C program needs in addition to link a static C++ library.
set(mixprec_cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER mixprec_cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
