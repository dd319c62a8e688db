// A policy in terms of PyTorch's global flags, and back. This needs no PyTorch header, so both
// adapters/torch.h and the Python package use it.
#ifndef MIXPREC_ADAPTERS_TORCH_FLAGS_H_
#define MIXPREC_ADAPTERS_TORCH_FLAGS_H_

#include <map>
#include <string>
#include <vector>

#include "mixprec/answers.h"
#include "mixprec/legacy_flags.h"
#include "mixprec/names.h"
#include "mixprec/policy.h"

namespace mixprec {

// Write these in the order of the fields. The legacy setters also write nodes, and calling them
// first leaves PyTorch's own copies agreeing with the tree, so that its legacy getters still work.
struct TorchFlags {
  std::string matmul_precision = "highest";
  bool cudnn_allow_tf32 = true;
  bool onednn_allow_tf32 = false;   // For Intel GPUs.
  std::map<Node, Precision> nodes;  // The nine of generic, cuda and mkldnn.
  std::map<Accumulation, bool> allows;
};

// A multi-pass algorithm becomes `ieee`. From 2.15, PyTorch can have bf16x9 for cuda.matmul alone.
inline TorchFlags ToTorchFlags(const Policy& policy, bool has_bf16x9 = false) {
  const auto values_of = [&](LegacyFlag flag) {
    return detail::FlagValues{policy.Resolve(Info(flag).first).value,
                              policy.Resolve(Info(flag).second).value};
  };
  constexpr LegacyFlag kLevel = LegacyFlag::kFloat32MatmulPrecision;
  TorchFlags flags;
  flags.matmul_precision = detail::ValueToRead(kLevel, values_of(kLevel)).value_or("highest");
  flags.cudnn_allow_tf32 = values_of(LegacyFlag::kCudnnAllowTf32).first == Precision::kTf32;
  flags.onednn_allow_tf32 =
      detail::BoolToRead(values_of(LegacyFlag::kOnednnAllowTf32)).value_or(false);
  for (const Node node : AllNodes()) {
    if (node.backend > Backend::kMkldnn || node.op > Op::kRnn) continue;
    // "Never set" cannot be written back, so a built-in default goes in as a value.
    const Resolution answer = policy.Resolve(node);
    const Precision own = answer.from == node ? answer.value : Precision::kNone;
    flags.nodes[node] = Info(own).passes > 1 ? Precision::kIeee : own;
    if (has_bf16x9 && node == detail::kCudaMatmul && answer.value == Precision::kBf16x9) {
      flags.nodes[node] = answer.value;
    }
  }
  for (const AccumulationInfo& flag : kAccumulations) {
    flags.allows[flag.id] = policy.Allows(flag.id).value;
  }
  return flags;
}

// A policy with the answers of flags that were read from PyTorch. It shows only resolved values, so
// a node is set only where inheriting would give another answer.
inline Policy FromTorchFlags(const TorchFlags& flags, CallSite site = CallSite::Here()) {
  Policy policy;
  const auto read = [&](Node node, Precision value) {
    const Precision kernel = detail::NoneAsIeee(value);
    if (policy.Resolve(node).value == value) return;
    if (value == Precision::kNone && policy.Fp32Precision(node.backend, node.op) == kernel) return;
    policy.SetFp32Precision(node, value, site).IgnoreError();
  };
  for (const auto& [node, value] : flags.nodes) read(node, value);
  const Precision xpu = flags.onednn_allow_tf32 ? Precision::kTf32 : Precision::kIeee;
  for (const Op op : {Op::kMatmul, Op::kConv}) {
    if (policy.Fp32Precision(Backend::kXpu, op) != xpu) read({Backend::kXpu, op}, xpu);
  }
  for (const auto& [flag, allowed] : flags.allows) {
    if (allowed == Info(flag).allowed_by_default) continue;
    policy.SetAllows(flag, allowed, site).IgnoreError();
  }
  return policy;
}

// The answers of `policy` that PyTorch's flags do not hold. `held` is what was read back from them.
inline std::vector<Answer> LostInTorchFlags(const Policy& policy, const Policy& held) {
  // The answers that a flag stands for, with what it holds.
  std::map<std::string, std::string> in_flags;
  const TorchFlags flags = ToTorchFlags(held);
  const LegacyFlagInfo& xpu = Info(LegacyFlag::kOnednnAllowTf32);
  for (const Answer& answer : Answers(held)) {
    const absl::StatusOr<Node> node = ParseNode(answer.path.back());
    const bool has_flag =
        !node.ok() || flags.nodes.count(*node) != 0 || *node == xpu.first || *node == xpu.second;
    if (answer.kind == Answer::Kind::kMain && has_flag) in_flags[answer.Key()] = answer.value;
  }
  std::vector<Answer> lost;
  for (const Answer& answer : Answers(policy)) {
    const std::string* stored = answer.Detail("stored");
    const bool inherits = stored != nullptr && (stored->empty() || *stored == "none");
    const auto flag = in_flags.find(answer.Key());
    if (flag != in_flags.end()
            ? flag->second != answer.value
            : answer.IsSet() && !inherits && answer.value != "false" && answer.value != "none") {
      lost.push_back(answer);
    }
  }
  return lost;
}

}  // namespace mixprec

#endif  // MIXPREC_ADAPTERS_TORCH_FLAGS_H_
