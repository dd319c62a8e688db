#include "process/tables.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "mixprec/chips/reasons.h"
#include "policy/sections/legacy.h"
#include "process/cells.h"
#include "process/registry.h"

namespace mixprec::detail {
namespace {

static_assert(std::size(kDeviceDefaults) < sizeof(OpEntry::built_in));

// Zero pages, which take memory only as names are added.
struct LargeTables {
  EffectiveRow effective[kMaxBackends];
  Word decisions[kMaxDeviceTypes][kMaxOpHandles];
};
LargeTables plain_tables;

// Skipping equal values leaves the readers' cache lines alone.
template <typename Cell>
void Store(Cell& cell, Cell value) {
  if (Load(cell) != value) __atomic_store_n(&cell, value, __ATOMIC_RELAXED);
}

constexpr Word AllowsIn(const Cells& cells) {
  Word bits = 0;
  for (std::size_t i = 0; i < kAccumulationSlots; ++i)
    bits |= cells.allows[i] == kAllowed ? Word{1} << i : 0;
  return bits;
}

constexpr Word StateIn(const Cells& cells, std::size_t device) {
  return cells.regions.mode[device] | Word{cells.regions.dtype[device]} << 8U;
}

constexpr View kDefaultView = [] {
  View view{{},
            AllowsIn(kDefaultCells),
            {},
            plain_tables.effective,
            plain_tables.decisions,
            0,
            {},
            nullptr,
            nullptr};
  for (std::size_t b = 0; b < kMaxBackends; ++b) {
    for (std::size_t o = 0; o < kMaxOps; ++o) view.fp32[b][o] = kDefaultCells.fp32[b][o];
  }
  for (std::size_t i = 0; i < kMaxDeviceTypes; ++i) view.states[i] = StateIn(kDefaultCells, i);
  return view;
}();

// Until a node has a number, every value there gives `ieee`.
void StartEffective(LargeTables& large) {
  std::memset(large.effective, ToByte(Precision::kIeee), sizeof(large.effective));
}

Byte PackedRule(const Layer& layer, DeviceType device, DeviceFacts facts, const OpEntry& op) {
  const Sourced<OpRule>* rule = UserRule(layer, device, op.name);
  return rule != nullptr ? Pack(AsCast(layer.known_ops, op.name, rule->value), true)
                         : BuiltInRuleOf(layer.known_ops, op, facts);
}

// Readers may hold the state before, so each different one is kept for good.
void WriteRecipe(View& view, const Cells& cells, const Recipe& recipe) {
  static auto* const kStates = new std::map<std::string, RecipeState>;
  RecipeState state{{}, {}, recipe};
  for (std::size_t i = 0; i < kMaxDeviceTypes; ++i) state.states[i] = StateIn(cells, i);
  std::memcpy(state.scaled, cells.scaled, sizeof(state.scaled));
  std::string key = Describe(recipe);
  key.append(reinterpret_cast<const char*>(&state), offsetof(RecipeState, recipe));
  __atomic_store_n(&view.recipe, &kStates->try_emplace(key, state).first->second, __ATOMIC_RELEASE);
}

// The device whose table `device` can borrow; most have only their own.
constexpr DeviceType Lender(DeviceType device) {
  return device == DeviceType::kXla ? DeviceType::kCuda : device;
}

bool SharesRules(const Layer& a, const Layer& b, DeviceType device) {
  const auto id_in = [&](const Layer& layer) {
    const OpRules* ops = FindOrNull(layer.rules, device);
    return ops != nullptr ? ops->id() : nullptr;
  };
  return id_in(a) == id_in(b) && a.known_ops.id() == b.known_ops.id();
}

}  // namespace

// Constant-initialised, so it is right before any constructor has run.
View process_view = kDefaultView;

std::atomic<std::uint64_t> process_version{0};
std::atomic<std::uint64_t> process_flag_values{0};
Byte default_dtypes[kMaxDeviceTypes];

Tables& TheTables() {
  static auto* const kTables = new Tables;
  return *kTables;
}

Tables::Tables() : targets_{{&process_view}} {
  StartEffective(plain_tables);
  process_flag_values = PackFlagValues({});
  Extend(TheRegistry());
}

void Tables::Install(Policy policy) {
  ++process_version;
  const bool veto_changed = policy.NvidiaTf32Vetoed() != policy_.NvidiaTf32Vetoed();
  const bool names_changed =
      PolicyAccess::Of(policy).facts.id() != PolicyAccess::Of(policy_).facts.id();
  policy_ = std::move(policy);
  process_flag_values = FlagValuesOf(PolicyAccess::Of(policy_));
  for (Target& target : targets_) {
    if (veto_changed) WriteEffective(TheRegistry(), target);
    WriteSettings(TheRegistry(), target, names_changed);
  }
}

void Tables::Extend(const Registry& registry) {
  ++process_version;
  for (const auto& [device, facts] : registry.registered.devices)
    Store(default_dtypes[Index(device)], ToByte(facts.dtype));
  for (Target& target : targets_) {
    WriteEffective(registry, target);
    WriteSettings(registry, target, true);
  }
}

absl::StatusOr<OpHandle> Tables::Intern(const std::string& overload_key) {
  if (const OpEntry* known = FindOrNull(ops_, overload_key)) return OpHandle(*known);
  if (ops_.size() == kMaxOpHandles) {
    return OverLimit("no handle for {}: the limit is {} ops", Quote(overload_key), kMaxOpHandles);
  }
  auto& [name, op] = *ops_.try_emplace(overload_key).first;
  op = {ops_.size() - 1, name.c_str(), {}};
  for (std::size_t table = 0; table < sizeof(op.built_in); ++table)
    op.built_in[table] = Pack(BuiltInRule(static_cast<DeviceType>(table), name), false);
  const Vocabulary names = Names(TheRegistry());
  for (std::size_t i = 0; i < names.registry().devices.size(); ++i) {
    const auto device = static_cast<DeviceType>(i);
    for (const Target& target : targets_) WriteDecision(target, device, names.Device(device), op);
  }
  return OpHandle(op);
}

std::size_t Tables::SlotFor(const std::string& chip) {
  if (slots_.size() == kMaxHardware && slots_.count(chip) == 0) return 0;
  return slots_.try_emplace(chip, slots_.size() + 1).first->second;
}

absl::StatusOr<BoundHardware> Tables::Bind(const Hardware& hardware) {
  for (const Target& target : targets_) {
    if (target.hardware && target.hardware->name == hardware.name &&
        target.hardware->HasFactsOf(hardware))
      return BoundHardware(*target.view);
  }
  if (targets_.size() > kMaxHardware || SlotFor(hardware.name) == 0)
    return OverLimit("cannot bind {}: the limit is {} chips", Quote(hardware.name), kMaxHardware);
  // calloc, because it gives zero pages without touching them.
  auto* large = static_cast<LargeTables*>(std::calloc(1, sizeof(LargeTables)));
  if (large == nullptr) return absl::ResourceExhaustedError("out of memory");
  StartEffective(*large);
  auto* view = new View{};
  std::memcpy(view, &kDefaultView, sizeof(View));
  view->effective = large->effective;
  view->decisions = large->decisions;
  view->slot = SlotFor(hardware.name);
  view->units = new MatrixUnits(hardware.Units());
  for (const DTypeInfo& row : kDTypes) {
    view->widened[Index(row.id)] =
        ToByte(hardware.ChooseDType(row.id, IfNotNative::kWiden).value_or(DType::kNone));
  }
  targets_.push_back({view, hardware});
  WriteEffective(TheRegistry(), targets_.back());
  WriteSettings(TheRegistry(), targets_.back(), true);
  return BoundHardware(*view);
}

void Tables::WriteDecision(const Target& target, DeviceType device, DeviceFacts facts,
                           const OpEntry& op) {
  const DeviceType lender = Lender(device);
  const Byte own = PackedRule(target.layer, device, facts, op);
  const Byte borrowed =
      lender != device ? PackedRule(target.layer, lender, BuiltInFacts(lender), op) : own;
  Store(target.view->decisions[Index(device)][op.index],
        target.view->states[Index(device)] | Word{own} << 16U | Word{borrowed} << 24U);
}

void Tables::WriteEffective(const Registry& registry, const Target& target) const {
  for (std::size_t b = 0; b < registry.backends.size(); ++b) {
    PrecisionSet accepts = Vocabulary(registry).Accepted(static_cast<Backend>(b));
    if (accepts.empty()) accepts = kAlgorithms;  // CompileCells sees to a declared backend.
    for (std::size_t o = 0; o < registry.ops.size(); ++o) {
      const Node node{static_cast<Backend>(b), static_cast<Op>(o)};
      for (const PrecisionInfo& row : kPrecisions) {
        Precision value = accepts.Contains(row.id) ? row.id : Precision::kIeee;
        if (target.hardware)
          value = Runs(*target.hardware, node, value, policy_.NvidiaTf32Vetoed());
        Store(target.view->effective[b][o][Index(row.id)], ToByte(value));
      }
    }
  }
}

void Tables::WriteSettings(const Registry& registry, Target& target, bool names_changed) const {
  View& view = *target.view;
  const Vocabulary names = Names(registry);
  const Layer before = std::exchange(
      target.layer,
      LayerFor(PolicyAccess::Of(policy_), target.hardware ? target.hardware->name : ""));
  const Cells cells = CompileCells(names, target.layer, true);
  for (std::size_t b = 0; b < registry.backends.size(); ++b) {
    for (std::size_t o = 0; o < registry.ops.size(); ++o)
      Store(view.fp32[b][o], Load(view.effective[b][o][cells.fp32[b][o]]));
  }
  Store(view.allows, AllowsIn(cells));
  if (target.hardware) WriteRecipe(view, cells, ResolveRecipe(target.layer).value);
  for (std::size_t i = 0; i < registry.devices.size(); ++i) {
    const auto device = static_cast<DeviceType>(i);
    const bool is_same = !names_changed && view.states[i] == StateIn(cells, i) &&
                         SharesRules(before, target.layer, device) &&
                         SharesRules(before, target.layer, Lender(device));
    Store(view.states[i], StateIn(cells, i));
    if (is_same) continue;
    for (const auto& [name, op] : ops_) WriteDecision(target, device, names.Device(device), op);
  }
}

}  // namespace mixprec::detail
