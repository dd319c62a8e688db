// What a policy comes to on a given chip.
#ifndef MIXPREC_HARDWARE_H_
#define MIXPREC_HARDWARE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "mixprec/bound_hardware.h"
#include "mixprec/detail/macros.h"
#include "mixprec/policy.h"
#include "mixprec/profile.h"

namespace mixprec {

// Makes a profile known to the process, on the terms of registry.h. It hides a built-in chip of its
// name.
MIXPREC_API absl::Status RegisterHardware(const Hardware& hardware);
// The same with another model of its tensor cores.
inline absl::Status RegisterHardwareWith(Hardware hardware, TensorCore tensor_core) {
  hardware.tensor_core = tensor_core;
  return RegisterHardware(hardware);
}

// The fast queries for a chip, by its name or by its profile. They keep the facts that the chip has
// now. This locks: call it once for each device.
MIXPREC_API absl::StatusOr<BoundHardware> BindHardware(std::string_view name);
MIXPREC_API absl::StatusOr<BoundHardware> BindHardware(const Hardware& hardware);

MIXPREC_API Effective EffectivePrecision(const Policy& policy, const Hardware& hardware, Node node);

// As BoundHardware::CurrentRecipe, from this policy alone.
MIXPREC_API RecipeDecision EffectiveRecipe(const Policy& policy, const Hardware& hardware,
                                           DeviceType device, ProductShape shape = {});

// Like Policy::Fingerprint, over the effective answers of the backends that `hardware` serves.
MIXPREC_API std::uint64_t EffectiveFingerprint(const Policy& policy, const Hardware& hardware);

// What can make a stock stack on this chip less accurate than those answers: variables that are set
// now, and library versions. Each is a sentence that starts with its cause.
MIXPREC_API std::vector<std::string> Caveats(const Policy& policy, const Hardware& hardware);

// torch_xla's autocast region, whose meaning depends on the chip. On a GPU it sets both the xla
// and the cuda state. It can warn and disable itself. Otherwise it is like an AutocastRegion.
class MIXPREC_API XlaAutocastRegion {
 public:
  struct Options {
    DType dtype = DType::kNone;
    bool enabled = true;
    bool cuda_runtime = true;  // Whether the framework was built with CUDA.
  };

  [[nodiscard]] XlaAutocastRegion(const Hardware& hardware, Options options);
  [[nodiscard]] explicit XlaAutocastRegion(const Hardware& hardware)
      : XlaAutocastRegion(hardware, Options()) {}

  // Not OK if the region was refused. It then changes nothing.
  [[nodiscard]] const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
  detail::Frame frame_;
};

}  // namespace mixprec

#endif  // MIXPREC_HARDWARE_H_
