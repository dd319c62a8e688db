#include "process/scope_state.h"

#include <set>
#include <utility>

#include "mixprec/autocast.h"
#include "policy/sections/legacy.h"
#include "policy/sections/modules.h"
#include "process/lock.h"
#include "process/module_calls.h"
#include "process/registry.h"
#include "process/tables.h"

namespace mixprec::detail {
namespace {

Settings SettingsOf(const Vocabulary& names, const Regions& regions) {
  Settings settings;
  Source source{Source::Kind::kScope, "autocast region"};
  source.from_region = true;
  for (const DeviceType device : names.Devices()) {
    if (const Byte mode = regions.mode[Index(device)]) {
      settings.base.mode[device] = {static_cast<Mode>(mode), source};
    }
    if (const Byte dtype = regions.dtype[Index(device)]) {
      settings.base.dtype[device] = {static_cast<DType>(dtype), source};
    }
  }
  return settings;
}

// The scopes' names lie beneath the process's, unless they replace that policy.
Shared<Facts> FactsOf(const ScopeState& state, const Settings& process) {
  Shared<Facts> facts = state.whole ? Shared<Facts>() : process.facts;
  AddMissing(facts, state.settings.facts);
  return facts;
}

// The parts of the state at `place`, with its regions added and nothing compiled.
std::shared_ptr<ScopeState> StateAt(Place place, const Settings& process) {
  auto state = std::make_shared<ScopeState>();
  if (place.scope != nullptr) {
    state->settings = place.scope->settings;
    state->whole = place.scope->whole;
    state->entered = place.scope->entered;
  }
  // The declared ops bear on how the scopes' op rules layer.
  for (Settings* part : {&state->settings, &state->entered}) {
    const KnownOps own = std::exchange(part->base.known_ops,
                                       (state->whole ? *state->whole : process).base.known_ops);
    part->base.known_ops.Lay(own);
  }
  const Settings regions = SettingsOf({TheRegistry(), *FactsOf(*state, process)}, *place.regions);
  Cover(state->settings, regions);
  Cover(state->entered, regions);
  return state;
}

// The layer whose module rules apply on `hardware`: the policy's, and after them the overrides'.
Layer RulesAt(const ScopeState& state, const Settings& process, std::string_view hardware) {
  Layer layer = LayerFor(state.whole ? *state.whole : process, hardware);
  layer.known_ops.Lay(state.entered.base.known_ops);
  AppendModuleRules(layer, LayerFor(state.entered, hardware));
  return layer;
}

// Each hardware for which a module's settings can differ, after "" for all the rest.
std::set<std::string> SectionNames(const ScopeState& state, const Settings& process) {
  std::set<std::string> names = {""};
  for (const Settings* settings : {state.whole ? &*state.whole : &process, &state.entered}) {
    for (const auto& entry : settings->hardware) names.insert(entry.first);
  }
  return names;
}

template <typename Map>
void EraseRegionsUnder(const Map& module, Map& entered) {
  for (auto it = entered.begin(); it != entered.end();) {
    const bool is_replaced =
        it->second.source.from_region && ForDevice(module, it->first) != nullptr;
    it = is_replaced ? entered.erase(it) : std::next(it);
  }
}

bool DeclaresOps(const ScopeState& state, const Settings& process) {
  return !state.whole && state.settings.base.known_ops.id() != process.base.known_ops.id();
}

const Overlay* AddOverlay(ScopeState& state, const Settings& process, std::string_view hardware) {
  CompiledOverlay& overlay = state.overlays.emplace_back();
  overlay.layer = LayerFor(state.settings, hardware);
  overlay.facts = FactsOf(state, process);
  overlay.cells =
      CompileCells({TheRegistry(), *overlay.facts}, overlay.layer, state.whole.has_value());
  for (const auto& [device, facts] : overlay.facts->devices) {
    if (NamesFor(process).Has(device)) continue;
    overlay.own_devices.Insert(device);
    Byte& dtype = overlay.cells.regions.dtype[Index(device)];
    if (dtype == 0) dtype = ToByte(facts.dtype);
  }
  overlay.default_dtypes = state.whole ? default_dtypes : nullptr;
  if (DeclaresOps(state, process))
    Cover(overlay.over_process.emplace(LayerFor(process, hardware)), overlay.layer);
  overlay.decides_ops = state.whole || overlay.over_process || !overlay.layer.rules.empty() ||
                        !overlay.own_devices.empty();
  if (state.whole) overlay.layer.recipe = ResolveRecipe(overlay.layer);
  if (overlay.layer.recipe) overlay.recipe = &overlay.layer.recipe->value;
  return &overlay;
}

std::shared_ptr<const ScopeState> Compile(std::shared_ptr<ScopeState> state,
                                          const Settings& process) {
  state->by_slot.fill(AddOverlay(*state, process, ""));
  std::set<std::string> chips;
  const auto add_sections = [&](const Settings& settings) {
    if (HasSectionFor(settings, "host")) chips.insert("host");
    for (const auto& entry : settings.hardware) chips.insert(entry.first);
  };
  add_sections(state->settings);
  if (DeclaresOps(*state, process)) add_sections(process);
  for (const std::string& chip : chips) {
    auto lock = LockState();
    const std::size_t slot = TheTables().SlotFor(chip);
    lock.unlock();
    if (slot != 0) state->by_slot[slot] = AddOverlay(*state, process, chip);
  }
  return state;
}

}  // namespace

Settings ViewAt(Place place, const Settings& process) {
  const std::shared_ptr<ScopeState> state = StateAt(place, process);
  Settings view = state->whole ? state->settings : process;
  if (!state->whole) Cover(view, state->settings);
  // Whoever enters this view, and then a module, must find that the overrides still win.
  bool has_rules = !view.base.modules->rules().empty();
  for (const auto& entry : view.hardware)
    has_rules = has_rules || !entry.second.modules->rules().empty();
  if (has_rules) {
    Sift(state->entered, [](const Source& source) { return !source.from_region; });
    Cover(view, ForEveryModule(NamesFor(view), state->entered, {Source::Kind::kScope, "captured"}));
  }
  const auto as_in_a_file = [&](Layer& layer) {
    if (layer.mode.count(kEveryDevice) == 0) NameEachDevice(NamesFor(view), layer);
  };
  as_in_a_file(view.base);
  for (auto& entry : view.hardware) as_in_a_file(entry.second);
  view.tf32_veto = process.tf32_veto;
  return view;
}

std::shared_ptr<const ScopeState> CompileOverride(Place place, const Settings& process,
                                                  Settings settings, CallSite site) {
  const Source here = SourceAt(site, Source::Kind::kScope);
  Sift(settings, [&](Source& source) {
    source = {here.kind, here.name, source.flag};
    return true;
  });
  if (settings.base.fp32.count(kCudaMatmul) != 0) {
    CoupleMatmulFlags(ViewAt(place, process).base.fp32, settings.base.fp32);
  }
  const std::shared_ptr<ScopeState> state = StateAt(place, process);
  Cover(state->settings, settings);
  Cover(state->entered, settings);
  return Compile(state, process);
}

std::shared_ptr<const ScopeState> CompileWhole(const Settings& settings) {
  const auto state = std::make_shared<ScopeState>();
  state->whole = state->settings = settings;
  return Compile(state, settings);
}

std::shared_ptr<const ScopeState> CompileModule(Place place, const Settings& process,
                                                const ModuleHandle& handle) {
  const std::shared_ptr<ScopeState> state = StateAt(place, process);
  const Settings beneath = state->whole.value_or(Settings());
  Settings& merged = state->settings = beneath;
  Cover(merged, state->entered);
  for (const std::string& hardware : SectionNames(*state, process)) {
    const Layer ruling = RulesAt(*state, process, hardware);
    if (ModuleAccess::ModelOf(handle) == nullptr && hardware.empty())
      WarnOfRangesFromTheEnd(*ruling.modules);
    Layer module = ModuleLayer(
        ruling, ruling.modules->Match(DottedPath(handle.path()), ModuleAccess::ModelOf(handle)));
    Layer entered = LayerFor(state->entered, hardware);
    EraseRegionsUnder(module.mode, entered.mode);
    EraseRegionsUnder(module.dtype, entered.dtype);
    Layer layer = LayerFor(beneath, hardware);
    Cover(layer, module);
    Cover(layer, entered);
    // A section's list of module rules follows the base's, so it must not repeat that.
    Layer& own = hardware.empty() ? merged.base : merged.hardware[hardware];
    layer.modules = own.modules;
    own = std::move(layer);
  }
  return Compile(state, process);
}

std::string ModuleSignature(Place place, const Settings& process, const ModuleHandle& handle) {
  const ScopeState outside;
  const ScopeState& state = place.scope != nullptr ? *place.scope : outside;
  std::string signature;
  for (const std::string& hardware : SectionNames(state, process)) {
    for (const ModuleMatch match :
         RulesAt(state, process, hardware)
             .modules->Match(DottedPath(handle.path()), ModuleAccess::ModelOf(handle))) {
      signature += Format("{}.{} ", match.rule, match.pattern);
    }
    signature += ';';
  }
  return signature;
}

Word RememberRule(const Overlay& overlay, DeviceType device, const OpEntry& op) noexcept {
  const auto& compiled = static_cast<const CompiledOverlay&>(overlay);
  const KnownOps& known = compiled.layer.known_ops;
  const bool is_own = compiled.over_process && known.FindDeclared(op.name) != nullptr;
  const OpRules* ops = FindOrNull((is_own ? *compiled.over_process : compiled.layer).rules, device);
  const Sourced<OpRule>* given = ops != nullptr ? ops->Covering(known, op.name) : nullptr;
  Byte rule = kNoScopedRule;
  if (given != nullptr && given->value != kBuiltInRule) {
    rule = Pack(AsCast(known, op.name, given->value), true);
  } else if (given != nullptr || is_own || overlay.default_dtypes != nullptr ||
             compiled.own_devices.Contains(device)) {
    rule = BuiltInRuleOf(known, op, Vocabulary(TheRegistry(), *compiled.facts).Device(device));
  }
  const Word key = RecentKey(Index(device), op);
  __atomic_store_n(&overlay.recent_rules[key % kRecentRules], key << 8U | rule, __ATOMIC_RELAXED);
  return key << 8U | rule;
}

}  // namespace mixprec::detail
