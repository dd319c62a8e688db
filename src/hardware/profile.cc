#include "mixprec/profile.h"

#include "base/lookup.h"

namespace mixprec {
absl::StatusOr<DType> Hardware::ChooseDType(DType dtype, IfNotNative if_not_native) const {
  if (!IsFloat(dtype) || native.Contains(dtype) || if_not_native == IfNotNative::kKeep) {
    return dtype;
  }
  const DType wider = NarrowestHolding(dtype);
  if (if_not_native == IfNotNative::kWiden && wider != DType::kNone) return wider;
  return absl::FailedPreconditionError(Format(
      "{} is not native on {} ({}); {}", Name(dtype), detail::Escape(name), Name(SupportFor(dtype)),
      wider == DType::kNone
          ? "no native dtype holds all of its values"
          : Format("the narrowest native dtype that holds its values is {}", Name(wider))));
}

absl::StatusOr<DType> Hardware::NativeE4m3() const {
  const DType own = Units().OwnVariant(DType::kFloat8E4m3fn);
  if (own != DType::kNone) return own;
  return absl::NotFoundError(Format("no e4m3 format is native on {}", detail::Escape(name)));
}

}  // namespace mixprec
