mixprec_library(mixprec mixprec
  vocabulary/builtin_profiles.cc
  vocabulary/host.cc
  vocabulary/names.cc
  vocabulary/op_names.cc
  vocabulary/profile.cc
  vocabulary/vocabulary.cc
  policy/effective.cc
  policy/fingerprint.cc
  policy/legacy_views.cc
  policy/policy.cc
  policy/settings.cc
  process/legacy.cc
  process/scope.cc
  process/state.cc
  process/tables.cc
  process/warn.cc
  config/apply.cc
  config/cursor.cc
  config/declarations.cc
  config/environment.cc
  config/input.cc
  config/reader.cc
  config/report.cc
  config/syntax.cc
  config/writer.cc
  c_api/boundary.cc
  c_api/policies.cc
  c_api/queries.cc
  c_api/scopes.cc)
target_link_libraries(mixprec PRIVATE absl::cleanup absl::inlined_vector absl::strings)
if(NOT MIXPREC_INITIAL_EXEC_TLS)
  target_compile_definitions(mixprec PUBLIC MIXPREC_NO_INITIAL_EXEC_TLS)
endif()

mixprec_library(mixprec_numerics numerics
  numerics/dispatch.cc
  numerics/matmul.cc
  numerics/recipe.cc
  numerics/round.cc)
# The loops rely on the vectoriser, and the results on strict arithmetic, whatever a parent sets.
target_compile_options(mixprec_numerics PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O3>
                       -fopenmp-simd -fno-fast-math -fno-trapping-math -ffp-contract=off
                       $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)

if(MIXPREC_BUILD_CLI)
  find_package(CLI11 CONFIG REQUIRED)
  add_executable(mixprec_cli
    cli/accuracy.cc
    cli/autocast.cc
    cli/check.cc
    cli/commands.cc
    cli/diff.cc
    cli/dtypes.cc
    cli/hardware.cc
    cli/main.cc
    cli/npy.cc
    cli/operands.cc
    cli/show.cc
    cli/terminal.cc)
  set_target_properties(mixprec_cli PROPERTIES OUTPUT_NAME mixprec)
  target_link_libraries(mixprec_cli PRIVATE mixprec mixprec_numerics CLI11::CLI11)
  mixprec_defaults(mixprec_cli)
  mixprec_internals(mixprec_cli)
  mixprec_relative_rpath(mixprec_cli ${CMAKE_INSTALL_FULL_BINDIR})
endif()
