// What every C entry point does: check its arguments, and turn errors and exceptions into codes.
// The exported functions are for the analysis library, which has entry points too.
#ifndef MIXPREC_SRC_C_API_BOUNDARY_H_
#define MIXPREC_SRC_C_API_BOUNDARY_H_

#include <cstdint>
#include <new>
#include <string>
#include <vector>

#include "base/errors.h"
#include "mixprec/c_plan.h"
#include "mixprec/mixprec.h"

// NOLINTBEGIN(readability-identifier-naming)
struct mixprec_policy {
  mixprec::Policy value;
};
struct mixprec_module {
  mixprec::ModuleHandle handle;
};
struct mixprec_hardware {
  mixprec::Hardware profile;
  mixprec::BoundHardware bound;
};
struct mixprec_model_plan {
  mixprec::ModelPlan model;
  std::vector<mixprec::Module> modules;
  std::vector<mixprec_finding> findings{};
};
// NOLINTEND(readability-identifier-naming)

namespace mixprec::c_api {

inline constexpr CallSite kCaller{"C API", 0};

inline const Hardware* ChipOf(const mixprec_hardware* hardware) {
  return hardware != nullptr ? &hardware->profile : nullptr;
}

// Records an error's text for mixprec_last_error.
MIXPREC_API mixprec_status Fail(const absl::Status& status) noexcept;

// Runs `body`, which returns an absl::Status, unless one of `required` is null.
template <typename Body>
mixprec_status Call(std::initializer_list<const void*> required, Body body) noexcept {
  try {
    for (const void* pointer : required) {
      if (pointer == nullptr) return Fail(absl::InvalidArgumentError("a pointer argument is null"));
    }
    const absl::Status status = body();
    return status.ok() ? MIXPREC_OK : Fail(status);
  } catch (const std::bad_alloc&) {
    return Fail({absl::StatusCode::kResourceExhausted, ""});
  } catch (...) {
    return Fail({absl::StatusCode::kInternal, ""});
  }
}

// For Call's list: an array may be null if it is empty.
inline const void* IfAny(std::size_t count, const void* array) {
  return count != 0 ? array : &kCaller;
}

// Out of line, so that the callers' fast paths stay small.
[[gnu::cold, gnu::noinline]] inline absl::Status NoSuchNumber(const char* what,
                                                              std::int32_t number) {
  return detail::Invalid("no {} has the number {}", what, number);
}

// The enumerator with a given number, where there are `count` of them.
template <typename Enum>
absl::StatusOr<Enum> ToEnum(const char* what, std::int32_t number, std::size_t count) {
  if (number >= 0 && static_cast<std::size_t>(number) < count) return static_cast<Enum>(number);
  return NoSuchNumber(what, number);
}

inline absl::StatusOr<DType> ToDType(mixprec_dtype dtype) {
  return ToEnum<DType>("dtype", dtype, std::size(kDTypes));
}
inline absl::StatusOr<Precision> ToPrecision(mixprec_precision precision) {
  return ToEnum<Precision>("precision", precision, std::size(kPrecisions));
}
absl::StatusOr<Node> ToNode(mixprec_backend backend, mixprec_op op);
MIXPREC_API absl::StatusOr<DeviceType> ToDevice(mixprec_device device, bool allow_other = false);

absl::StatusOr<std::vector<Alias>> ToAliases(const mixprec_alias* aliases, std::size_t count);

// The result points into `findings`.
MIXPREC_API std::vector<mixprec_finding> FindingsInC(const std::vector<Finding>& findings);
mixprec_operand OperandInC(const RecipeDecision& decision, Role role);

// Stores a result in a C output: an enumerator as its number, a string as a copy to be freed.
template <typename Value, typename Out>
absl::Status Give(const Value& value, Out* out) {
  *out = static_cast<Out>(value);
  return absl::OkStatus();
}
MIXPREC_API absl::Status Give(const std::string& text, char** out);
MIXPREC_API absl::Status Give(const std::vector<std::string>& texts, char*** out);
MIXPREC_API absl::Status Give(const Policy& policy, mixprec_policy** out);
template <typename Value, typename Out>
absl::Status Give(const absl::StatusOr<Value>& result, Out* out) {
  return result.ok() ? Give(*result, out) : result.status();
}

}  // namespace mixprec::c_api

#endif  // MIXPREC_SRC_C_API_BOUNDARY_H_
