// Optional: needs libtorch 2.14 or later, and so C++20. at::Context has no lock: call ApplyToTorch
// while no other thread runs PyTorch ops.
#ifndef MIXPREC_ADAPTERS_TORCH_H_
#define MIXPREC_ADAPTERS_TORCH_H_

#include <ATen/Context.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "mixprec/adapters/torch_flags.h"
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

// at::Context uses the same names.
inline std::pair<at::Float32Backend, at::Float32Op> TorchNode(Node node) {
  const std::string backend = Name(Node{node.backend});
  return {at::str2backend(backend),
          at::str2op(node.op == Op::kAll ? "all" : Name(node).substr(backend.size() + 1))};
}

inline bool TorchHasBf16x9() {
  try {
    return at::str2precision(TorchName(Precision::kBf16x9)) != at::Float32Precision::NONE;
  } catch (const std::exception&) {
    return false;
  }
}

inline void WriteTorchFlags(const TorchFlags& flags, at::Context& context) {
  context.setFloat32MatmulPrecision(flags.matmul_precision);
  context.setAllowTF32CuDNN(flags.cudnn_allow_tf32);
  if (at::hasXPU()) context.setAllowTF32OneDNN(flags.onednn_allow_tf32);
  for (const auto& [node, value] : flags.nodes) {
    const auto [backend, op] = TorchNode(node);
    context.setFloat32Precision(backend, op, at::str2precision(TorchName(value)));
  }
  const auto allows = [&](Accumulation flag) { return flags.allows.at(flag); };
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

// A policy with the context's answers.
inline Policy ReadFromTorch(const at::Context& context = at::globalContext()) {
  TorchFlags flags = ToTorchFlags(Policy());
  for (auto& [node, value] : flags.nodes) {
    const auto [backend, op] = detail::TorchNode(node);
    value = ParsePrecision(at::precision2str(context.float32Precision(backend, op)))
                .value_or(Precision::kNone);
  }
  flags.onednn_allow_tf32 = context.allowTF32OneDNN();
  using Reduction = at::CuBLASReductionOption;
  const Reduction fp16 = context.allowFP16ReductionCuBLAS();
  const Reduction bf16 = context.allowBF16ReductionCuBLAS();
  flags.allows = {
      {Accumulation::kFp16Reduction, fp16 == Reduction::AllowReducedPrecisionWithSplitK},
      {Accumulation::kFp16SplitK, fp16 != Reduction::DisallowReducedPrecisionDisallowSplitK},
      {Accumulation::kBf16Reduction, bf16 == Reduction::AllowReducedPrecisionWithSplitK},
      {Accumulation::kBf16SplitK, bf16 != Reduction::DisallowReducedPrecisionDisallowSplitK},
      {Accumulation::kFp16Accumulation, context.allowFP16AccumulationCuBLAS()},
      {Accumulation::kCpuFp16Reduction, context.allowFP16ReductionCPU()},
      {Accumulation::kMathSdpReduction, context.allowFP16BF16ReductionMathSDP()},
  };
  return FromTorchFlags(flags, {"at::Context", 0});
}

// Writes the tree and the accumulation flags to a live context. Returns what it cannot hold, one
// "key = value" each; PyTorch is then more accurate there than it was allowed to be, or has no
// such setting. Pass Policy::ForHardware's result to have a hardware section apply.
inline std::vector<std::string> ApplyToTorch(const Policy& policy,
                                             at::Context& context = at::globalContext()) {
  detail::WriteTorchFlags(ToTorchFlags(policy, detail::TorchHasBf16x9()), context);
  std::vector<std::string> lost;
  for (const Answer& answer : LostInTorchFlags(policy, ReadFromTorch(context))) {
    // Nodes and flags go by their own names.
    const bool is_main = answer.kind == Answer::Kind::kMain;
    lost.push_back((is_main ? answer.path.back() : answer.Key()) + " = " + answer.value);
  }
  for (const std::string& name : policy.HardwareSections()) {
    lost.push_back("hardware." + name + " = {...}");
  }
  return lost;
}

}  // namespace mixprec

#endif  // MIXPREC_ADAPTERS_TORCH_H_
