// One policy on five chips: what runs a float32 matmul, and what a linear layer gets under
// autocast.
//
// Usage: fleet POLICY.json
#include <cstdio>
#include <utility>

#include "mixprec/mixprec.h"

int main(int argc, char** argv) {
  using mixprec::Backend;
  using mixprec::DeviceType;
  const absl::Status loaded = argc == 2 ? mixprec::ApplyFile(argv[1])
                                        : absl::InvalidArgumentError("usage: fleet POLICY.json");
  if (!loaded.ok()) {
    static_cast<void>(std::fprintf(stderr, "%s\n", loaded.ToString().c_str()));
    return 1;
  }

  std::printf("%-9s %-12s %-8s %s\n", "hardware", "autocast", "float32", "why");
  for (const char* name : {"sm_70", "sm_90", "gfx942", "tpu_v4", "trn1"}) {
    const mixprec::Hardware hardware = *mixprec::FindHardware(name);
    const mixprec::BoundHardware chip = *mixprec::BindHardware(name);
    const auto [backend, device] = hardware.Serves(Backend::kCuda)
                                       ? std::pair(Backend::kCuda, DeviceType::kCuda)
                                       : std::pair(Backend::kXla, DeviceType::kXla);

    const mixprec::AutocastRegion region(device);
    const mixprec::RecipeDecision linear = chip.CurrentRecipe(device, {0, 768, 3072});
    const mixprec::Effective answer =
        EffectivePrecision(mixprec::CurrentPolicy(), hardware, {backend, mixprec::Op::kMatmul});
    std::printf(
        "%-9s %-12s %-8s %s says %s; %s\n", name, Name(linear.Element(mixprec::Role::kWeight)),
        Name(chip.Fp32Precision(backend, mixprec::Op::kMatmul)),
        Name(answer.requested.from).c_str(), Name(answer.requested.value), answer.reason.c_str());
  }
}
