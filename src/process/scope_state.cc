#include "process/scope_state.h"

#include <utility>

#include "mixprec/autocast.h"
#include "policy/sections/autocast.h"
#include "policy/sections/legacy.h"
#include "process/registry.h"
#include "process/tables.h"

namespace mixprec::detail {
namespace {

Settings SettingsOf(const Regions& regions) {
  Settings settings;
  const Origin source{{Source::Kind::kScope, "autocast region"}};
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

bool IsWhole(Place place) { return place.scope != nullptr && place.scope->whole; }

// All of the scopes and regions at `place`, without the process policy.
Settings MergedAt(Place place) {
  Settings merged = place.scope != nullptr ? place.scope->settings : Settings();
  Cover(merged, SettingsOf(*place.regions));
  return merged;
}

const Overlay* AddOverlay(ScopeState& state, std::string_view hardware) {
  CompiledOverlay& overlay = state.overlays.emplace_back();
  overlay.layer = LayerFor(state.settings, hardware);
  overlay.cells = CompileCells(RegisteredNames(), overlay.layer, state.whole);
  overlay.other_rules = state.whole ? built_in_rules : nullptr;
  overlay.default_dtypes = state.whole ? default_dtypes : nullptr;
  for (const auto& [device, rules] : overlay.layer.rules) {
    for (std::size_t i = 0; i < OpRules::kBuckets; ++i) {
      if (rules.bucket(i).id() != nullptr) overlay.ruled_families |= FamilyBit(i);
    }
  }
  return &overlay;
}

std::shared_ptr<const ScopeState> Compile(Settings settings, bool whole) {
  auto state = std::make_shared<ScopeState>();
  state->settings = std::move(settings);
  state->whole = whole;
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
  Settings view = IsWhole(place) ? MergedAt(place) : process;
  if (!IsWhole(place)) Cover(view, MergedAt(place));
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
  Settings merged = MergedAt(place);
  Cover(merged, settings);
  return Compile(std::move(merged), IsWhole(place));
}

std::shared_ptr<const ScopeState> CompileWhole(const Settings& settings) {
  return Compile(settings, true);
}

Byte ScopedRule(const Overlay& overlay, DeviceType device, const OpEntry& op,
                Byte otherwise) noexcept {
  const auto& compiled = static_cast<const CompiledOverlay&>(overlay);
  const Word key = RecentKey(Index(device), op);
  Word& slot = compiled.recent_rules[key % kRecentRules];
  Word recent = Load(slot);
  if (recent >> 8U != key) {
    const Setting<OpRule>* rule = UserRule(compiled.layer, device, op.name);
    recent = key << 8U | (rule != nullptr ? Pack(rule->value, true) : 0U);
    __atomic_store_n(&slot, recent, __ATOMIC_RELAXED);
  }
  return static_cast<Byte>(recent) != 0 ? static_cast<Byte>(recent) : otherwise;
}

}  // namespace mixprec::detail
