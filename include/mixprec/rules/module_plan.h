// What a policy comes to for one module on one device. Every consumer of a file reads this record,
// and none works the meaning out itself.
#ifndef MIXPREC_RULES_MODULE_PLAN_H_
#define MIXPREC_RULES_MODULE_PLAN_H_

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/recipe_decision.h"
#include "mixprec/rules/module_rules.h"

namespace mixprec::rules {

// The state of autocast at some place in a model.
struct Region {
  // These numbers are shared with the C ABI: append, never renumber.
  enum class State : std::uint8_t {
    kOff = 0,            // Nothing is cast.
    kNarrow = 1,         // Products run in `dtype`.
    kFullPrecision = 2,  // Products run in float32, whatever they are given.
  };

  static constexpr Region Off(DType dtype = DType::kNone) { return {State::kOff, dtype}; }
  static constexpr Region On(DType dtype) {
    return {dtype == DType::kFloat32 ? State::kFullPrecision : State::kNarrow, dtype};
  }

  [[nodiscard]] constexpr bool is_open() const { return state != State::kOff; }

  friend constexpr bool operator==(Region a, Region b) {
    return a.state == b.state && a.dtype == b.dtype;
  }

  State state = State::kOff;
  DType dtype = DType::kNone;  // While it is off: what a module gives a region that its code opens.
};

constexpr const char* Name(Region::State state) {
  constexpr const char* kNames[] = {"off", "narrow", "full_precision"};
  return detail::RowOf(kNames, state);
}

// What the rules need to know of where a model runs.
struct Platform {
  explicit Platform(DeviceType type) : device(type), facts(BuiltInFacts(type)) {
    if (type == DeviceType::kCpu) backend = Backend::kMkldnn;
    if (type == DeviceType::kCuda) backend = Backend::kCuda;
    if (type == DeviceType::kXpu) backend = Backend::kXpu;
    if (type == DeviceType::kXla) backend = Backend::kXla;
    accepts = detail::RowOf(detail::kBackends, backend).accepts;
  }

  DeviceType device;  // Whose autocast settings apply.
  DeviceFacts facts;
  Backend backend = Backend::kGeneric;  // Whose float32 algorithms apply.
  PrecisionSet accepts{};
  std::optional<MatrixUnits> chip{};
  // The algorithm that runs at a node when the policy allows a given one. Without it, that one
  // does.
  std::function<Precision(Node, Precision)> runs{};
  // The model runs as if its caller had opened a region, unless the policy has a top-level dtype.
  bool opens_region = false;
  bool lacks_recipes = false;  // The runtime has no kernels for them.
  bool keeps_storage = false;  // It leaves parameters and buffers as they are.
};

// How one product is computed. The first of `recipe`, `operands` and `algorithm` that has a value
// runs.
struct Arithmetic {
  // Such as "mxfp8", "bfloat16" or "tf32".
  [[nodiscard]] std::string Name() const {
    if (recipe.runs()) return Describe(recipe.requested);
    return operands != DType::kNone ? mixprec::Name(operands) : mixprec::Name(algorithm);
  }

  // Whether the chip multiplies scaled operands. One that is scaled alone is widened again first.
  [[nodiscard]] bool is_scaled() const { return recipe.recipe[recipe.product].narrows_both(); }

  // It also says why a recipe does not run.
  RecipeDecision recipe = DecideRecipe(Recipe(), DType::kNone, LinearProduct::kForward);
  DType operands = DType::kNone;           // Unless they are float32.
  Precision algorithm = Precision::kIeee;  // For float32 operands.
  DType accumulator = DType::kFloat32;
  TensorCore core = TensorCore::kNone;
};

// A product of two matrices, as a module's code calls for it.
struct LinearCall {
  ProductShape shape{};           // ProductShape::Of gives those of the gradients.
  DType given = DType::kFloat32;  // The operands' dtype before autocast.
  bool has_weight = true;         // Only then can it take a recipe.
  std::string_view op = "linear";
  Op node = Op::kMatmul;  // The op of the precision tree that it reads.
};

struct ModulePlan {
  explicit ModulePlan(Platform on) : platform(std::move(on)) {}

  // The region inside the module when it is called in `outside`.
  [[nodiscard]] Region Inside(Region outside) const {
    if (!enabled.value_or(outside.is_open())) return Region::Off(dtype);
    if (dtype != DType::kNone) return Region::On(dtype);
    if (outside.is_open()) return outside;
    return Region::On(default_dtype);
  }

  // Whether `storage` was written, and does not merely follow from full precision.
  [[nodiscard]] bool names_storage() const {
    return storage != DType::kNone && !sources.storage.is_implied;
  }

  // The dtype that a parameter or a buffer gets. Full precision by itself narrows none.
  [[nodiscard]] DType Stored(DType given) const {
    if (storage == DType::kNone) return given;
    return names_storage() || Info(given).bits < Info(storage).bits ? storage : given;
  }

