// The search for a policy.
#include "mixprec/analysis/search.h"

#include "python/by_name.h"

namespace mixprec::python {
namespace {

void MakeProblem(SearchProblem* self, const Policy& policy, DeviceType device, const Hardware* chip,
                 const std::optional<std::vector<std::string>>& ladder,
                 const std::vector<std::string>& names) {
  SearchProblem problem{policy, device};
  problem.names = names;
  if (chip != nullptr) problem.hardware = *chip;
  if (ladder.has_value()) {
    problem.ladder.clear();
    for (const std::string& name : *ladder) problem.ladder.push_back(Get(ParseRung(name)));
  }
  new (self) SearchProblem(std::move(problem));
}

std::vector<double> AddUnit(SearchProblem& problem, const std::vector<std::string>& names,
                            const Hardware& chip, const std::vector<UnitProduct>& products,
                            double values, double own_error, bool is_suspect) {
  std::vector<double> costs = Get(LadderCosts(problem, chip, names.at(0), products, values));
  problem.units.push_back({names, costs, own_error, is_suspect});
  return costs;
}

// An exception of Python's passes through the search.
SearchResult RunSearch(const SearchProblem& problem,
                       const nb::typed<nb::callable, double(Policy)>& score, double max_error,
                       double headroom, std::size_t max_passes,
                       const nb::typed<nb::callable, void(SearchResult)>& progress) {
  const SearchOptions options{max_error, headroom, max_passes,
                              [&](const SearchResult& best) { progress(SearchResult(best)); }};
  return Get(Search(
      problem, [&](const Policy& policy) { return nb::cast<double>(score(Policy(policy))); },
      options));
}

}  // namespace

void BindSearch(nb::module_& m) {
  nb::class_<UnitProduct>(m, "UnitProduct")
      .def(nb::init<ProductShape, bool>(), "shape"_a, "has_weight"_a);
  nb::class_<SearchResult>(m, "SearchResult")
      .def_ro("policy", &SearchResult::policy)
      .def_ro("rungs", &SearchResult::rungs)
      .def_ro("error", &SearchResult::error)
      .def_ro("cost", &SearchResult::cost)
      .def_ro("passes", &SearchResult::passes);
  nb::class_<SearchProblem>(m, "SearchProblem")
      .def("__init__", MakeProblem, "policy"_a, "device"_a, "hardware"_a.none(), "ladder"_a.none(),
           "names"_a)
      .def("lowest", [](const SearchProblem& self) { return Get(LowestPolicy(self)); })
      .def("add_unit", AddUnit, "names"_a, "hardware"_a, "products"_a, "values"_a, "own_error"_a,
           "is_suspect"_a)
      .def("search", RunSearch, "score"_a, "max_error"_a, "headroom"_a, "max_passes"_a,
           "progress"_a);
}

}  // namespace mixprec::python
