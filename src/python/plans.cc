// Resolve, and the plans and findings that it gives.
#include <set>

#include "mixprec/analysis/arithmetic.h"
#include "mixprec/kernels.h"
#include "mixprec/resolve.h"
#include "python/decisions.h"
#include "python/record.h"

namespace mixprec::python {
namespace {

using Plan = const ModulePlan&;

std::optional<Sourced<OpRule>> UsersRule(Plan plan, Text op) {
  const Sourced<OpRule> rule = plan.Rule(op);
  return rule.source.kind != Source::Kind::kDefault ? std::optional(rule) : std::nullopt;
}

std::vector<std::string> UsersOps(Plan plan) {
  std::set<std::string> named;
  AddUsersOps(plan.settings, plan.platform.device, named);
  std::vector<std::string> ops;
  for (const std::string& op : named) {
    if (UsersRule(plan, op).has_value()) ops.push_back(op);
  }
  return ops;
}

std::vector<std::size_t> Listed(const std::set<std::size_t>& rules) {
  return {rules.begin(), rules.end()};
}

std::vector<std::string> DeclaredOps(Plan plan) {
  std::vector<std::string> ops;
  for (const auto& entry : plan.settings.known_ops.declared()) ops.push_back(entry.first);
  return ops;
}

std::vector<std::string> ListedOps() {
  std::vector<std::string> ops;
  for (const detail::aten::OpRow& row : detail::aten::kRows)
    ops.push_back(Format("{}.{}", row.family, row.overload));
  return ops;
}

// The inputs that an op keeps are moved out of the region's reach.
std::vector<Input> WithoutKept(Plan plan, Text op, std::vector<Input> inputs) {
  const OpFacts facts = plan.settings.known_ops.Find(op).value_or(OpFacts());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (facts.Keeps(i)) inputs[i].device = DeviceType::kOther;
  }
  return inputs;
}

// Whether PyTorch's libraries run the recipe on a layer, in all of the products that it narrows.
bool RunsInTorch(Plan plan, DType region, ProductShape forward, bool training) {
  bool runs = false;
  for (const LinearProductInfo& product : kLinearProducts) {
    if (plan.recipe[product.id].empty() || !(training || product.id == LinearProduct::kForward))
      continue;
    runs = plan.RecipeIn(region, forward.Of(product.id)).runs_in_torch();
    if (!runs) break;
  }
  return runs;
}

void BindModulePlan(nb::module_& m) {
  Record<Region>(m, "Region", "The state of autocast at some place in a model.")
      .Field(
          "state", [](const Region& self) { return Name(self.state); },
          "It is off, narrow or full_precision.")
      .Field(
          "dtype", [](const Region& self) { return OrNone(self.dtype); },
          "While it is off: what the module gives a region that its code opens.")
      .def_prop_ro("is_open", &Region::is_open)
      .def_prop_ro("is_full_precision",
                   [](const Region& self) { return self.state == Region::State::kFullPrecision; })
      .def_static("off", [] { return Region::Off(); })
      .def_static("on", Region::On, "dtype"_a);
  nb::class_<Sourced<OpRule>>(m, "OpRule")
      .def_prop_ro("name", [](const Sourced<OpRule>& self) { return Name(self.value); })
      .def_prop_ro("dtype", [](const Sourced<OpRule>& self) { return OrNone(self.value.dtype); })
      .def_prop_ro("source", [](const Sourced<OpRule>& self) { return Describe(self.source); });
  nb::class_<Arithmetic>(m, "Arithmetic")
      .def_prop_ro("name", &Arithmetic::Name)
      .def_prop_ro("operands", [](const Arithmetic& self) { return OrNone(self.operands); })
      .def_ro("algorithm", &Arithmetic::algorithm)
      .def_prop_ro("has_recipe", [](const Arithmetic& self) { return self.recipe.runs(); })
      .def_prop_ro("formats",
                   [](const Arithmetic& self) { return self.recipe.recipe[self.recipe.product]; })
      .def_prop_ro("sums_matter", SumsMatter)
      .def(
          "obstacle",
          [](const Arithmetic& self, const Hardware* chip) -> std::string {
            if (self.recipe.obstacle <= Obstacle::kAutocastOff) return "";
            return Format("{} does not run, since {}", Describe(self.recipe.requested),
                          Reason(self.recipe, chip != nullptr ? *chip : Hardware()));
          },
          "hardware"_a.none(), "Why a recipe that was asked for does not run, or empty.");

  Record<ModulePlan>(m, "ModulePlan", "What a policy comes to for one module.")
      .Field("region", &ModulePlan::region, "If no code opens a region of its own.")
      .Field(
          "storage", [](Plan self) { return OrNone(self.storage); },
          "None leaves parameters and buffers as they are.")
      .Field("matmul", &ModulePlan::matmul, "The float32 algorithm of matrix products.")
      .Field("conv", &ModulePlan::conv, "That of convolutions.")
      .Field(
          "sums", [](Plan self) { return detail::NamesIn(self.sums, kAccumulations); },
          "The accumulation switches that are on.")
      .Field(
          "recipe", [](Plan self) { return Describe(self.recipe); }, "As it was asked for.")
      .Field("rules", &ModulePlan::deciding, "The module rules that decide one of its settings.")
      .def_prop_ro(
          "device", [](Plan self) { return self.platform.device; },
          "Whose autocast settings apply.")
      .def_ro("matching", &ModulePlan::matching)
      .def_prop_ro("rules_on_tensors", [](Plan self) { return Listed(self.acting.on_tensors); })
      .def_prop_ro("rules_on_calls", [](Plan self) { return Listed(self.acting.on_calls); })
      .def_prop_ro("rules_in_regions", [](Plan self) { return Listed(self.acting.in_regions); })
      .def_ro("enabled", &ModulePlan::enabled)
      .def_prop_ro(
          "dtype", [](Plan self) { return OrNone(self.dtype); }, "The one that its rules give.")
      .def_ro("default_dtype", &ModulePlan::default_dtype)
      .def_prop_ro(
          "names_dtype",
          [](Plan self) {
            return rules::ForDevice(self.settings.dtype, self.platform.device) != nullptr;
          },
          "Whether default_dtype was set.")
      .def_ro("has_own_flags", &ModulePlan::has_own_flags)
      .def("stored", &ModulePlan::Stored, "given"_a)
      .def("fetched", &ModulePlan::Fetched, "given"_a, "is_linear"_a)
      .def("inside", &ModulePlan::Inside, "outside"_a)
      .def(
          "casts",
          [](Plan self, Text op) { return self.Rule(op).value.policy != CastPolicy::kUnlisted; },
          "op"_a, "Whether autocast has a rule for the op.")
      .def("users_ops", UsersOps)
      .def("declared_ops", DeclaredOps)
      .def("users_rule", UsersRule, "op"_a)
      .def(
          "decide",
          [](Plan self, Region region, Text op, const std::vector<Input>& inputs,
             bool has_dtype_arg) {
            const std::vector<Input> reached = WithoutKept(self, op, inputs);
            const Casts casts = self.Decide(region, op, reached, has_dtype_arg);
            Check(CastStatus(casts, op));
            return Decision{reached, casts, self.Rule(op)};
          },
          "region"_a, "op"_a, "inputs"_a, "has_dtype_arg"_a = false)
      .def(
          "arithmetic",
          [](Plan self, Region region, Text op, DType given, bool has_weight, ProductShape shape,
             Text node) {
            const Op read = detail::TreeOpOf(node);
            return self.ArithmeticFor(region, {shape, given, has_weight, op, read});
          },
          "region"_a, "op"_a, "given"_a, "has_weight"_a, "shape"_a, "node"_a)
      .def(
          "decide_recipe",
          [](Plan self, Region region, ProductShape shape, const Hardware& chip) {
            const RecipeDecision decision =
                self.RecipeIn(region.is_open() ? region.dtype : DType::kNone, shape);
            return ExplainedRecipe{decision, Reason(decision, chip)};
          },
          "region"_a, "shape"_a, "hardware"_a)
      .def("recipe_runs_in_torch", RunsInTorch, "region"_a, "shape"_a, "training"_a)
      .def("as_policy", AsPolicy);
}

std::vector<std::vector<std::string>> PatternsOf(const ModelPlan& model) {
  std::vector<std::vector<std::string>> patterns;
  for (const auto& rule : model.policy.modules->rules()) {
    patterns.emplace_back();
    for (const rules::Pattern& pattern : rule->patterns) patterns.back().push_back(pattern.text());
  }
  return patterns;
}

std::vector<std::string> RecipesOf(const ModelPlan& model) {
  std::vector<std::string> recipes = {Describe(model.unruled.recipe)};
  for (const auto& rule : model.policy.modules->rules())
    recipes.push_back(Describe(ResolveRecipe(rule->settings, model.unruled.platform.device).value));
  return recipes;
}

}  // namespace