  // The narrowest dtype in which a runtime can fetch a weight without changing a result. Autocast
  // narrows that of a linear layer anyway, but a recipe scales it as it is stored.
  [[nodiscard]] DType Fetched(DType given, bool is_linear) const {
    const DType stored = Stored(given);
    if (!is_linear || !recipe.empty()) return stored;
    const DType operands = ArithmeticFor(region, {{}, stored}).operands;
    return operands != DType::kNone && Info(operands).bits < Info(stored).bits ? operands : stored;
  }

  // The float32 algorithm that the policy allows an op of the precision tree, and the one that
  // runs.
  [[nodiscard]] Resolution Allowed(Op op) const {
    return ResolveNode(settings.fp32,
                       {platform.backend, platform.backend != Backend::kGeneric ? op : Op::kAll},
                       platform.accepts);
  }
  [[nodiscard]] Precision Algorithm(Op op) const {
    const Precision allowed = detail::NoneAsIeee(Allowed(op).value);
    return platform.runs ? platform.runs({platform.backend, op}, allowed) : allowed;
  }

  // The rule that decides an op's casts. "mm" and "aten::mm" are "mm.default".
  [[nodiscard]] Sourced<OpRule> Rule(std::string_view op) const {
    const std::string key = detail::WithOverload(detail::StripPrefix(op, "aten::"));
    Sourced<OpRule> rule = ResolveRule(settings, platform.device, platform.facts, key);
    rule.value = AsCast(settings.known_ops, key, rule.value);
    return rule;
  }

  // Decides one call in a region of the module. Inputs on the platform have `platform.device`.
  Casts Decide(Region in, std::string_view op, Inputs inputs, bool has_dtype_arg = false) const {
    return detail::Decide({in.is_open(), in.dtype, platform.device},
                          in.is_open() ? Rule(op).value : OpRule(), inputs, has_dtype_arg);
  }

  [[nodiscard]] Arithmetic ArithmeticFor(Region in, const LinearCall& call) const {
    const Input given{call.given, platform.device};
    const Casts casts = Decide(in, call.op, {given, given});
    const DType operands = casts.For(given);
    const bool is_narrow = operands != DType::kFloat32;
    // Fused experts are in no autocast table, but a recipe has its own casts.
    const bool may_narrow = is_narrow || casts.policy == CastPolicy::kLowerPrecisionFp ||
                            casts.policy == CastPolicy::kUnlisted;
    const bool takes_recipe = call.has_weight && in.is_open() && may_narrow;
    Arithmetic how{RecipeIn(takes_recipe ? operands : DType::kNone, call.shape)};
    const bool is_matmul = call.node == Op::kMatmul;
    if (takes_recipe && !is_matmul && !recipe[call.shape.product].empty())
      how.recipe = how.recipe.StoppedBy(Obstacle::kNotMatmul);
    const MatrixUnits chip = platform.chip.value_or(MatrixUnits());
    how.core = chip.core;
    if (how.is_scaled()) return how;
    if (is_narrow) how.operands = operands;
    if (!is_narrow)
      how.algorithm = is_matmul ? matmul : call.node == Op::kConv ? conv : Algorithm(call.node);
    if (is_matmul && operands == DType::kFloat16 && chip.kind == HardwareKind::kNvidiaGpu &&
        !how.recipe.runs() && sums.Contains(Accumulation::kFp16Accumulation)) {
      how.accumulator = DType::kFloat16;
    }
    // What the tensor cores lack, software does with float32 sums.
    if (!chip.native.Contains(is_narrow ? operands : Info(how.algorithm).operand))
      how.core = TensorCore::kNone;
    return how;
  }

  // The three products of a linear layer in the module's own region.
  [[nodiscard]] std::array<Arithmetic, 3> Products(ProductShape forward = {},
                                                   DType stored = DType::kFloat32) const {
    std::array<Arithmetic, 3> products;
    for (const LinearProductInfo& product : kLinearProducts)
      products[detail::Index(product.id)] = ArithmeticFor(
          region, {forward.Of(product.id), storage != DType::kNone ? storage : stored});
    return products;
  }

  // What becomes of the recipe in a region of this dtype, which is kNone for autocast off.
  [[nodiscard]] RecipeDecision RecipeIn(DType region_dtype, ProductShape shape) const {
    const RecipeDecision decision = DecideRecipe(recipe, region_dtype, shape.product);
    if (!decision.runs()) return decision;
    if (platform.lacks_recipes) return decision.StoppedBy(Obstacle::kNoKernels);
    return platform.chip ? DecideRecipe(recipe, region_dtype, *platform.chip, shape) : decision;
  }

