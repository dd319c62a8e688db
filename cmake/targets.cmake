# Settings for the project's own targets. None reaches a consumer or a parent project.

function(mixprec_defaults target)
  # Most of a file's compile time goes to third-party headers, which a unity build reads once.
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                         $<$<BOOL:${MIXPREC_WERROR}>:-Werror>)
endfunction()

# Sets a target's level in optimised builds. The queries that must be fast are inline, and take their
# caller's level. Most other code reads files and words messages, and -O3 only slows its build.
function(mixprec_optimise target level)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:${level}>)
endfunction()

# Gives a target the headers under src/ and what they include.
function(mixprec_internals target)
  target_include_directories(${target} PRIVATE ${mixprec_SOURCE_DIR}/src)
  if(NOT target STREQUAL "mixprec_format")
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:mixprec_format>)
  endif()
  # They catch what the standard library and JSON throw, whatever a parent project compiles with.
  target_compile_options(${target} PRIVATE -fexceptions)
  foreach(dependency absl::strings fmt::fmt-header-only nlohmann_json::nlohmann_json)
    target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:${dependency}>)
    # Our warnings are not for the sources of a dependency.
    target_include_directories(${target} SYSTEM PRIVATE
                               $<TARGET_PROPERTY:${dependency},INTERFACE_INCLUDE_DIRECTORIES>)
  endforeach()
endfunction()

# Lets an installed target find the libraries, wherever the prefix is moved.
function(mixprec_relative_rpath target own_directory)
  file(RELATIVE_PATH to_libraries ${own_directory} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(origin $ORIGIN)
  if(APPLE)
    set(origin @loader_path)
  endif()
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${origin}/${to_libraries})
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  if(SKBUILD AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    # Unlike a RUNPATH, an RPATH also serves the wheel's Abseil libraries, which need each other.
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  endif()
endfunction()

function(mixprec_headers_library)
  add_library(mixprec_headers INTERFACE)
  add_library(mixprec::headers ALIAS mixprec_headers)
  set_target_properties(mixprec_headers PROPERTIES EXPORT_NAME headers)
  target_compile_features(mixprec_headers INTERFACE cxx_std_17)
  target_include_directories(mixprec_headers INTERFACE
    $<BUILD_INTERFACE:${mixprec_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endfunction()

function(mixprec_library target public_name)
  add_library(${target} ${mixprec_library_type} ${ARGN})
  add_library(mixprec::${public_name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${public_name}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  if(NOT SKBUILD)  # A wheel has no links, so each further name would be a copy.
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION})
  endif()
  # Once installed, mixprec-config.cmake adds Abseil for the callers that need it.
  target_link_libraries(${target} PUBLIC mixprec_headers
                        "$<BUILD_INTERFACE:absl::status;absl::statusor>"
                        PRIVATE Threads::Threads)
  mixprec_internals(${target})
  mixprec_defaults(${target})
  mixprec_relative_rpath(${target} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(MIXPREC_SHARED AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    # nodelete: the policy must outlive the plugin that happened to load the library.
    set(exports ${mixprec_SOURCE_DIR}/cmake/exports.map)
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete
                        LINKER:-Bsymbolic-functions)
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
  endif()
endfunction()

if(MIXPREC_SHARED)
  set(mixprec_library_type SHARED)
else()
  set(mixprec_library_type STATIC)
endif()
