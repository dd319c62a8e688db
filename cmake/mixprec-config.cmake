include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/mixprec-targets.cmake)
