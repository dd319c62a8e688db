// Optional: needs libtorch 2.14, and so C++20. at::Context has no lock: call ApplyToTorch while no
// other thread runs PyTorch ops.
#ifndef MIXPREC_ADAPTERS_TORCH_H_
#define MIXPREC_ADAPTERS_TORCH_H_

#include <ATen/Context.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "mixprec/names.h"
#include "mixprec/policy.h"

namespace mixprec {
namespace detail {

inline constexpr std::pair<DType, at::ScalarType> kTorchDTypes[] = {
    {DType::kFloat32, at::kFloat},
    {DType::kBFloat16, at::kBFloat16},
    {DType::kFloat16, at::kHalf},
    {DType::kFloat64, at::kDouble},
    {DType::kFloat8E4m3fn, at::kFloat8_e4m3fn},
    {DType::kFloat8E4m3fnuz, at::kFloat8_e4m3fnuz},
    {DType::kFloat8E5m2, at::kFloat8_e5m2},
    {DType::kFloat8E5m2fnuz, at::kFloat8_e5m2fnuz},
    {DType::kFloat8E8m0fnu, at::kFloat8_e8m0fnu},
    {DType::kBool, at::kBool},
    {DType::kInt8, at::kChar},
    {DType::kInt16, at::kShort},
    {DType::kInt32, at::kInt},
    {DType::kInt64, at::kLong},
    {DType::kUInt8, at::kByte},
    {DType::kUInt16, at::kUInt16},
    {DType::kUInt32, at::kUInt32},
    {DType::kUInt64, at::kUInt64},
    {DType::kComplex32, at::kComplexHalf},
    {DType::kComplex64, at::kComplexFloat},
    {DType::kComplex128, at::kComplexDouble},
};

inline constexpr std::pair<DeviceType, c10::DeviceType> kTorchDevices[] = {
    {DeviceType::kCpu, at::kCPU}, {DeviceType::kCuda, at::kCUDA}, {DeviceType::kXpu, at::kXPU},
    {DeviceType::kMps, at::kMPS}, {DeviceType::kMtia, at::kMTIA}, {DeviceType::kMaia, at::kMAIA},
    {DeviceType::kXla, at::kXLA},
};

// The nine nodes that at::Context has. It uses the same names.
inline bool InTorchTree(Node node) {
  return node.backend <= Backend::kMkldnn && node.op <= Op::kRnn;
}

inline std::pair<at::Float32Backend, at::Float32Op> TorchNode(Node node) {
  const std::string backend = Name(Node{node.backend});
  return {at::str2backend(backend),
          at::str2op(node.op == Op::kAll ? "all" : Name(node).substr(backend.size() + 1))};
}

inline void WriteTorchTree(const Policy& policy, at::Context& context) {
  // The legacy setters come first, as they also write nodes. They leave PyTorch's own copies of
  // the flags agreeing with the tree, so its legacy getters do not throw.
  const auto allows_tf32 = [&](Backend backend, Op op) {
    return policy.Fp32Precision(backend, op) == Precision::kTf32;
  };
  const char* level = "highest";
  if (allows_tf32(Backend::kCuda, Op::kMatmul)) {
    level =
        policy.Fp32Precision(Backend::kMkldnn, Op::kMatmul) == Precision::kBf16 ? "medium" : "high";
  }
  context.setFloat32MatmulPrecision(level);
  context.setAllowTF32CuDNN(allows_tf32(Backend::kCuda, Op::kConv));
  if (at::hasXPU()) {
    context.setAllowTF32OneDNN(allows_tf32(Backend::kXpu, Op::kMatmul) &&
                               allows_tf32(Backend::kXpu, Op::kConv));
  }
  for (const Node node : AllNodes()) {
    if (!InTorchTree(node)) continue;
    // "Never set" cannot be written back, so a built-in default goes in as a value.
    const Resolution answer = policy.Resolve(node);
    Precision own = answer.from == node ? answer.value : Precision::kNone;
    if (Info(own).passes > 1) own = Precision::kIeee;
    const auto [backend, op] = TorchNode(node);
    context.setFloat32Precision(backend, op, at::str2precision(Name(own)));
  }
}

inline void WriteTorchAccumulation(const Policy& policy, at::Context& context) {
  const auto allows = [&](Accumulation flag) { return policy.Allows(flag).value; };
  context.setAllowFP16ReductionCuBLAS(allows(Accumulation::kFp16Reduction),
                                      allows(Accumulation::kFp16SplitK));
  context.setAllowBF16ReductionCuBLAS(allows(Accumulation::kBf16Reduction),
                                      allows(Accumulation::kBf16SplitK));
  context.setAllowFP16AccumulationCuBLAS(allows(Accumulation::kFp16Accumulation));
  context.setAllowFP16BF16ReductionMathSDP(allows(Accumulation::kMathSdpReduction));
  try {
    context.setAllowFP16ReductionCPU(allows(Accumulation::kCpuFp16Reduction));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // PyTorch refuses this on a CPU without float16 arithmetic. Reading back shows that.
  }
}

}  // namespace detail

// kNone for a type that mixprec does not know, packed and quantised ones included.
constexpr DType FromTorch(at::ScalarType type) {
  for (const auto& [ours, theirs] : detail::kTorchDTypes) {
    if (theirs == type) return ours;
  }
  return DType::kNone;
}

constexpr std::optional<at::ScalarType> ToTorch(DType dtype) {
  for (const auto& [ours, theirs] : detail::kTorchDTypes) {
    if (ours == dtype) return theirs;
  }
  return std::nullopt;
}

constexpr DeviceType FromTorch(c10::DeviceType device) {
  for (const auto& [ours, theirs] : detail::kTorchDevices) {
    if (theirs == device) return ours;
  }
  return DeviceType::kOther;
}

// A policy with the context's answers. PyTorch shows only resolved values, so a node is set only
// where inheriting would give another answer.
inline Policy ReadFromTorch(const at::Context& context = at::globalContext()) {
  const CallSite site{"at::Context", 0};
  Policy policy;
  const auto read = [&](Node node, Precision value) {
    const Precision kernel = detail::NoneAsIeee(value);
    if (policy.Resolve(node).value == value) return;
    if (value == Precision::kNone && policy.Fp32Precision(node.backend, node.op) == kernel) return;
    policy.SetFp32Precision(node, value, site).IgnoreError();
  };
  for (const Node node : AllNodes()) {
    if (!detail::InTorchTree(node)) continue;
    const auto [backend, op] = detail::TorchNode(node);
    read(node, ParsePrecision(at::precision2str(context.float32Precision(backend, op)))
                   .value_or(Precision::kNone));
  }
  const Precision xpu = context.allowTF32OneDNN() ? Precision::kTf32 : Precision::kIeee;
  for (const Op op : {Op::kMatmul, Op::kConv}) {
    if (policy.Fp32Precision(Backend::kXpu, op) != xpu) read({Backend::kXpu, op}, xpu);
  }

  using Reduction = at::CuBLASReductionOption;
  const Reduction fp16 = context.allowFP16ReductionCuBLAS();
  const Reduction bf16 = context.allowBF16ReductionCuBLAS();
  const std::pair<Accumulation, bool> flags[] = {
      {Accumulation::kFp16Reduction, fp16 == Reduction::AllowReducedPrecisionWithSplitK},
      {Accumulation::kFp16SplitK, fp16 != Reduction::DisallowReducedPrecisionDisallowSplitK},
      {Accumulation::kBf16Reduction, bf16 == Reduction::AllowReducedPrecisionWithSplitK},
      {Accumulation::kBf16SplitK, bf16 != Reduction::DisallowReducedPrecisionDisallowSplitK},
      {Accumulation::kFp16Accumulation, context.allowFP16AccumulationCuBLAS()},
      {Accumulation::kCpuFp16Reduction, context.allowFP16ReductionCPU()},
      {Accumulation::kMathSdpReduction, context.allowFP16BF16ReductionMathSDP()},
  };
  for (const auto& [flag, allowed] : flags) {
    if (allowed != Info(flag).allowed_by_default)
      policy.SetAllows(flag, allowed, site).IgnoreError();
  }
  return policy;
}

// Writes the tree and the accumulation flags to a live context. Returns what it cannot hold, one
// "key = value" each; PyTorch is then more accurate there than it was allowed to be, or has no
// such setting. Pass Policy::ForHardware's result to have a hardware section apply.
inline std::vector<std::string> ApplyToTorch(const Policy& policy,
                                             at::Context& context = at::globalContext()) {
  detail::WriteTorchTree(policy, context);
  detail::WriteTorchAccumulation(policy, context);

  const Policy held = ReadFromTorch(context);
  std::vector<std::string> lost;
  const auto lose = [&](bool is_lost, const std::string& key, const char* value) {
    if (is_lost) lost.push_back(key + " = " + value);
  };
  const auto is_set = [](const Source& source) { return source.kind != Source::Kind::kDefault; };
  for (const Node node : AllNodes()) {
    const Resolution answer = policy.Resolve(node);
    const Precision value = detail::NoneAsIeee(answer.value);
    const bool has_place =
        detail::InTorchTree(node) ||
        (node.backend == Backend::kXpu && (node.op == Op::kMatmul || node.op == Op::kConv));
    lose(has_place
             ? value != held.Fp32Precision(node.backend, node.op)
             : answer.from == node && answer.value != Precision::kNone && is_set(answer.source),
         Name(node), Name(value));
  }
  for (const AccumulationInfo& flag : kAccumulations) {
    lose(policy.Allows(flag.id).value != held.Allows(flag.id).value, flag.name, "true");
  }
  for (const DeviceType device : AllDeviceTypes()) {
    const std::string prefix = "autocast." + Name(device);
    lose(policy.AutocastStateOf(device).enabled, prefix + ".enabled", "true");
    const Sourced<DType> dtype = policy.AutocastDType(device);
    lose(is_set(dtype.source), prefix + ".dtype", Name(dtype.value));
    for (const std::string& op : policy.ListedOps(device)) {
      const Sourced<OpRule> rule = policy.Rule(device, op);
      lose(is_set(rule.source), (prefix + ".ops.").append(op), Name(rule.value));
    }
  }
  for (const std::string& name : policy.HardwareSections()) lose(true, "hardware." + name, "{...}");
  return lost;
}

}  // namespace mixprec

#endif  // MIXPREC_ADAPTERS_TORCH_H_
