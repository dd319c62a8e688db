// Exports, and imports.
#include <nanobind/stl/map.h>
#include <nanobind/stl/set.h>

#include "mixprec/analysis/export.h"
#include "mixprec/analysis/import.h"
#include "python/by_name.h"

namespace mixprec::python {
namespace {

using Names = std::vector<std::string>;

std::optional<ScaledFormat> Narrowed(ScaledFormat format) {
  return format.empty() ? std::nullopt : std::optional(format);
}

void BindRecipes(nb::module_& m) {
  nb::class_<ProductRecipe>(m, "ProductRecipe")
      .def_prop_ro("left", [](const ProductRecipe& self) { return Narrowed(self.left); })
      .def_prop_ro("right", [](const ProductRecipe& self) { return Narrowed(self.right); })
      .def_ro("fast_accumulation", &ProductRecipe::fast_accumulation);
  nb::class_<Recipe>(m, "Recipe")
      .def_prop_ro("name", [](const Recipe& self) { return Describe(self); })
      .def_prop_ro("input", [](const Recipe& self) { return Narrowed(self[Role::kInput]); })
      .def_prop_ro("weight", [](const Recipe& self) { return Narrowed(self[Role::kWeight]); })
      .def_prop_ro("products", [](const Recipe& self) {
        return std::vector<ProductRecipe>(std::begin(self.products), std::end(self.products));
      });
  m.def(
      "recipe_of", [](const ModulePlan& plan) { return plan.recipe; }, "plan"_a);
}

void BindImports(nb::module_& m) {
  nb::class_<ImportedRules>(m, "ImportedRules")
      .def_ro("policy", &ImportedRules::policy)
      .def_ro("not_carried", &ImportedRules::not_carried);
  nb::class_<ImportOptions>(m, "ImportOptions")
      .def(nb::init<>())
      .def_rw("names", &ImportOptions::names)
      .def_rw("classes", &ImportOptions::classes)
      .def_rw("other_products", &ImportOptions::other_products)
      .def_rw("usual_skips", &ImportOptions::usual_skips)
      .def_rw("skip_lists_only", &ImportOptions::skip_lists_only);
  m.def(
      "import_config",
      [](const nb::bytes& source, bool is_path, const ImportOptions& options) {
        return Get(
            (is_path ? ImportConfigFile : ImportConfig)({source.c_str(), source.size()}, options));
      },
      "source"_a, "is_path"_a, "options"_a);
}

}  // namespace

void BindExports(nb::module_& m) {
  BindRecipes(m);
  BindImports(m);
  nb::enum_<ExportLayer::Kind>(m, "LayerKind")
      .value("LINEAR", ExportLayer::Kind::kLinear)
      .value("TIED", ExportLayer::Kind::kTied)
      .value("EXPERTS", ExportLayer::Kind::kExperts)
      .value("OTHER", ExportLayer::Kind::kOther);
  nb::class_<ExportLayer>(m, "ExportLayer")
      .def(nb::init<std::string, ExportLayer::Kind, std::size_t, std::size_t>(), "name"_a, "kind"_a,
           "inner"_a, "columns"_a)
      .def_ro("name", &ExportLayer::name)
      .def_ro("kind", &ExportLayer::kind);
  nb::class_<ExportModel>(m, "ExportModel")
      .def(nb::init<std::vector<ExportLayer>, Names, DType>(), "layers"_a, "names"_a, "stored"_a)
      .def_ro("layers", &ExportModel::layers)
      .def_prop_ro("fused", FusedLayers);
  nb::class_<ExportPlan>(m, "ExportPlan")
      .def_ro("dtype", &ExportPlan::dtype)
      .def_ro("recipes", &ExportPlan::recipes)
      .def_prop_ro("policy", [](const ExportPlan& self) { return self.policy; })
      .def_ro("findings", &ExportPlan::findings);
  m.def(
      "plan_export",
      [](const Policy& policy, Text destination, const ExportModel& model) {
        return Get(PlanExport(policy, Get(ParseDestination(destination)), model));
      },
      "policy"_a, "destination"_a, "model"_a);
  m.def(
      "for_destination",
      [](const SearchProblem& problem, Text destination, const ExportModel& model) {
        return Get(ForDestination(problem, Get(ParseDestination(destination)), model));
      },
      "problem"_a, "destination"_a, "model"_a);
}

}  // namespace mixprec::python
