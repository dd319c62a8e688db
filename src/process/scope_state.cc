#include "process/scope_state.h"

#include <set>
#include <utility>

#include "mixprec/autocast.h"
#include "policy/sections/legacy.h"
#include "policy/sections/modules.h"
#include "policy/sections/recipe.h"
#include "process/registry.h"
#include "process/tables.h"

namespace mixprec::detail {
namespace {

Settings SettingsOf(const Regions& regions) {
  Settings settings;
  const Origin source{{Source::Kind::kScope, "autocast region"}, false, true};
  for (const DeviceType device : RegisteredNames().Devices()) {
    if (const Byte mode = regions.mode[Index(device)]) {
      settings.base.mode[device] = {static_cast<Mode>(mode), source};
    }
    if (const Byte dtype = regions.dtype[Index(device)]) {
      settings.base.dtype[device] = {static_cast<DType>(dtype), source};
    }
  }
  return settings;
}

// The parts of the state at `place`, with its regions added and nothing compiled.
std::shared_ptr<ScopeState> StateAt(Place place) {
  auto state = std::make_shared<ScopeState>();
  if (place.scope != nullptr) {
    state->settings = place.scope->settings;
    state->whole = place.scope->whole;
    state->entered = place.scope->entered;
  }
  const Settings regions = SettingsOf(*place.regions);
  Cover(state->settings, regions);
  Cover(state->entered, regions);
  return state;
}

// The layer whose module rules apply on `hardware`: the policy's, and after them the overrides'.
Layer RulesAt(const ScopeState& state, const Settings& process, std::string_view hardware) {
  Layer layer = LayerFor(state.whole ? *state.whole : process, hardware);
  kModulesSection.lay(layer, LayerFor(state.entered, hardware), Layering::kSubtrees);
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
  for (const auto& entry : module) {
    const auto found = entered.find(entry.first);
    if (found != entered.end() && found->second.source.from_region) entered.erase(found);
  }
}

const Overlay* AddOverlay(ScopeState& state, std::string_view hardware) {
  CompiledOverlay& overlay = state.overlays.emplace_back();
  overlay.layer = LayerFor(state.settings, hardware);
  overlay.cells = CompileCells(RegisteredNames(), overlay.layer, state.whole.has_value());
  overlay.other_rules = state.whole ? built_in_rules : nullptr;
  overlay.default_dtypes = state.whole ? default_dtypes : nullptr;
  if (state.whole || overlay.layer.recipe)
    overlay.recipe = PackRecipe(ResolveRecipe(overlay.layer).value) | kRecipeIsSet;
  for (const auto& [device, rules] : overlay.layer.rules) {
    for (std::size_t i = 0; i < OpRules::kBuckets; ++i) {
      if (rules.bucket(i).id() != nullptr) overlay.ruled_families |= FamilyBit(i);
    }
  }
  return &overlay;
}

std::shared_ptr<const ScopeState> Compile(std::shared_ptr<ScopeState> state) {
  state->by_slot.fill(AddOverlay(*state, ""));
  const auto& profiles = RegisteredNames().hardware;
  for (std::size_t i = 0; i < profiles.size() && !state->settings.hardware.empty(); ++i) {
    if (HasSectionFor(state->settings, profiles[i]->name)) {
      state->by_slot[SlotOf(i)] = AddOverlay(*state, profiles[i]->name);
    }
  }
  return state;
}

}  // namespace

Settings ViewAt(Place place, const Settings& process) {
  const std::shared_ptr<ScopeState> state = StateAt(place);
  Settings view = state->whole ? state->settings : process;
  if (!state->whole) Cover(view, state->settings);
  // Whoever enters this view, and then a module, must find that the overrides still win.
  bool has_rules = !view.base.modules->rules().empty();
  for (const auto& entry : view.hardware)
    has_rules = has_rules || !entry.second.modules->rules().empty();
  if (has_rules) {
    Sift(state->entered, [](const Origin& source) { return !source.from_region; });
    Cover(view,
          ForEveryModule(RegisteredNames(), state->entered, {{Source::Kind::kScope, "captured"}}));
  }
  view.tf32_veto = process.tf32_veto;
  return view;
}

std::shared_ptr<const ScopeState> CompileOverride(Place place, const Settings& process,
                                                  Settings settings, CallSite site) {
  const Origin here = OriginAt(site, Source::Kind::kScope);
  Sift(settings, [&](Origin& source) {
    source = {{here.kind, here.name, source.flag}};
    return true;
  });
  if (settings.base.fp32.count(kCudaMatmul) != 0) {
    CoupleMatmulFlags(ViewAt(place, process).base.fp32, settings.base.fp32);
  }
  const std::shared_ptr<ScopeState> state = StateAt(place);
  Cover(state->settings, settings);
  Cover(state->entered, settings);
  return Compile(state);
}

std::shared_ptr<const ScopeState> CompileWhole(const Settings& settings) {
  const auto state = std::make_shared<ScopeState>();
  state->whole = state->settings = settings;
  return Compile(state);
}

std::shared_ptr<const ScopeState> CompileModule(Place place, const Settings& process,
                                                std::string_view dotted_path) {
  const std::shared_ptr<ScopeState> state = StateAt(place);
  const Settings beneath = state->whole.value_or(Settings());
  Settings& merged = state->settings = beneath;
  Cover(merged, state->entered);
  for (const std::string& hardware : SectionNames(*state, process)) {
    const Layer module =
        ModuleLayer(RegisteredNames(), RulesAt(*state, process, hardware), dotted_path);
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
  return Compile(state);
}

std::string ModuleSignature(Place place, const Settings& process, std::string_view dotted_path) {
  const ScopeState outside;
  const ScopeState& state = place.scope != nullptr ? *place.scope : outside;
  std::string signature;
  for (const std::string& hardware : SectionNames(state, process)) {
    for (const ModuleMatch match : RulesAt(state, process, hardware).modules->Match(dotted_path)) {
      signature += fmt::format("{}.{} ", match.rule, match.pattern);
    }
    signature += ';';
  }
  return signature;
}

Byte ScopedRule(const Overlay& overlay, DeviceType device, const OpEntry& op,
                Byte otherwise) noexcept {
  constexpr Byte kTakenBack = 1;  // No packed rule of a user is this low.
  const auto& compiled = static_cast<const CompiledOverlay&>(overlay);
  const Word key = RecentKey(Index(device), op);
  Word& slot = compiled.recent_rules[key % kRecentRules];
  Word recent = Load(slot);
  if (recent >> 8U != key) {
    const OpRules* rules = FindOrNull(compiled.layer.rules, device);
    const Setting<OpRule>* rule = rules != nullptr ? rules->Covering(op.name) : nullptr;
    recent = key << 8U;
    if (rule != nullptr)
      recent |= rule->value == kBuiltInRule ? kTakenBack : Pack(rule->value, true);
    __atomic_store_n(&slot, recent, __ATOMIC_RELAXED);
  }
  if (static_cast<Byte>(recent) == kTakenBack) return Load(built_in_rules[op.index][Index(device)]);
  return static_cast<Byte>(recent) != 0 ? static_cast<Byte>(recent) : otherwise;
}

}  // namespace mixprec::detail
