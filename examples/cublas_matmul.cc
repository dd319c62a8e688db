// A cuBLAS matmul whose compute type and math mode come from the policy. It exits with 77, the
// code for a skip, where there is no GPU. Usage: cublas_matmul [POLICY.json]
#include <cuda_runtime_api.h>

#include <cstdio>
#include <string>
#include <vector>

#include "mixprec/adapters/cublas.h"
#include "probe.h"

namespace {

std::vector<float> Square(cublasHandle_t handle, mixprec::Precision allowed) {
  const auto compute = mixprec::ApplyToCublas(allowed, handle);
  std::vector<float> matrix = probe::Matrix();
  const std::size_t bytes = matrix.size() * sizeof(float);
  const int n = probe::kSide;
  const float one = 1;
  const float zero = 0;
  void* input = nullptr;
  void* output = nullptr;
  const bool done =
      compute.ok() && cudaMalloc(&input, bytes) == cudaSuccess &&
      cudaMalloc(&output, bytes) == cudaSuccess &&
      cudaMemcpy(input, matrix.data(), bytes, cudaMemcpyHostToDevice) == cudaSuccess &&
      cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, input, CUDA_R_32F, n, input,
                   CUDA_R_32F, n, &zero, output, CUDA_R_32F, n, compute->setting,
                   CUBLAS_GEMM_DEFAULT) == CUBLAS_STATUS_SUCCESS &&
      cudaMemcpy(matrix.data(), output, bytes, cudaMemcpyDeviceToHost) == cudaSuccess;
  cudaFree(input);
  cudaFree(output);
  if (!done) std::puts("the matmul failed");
  return done ? matrix : std::vector<float>();
}

}  // namespace

int main(int argc, char** argv) {
  using mixprec::Precision;
  if (!probe::LoadPolicy(argc, argv)) return 1;
  cudaDeviceProp gpu{};
  if (const cudaError_t error = cudaGetDeviceProperties(&gpu, 0); error != cudaSuccess) {
    std::printf("skipped: no GPU (%s)\n", cudaGetErrorString(error));
    return 77;
  }
  const auto hardware = mixprec::FindHardware("sm_" + std::to_string(gpu.major * 10 + gpu.minor));
  cublasHandle_t handle = nullptr;
  if (!hardware.ok() || cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) {
    std::puts(hardware.ok() ? "cublasCreate failed" : hardware.status().ToString().c_str());
    return 1;
  }
  std::printf("cuBLAS on %s (%s)\n", gpu.name, hardware->name.c_str());
  const int status =
      probe::Compare(*hardware, {mixprec::Backend::kCuda, mixprec::Op::kMatmul},
                     {Precision::kIeee, Precision::kTf32, Precision::kBf16x3, Precision::kBf16x9},
                     [&](Precision allowed) { return Square(handle, allowed); });
  cublasDestroy(handle);
  return status;
}
