// The verdicts of an audit, and the search for a policy.
#include "mixprec/analysis/search.h"

#include "mixprec/analysis/audit.h"
#include "python/binding.h"

namespace mixprec::python {
namespace {

using NamedObservation = std::tuple<std::string, double, double, bool, bool>;
using NamedProduct = std::tuple<std::size_t, std::size_t, std::size_t, bool>;

nb::tuple DiagnoseAll(const std::vector<NamedObservation>& named) {
  std::vector<Observation> modules;
  modules.reserve(named.size());
  for (const auto& [dtype, own_error, underflow, overflows, spoilt] : named)
    modules.push_back({Get(ParseDType(dtype)), own_error, underflow, overflows, spoilt});
  const Diagnosis diagnosis = Diagnose(modules);
  nb::list verdicts;
  for (const Verdict verdict : diagnosis.verdicts) verdicts.append(Name(verdict));
  return nb::make_tuple(verdicts, diagnosis.suspects);
}

SearchProblem MakeProblem(const Policy& policy, Text device,
                          const std::optional<std::vector<std::string>>& ladder,
                          const std::vector<std::string>& names) {
  SearchProblem problem{policy, Get(ParseDeviceType(device))};
  problem.names = names;
  if (!ladder.has_value()) return problem;
  problem.ladder.clear();
  for (const std::string& name : *ladder) problem.ladder.push_back(Get(ParseRung(name)));
  return problem;
}

std::vector<double> AddUnit(SearchProblem& problem, const std::vector<std::string>& names,
                            Text chip, const std::vector<NamedProduct>& named, double values,
                            double own_error, bool is_suspect) {
  std::vector<UnitProduct> products;
  products.reserve(named.size());
  for (const auto& [rows, inner, columns, has_weight] : named)
    products.push_back({{rows, inner, columns}, has_weight});
  std::vector<double> costs =
      LadderCosts(problem, Get(FindHardware(chip)), names.at(0), products, values);
  problem.units.push_back({names, costs, own_error, is_suspect});
  return costs;
}

// An exception of Python's passes through the search.
nb::tuple RunSearch(const SearchProblem& problem, const nb::callable& score, double max_error,
                    double headroom, std::size_t max_passes, const nb::callable& progress) {
  const SearchOptions options{max_error, headroom, max_passes, [&](const SearchResult& best) {
                                progress(best.passes, best.error, best.cost);
                              }};
  const SearchResult result = Get(Search(
      problem, [&](const Policy& policy) { return nb::cast<double>(score(Policy(policy))); },
      options));
  return nb::make_tuple(result.policy, result.rungs, result.error, result.cost, result.passes);
}

}  // namespace

void BindSearch(nb::module_& m) {
  m.def("diagnose", DiagnoseAll);
  m.def("suggest_loss_scale", SuggestLossScale);
  nb::class_<SearchProblem>(m, "SearchProblem")
      .def("lowest", [](const SearchProblem& self) { return Get(LowestPolicy(self)); })
      .def("add_unit", AddUnit)
      .def("search", RunSearch);
  m.def("search_problem", MakeProblem, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace mixprec::python
