include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/mixprec)

install(TARGETS mixprec_headers EXPORT mixprec-headers)
install(EXPORT mixprec-headers NAMESPACE mixprec:: DESTINATION ${package_directory})
if(NOT MIXPREC_HEADERS_ONLY)
  set(libraries mixprec mixprec_numerics mixprec_analysis)
  if(SKBUILD)
    set(links LIBRARY NAMELINK_SKIP)
  endif()
  install(TARGETS ${libraries} mixprec_c EXPORT mixprec-targets ${links})
  install(EXPORT mixprec-targets NAMESPACE mixprec:: DESTINATION ${package_directory})
endif()
install(DIRECTORY include/mixprec TYPE INCLUDE)
if(mixprec_abseil_release)
  file(CONFIGURE OUTPUT built_with.h
       CONTENT "#define MIXPREC_BUILT_WITH_ABSEIL ${mixprec_abseil_release}\n")
  install(FILES ${PROJECT_BINARY_DIR}/built_with.h
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/mixprec/detail)
endif()
install(DIRECTORY examples/policies
        DESTINATION ${CMAKE_INSTALL_DATADIR}/mixprec)
install(FILES docs/policy.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/mixprec)
if(TARGET mixprec_cli)
  install(TARGETS mixprec_cli)
endif()

if(SKBUILD AND MIXPREC_SHARED AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  # A wheel carries the shared Abseil that it was built with. A distribution's static one is not
  # position-independent, so it cannot be linked in.
  install(CODE [[
    file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR libraries
         LIBRARIES $<TARGET_FILE:mixprec_analysis> $<TARGET_FILE:mixprec>
                   $<TARGET_FILE:mixprec_numerics>
         EXECUTABLES $<$<TARGET_EXISTS:mixprec_cli>:$<TARGET_FILE:mixprec_cli>>
         MODULES $<TARGET_FILE:_core>
         PRE_INCLUDE_REGEXES "^libabsl_" PRE_EXCLUDE_REGEXES ".")
    foreach(library ${libraries})
      cmake_path(GET library FILENAME soname)
      file(COPY_FILE ${library} ${CMAKE_INSTALL_PREFIX}/lib/${soname})
    endforeach()
  ]])
endif()

# Sources that were written for an earlier release still build.
write_basic_package_version_file(mixprec-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/mixprec-config.cmake.in mixprec-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/mixprec-config.cmake
        ${PROJECT_BINARY_DIR}/mixprec-config-version.cmake DESTINATION ${package_directory})

# Paths start from the .pc file's own folder, so that the prefix can move.
file(RELATIVE_PATH pc_to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(NOT MIXPREC_INITIAL_EXEC_TLS)
  set(pc_flags -DMIXPREC_NO_INITIAL_EXEC_TLS)
endif()
list(TRANSFORM mixprec_cxx_runtime PREPEND -l OUTPUT_VARIABLE pc_runtime)
list(JOIN pc_runtime " " pc_runtime)
function(mixprec_pc_file pc_name pc_requires pc_libraries)
  if(NOT MIXPREC_SHARED)
    string(APPEND pc_libraries " ${pc_runtime} -pthread")
  endif()
  configure_file(cmake/mixprec.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
if(NOT MIXPREC_HEADERS_ONLY)
  set(pc_abseil "absl_status absl_statusor absl_strings")
  mixprec_pc_file(mixprec "${pc_abseil}" -lmixprec)
  mixprec_pc_file(mixprec_numerics "${pc_abseil}" -lmixprec_numerics)
  mixprec_pc_file(mixprec_analysis "mixprec mixprec_numerics" -lmixprec_analysis)
  if(MIXPREC_SHARED)
    set(pc_abseil "")
  endif()
  mixprec_pc_file(mixprec_c "${pc_abseil}" "-lmixprec_analysis -lmixprec_numerics -lmixprec")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "^${PROJECT_SOURCE_DIR}/build")
  include(CPack)
endif()
