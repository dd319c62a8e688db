#include "python/record.h"

namespace mixprec::python {
namespace {

nb::object FromErrors(const char* name) {
  return nb::module_::import_("mixprec._errors").attr(name);
}

nb::dict FieldsOf(nb::handle record) {
  nb::dict fields;
  for (const nb::handle name : record.attr("_fields")) fields[name] = record.attr(name);
  return fields;
}

nb::tuple ValuesOf(nb::handle record) { return nb::tuple(FieldsOf(record).values()); }

}  // namespace

void Raise(const std::string& message) {
  PyErr_SetString(FromErrors("Error").ptr(), message.c_str());
  throw nb::python_error();
}

void Warn(detail::HeldWarnings& held) {
  for (const std::string& message : held.Take()) FromErrors("warn")(message);
}

void ActAsRecord(nb::handle type, const nb::list& fields) {
  const auto method = [&](const char* name, auto body) {
    nb::cpp_function_def(body, nb::scope(type), nb::name(name), nb::is_method());
  };
  type.attr("_fields") = fields;
  method("__len__", [](nb::handle self) { return ValuesOf(self).size(); });
  method("__iter__", [](nb::handle self) { return nb::iter(ValuesOf(self)); });
  method("__getitem__", [](nb::handle self, nb::handle index) -> nb::object {
    return nb::handle(ValuesOf(self))[index];
  });
  method("__hash__", [](nb::handle self) { return nb::hash(ValuesOf(self)); });
  nb::cpp_function_def(
      [](nb::handle self, nb::handle other) {
        return ValuesOf(self).equal(other.type().is(self.type()) ? ValuesOf(other) : other);
      },
      nb::scope(type), nb::name("__eq__"), nb::is_method(), "other"_a.none());
  method("__reduce__", [](nb::handle self) {
    return nb::tuple(nb::make_tuple(nb::module_::import_("types").attr("SimpleNamespace"),
                                    nb::tuple(), FieldsOf(self)));
  });
  method("__repr__", [](nb::handle self) {
    nb::list parts;
    for (const auto [name, value] : FieldsOf(self))
      parts.append(nb::str("{}={!r}").format(name, value));
    return nb::str("{}({})").format(self.type().attr("__name__"),
                                    nb::str(", ").attr("join")(parts));
  });
}

}  // namespace mixprec::python

NB_MODULE(_core, m) {  // NOLINT(performance-unnecessary-value-param)
  namespace python = mixprec::python;
  // A policy that a global still holds at exit is no leak.
  nanobind::set_leak_warnings(false);
  m.def("version", [] {
    return mixprec::Format("{}.{}.{}", MIXPREC_VERSION_MAJOR, MIXPREC_VERSION_MINOR,
                           MIXPREC_VERSION_PATCH);
  });
  for (const auto bind :
       {python::BindChips, python::BindPolicies, python::BindExports, python::BindPlans,
        python::BindProcess, python::BindScopes, python::BindVendors, python::BindFormats,
        python::BindProducts, python::BindAudit, python::BindSearch, python::BindGraphs})
    bind(m);
}
