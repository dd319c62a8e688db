// Adding names at run time, from any thread. Names last for the life of the process. Registering
// one again with the same facts gives the same id; with other facts it is an error. Backend, op
// and device names match [a-z][a-z0-9_]*.
#ifndef MIXPREC_REGISTRY_H_
#define MIXPREC_REGISTRY_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "mixprec/autocast.h"
#include "mixprec/detail/abseil_version.h"
#include "mixprec/detail/macros.h"
#include "mixprec/precision.h"

namespace mixprec {

// A backend with the ops matmul, conv and rnn. It accepts `ieee` and the algorithms in `accepts`.
MIXPREC_API absl::StatusOr<Backend> RegisterBackend(std::string_view name, PrecisionSet accepts);

// One more op of the precision tree, under `backend`.
MIXPREC_API absl::StatusOr<Op> RegisterOp(Backend backend, std::string_view name);

// An autocast device type that starts from the built-in op table of `ops_like`, or from none.
MIXPREC_API absl::StatusOr<DeviceType> RegisterDeviceType(std::string_view name,
                                                          DType default_dtype,
                                                          DeviceType ops_like = DeviceType::kOther);

// The handle of "mm", "aten::softmax.int" or "my::fused", listed or not. This locks: call it once
// for each op and keep the result.
MIXPREC_API absl::StatusOr<OpHandle> GetOpHandle(std::string_view name);

}  // namespace mixprec

#endif  // MIXPREC_REGISTRY_H_
