# Plugins for bench.py. They are built with the tests so that they keep compiling, but not run.

function(mixprec_bench name)
  add_library(${name} MODULE ${name}.cc)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  # At a cycle a call, a loop that straddles a cache line would double its time.
  target_compile_options(${name} PRIVATE -falign-loops=64)
  mixprec_test_target(${name})
endfunction()

mixprec_bench(mixprec_bench mixprec::mixprec mixprec::analysis Threads::Threads)
add_custom_target(bench DEPENDS mixprec_bench mixprec_cli)
if(TARGET _core)
  add_dependencies(bench _core)
endif()
if(TARGET mixprec_peer::torch)
  mixprec_bench(torch_bench mixprec_peer::torch)
  add_dependencies(bench torch_bench)
endif()
