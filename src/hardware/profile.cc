#include "mixprec/profile.h"

#include <cmath>

#include "base/lookup.h"
#include "hardware/profiles.h"

namespace mixprec {
namespace detail {
namespace {

absl::Status CheckProfile(const Vocabulary& vocabulary, const Chip& profile) {
  if (Index(profile.tensor_core) >= std::size(kTensorCores)) return Invalid("unknown tensor core");
  if (Index(profile.kind) >= std::size(kHardwareKinds)) return Invalid("unknown kind of hardware");
  if (!profile.native.Contains(DType::kFloat32)) return Invalid("float32 must be native");
  if ((profile.native | profile.emulated | kFloats) != kFloats) {
    return Invalid("a profile lists floating-point dtypes only");
  }
  for (const double speedup : {profile.tf32_speedup, profile.bf16_speedup}) {
    if (!std::isfinite(speedup) || speedup < 0) {
      return Invalid("bad speedup {}; expected a positive number, or 0 for unknown", speedup);
    }
  }
  for (const auto& [node, offered] : profile.offered) {
    MIXPREC_RETURN_IF_ERROR(vocabulary.Check(node));
    const std::string name = vocabulary.Name(node);
    if (node == Node{} || !profile.Serves(node.backend)) {
      return Invalid("{} has algorithms, so a backend above it must have some too", name);
    }
    if ((offered | kAlgorithms) != kAlgorithms || profile.Algorithms(node).empty()) {
      return Invalid("{} needs an algorithm with native operands, and only these: {}", name,
                     fmt::join(NamesIn(kAlgorithms), ", "));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AddProfile(Vocabulary& names, const Chip& profile) {
  MIXPREC_RETURN_IF_ERROR(Prefixed(Escape(profile.name), CheckProfile(names, profile)));
  return names.AddHardware(profile);
}

}  // namespace detail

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
  const DType own = MatrixUnits{kind, TensorCore::kNone, native}.OwnVariant(DType::kFloat8E4m3fn);
  if (own != DType::kNone) return own;
  return absl::NotFoundError(fmt::format("no e4m3 format is native on {}", detail::Escape(name)));
}

DeviceType DeviceTypeOf(const Hardware& hardware) {
  if (hardware.kind == HardwareKind::kCpu) return DeviceType::kCpu;
  if (hardware.Serves(Backend::kCuda)) return DeviceType::kCuda;
  if (hardware.Serves(Backend::kXpu)) return DeviceType::kXpu;
  return hardware.Serves(Backend::kXla) ? DeviceType::kXla : DeviceType::kMps;
}

}  // namespace mixprec
