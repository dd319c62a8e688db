# Each target gets a private copy of this.
add_library(mixprec_format OBJECT base/format.cc)
set_target_properties(mixprec_format PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                      VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(mixprec_format PRIVATE mixprec_headers)
mixprec_internals(mixprec_format)
mixprec_optimise(mixprec_format -O1)

mixprec_library(mixprec mixprec
  base/abseil_version.cc
  base/cursor.cc
  base/input.cc
  base/report.cc
  base/syntax.cc
  vocabulary/declaring.cc
  vocabulary/names.cc
  vocabulary/op_names.cc
  vocabulary/vocabulary.cc
  hardware/caveats.cc
  hardware/host.cc
  hardware/profile.cc
  policy/document.cc
  policy/flag_keys.cc
  policy/listing.cc
  policy/policy.cc
  policy/section.cc
  policy/settings.cc
  policy/sections/accumulation.cc
  policy/sections/autocast.cc
  policy/sections/autocast_answers.cc
  policy/sections/declare.cc
  policy/sections/declare_ops.cc
  policy/sections/extensions.cc
  policy/sections/fp32_precision.cc
  policy/sections/legacy.cc
  policy/sections/model.cc
  policy/sections/modules.cc
  policy/sections/recipe.cc
  policy/sections/recipe_reader.cc
  process/cells.cc
  process/frames.cc
  process/held_scopes.cc
  process/legacy.cc
  process/lock.cc
  process/module_calls.cc
  process/policy_calls.cc
  process/process_policy.cc
  process/registry.cc
  process/scope.cc
  process/scope_cache.cc
  process/scope_entry.cc
  process/scope_state.cc
  process/tables.cc
  process/thread_state.cc
  process/warn.cc
  resolve/resolve.cc
  io/apply.cc
  io/environment.cc
  io/setting_keys.cc
  io/writer.cc
  c_api/boundary.cc
  c_api/kernels.cc
  c_api/listings.cc
  c_api/modules.cc
  c_api/plans.cc
  c_api/policies.cc
  c_api/queries.cc
  c_api/recipes.cc
  c_api/scopes.cc
  c_api/vendors.cc)
target_link_libraries(mixprec PRIVATE
  "$<BUILD_INTERFACE:absl::cleanup;absl::function_ref>")
mixprec_optimise(mixprec -O1)
set_source_files_properties(process/scope_entry.cc PROPERTIES COMPILE_OPTIONS
  "$<$<CONFIG:Release,RelWithDebInfo>:-O2>;-fno-semantic-interposition;-fno-tree-slp-vectorize")
if(NOT MIXPREC_INITIAL_EXEC_TLS)
  target_compile_definitions(mixprec PUBLIC MIXPREC_NO_INITIAL_EXEC_TLS)
endif()

mixprec_library(mixprec_numerics numerics
  base/abseil_version.cc
  numerics/accuracy.cc
  numerics/chain.cc
  numerics/dispatch.cc
  numerics/divided.cc
  numerics/fp4_unit.cc
  numerics/matmul.cc
  numerics/passes.cc
  numerics/product.cc
  numerics/quantize.cc
  numerics/round.cc
  numerics/scalar_unit.cc
  numerics/scaled_product.cc
  numerics/tolerance.cc
  numerics/unit.cc
  numerics/vector_unit.cc
  numerics/wide_unit.cc)
# It takes as long to compile as all the others.
set_source_files_properties(numerics/vector_unit.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The loops rely on the vectoriser, and the results on strict arithmetic, whatever a parent sets.
mixprec_optimise(mixprec_numerics -O3)
target_compile_options(mixprec_numerics PRIVATE
                       -fopenmp-simd -fno-fast-math -fno-trapping-math -ffp-contract=off -Wno-psabi
                       $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
# GCC 12's vectoriser can use an MMX register and never reset it, which spoils the thread's later
# arithmetic in long double.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag("-Werror -mno-mmx" MIXPREC_HAS_NO_MMX)
target_compile_options(mixprec_numerics PRIVATE $<$<BOOL:${MIXPREC_HAS_NO_MMX}>:-mno-mmx>)

mixprec_library(mixprec_analysis analysis
  analysis/arithmetic.cc
  analysis/audit.cc
  analysis/bracket.cc
  analysis/costs.cc
  analysis/diff.cc
  analysis/export.cc
  analysis/fold.cc
  analysis/gguf.cc
  analysis/groups.cc
  analysis/import.cc
  analysis/knapsack.cc
  analysis/ladder.cc
  analysis/layer_recipes.cc
  analysis/min_cut.cc
  analysis/module_names.cc
  analysis/module_tree.cc
  analysis/name_tree.cc
  analysis/node_rules.cc
  analysis/name_matchers.cc
  analysis/planner.cc
  analysis/promotion.cc
  analysis/published_formats.cc
  analysis/recommend.cc
  analysis/report.cc
  analysis/safetensors.cc
  analysis/search.cc
  analysis/ties.cc
  analysis/tuning.cc
  c_analysis/graphs.cc
  c_analysis/numerics.cc
  c_analysis/reports.cc
  c_analysis/search.cc)
target_link_libraries(mixprec_analysis PUBLIC mixprec mixprec_numerics)
mixprec_optimise(mixprec_analysis -O1)

# For C callers: the libraries, without Abseil's headers or any demand on a C++ compiler.
add_library(mixprec_c INTERFACE)
add_library(mixprec::c ALIAS mixprec_c)
set_target_properties(mixprec_c PROPERTIES EXPORT_NAME c)
target_include_directories(mixprec_c INTERFACE
  $<BUILD_INTERFACE:${mixprec_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(mixprec_c INTERFACE $<LINK_ONLY:mixprec_analysis>)
if(NOT MIXPREC_SHARED)
  target_link_libraries(mixprec PRIVATE ${mixprec_cxx_runtime})
endif()

if(MIXPREC_BUILD_CLI)
  add_executable(mixprec_cli
    cli/accuracy.cc
    cli/autocast.cc
    cli/check.cc
    cli/commands.cc
    cli/diff.cc
    cli/dtypes.cc
    cli/hardware.cc
    cli/import.cc
    cli/main.cc
    cli/matrix_file.cc
    cli/merge.cc
    cli/modules.cc
    cli/npy.cc
    cli/operands.cc
    cli/round.cc
    cli/schema.cc
    cli/show.cc
    cli/stored_tensor.cc
    cli/terminal.cc)
  set_target_properties(mixprec_cli PROPERTIES OUTPUT_NAME mixprec)
  target_link_libraries(mixprec_cli PRIVATE mixprec_analysis CLI11::CLI11)
  mixprec_defaults(mixprec_cli)
  mixprec_optimise(mixprec_cli -Og)
  mixprec_internals(mixprec_cli)
  mixprec_relative_rpath(mixprec_cli ${CMAKE_INSTALL_FULL_BINDIR})
endif()

if(MIXPREC_BUILD_PYTHON)
  add_subdirectory(python)
endif()
