// Each thread's stack of scopes and regions.
#include <algorithm>
#include <array>
#include <list>
#include <utility>

#include "mixprec/autocast.h"
#include "mixprec/hardware.h"
#include "mixprec/process.h"
#include "policy/effective.h"
#include "policy/legacy_views.h"
#include "process/state.h"
#include "process/tables.h"
#include "process/warn.h"
#include "text.h"
#include "vocabulary/op_names.h"

namespace mixprec {
namespace detail {

__thread Frame* innermost MIXPREC_TLS_MODEL = nullptr;

struct RuledOverlay : Overlay {
  Layer layer;

  // Recent lookups by name, direct-mapped. Only the scope's own thread uses an overlay.
  struct Lookup {
    std::uint32_t key;  // Never 0 once filled.
    Byte rule;          // 0 if the scopes have none.
  };
  mutable Lookup recent[128];
};

// A scope and all that encloses it, merged.
struct ScopeState {
  Settings settings;
  bool whole = false;  // `settings` replace the process policy instead of covering it.
  std::list<RuledOverlay> overlays;
  std::array<const Overlay*, SlotOf(kMaxHardware)> by_slot{};
};

namespace {

absl::Status TooDeep() {
  return OverLimit("a scope or region was not entered: the limit is {} deep", kMaxScopeDepth);
}

// The regions entered since the innermost scope.
Settings RegionSettings() {
  Settings settings;
  const Source source{Source::Kind::kScope, "autocast region"};
  for (const DeviceType device : Vocabulary::Current().Devices()) {
    if (const Byte mode = innermost->regions.mode[Index(device)]) {
      settings.base.mode[device] = {static_cast<Mode>(mode), source};
    }
    if (const Byte dtype = innermost->regions.dtype[Index(device)]) {
      settings.base.dtype[device] = {static_cast<DType>(dtype), source};
    }
  }
  return settings;
}

// All of this thread's scopes and regions, without their overlays.
ScopeState MergedScopes() {
  ScopeState merged;
  if (innermost == nullptr) return merged;
  if (innermost->scope != nullptr) {
    merged.settings = innermost->scope->settings;
    merged.whole = innermost->scope->whole;
  }
  Cover(merged.settings, RegionSettings());
  return merged;
}

Settings CurrentSettings() {
  const std::shared_ptr<const Settings> process = ProcessSettings();
  ScopeState scopes = MergedScopes();
  Settings view = scopes.whole ? std::move(scopes.settings) : Settings(*process);
  if (!scopes.whole) Cover(view, scopes.settings);
  view.tf32_veto = process->tf32_veto;
  return view;
}

Settings AsOverrides(Settings settings, CallSite site) {
  const Source here = SourceAt(site, Source::Kind::kScope);
  const auto mark = [&](Layer& layer) {
    ZipMaps(layer, layer, [&](auto& map, auto& /*same*/) {
      for (auto& [key, setting] : map) setting.source = {here.kind, here.name, setting.source.flag};
    });
  };
  mark(settings.base);
  for (auto& [name, section] : settings.hardware) mark(section);
  if (settings.base.fp32.count(kCudaMatmul) != 0) {
    CoupleMatmulFlags(CurrentSettings().base.fp32, settings.base.fp32);
  }
  return settings;
}

const Overlay* AddOverlay(ScopeState& state, std::string_view hardware) {
  RuledOverlay& overlay = state.overlays.emplace_back();
  overlay.layer = LayerFor(state.settings, hardware);
  overlay.cells = CompileCells(Vocabulary::Current(), overlay.layer, state.whole);
  overlay.other_rules = state.whole ? BuiltInRules() : nullptr;
  for (const auto& [device, rules] : overlay.layer.rules) {
    for (const auto& [key, rule] : rules) overlay.ruled_families |= FamilyBit(key);
  }
  return &overlay;
}

void CompileOverlays(ScopeState& state) {
  state.by_slot.fill(AddOverlay(state, ""));
  if (state.settings.hardware.empty()) return;
  const auto& profiles = Vocabulary::Current().hardware;
  for (std::size_t i = 0; i < profiles.size(); ++i) {
    if (HasSectionFor(state.settings, profiles[i]->name)) {
      state.by_slot[SlotOf(i)] = AddOverlay(state, profiles[i]->name);
    }
  }
}

void SetRegion(Frame& frame, DeviceType device, Mode mode, DType dtype) {
  const std::size_t i = Wrap<kMaxDeviceTypes>(device);
  frame.regions.mode[i] = static_cast<Byte>(mode);
  if (dtype != DType::kNone) frame.regions.dtype[i] = static_cast<Byte>(Info(dtype).id);
}

// Out of line, to keep strings and their unwinding off the fast paths.
[[gnu::cold, gnu::noinline]] void WarnTooDeep() noexcept { Warn(MessageOf(TooDeep())); }

[[gnu::cold, gnu::noinline]] void WarnUnsupported(DeviceType device, DType dtype) noexcept {
  Warn(MessageOf(Vocabulary::Current().CheckRegionDType(device, dtype)) +
       "; the region is disabled");
}

// The inner frames copied this one's pointers, so they cannot outlive it.
[[gnu::cold, gnu::noinline]] void LeaveOutOfOrder(const Frame& frame) noexcept {
  const Frame* found = innermost;
  while (found != nullptr && found != &frame) found = found->outer;
  if (found == nullptr) {
    Warn("a scope was destroyed on another thread than the one that entered it");
    return;
  }
  for (; innermost != &frame; innermost = innermost->outer) innermost->depth = 0;
  innermost = frame.outer;
  Warn("a scope was left before the scopes inside it, which have ended with it");
}

}  // namespace

bool Frame::Push() noexcept {
  outer = innermost;
  if (outer != nullptr) {
    if (outer->depth >= kMaxScopeDepth) {
      WarnTooDeep();
      return false;
    }
    plain = outer->plain;
    overlays = outer->overlays;
    scope = outer->scope;
    regions = outer->regions;
    depth = outer->depth;
  }
  ++depth;
  innermost = this;
  return true;
}

Frame::~Frame() {
  if (innermost == this) {
    innermost = outer;
  } else if (depth != 0) {
    LeaveOutOfOrder(*this);
  }
}

Byte ScopedRule(const Overlay& overlay, DeviceType device, const OpEntry& op,
                Byte otherwise) noexcept {
  const auto& ruled = static_cast<const RuledOverlay&>(overlay);
  const auto key = static_cast<std::uint32_t>(Index(device) * kMaxOpHandles + op.index + 1);
  RuledOverlay::Lookup& lookup = ruled.recent[op.index % std::size(ruled.recent)];
  if (!MIXPREC_LIKELY(lookup.key == key)) {
    const Sourced<OpRule>* rule = UserRule(ruled.layer, device, op.name);
    lookup = {key, rule != nullptr ? Pack(rule->value, true) : Byte{0}};
  }
  return lookup.rule != 0 ? lookup.rule : otherwise;
}

Scope::Scope() = default;
Scope::~Scope() = default;

void Scope::Enter(const Policy& policy, bool whole, CallSite site) {
  static_cast<void>(ProcessSettings());
  state_ = std::make_unique<ScopeState>(whole ? ScopeState{PolicyAccess::Of(policy), true, {}, {}}
                                              : MergedScopes());
  if (!whole) Cover(state_->settings, AsOverrides(PolicyAccess::Of(policy), site));
  CompileOverlays(*state_);
  if (!frame_.Push()) {
    status_ = TooDeep();
    return;
  }
  frame_.scope = state_.get();
  frame_.overlays = state_->by_slot.data();
  frame_.plain = frame_.overlays[0];
  frame_.regions = {};
}

void Scope::Refuse(absl::Status status) {
  status_ = std::move(status);
  Warn("a scope was not entered: " + MessageOf(status_));
}

}  // namespace detail

using detail::Mode;

Policy CurrentPolicy() { return detail::PolicyAccess::Make(detail::CurrentSettings()); }

ScopedOverride::ScopedOverride(const Policy& settings, CallSite site) {
  Enter(settings, false, site);
}

ScopedOverride::ScopedOverride(Node node, Precision value, CallSite site) {
  Policy settings;
  if (absl::Status status = settings.SetFp32Precision(node, value, site); !status.ok()) {
    Refuse(std::move(status));
    return;
  }
  Enter(settings, false, site);
}

ScopedPolicy::ScopedPolicy(const Policy& policy) { Enter(policy, true, {}); }

AutocastRegion::AutocastRegion(DeviceType device, DType dtype, bool enabled) noexcept {
  const DType resolved = dtype != DType::kNone ? dtype : CurrentAutocast(device).dtype;
  const bool supported = detail::RegionSupports(device, resolved);
  if (enabled && !supported) detail::WarnUnsupported(device, resolved);
  if (frame_.Push()) {
    detail::SetRegion(frame_, device, enabled && supported ? Mode::kOn : Mode::kOff, dtype);
  }
}

NoAutocastRegion::NoAutocastRegion() noexcept {
  if (!frame_.Push()) return;
  std::fill(std::begin(frame_.regions.mode), std::end(frame_.regions.mode),
            static_cast<detail::Byte>(Mode::kOff));
}

XlaAutocastRegion::XlaAutocastRegion(const Hardware& hardware, Options options) {
  const absl::StatusOr<detail::XlaRegionPlan> plan = detail::PlanXlaRegion(
      detail::LayerFor(detail::CurrentSettings(), hardware.name), hardware, options);
  status_ = plan.status();
  if (!plan.ok()) return;
  if (!plan->warning.empty()) detail::Warn(plan->warning);
  if (!frame_.Push()) {
    status_ = detail::TooDeep();
    return;
  }
  detail::SetRegion(frame_, DeviceType::kXla, plan->mode, plan->dtype);
  if (plan->sets_cuda) {
    detail::SetRegion(frame_, DeviceType::kCuda, std::min(plan->mode, Mode::kOn), plan->dtype);
  }
}

}  // namespace mixprec