void BindPlans(nb::module_& m) {
  BindModulePlan(m);
  m.def("listed_ops", ListedOps, "The overloads that the autocast table of some device has.");
  Record<Finding>(m, "Finding", "Something that a target will not do as the policy is written.")
      .Field("kind", [](const Finding& self) { return Name(self.kind); })
      .Field("message", &Finding::message)
      .Field("is_warning", &Finding::is_warning,
             "Otherwise it is a note, which a correct program can have.")
      .Field("rule", &Finding::rule, "The module rule that it is about, if any.")
      .Field("modules", &Finding::modules, "The positions of the modules that it is about.");
  nb::class_<Module>(m, "Module")
      .def(
          "__init__",
          [](Module* self, Text name, const ProductShape* linear, const std::optional<Text>& stored,
             const std::optional<Text>& buffers, bool keeps_storage,
             const std::vector<std::string>& other_names,
             const std::vector<std::string>& node_names) {
            Module module{std::string(name), linear != nullptr ? *linear : ProductShape()};
            module.is_linear = linear != nullptr;
            module.stored = DTypeOrNone(stored);
            module.buffers = DTypeOrNone(buffers);
            module.keeps_storage = keeps_storage;
            module.other_names = other_names;
            module.node_names = node_names;
            new (self) Module(std::move(module));
          },
          "name"_a, "linear"_a.none() = nb::none(), "stored"_a.none() = nb::none(),
          "buffers"_a.none() = nb::none(), "keeps_storage"_a = false,
          "other_names"_a = std::vector<std::string>(), "node_names"_a = std::vector<std::string>())
      .def_ro("name", &Module::name)
      .def_ro("other_names", &Module::other_names);
  nb::class_<ModelPlan>(m, "ModelPlan", "The plans of a model's modules, by name.")
      .def(
          "__getitem__",
          [](const ModelPlan& self, const std::string& name) { return PlanMore(self, {name})[0]; },
          "name"_a)
      .def(
          "of",
          [](const ModelPlan& self, const Module& module) { return PlanMore(self, {module})[0]; },
          "module"_a, "For a module with several names.")
      .def_ro("findings", &ModelPlan::findings)
      .def_prop_ro(
          "device", [](const ModelPlan& self) { return self.unruled.platform.device; },
          "Whose autocast settings apply.")
      .def_ro("unruled", &ModelPlan::unruled, "The plan of a module that no rule matches.")
      .def_ro("plans", &ModelPlan::plans)
      .def_ro("plan_of", &ModelPlan::plan_of, "For each module, its position among the plans.")
      .def_prop_ro("patterns", PatternsOf, "Each rule's patterns.")
      .def_prop_ro("recipes", RecipesOf, "The policy's own, and each rule's.")
      .def("entered", &ModelPlan::Entered, "caller"_a, "names_dtype"_a);
  m.def(
      "resolve",
      [](const Policy& policy, const std::vector<Module>& modules,
         const std::optional<Text>& device, const Hardware* chip, bool opens_region,
         bool follows_file, bool lacks_recipes, bool keeps_storage) {
        Target target{{}, {}, opens_region, follows_file, lacks_recipes, keeps_storage};
        if (device.has_value()) target.device = Get(ParseDeviceType(*device));
        if (chip != nullptr) target.hardware = *chip;
        return Get(Resolve(policy, target, modules));
      },
      "policy"_a, "modules"_a, nb::kw_only(), "device"_a.none() = nb::none(),
      "hardware"_a.none() = nb::none(), "opens_region"_a = false, "follows_file"_a = false,
      "lacks_recipes"_a = false, "keeps_storage"_a = false);
}

}  // namespace mixprec::python
