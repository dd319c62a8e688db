# With `COMPONENTS headers` this gives mixprec::headers alone, and looks for no dependency.
include(${CMAKE_CURRENT_LIST_DIR}/mixprec-headers.cmake)
if("${mixprec_FIND_COMPONENTS}" STREQUAL "headers" OR
   NOT EXISTS ${CMAKE_CURRENT_LIST_DIR}/mixprec-targets.cmake)
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/mixprec-targets.cmake)
