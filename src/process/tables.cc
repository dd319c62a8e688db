#include "process/tables.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "hardware/effective.h"
#include "mixprec/op_tables.h"
#include "policy/sections/autocast.h"
#include "policy/sections/legacy.h"
#include "policy/sections/recipe.h"
#include "process/cells.h"
#include "process/registry.h"

namespace mixprec::detail {
namespace {

// Zero pages, which take memory only as names are added.
struct LargeTables {
  EffectiveRow effective[kMaxBackends];
  RuleRow rules[kMaxOpHandles];  // Read only by binaries built against version 1.0.
  Word decisions[kMaxDeviceTypes][kMaxOpHandles];
};
LargeTables plain_tables;

// Skipping equal values leaves the readers' cache lines alone.
template <typename Cell>
void Store(Cell& cell, Cell value) {
  if (Load(cell) != value) __atomic_store_n(&cell, value, __ATOMIC_RELAXED);
}

template <std::size_t N>
void Store(Byte (&cells)[N], const Byte (&values)[N]) {
  for (std::size_t i = 0; i < N; ++i) Store(cells[i], values[i]);
}

constexpr Packed PackedOf(const Cells& cells, LargeTables& large) {
  Packed packed{0, {}, large.decisions, {}};
  for (std::size_t i = 0; i < kAccumulationSlots; ++i) {
    if (cells.allows[i] == kAllowed) packed.allows |= Word{1} << i;
  }
  for (std::size_t i = 0; i < kMaxDeviceTypes; ++i) {
    packed.states[i] = cells.regions.mode[i] | Word{cells.regions.dtype[i]} << 8U;
    packed.recipes[i] = packed.states[i];
  }
  return packed;
}

// Until a node is registered, every value there gives `ieee`.
void StartEffective(LargeTables& large) {
  std::memset(large.effective, ToByte(Precision::kIeee), sizeof(large.effective));
}

void WriteBuiltInRule(const Vocabulary& names, DeviceType device, const OpEntry& op) {
  Store(built_in_rules[op.index][Index(device)],
        Pack(BuiltInRule(names.Device(device).table, op.name), false));
}

Byte PackedRule(const Layer& layer, DeviceType device, const OpEntry& op) {
  const Setting<OpRule>* rule = UserRule(layer, device, op.name);
  return rule != nullptr ? Pack(rule->value, true) : built_in_rules[op.index][Index(device)];
}

// The device whose table `device` can borrow; most have only their own.
constexpr DeviceType Lender(DeviceType device) {
  return device == DeviceType::kXla ? DeviceType::kCuda : device;
}

OpRules RulesOf(const Layer& layer, DeviceType device) {
  const OpRules* rules = FindOrNull(layer.rules, device);
  return rules != nullptr ? *rules : OpRules();
}

}  // namespace

// Constant-initialised, so they are right before any constructor has run.
View process_view = {kDefaultCells, plain_tables.effective, plain_tables.rules, 0, {}};
Packed process_packed = PackedOf(kDefaultCells, plain_tables);

std::atomic<std::uint64_t> process_version{0};
std::atomic<std::uint64_t> process_flag_values{0};
RuleRow built_in_rules[kMaxOpHandles];
Byte default_dtypes[kMaxDeviceTypes];

Tables& TheTables() {
  static auto* const kTables = new Tables;
  return *kTables;
}

Tables::Tables() : targets_{{&process_view, &process_packed, nullptr}} {
  StartEffective(plain_tables);
  process_flag_values = PackFlagValues({});
  Extend(RegisteredNames());
}

void Tables::Install(Policy policy) {
  ++process_version;
  const bool veto_changed = policy.NvidiaTf32Vetoed() != policy_.NvidiaTf32Vetoed();
  policy_ = std::move(policy);
  process_flag_values = FlagValuesOf(PolicyAccess::Of(policy_));
  for (Target& target : targets_) {
    if (veto_changed) WriteEffective(RegisteredNames(), target);
    WriteSettings(RegisteredNames(), target);
  }
}

void Tables::Extend(const Vocabulary& names) {
  ++process_version;
  for (std::size_t i = targets_[0].devices; i < names.devices.size(); ++i) {
    Store(default_dtypes[i], ToByte(names.devices[i].dtype));
    for (const auto& [name, op] : ops_) WriteBuiltInRule(names, static_cast<DeviceType>(i), op);
  }
  for (Target& target : targets_) {
    WriteEffective(names, target);
    WriteSettings(names, target);
  }
}

absl::StatusOr<OpHandle> Tables::Intern(const std::string& overload_key) {
  if (const OpEntry* known = FindOrNull(ops_, overload_key)) return OpHandle(*known);
  if (ops_.size() == kMaxOpHandles) {
    return OverLimit("no handle for {}: the limit is {} ops", Quote(overload_key), kMaxOpHandles);
  }
  const std::size_t bucket = OpRules::BucketOf(overload_key);
  auto& [name, op] = *ops_.try_emplace(overload_key).first;
  op = {ops_.size() - 1, FamilyBit(bucket), name.c_str()};
  ops_by_bucket_[bucket].push_back(&op);
  for (std::string_view rest = FindDialectOp(name).counterparts; !rest.empty();) {
    const std::size_t other = OpRules::BucketOf(TakeUntil(rest, ','));
    op.family_bit |= FamilyBit(other);
    ops_by_bucket_[other].push_back(&op);
  }
  const Vocabulary& names = RegisteredNames();
  for (const DeviceType device : names.Devices()) WriteBuiltInRule(names, device, op);
  for (const DeviceType device : names.Devices()) {
    for (const Target& target : targets_) WriteDecision(target, device, op);
  }
  return OpHandle(op);
}

absl::StatusOr<BoundHardware> Tables::Bind(std::size_t hardware_index) {
  for (const Target& target : targets_) {
    if (target.view->slot == SlotOf(hardware_index)) return BoundHardware(*target.view);
  }
  const Vocabulary& names = RegisteredNames();
  const Hardware& hardware = *names.hardware[hardware_index];
  // calloc, because it gives zero pages without touching them.
  auto* large = static_cast<LargeTables*>(std::calloc(1, sizeof(LargeTables)));
  if (large == nullptr) return absl::ResourceExhaustedError("out of memory");
  StartEffective(*large);
  auto* view = new BoundView{{{}, large->effective, large->rules, SlotOf(hardware_index), {}},
                             PackedOf(kDefaultCells, *large),
                             new MatrixUnits(names.UnitsOf(hardware))};
  SetDefaults(view->cells);
  for (const DTypeInfo& row : kDTypes) {
    view->widened[Index(row.id)] =
        ToByte(hardware.ChooseDType(row.id, IfNotNative::kWiden).value_or(DType::kNone));
  }
  targets_.push_back({view, &view->packed, &hardware});
  WriteEffective(names, targets_.back());
  WriteSettings(names, targets_.back());
  return BoundHardware(*view);
}

void Tables::WriteDecision(const Target& target, DeviceType device, const OpEntry& op) {
  const Byte own = PackedRule(target.layer, device, op);
  const Byte borrowed =
      Lender(device) != device ? PackedRule(target.layer, Lender(device), op) : own;
  Store(target.view->rules[op.index][Index(device)], own);
  Store(target.packed->decisions[Index(device)][op.index],
        target.packed->states[Index(device)] | Word{own} << 16U | Word{borrowed} << 24U);
}

void Tables::WriteEffective(const Vocabulary& names, const Target& target) const {
  const bool tf32_veto = policy_.NvidiaTf32Vetoed();
  for (std::size_t b = 0; b < names.backends.size(); ++b) {
    for (std::size_t o = 0; o < names.ops.size(); ++o) {
      const Node node{static_cast<Backend>(b), static_cast<Op>(o)};
      for (const PrecisionInfo& row : kPrecisions) {
        Precision value = names.Accepted(node.backend).Contains(row.id) ? row.id : Precision::kIeee;
        if (target.hardware != nullptr) value = Runs(*target.hardware, node, value, tf32_veto);
        Store(target.view->effective[b][o][Index(row.id)], ToByte(value));
      }
    }
  }
}

void Tables::WriteSettings(const Vocabulary& names, Target& target) const {
  View& view = *target.view;
  const Layer before = std::exchange(
      target.layer,
      LayerFor(PolicyAccess::Of(policy_), target.hardware != nullptr ? target.hardware->name : ""));
  const Cells cells = CompileCells(names, target.layer, true);
  for (std::size_t b = 0; b < names.backends.size(); ++b) {
    for (std::size_t o = 0; o < names.ops.size(); ++o) {
      Store(view.cells.fp32[b][o], Load(view.effective[b][o][cells.fp32[b][o]]));
    }
  }
  const Packed packed = PackedOf(cells, plain_tables);
  Store(target.packed->allows, packed.allows);
  const std::uint64_t recipe = PackRecipe(ResolveRecipe(target.layer).value);
  for (const DeviceType device : names.Devices()) {
    WriteDevice(target, before, device, packed.states[Index(device)]);
    Store(target.packed->recipes[Index(device)], recipe << 32U | packed.states[Index(device)]);
  }
  target.devices = names.devices.size();
  Store(view.cells.allows, cells.allows);
  Store(view.cells.regions.dtype, cells.regions.dtype);
  Store(view.cells.regions.mode, cells.regions.mode);
}

void Tables::WriteDevice(const Target& target, const Layer& before, DeviceType device,
                         Word state) const {
  Word& stored = target.packed->states[Index(device)];
  const bool all = stored != state || Index(device) >= target.devices;
  Store(stored, state);
  const OpRules own[] = {RulesOf(before, device), RulesOf(target.layer, device)};
  const OpRules lent[] = {RulesOf(before, Lender(device)), RulesOf(target.layer, Lender(device))};
  if (!all && own[0].SharesAllWith(own[1]) && lent[0].SharesAllWith(lent[1])) return;
  for (std::size_t i = 0; i < OpRules::kBuckets; ++i) {
    const auto same = [i](const OpRules(&two)[2]) {
      return two[0].bucket(i).id() == two[1].bucket(i).id();
    };
    if (!all && same(own) && same(lent)) continue;
    for (const OpEntry* op : ops_by_bucket_[i]) WriteDecision(target, device, *op);
  }
}

}  // namespace mixprec::detail
