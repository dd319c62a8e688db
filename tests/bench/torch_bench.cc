// libtorch's side of the benchmarks.
#include <ATen/Context.h>
#include <ATen/autocast_mode.h>

#include "bench/timing.h"

MIXPREC_BENCHMARK TorchQuery(std::size_t n) {
  at::Context& context = at::globalContext();
  context.setFloat32Precision(at::Float32Backend::GENERIC, at::Float32Op::ALL,
                              at::Float32Precision::TF32);
  return Time(
      n, [&] { Use(context.float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL)); });
}

MIXPREC_BENCHMARK TorchLegacyGetter(std::size_t n) {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(true);
  const double time = Time(n, [&] { Use(context.allowTF32CuBLAS()); });
  context.setFloat32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL,
                              at::Float32Precision::NONE);
  return time;
}

// Only the state that a decision starts from.
MIXPREC_BENCHMARK TorchDecision(std::size_t n) {
  return Time(n, [] {
    Use(at::autocast::is_autocast_enabled(at::kCUDA));
    Use(at::autocast::get_autocast_dtype(at::kCUDA));
  });
}

// The settings from which a kernel works out its types. libtorch has none by module.
MIXPREC_BENCHMARK TorchKernel(std::size_t n) {
  at::Context& context = at::globalContext();
  // With a value of its own, the node takes libtorch's shortest path.
  context.setFloat32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL,
                              at::Float32Precision::TF32);
  const double time = Time(n, [&] {
    Use(at::autocast::is_autocast_enabled(at::kCUDA));
    Use(at::autocast::get_autocast_dtype(at::kCUDA));
    Use(context.allowFP16AccumulationCuBLAS());
    Use(context.float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL));
  });
  context.setFloat32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL,
                              at::Float32Precision::NONE);
  return time;
}

// What torch.autocast calls on entry and exit, without its cache of casts.
MIXPREC_BENCHMARK TorchRegion(std::size_t n) {
  return Time(n, [] {
    const bool enabled = at::autocast::is_autocast_enabled(at::kCUDA);
    const at::ScalarType dtype = at::autocast::get_autocast_dtype(at::kCUDA);
    at::autocast::set_autocast_enabled(at::kCUDA, true);
    at::autocast::set_autocast_dtype(at::kCUDA, at::kBFloat16);
    at::autocast::increment_nesting();
    at::autocast::decrement_nesting();
    at::autocast::set_autocast_enabled(at::kCUDA, enabled);
    at::autocast::set_autocast_dtype(at::kCUDA, dtype);
  });
}
