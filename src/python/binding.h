// What all of the bindings share. mixprec._core is private: it takes and gives plain values, and
// the package's Python files add the documented classes.
#ifndef MIXPREC_SRC_PYTHON_BINDING_H_
#define MIXPREC_SRC_PYTHON_BINDING_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/lookup.h"
#include "mixprec/mixprec.h"
#include "process/warn.h"

namespace mixprec::python {

namespace nb = nanobind;

// Python's file and line.
using Site = std::pair<std::string, int>;
inline CallSite ToCallSite(const Site& site) { return {site.first.c_str(), site.second}; }

// Raises a class of mixprec._errors.
[[noreturn]] inline void Raise(const char* name, const std::string& message) {
  PyErr_SetString(nb::module_::import_("mixprec._errors").attr(name).ptr(), message.c_str());
  throw nb::python_error();
}

inline void Check(const absl::Status& status) {
  if (!status.ok()) Raise("Error", detail::MessageOf(status));
}

template <typename T>
T Get(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

using Text = std::string_view;

// Runs `call` without the GIL, and then gives its warnings to Python's `warnings`.
template <typename Call>
auto Warning(Call call) {
  detail::HeldWarnings held;
  auto result = [&] {
    const nb::gil_scoped_release others_may_run;
    return call();
  }();
  for (const std::string& message : held.Take())
    nb::module_::import_("mixprec._errors").attr("warn")(message);
  return result;
}

inline DType DTypeOrNone(const std::optional<Text>& name) {
  return name.has_value() ? Get(ParseDType(*name)) : DType::kNone;
}
inline nb::object NameOrNone(DType dtype) {
  return dtype != DType::kNone ? nb::object(nb::str(Name(dtype))) : nb::none();
}

inline std::optional<Hardware> ChipOrNone(const std::optional<Text>& name) {
  return name.has_value() ? std::optional(Get(FindHardware(*name))) : std::nullopt;
}

inline Accumulation ParseAccumulation(std::string_view name) {
  return Get(detail::ParseEnum<Accumulation>("accumulation flag", name, kAccumulations));
}

// Leaves the scopes of this thread that were closed where they could not be left at once. Every
// call that reads the thread's view starts with this.
void SettleScopes();

void BindPolicies(nb::module_& m);
void BindProcess(nb::module_& m);
void BindScopes(nb::module_& m);
void BindVendors(nb::module_& m);
void BindNumerics(nb::module_& m);
void BindRecipes(nb::module_& m);
void BindSearch(nb::module_& m);
void BindGraphs(nb::module_& m);

}  // namespace mixprec::python

#endif  // MIXPREC_SRC_PYTHON_BINDING_H_
