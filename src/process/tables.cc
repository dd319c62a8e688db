#include "process/tables.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "policy/effective.h"
#include "text.h"
#include "vocabulary/op_names.h"

namespace mixprec::detail {
namespace {

static_assert(std::size(kPrecisions) <= kPrecisionSlots && std::size(kDTypes) <= kDTypeSlots &&
              std::size(kAccumulations) <= kAccumulationSlots);

template <typename Enum>
constexpr Byte ToByte(Enum value) {
  return static_cast<Byte>(value);
}

constexpr Cells kDefaultCells = [] {
  Cells cells{};
  for (auto& row : cells.fp32) {
    for (Byte& cell : row) cell = ToByte(Precision::kIeee);
  }
  for (const NodeDefault& row : kNodeDefaults) {
    cells.fp32[Index(row.node.backend)][Index(row.node.op)] = ToByte(row.value);
  }
  for (const AccumulationInfo& row : kAccumulations) {
    cells.allows[Index(row.id)] = row.allowed_by_default ? kAllowed : kForbidden;
  }
  for (Byte& mode : cells.regions.mode) mode = ToByte(Mode::kOff);
  for (const DeviceDefault& row : kDeviceDefaults) {
    cells.regions.dtype[Index(row.id)] = ToByte(row.dtype);
  }
  return cells;
}();

// Zero pages, which take memory only as names are added.
struct LargeTables {
  EffectiveRow effective[kMaxBackends];
  RuleRow rules[kMaxOpHandles];
};
LargeTables plain_tables;
RuleRow built_in_rules[kMaxOpHandles];

// Skipping equal values leaves the readers' cache lines alone.
void Store(Byte& cell, Byte value) {
  if (Load(cell) != value) __atomic_store_n(&cell, value, __ATOMIC_RELAXED);
}

template <std::size_t N>
void Store(Byte (&cells)[N], const Byte (&values)[N]) {
  for (std::size_t i = 0; i < N; ++i) Store(cells[i], values[i]);
}

void WriteRule(const Vocabulary& vocabulary, const Layer& layer, DeviceType device,
               const OpEntry& op, RuleRow* table) {
  const Sourced<OpRule> rule = ResolveRule(vocabulary, layer, device, op.name);
  Store(table[op.index][Index(device)],
        Pack(rule.value, rule.source.kind != Source::Kind::kDefault));
}

bool SameRules(const Rules* a, const Rules* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return std::equal(a->begin(), a->end(), b->begin(), b->end(), [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.value == y.second.value;
  });
}

}  // namespace

// Constant-initialised, so it is right before any constructor has run.
View process_view = {kDefaultCells, plain_tables.effective, plain_tables.rules, 0, {}};

Cells CompileCells(const Vocabulary& vocabulary, const Layer& layer, bool whole) {
  Cells cells = whole ? kDefaultCells : Cells{};
  if (whole) {
    for (std::size_t i = 0; i < vocabulary.devices.size(); ++i) {
      cells.regions.dtype[i] = ToByte(vocabulary.devices[i].dtype);
    }
    // An explicit `none` ends a node's built-in default.
    for (const auto& [node, setting] : layer.fp32) {
      cells.fp32[Index(node.backend)][Index(node.op)] = ToByte(Precision::kIeee);
    }
  }
  for (const auto& [node, setting] : layer.fp32) {
    if (setting.value == Precision::kNone) continue;
    auto& row = cells.fp32[Index(node.backend)];
    if (node == Node{}) {
      std::memset(cells.fp32, ToByte(setting.value), sizeof(cells.fp32));
    } else if (node.op == Op::kAll) {
      std::memset(row, ToByte(setting.value), sizeof(row));
    } else {
      row[Index(node.op)] = ToByte(setting.value);
    }
  }
  for (const auto& [flag, setting] : layer.allows) {
    cells.allows[Index(flag)] = setting.value ? kAllowed : kForbidden;
  }
  for (const auto& [device, setting] : layer.mode) {
    cells.regions.mode[Index(device)] = ToByte(setting.value);
  }
  for (const auto& [device, setting] : layer.dtype) {
    cells.regions.dtype[Index(device)] = ToByte(setting.value);
  }
  return cells;
}

std::uint64_t FamilyBit(std::string_view key) {
  return std::uint64_t{1} << (std::hash<std::string_view>{}(FamilyOf(key)) % 64);
}

const RuleRow* BuiltInRules() { return built_in_rules; }

Tables::Tables() : targets_{{&process_view, nullptr}} { Extend(Vocabulary::Current()); }

void Tables::Install(std::shared_ptr<const Settings> settings) {
  const bool veto_changed = settings->tf32_veto != settings_->tf32_veto;
  settings_ = std::move(settings);
  for (Target& target : targets_) {
    if (veto_changed) WriteEffective(Vocabulary::Current(), target);
    WriteSettings(Vocabulary::Current(), target, devices_);
  }
}

void Tables::Extend(const Vocabulary& vocabulary) {
  for (std::size_t device = devices_; device < vocabulary.devices.size(); ++device) {
    for (const auto& [name, op] : ops_) {
      WriteRule(vocabulary, {}, static_cast<DeviceType>(device), op, built_in_rules);
    }
  }
  for (Target& target : targets_) {
    WriteEffective(vocabulary, target);
    WriteSettings(vocabulary, target, devices_);
  }
  devices_ = vocabulary.devices.size();
}

absl::StatusOr<OpHandle> Tables::Intern(const std::string& overload_key) {
  if (const OpEntry* known = FindOrNull(ops_, overload_key)) return OpHandle(*known);
  if (ops_.size() == kMaxOpHandles) {
    return OverLimit("no handle for {}: the limit is {} ops", Quote(overload_key), kMaxOpHandles);
  }
  auto& [name, op] = *ops_.try_emplace(overload_key).first;
  op = {ops_.size() - 1, FamilyBit(name), name.c_str()};
  const Vocabulary& vocabulary = Vocabulary::Current();
  for (const DeviceType device : vocabulary.Devices()) {
    WriteRule(vocabulary, {}, device, op, built_in_rules);
    for (const Target& target : targets_) {
      WriteRule(vocabulary, target.rules, device, op, target.view->rules);
    }
  }
  return OpHandle(op);
}

absl::StatusOr<BoundHardware> Tables::Bind(std::size_t hardware_index) {
  for (const Target& target : targets_) {
    if (target.view->slot == SlotOf(hardware_index)) return BoundHardware(*target.view);
  }
  const Vocabulary& vocabulary = Vocabulary::Current();
  const Hardware& hardware = *vocabulary.hardware[hardware_index];
  // calloc, because it gives zero pages without touching them.
  auto* large = static_cast<LargeTables*>(std::calloc(1, sizeof(LargeTables)));
  if (large == nullptr) return absl::ResourceExhaustedError("out of memory");
  auto* view = new View{kDefaultCells, large->effective, large->rules, SlotOf(hardware_index), {}};
  for (const DTypeInfo& row : kDTypes) {
    view->widened[Index(row.id)] =
        ToByte(hardware.ChooseDType(row.id, IfNotNative::kWiden).value_or(DType::kNone));
  }
  targets_.push_back({view, &hardware});
  WriteEffective(vocabulary, targets_.back());
  WriteSettings(vocabulary, targets_.back(), 0);
  return BoundHardware(*view);
}

void Tables::WriteEffective(const Vocabulary& vocabulary, const Target& target) const {
  const bool tf32_veto = settings_->tf32_veto.value_or(false);
  for (std::size_t b = 0; b < vocabulary.backends.size(); ++b) {
    for (std::size_t o = 0; o < vocabulary.ops.size(); ++o) {
      const Node node{static_cast<Backend>(b), static_cast<Op>(o)};
      for (const PrecisionInfo& row : kPrecisions) {
        Precision value = vocabulary.Accepts(node.backend, row.id) ? row.id : Precision::kIeee;
        if (target.hardware != nullptr) value = Runs(*target.hardware, node, value, tf32_veto);
        Store(target.view->effective[b][o][Index(row.id)], ToByte(value));
      }
    }
  }
}

void Tables::WriteSettings(const Vocabulary& vocabulary, Target& target,
                           std::size_t first_new_device) {
  View& view = *target.view;
  Layer layer = LayerFor(*settings_, target.hardware != nullptr ? target.hardware->name : "");
  const Cells cells = CompileCells(vocabulary, layer, true);
  for (std::size_t b = 0; b < vocabulary.backends.size(); ++b) {
    for (std::size_t o = 0; o < vocabulary.ops.size(); ++o) {
      Store(view.cells.fp32[b][o], Load(view.effective[b][o][cells.fp32[b][o]]));
    }
  }
  for (const DeviceType device : vocabulary.Devices()) {
    if (Index(device) < first_new_device &&
        SameRules(FindOrNull(layer.rules, device), FindOrNull(target.rules.rules, device))) {
      continue;
    }
    for (const auto& [name, op] : ops_) WriteRule(vocabulary, layer, device, op, view.rules);
  }
  target.rules.rules = std::move(layer.rules);
  Store(view.cells.allows, cells.allows);
  Store(view.cells.regions.dtype, cells.regions.dtype);
  Store(view.cells.regions.mode, cells.regions.mode);
}

}  // namespace mixprec::detail
