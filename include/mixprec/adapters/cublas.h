// Optional: needs CUDA 11 or later.
#ifndef MIXPREC_ADAPTERS_CUBLAS_H_
#define MIXPREC_ADAPTERS_CUBLAS_H_

#include <cublas_v2.h>
#include <cuda.h>

#include <string>

#include "absl/status/statusor.h"
#include "mixprec/translate.h"

namespace mixprec {

// Gives `handle` the math mode for `answer`, and returns the compute type to pass with it to
// cublasGemmEx or cuBLASLt.
inline absl::StatusOr<Translation<cublasComputeType_t>> ApplyToCublas(
    Precision answer, cublasHandle_t handle, CublasOptions options = {CUDA_VERSION}) {
  const auto [setting, exact] = ToCublas(answer, options);
  const cublasStatus_t status =
      cublasSetMathMode(handle, static_cast<cublasMath_t>(setting.math_mode));
  if (status != CUBLAS_STATUS_SUCCESS) {
    return absl::InternalError("cublasSetMathMode failed with status " + std::to_string(status));
  }
  return Translation<cublasComputeType_t>{static_cast<cublasComputeType_t>(setting.compute_type),
                                          exact};
}

}  // namespace mixprec

#endif  // MIXPREC_ADAPTERS_CUBLAS_H_
