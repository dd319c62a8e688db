// The C++ types that are strings in Python.
#ifndef MIXPREC_SRC_PYTHON_BY_NAME_H_
#define MIXPREC_SRC_PYTHON_BY_NAME_H_

#include "base/lookup.h"
#include "python/binding.h"

namespace mixprec::python {

inline absl::StatusOr<Accumulation> ParseAccumulation(Text name) {
  return detail::ParseEnum<Accumulation>("accumulation flag", name, kAccumulations);
}
inline absl::StatusOr<LinearProduct> ParseProduct(Text name) {
  return detail::ParseEnum<LinearProduct>("product", name, kLinearProducts);
}

// An unknown name raises Error. A container's caster cannot pass that on, so an argument must be a
// plain T.
template <typename T, absl::StatusOr<T> (*kParse)(Text)>
struct ByName {
  // NOLINTBEGIN(readability-identifier-naming): these are nanobind's names.
  using Value = T;
  template <typename>
  using Cast = T;
  static constexpr auto Name = nb::detail::const_name("str");

  template <typename>
  static constexpr bool can_cast() {
    return true;
  }
  template <typename Flags>
  bool from_python(nb::handle given, Flags flags, nb::detail::cleanup_list* cleanup) noexcept {
    return text.from_python(given, flags, cleanup);
  }
  static nb::handle from_cpp(T value, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_FromString(std::string(mixprec::Name(value)).c_str());
  }
  // NOLINTEND(readability-identifier-naming)
  explicit operator T() const { return Get(kParse(text.value)); }

  nb::detail::make_caster<Text> text{};
};

}  // namespace mixprec::python

namespace nanobind::detail {

template <>
struct type_caster<mixprec::DType> : mixprec::python::ByName<mixprec::DType, mixprec::ParseDType> {
};
template <>
struct type_caster<mixprec::Precision>
    : mixprec::python::ByName<mixprec::Precision, mixprec::ParsePrecision> {};
template <>
struct type_caster<mixprec::DeviceType>
    : mixprec::python::ByName<mixprec::DeviceType, mixprec::ParseDeviceType> {};
template <>
struct type_caster<mixprec::Scaling>
    : mixprec::python::ByName<mixprec::Scaling, mixprec::ParseScaling> {};
template <>
struct type_caster<mixprec::Accumulation>
    : mixprec::python::ByName<mixprec::Accumulation, mixprec::python::ParseAccumulation> {};
template <>
struct type_caster<mixprec::LinearProduct>
    : mixprec::python::ByName<mixprec::LinearProduct, mixprec::python::ParseProduct> {};

}  // namespace nanobind::detail

#endif  // MIXPREC_SRC_PYTHON_BY_NAME_H_
