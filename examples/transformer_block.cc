// A small backend. It loads a policy, then walks one transformer block as a dispatcher would,
// printing each op's dtypes and float32 algorithm, and why.
//
// Usage: transformer_block POLICY.json [HARDWARE]
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "mixprec/mixprec.h"

namespace {

using mixprec::DeviceType;
using mixprec::DType;

struct Step {
  const char* label;
  const char* op;
  const char* inputs;  // x: the previous result; w: a float32 weight; r: the residual stream.
  bool multiplies;
};

constexpr Step kBlock[] = {
    {"norm 1", "layer_norm", "xww", false},  {"q, k, v", "linear", "xww", true},
    {"scores", "bmm", "xx", true},           {"weights", "softmax.int", "x", false},
    {"context", "bmm", "xx", true},          {"project", "linear", "xww", true},
    {"residual", "add.Tensor", "rx", false}, {"norm 2", "layer_norm", "xww", false},
    {"expand", "linear", "xww", true},       {"activate", "gelu", "x", false},
    {"contract", "linear", "xww", true},     {"residual", "add.Tensor", "rx", false},
};

// Explanations are for people and are not on the hot path, so they come from a captured Policy.
void ExplainAlgorithm(const mixprec::Hardware& hardware) {
  const mixprec::Effective answer = mixprec::EffectivePrecision(
      mixprec::CurrentPolicy(), hardware, {mixprec::Backend::kCuda, mixprec::Op::kMatmul});
  std::printf("\nFloat32 products follow the setting of %s:\n  %s.\n",
              Name(answer.requested.from).c_str(), answer.reason.c_str());
}

absl::Status Walk(const mixprec::Hardware& hardware, mixprec::BoundHardware gpu) {
  const mixprec::Policy view = mixprec::CurrentPolicy().ForHardware(hardware.name);
  DType x = DType::kFloat32;
  for (const Step& step : kBlock) {
    // A real backend looks its handles up once, when it registers its kernels.
    const absl::StatusOr<mixprec::OpHandle> op = mixprec::GetOpHandle(step.op);
    if (!op.ok()) return op.status();
    std::vector<mixprec::Input> inputs;
    for (const char kind : std::string(step.inputs)) {
      inputs.push_back({kind == 'x' ? x : DType::kFloat32, DeviceType::kCuda});
    }

    const mixprec::Casts casts =
        gpu.Autocast(DeviceType::kCuda, *op, inputs, mixprec::IfNotNative::kWiden);
    if (casts.refused) return CastStatus(casts, step.op);
    x = casts.dtype_arg != DType::kNone ? casts.dtype_arg : casts.For(inputs[0]);
    const bool in_float32 = step.multiplies && x == DType::kFloat32;
    const char* algorithm =
        in_float32 ? Name(gpu.Fp32Precision(mixprec::Backend::kCuda, mixprec::Op::kMatmul)) : "";

    std::string dtypes;
    for (const mixprec::Input input : inputs)
      dtypes += std::string(Info(casts.For(input)).mlir) + " ";
    const auto [rule, source] = view.Rule(DeviceType::kCuda, step.op);
    std::string why;
    if (gpu.CurrentAutocast(DeviceType::kCuda).enabled && rule != mixprec::OpRule())
      why = Name(rule);
    if (!why.empty() && source.kind != mixprec::Source::Kind::kDefault) why += ", as you set";
    std::printf("  %-9s %-12s %-15s -> %-5s %-7s %s\n", step.label, step.op, dtypes.c_str(),
                Info(x).mlir, algorithm, why.c_str());
  }
  return absl::OkStatus();
}

absl::Status Run(const char* policy_path, const char* hardware_name) {
  absl::Status status = mixprec::ApplyEnvironment();
  if (status.ok()) status = mixprec::ApplyFile(policy_path);
  if (!status.ok()) return status;
  const absl::StatusOr<mixprec::Hardware> hardware = mixprec::FindHardware(hardware_name);
  const absl::StatusOr<mixprec::BoundHardware> gpu = mixprec::BindHardware(hardware_name);
  if (!gpu.ok()) return gpu.status();

  for (const bool autocast : {true, false}) {
    const mixprec::AutocastRegion region(DeviceType::kCuda, DType::kNone, autocast);
    std::printf("%s on %s:\n", autocast ? "With autocast" : "\nIn float32", hardware->name.c_str());
    status.Update(Walk(*hardware, *gpu));
  }
  ExplainAlgorithm(*hardware);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 || argc == 3
          ? Run(argv[1], argc == 3 ? argv[2] : "sm_80")
          : absl::InvalidArgumentError("usage: transformer_block POLICY.json [HARDWARE]");
  if (!status.ok()) static_cast<void>(std::fprintf(stderr, "%s\n", status.ToString().c_str()));
  return status.ok() ? 0 : 1;
}
