find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# STABLE_ABI takes effect in a wheel for Python 3.12 or later.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS
  audit.cc chips.cc exports.cc formats.cc graphs.cc module.cc plans.cc policies.cc process.cc
  products.cc scopes.cc search.cc vendors.cc)
target_link_libraries(_core PRIVATE mixprec_analysis)
mixprec_defaults(_core)
mixprec_internals(_core)
mixprec_optimise(_core -Og)
foreach(runtime nanobind-static nanobind-static-abi3)
  if(TARGET ${runtime})
    mixprec_optimise(${runtime} -O1)
    set_target_properties(${runtime} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endforeach()
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  # With a RUNPATH the loader would skip the interpreter's own library folder and take the system's
  # libstdc++, which is too old for a conda environment's PyTorch if that is imported later.
  target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
endif()

if(SKBUILD)
  # The package's folder is the install prefix.
  mixprec_relative_rpath(_core ${CMAKE_INSTALL_PREFIX})
  install(TARGETS _core DESTINATION .)
else()
  # A package that runs from the build folder, on the checkout's own Python files.
  set(package ${PROJECT_BINARY_DIR}/python/mixprec)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/mixprec mixprec/*)
  foreach(entry ${entries})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/mixprec/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
