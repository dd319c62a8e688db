// The verdicts of an audit, and its remedies.
#include "mixprec/analysis/audit.h"

#include "python/by_name.h"

namespace mixprec::python {

void BindAudit(nb::module_& m) {
  using Effect = std::optional<double>;
  m.attr("HEADROOM") = kHeadroom;
  m.def("is_measured_in_region", IsMeasuredInRegion, "model"_a);
  nb::class_<Observation>(m, "Observation")
      .def(nb::init<double, double, Effect, Effect, bool, bool, std::vector<std::size_t>, bool,
                    double, bool>(),
           "squared_effect"_a, "underflow"_a, "overflow"_a.none(), "near_limit"_a.none(), "fails"_a,
           "not_finite"_a, "receives_from"_a, "gradient_overflows"_a, "lost_updates"_a,
           "decides_size"_a);
  nb::class_<Diagnosis>(m, "Diagnosis")
      .def_ro("shares", &Diagnosis::shares)
      .def_ro("suspects", &Diagnosis::suspects)
      .def_ro("to_mend", &Diagnosis::to_mend)
      .def_ro("receivers", &Diagnosis::receivers)
      .def_ro("predicted_error", &Diagnosis::predicted_error)
      .def(
          "verdict", [](const Diagnosis& self, std::size_t i) { return Name(self.verdicts.at(i)); },
          "module"_a)
      .def(
          "remedy",
          [](const Diagnosis& self, std::size_t i, const std::optional<Arithmetic>& how) {
            return static_cast<int>(RemedyFor(self.verdicts.at(i), how));
          },
          "module"_a, "arithmetic"_a.none(), "Of two remedies, the greater one's rule goes last.");
  m.def("diagnose", Diagnose, "modules"_a, "error"_a, "max_error"_a);
  m.def(
      "rule_for",
      [](int remedy, const std::vector<std::string>& chosen,
         const std::vector<std::string>& names) {
        return Get(RuleFor(static_cast<Remedy>(remedy), chosen, names));
      },
      "remedy"_a, "chosen"_a, "names"_a);
  m.def("suggest_loss_scale", SuggestLossScale, "largest_gradient"_a);
}

}  // namespace mixprec::python
