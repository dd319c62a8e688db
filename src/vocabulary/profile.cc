#include "mixprec/profile.h"

#include "status_macros.h"
#include "text.h"
#include "vocabulary/vocabulary.h"

namespace mixprec {

Support Hardware::SupportFor(DType dtype) const {
  if (native.Contains(dtype)) return Support::kNative;
  return emulated.Contains(dtype) ? Support::kEmulated : Support::kUnsupported;
}

bool Hardware::Serves(Backend backend) const { return offered.count(Node{backend}) != 0; }

PrecisionSet Hardware::Algorithms(Node node) const {
  auto entry = offered.find(node);
  if (entry == offered.end()) entry = offered.find(Node{node.backend});
  if (entry == offered.end()) return {};
  PrecisionSet runs = entry->second;
  for (const PrecisionInfo& row : kPrecisions) {
    if (!native.Contains(row.operand)) runs.Erase(row.id);
  }
  return runs;
}

std::optional<double> Hardware::Cost(Precision algorithm) const {
  const PrecisionInfo& info = Info(algorithm);
  double speedup = 1;
  if (info.operand == DType::kTf32) speedup = tf32_speedup;
  if (info.operand == DType::kBFloat16) speedup = bf16_speedup;
  if (!native.Contains(info.operand) || speedup <= 0) return std::nullopt;
  return info.passes / speedup;
}

absl::StatusOr<DType> Hardware::ChooseDType(DType dtype, IfNotNative if_not_native) const {
  if (!IsFloat(dtype) || native.Contains(dtype) || if_not_native == IfNotNative::kKeep) {
    return dtype;
  }
  DType wider = DType::kNone;
  for (const DTypeInfo& row : kDTypes) {
    // No tensor is stored as tf32. Of two equally narrow types, the earlier row wins.
    if (row.id != DType::kTf32 && native.Contains(row.id) && Holds(row.id, dtype) &&
        (wider == DType::kNone || row.bits < Info(wider).bits)) {
      wider = row.id;
    }
  }
  if (if_not_native == IfNotNative::kWiden && wider != DType::kNone) return wider;
  return absl::FailedPreconditionError(fmt::format(
      "{} is not native on {} ({}); {}", Name(dtype), detail::Escape(name), Name(SupportFor(dtype)),
      wider == DType::kNone
          ? "no native dtype holds all of its values"
          : fmt::format("the narrowest native dtype that holds its values is {}", Name(wider))));
}

absl::StatusOr<DType> Hardware::NativeE4m3() const {
  for (const DTypeInfo& row : kDTypes) {
    if (row.exponent_bits == 4 && row.mantissa_bits == 3 && native.Contains(row.id)) return row.id;
  }
  return absl::NotFoundError(fmt::format("no e4m3 format is native on {}", detail::Escape(name)));
}

absl::StatusOr<Hardware> FindHardware(std::string_view name) {
  const detail::Vocabulary& vocabulary = detail::Vocabulary::Current();
  MIXPREC_ASSIGN_OR_RETURN(index, vocabulary.FindHardware(name));
  return *vocabulary.hardware[index];
}

std::vector<Hardware> AllHardware() {
  std::vector<Hardware> all;
  for (const auto& profile : detail::Vocabulary::Current().hardware) all.push_back(*profile);
  return all;
}

}  // namespace mixprec
