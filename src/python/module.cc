#include "python/binding.h"

NB_MODULE(_core, m) {  // NOLINT(performance-unnecessary-value-param)
  namespace python = mixprec::python;
  // A policy that a global still holds at exit is no leak.
  nanobind::set_leak_warnings(false);
  m.attr("version") =
      fmt::format("{}.{}.{}", MIXPREC_VERSION_MAJOR, MIXPREC_VERSION_MINOR, MIXPREC_VERSION_PATCH);
  for (const auto bind :
       {python::BindPolicies, python::BindProcess, python::BindScopes, python::BindVendors,
        python::BindNumerics, python::BindRecipes, python::BindSearch, python::BindGraphs})
    bind(m);
}
