// The search for a policy.
#include "mixprec/analysis/search.h"

#include "mixprec/kernels.h"
#include "python/by_name.h"

namespace mixprec::python {
namespace {

using Names = std::vector<std::string>;

void BindProblem(nb::module_& m) {
  nb::class_<Rung>(m, "Rung")
      .def_static(
          "named", [](Text name) { return Get(ParseRung(name)); }, "name"_a)
      .def_static(
          "of_recipe",
          [](const Policy& policy) {
            return Rung{DType::kNone, policy.RequestedRecipe().value};
          },
          "policy"_a)
      .def_prop_ro("name", &Rung::Name)
      .def_ro("recipe", &Rung::recipe)
      .def_prop_ro("has_recipe", [](const Rung& self) { return !self.recipe.empty(); });
  nb::class_<UnitProduct>(m, "UnitProduct")
      .def(
          "__init__",
          [](UnitProduct* self, ProductShape shape, bool has_weight, double count, Text node,
             std::optional<double> activations) {
            new (self) UnitProduct{shape, has_weight, count, detail::TreeOpOf(node), activations};
          },
          "shape"_a, "has_weight"_a, "count"_a, "node"_a, "activations"_a.none());
  nb::class_<SearchUnit>(m, "SearchUnit")
      .def(
          "__init__",
          [](SearchUnit* self, const Names& names, const std::vector<UnitProduct>& products,
             double values, double weights, const std::vector<double>& effects,
             const Observation& observed) {
            new (self) SearchUnit{names, {}, products, values, weights, effects, observed};
          },
          "names"_a, "products"_a, "values"_a, "weights"_a, "effects"_a, "observed"_a);
  nb::class_<SearchProblem>(m, "SearchProblem")
      .def(
          "__init__",
          [](SearchProblem* self, const Policy& policy, DeviceType device, const Hardware* chip) {
            new (self) SearchProblem{policy, device};
            if (chip != nullptr) self->hardware = *chip;
          },
          "policy"_a, "device"_a, "hardware"_a.none())
      .def_rw("ladder", &SearchProblem::ladder)
      .def_rw("names", &SearchProblem::names)
      .def_rw("ties", &SearchProblem::ties)
      .def_rw("without_recipe", &SearchProblem::without_recipe)
      .def_rw("trains", &SearchProblem::trains)
      .def_rw("is_simulated", &SearchProblem::is_simulated)
      .def_rw("subject", &SearchProblem::subject);
}

void BindResults(nb::module_& m) {
  nb::class_<CurvePoint>(m, "CurvePoint")
      .def_ro("cost", &CurvePoint::cost)
      .def_ro("bits", &CurvePoint::bits)
      .def_ro("error", &CurvePoint::error)
      .def_ro("is_measured", &CurvePoint::is_measured);
  nb::class_<SearchStep>(m, "SearchStep")
      .def_ro("predicted", &SearchStep::predicted)
      .def_prop_ro("kind",
                   [](const SearchStep& self) {
                     constexpr const char* kKinds[] = {"done", "score", "measure", "check"};
                     return detail::RowOf(kKinds, self.kind);
                   })
      .def_prop_ro("policy", [](const SearchStep& self) { return self.policy; })
      .def_prop_ro("rungs", [](const SearchStep& self) { return self.rungs; });
  nb::class_<SearchResult>(m, "SearchResult")
      .def_prop_ro("policy", [](const SearchResult& self) { return self.policy; })
      .def_ro("raised", &SearchResult::raised)
      .def_ro("error", &SearchResult::error)
      .def_ro("search_error", &SearchResult::search_error)
      .def_ro("interval", &SearchResult::interval)
      .def_ro("cost", &SearchResult::cost)
      .def_ro("bits", &SearchResult::bits)
      .def_ro("coverage", &SearchResult::coverage)
      .def_ro("passes", &SearchResult::passes)
      .def_ro("meets_budget", &SearchResult::meets_budget)
      .def_ro("ran_out", &SearchResult::ran_out);
}

}  // namespace

void BindSearch(nb::module_& m) {
  BindProblem(m);
  BindResults(m);
  nb::enum_<Metric>(m, "Metric")
      .value("RELATIVE", Metric::kRelative)
      .value("KL", Metric::kKl)
      .value("OTHER", Metric::kOther);
  nb::class_<Tuning>(m, "Tuning")
      .def(
          "__init__",
          [](Tuning* self, const SearchProblem& problem, double max_error,
             std::optional<double> max_bits, double headroom, std::size_t max_passes, Metric metric,
             std::size_t held_out) {
            absl::StatusOr<Tuning> started = Tuning::Start(
                problem, {max_error, headroom, max_passes, {}, max_bits, metric, held_out});
            Check(started.status());
            new (self) Tuning(*std::move(started));
          },
          "problem"_a, "max_error"_a, "max_bits"_a.none(), "headroom"_a, "max_passes"_a, "metric"_a,
          "held_out"_a)
      .def("ask", [](const Tuning& self) { return Get(self.Ask()); })
      .def(
          "tell_scores",
          [](Tuning& self, const std::vector<SearchUnit>& units) { Check(self.TellScores(units)); },
          "units"_a)
      .def(
          "tell_errors",
          [](Tuning& self, const std::vector<double>& errors, double coverage) {
            Check(self.TellErrors(errors, coverage));
          },
          "errors"_a, "coverage"_a)
      .def(
          "aim",
          [](Tuning& self, double max_error, std::optional<double> max_bits) {
            Check(self.Aim(max_error, max_bits));
          },
          "max_error"_a, "max_bits"_a.none())
      .def(
          "result",
          [](const Tuning& self) -> std::optional<SearchResult> {
            const absl::StatusOr<SearchResult> result = self.Result();
            if (absl::IsFailedPrecondition(result.status())) return std::nullopt;
            return Get(result);
          },
          "None until a policy has been checked.")
      .def("curve", &Tuning::Curve);
}

}  // namespace mixprec::python
