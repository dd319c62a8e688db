include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/mixprec)

install(TARGETS mixprec_headers EXPORT mixprec-headers)
install(EXPORT mixprec-headers NAMESPACE mixprec:: DESTINATION ${package_directory})
if(NOT MIXPREC_HEADERS_ONLY)
  set(libraries mixprec mixprec_numerics mixprec_analysis)
  if(SKBUILD)
    set(links LIBRARY NAMELINK_SKIP)
  endif()
  install(TARGETS ${libraries} EXPORT mixprec-targets ${links})
  install(EXPORT mixprec-targets NAMESPACE mixprec:: DESTINATION ${package_directory})
endif()
install(DIRECTORY include/mixprec TYPE INCLUDE)
install(DIRECTORY examples/policies
        DESTINATION ${CMAKE_INSTALL_DATADIR}/mixprec)
install(FILES docs/policy.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/mixprec)
if(TARGET mixprec_cli)
  install(TARGETS mixprec_cli)
endif()

write_basic_package_version_file(mixprec-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/mixprec-config.cmake ${PROJECT_BINARY_DIR}/mixprec-config-version.cmake
        DESTINATION ${package_directory})

# Paths start from the .pc file's own folder, so that the prefix can move.
file(RELATIVE_PATH pc_to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(NOT MIXPREC_INITIAL_EXEC_TLS)
  set(pc_flags -DMIXPREC_NO_INITIAL_EXEC_TLS)
endif()
foreach(pc_library ${libraries})
  set(pc_requires "absl_status absl_statusor")
  if(pc_library STREQUAL "mixprec_analysis")
    set(pc_requires "mixprec mixprec_numerics")
  endif()
  configure_file(cmake/mixprec.pc.in ${pc_library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_library}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "^${PROJECT_SOURCE_DIR}/build")
  include(CPack)
endif()
