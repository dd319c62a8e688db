// What all of the bindings share. mixprec._core is private, but the package hands its records on.
#ifndef MIXPREC_SRC_PYTHON_BINDING_H_
#define MIXPREC_SRC_PYTHON_BINDING_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "mixprec/mixprec.h"
#include "process/warn.h"

namespace mixprec::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

using Text = std::string_view;

// Python's file and line.
using Site = std::pair<std::string, int>;

inline CallSite ToCallSite(const Site& site) { return {site.first.c_str(), site.second}; }

// Raises mixprec.Error.
[[noreturn]] void Raise(const std::string& message);

inline void Check(const absl::Status& status) {
  if (!status.ok()) Raise(detail::MessageOf(status));
}

template <typename T>
T Get(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Gives the warnings to Python's `warnings`.
void Warn(detail::HeldWarnings& held);

// Runs `call` without the GIL. Then it raises what a signal's handler raised, and warns.
template <typename Call>
auto WithoutGil(Call call) {
  detail::HeldWarnings held;
  auto result = [&] {
    const nb::gil_scoped_release others_may_run;
    return call();
  }();
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  Warn(held);
  return result;
}

// Python has None for DType::kNone.
inline DType DTypeOrNone(const std::optional<Text>& name) {
  return name.has_value() ? Get(ParseDType(*name)) : DType::kNone;
}
inline std::optional<DType> OrNone(DType dtype) {
  return dtype != DType::kNone ? std::optional(dtype) : std::nullopt;
}

// Leaves the scopes of this thread that were closed where they could not be left at once. Every
// call that reads the thread's view starts with this.
void SettleScopes();

void BindChips(nb::module_& m);
void BindPolicies(nb::module_& m);
void BindPlans(nb::module_& m);
void BindProcess(nb::module_& m);
void BindScopes(nb::module_& m);
void BindVendors(nb::module_& m);
void BindFormats(nb::module_& m);
void BindProducts(nb::module_& m);
void BindAudit(nb::module_& m);
void BindSearch(nb::module_& m);
void BindExports(nb::module_& m);
void BindGraphs(nb::module_& m);

}  // namespace mixprec::python

#endif  // MIXPREC_SRC_PYTHON_BINDING_H_