  Platform platform;
  Region region{};  // When the model is run as its platform says, and no code opens a region of its
                    // own.
  // What its module rules do to the region around it.
  std::optional<bool> enabled{};
  DType dtype = DType::kNone;
  DType default_dtype = DType::kNone;   // Of a region that names none.
  DType storage = DType::kNone;         // kNone leaves parameters and buffers as they are.
  Precision matmul = Precision::kIeee;  // The float32 algorithms.
  Precision conv = Precision::kIeee;
  EnumSet<Accumulation> sums{};  // The switches that are on.
  Recipe recipe{};               // As it was asked for.

  // What decided each of those. Source::module_rule is the rule's position, if a rule did.
  struct Sources {
    Source region, storage, algorithm, sums, recipe;
  } sources{};
  std::vector<std::size_t> matching{};  // The rules that match the module,
  std::vector<std::size_t> deciding{};  // and those of them that no later one overrides.
  // Those that decide by when they act: on its tensors, on any call, or on a call in a region.
  struct Acting {
    std::set<std::size_t> on_tensors, on_calls, in_regions;
  } acting{};
  bool has_own_flags = false;  // Its rules set some algorithm or switch.
  Layer settings{};            // The whole policy inside the module.
};

// The region in which a model starts, if its caller has opened none.
inline Region EntryRegion(const Layer& policy, const Platform& platform) {
  const AutocastState state = ResolveState(policy, platform.device, platform.facts);
  const bool is_opened = platform.opens_region && ModelDType(policy).value == DType::kNone;
  return state.enabled || is_opened ? Region::On(state.dtype) : Region::Off();
}

// `matches` is ModuleList::Match's result. With none, this is the plan of a module that has no
// rule.
inline ModulePlan PlanModule(const Layer& policy, const Platform& platform,
                             const std::vector<ModuleMatch>& matches) {
  ModulePlan plan(platform);
  Layer own = ModuleLayer(policy, matches);
  Layer& all = plan.settings = policy;
  all.modules = {};
  Cover(all, own);

  const DeviceType device = platform.device;
  const auto* mode = ForDevice(own.mode, device);
  const auto* dtype = ForDevice(own.dtype, device);
  if (mode != nullptr) plan.enabled = mode->value != detail::Mode::kOff;
  if (dtype != nullptr) plan.dtype = dtype->value;
  const Sourced<DType> default_dtype = ResolveDType(all, device, platform.facts);
  plan.default_dtype = default_dtype.value;
  plan.region = plan.Inside(EntryRegion(policy, platform));
  plan.sources.region =
      plan.region.is_open() ? default_dtype.source : ResolveMode(all, device).source;

  plan.matmul = plan.Algorithm(Op::kMatmul);
  plan.conv = plan.Algorithm(Op::kConv);
  plan.sources.algorithm = plan.Allowed(Op::kMatmul).source;
  for (const AccumulationInfo& flag : kAccumulations) {
    const auto [allowed, source] = ResolveAllows(all, flag.id);
    if (allowed) plan.sums.Insert(flag.id);
    if (source.kind != Source::Kind::kDefault &&
        source.module_rule >= plan.sources.sums.module_rule)
      plan.sources.sums = source;
  }
  plan.has_own_flags = !own.fp32.empty() || !own.allows.empty();
  plan.storage = ResolveStorage(all).value;
  plan.sources.storage = ResolveStorage(all).source;
  plan.recipe = ResolveRecipe(all, device).value;
  plan.sources.recipe = ResolveRecipe(all, device).source;

  std::set<std::size_t> rules;
  for (const ModuleMatch match : matches) rules.insert(match.rule);
  plan.matching.assign(rules.begin(), rules.end());
  rules.clear();
  Sift(own, [&](const Source& source) {
    if (source.module_rule >= 0) rules.insert(static_cast<std::size_t>(source.module_rule));
    return true;
  });
  plan.deciding.assign(rules.begin(), rules.end());

  const auto note = [](std::set<std::size_t>& acting, const Source& source) {
    if (source.module_rule >= 0) acting.insert(static_cast<std::size_t>(source.module_rule));
  };
  if (plan.names_storage()) note(plan.acting.on_tensors, plan.sources.storage);
  for (const auto& entry : own.fp32) note(plan.acting.on_calls, entry.second.source);
  for (const auto& entry : own.allows) note(plan.acting.on_calls, entry.second.source);
  if (mode != nullptr) note(plan.acting.on_calls, mode->source);
  if (dtype != nullptr) note(plan.acting.in_regions, dtype->source);
  note(plan.acting.in_regions, plan.sources.recipe);
  if (const OpRules* ops = detail::FindOrNull(own.rules, device)) {
    for (const auto& entry : ops->all()) note(plan.acting.in_regions, entry.second.source);
  }
  return plan;
}

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_MODULE_PLAN_H_
