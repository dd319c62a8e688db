// A fingerprint is the FNV-1a hash of sorted "key=value" lines, one for each answer that is not
// simply inherited or built in. docs/concepts.md specifies the lines, and users keep the hashes.
#include "policy/fingerprint.h"

#include <set>

#include "policy/effective.h"
#include "text.h"
#include "vocabulary/op_names.h"
#include "vocabulary/op_tables.h"

namespace mixprec::detail {
namespace {

using Lines = std::set<std::string>;

// Lists the answers of one layer, as they stand or as they come out on `hardware`.
struct Lister {
  [[nodiscard]] Precision OnChip(Node node, Precision allowed) const {
    return hardware != nullptr ? Runs(*hardware, node, allowed, tf32_veto) : NoneAsIeee(allowed);
  }

  [[nodiscard]] DType OnChip(DType dtype) const {
    if (hardware == nullptr) return dtype;
    return hardware->ChooseDType(dtype, IfNotNative::kWiden).value_or(dtype);
  }

  // A fallback is the caller's choice, so both the request and its stand-in count.
  [[nodiscard]] std::string Spell(DType dtype) const {
    if (OnChip(dtype) == dtype) return Name(dtype);
    return fmt::format("{}>{}", Name(dtype), Name(OnChip(dtype)));
  }

  void ListTree(Lines& lines) const {
    const auto answer = [&](Node node) {
      return OnChip(node, Resolve(vocabulary, layer.fp32, node).value);
    };
    for (const Node node : vocabulary.Nodes()) {
      Precision inherited = Precision::kIeee;
      if (node.op != Op::kAll) {
        inherited = answer(Parent(node));
      } else if (node != Node{} && vocabulary.Accepts(node.backend, answer({}))) {
        inherited = answer({});
      }
      if (answer(node) != inherited) {
        lines.insert(fmt::format("{}={}", vocabulary.Name(node), Name(answer(node))));
      }
    }
  }

  // On a borrowed table, each of the device's own rules counts.
  void ListRules(DeviceType device, bool borrows, const std::string& prefix, Lines& lines) const {
    const DeviceType table = vocabulary.Device(device).table;
    for (const std::string& op : ListedOps(vocabulary, layer, device)) {
      const std::string any = fmt::format("{}{}", FamilyOf(op), kAnyOverload);
      OpRule inherited = ResolveRule(vocabulary, layer, device, any).value;
      if (op == any || inherited == OpRule() || WritesOut(op)) inherited = BuiltInPolicy(table, op);
      const OpRule rule = ResolveRule(vocabulary, layer, device, op).value;
      if (borrows ? UserRule(layer, device, op) == nullptr : rule == inherited) continue;
      lines.insert(fmt::format("{}ops.{}={}", prefix, op,
                               rule.dtype != DType::kNone ? Spell(rule.dtype) : Name(rule)));
    }
  }

  [[nodiscard]] Lines List() const {
    Lines lines = {fmt::format("tables={}", kOpTableRevision)};
    ListTree(lines);
    for (const AccumulationInfo& row : kAccumulations) {
      const bool allowed = ResolveAllows(layer, row.id).value;
      if (allowed != row.allowed_by_default) lines.insert(fmt::format("{}={}", row.name, allowed));
    }
    for (const DeviceType device : vocabulary.Devices()) {
      const DeviceRow row = vocabulary.Device(device);
      const std::string prefix = fmt::format("autocast.{}.", row.name);
      const AutocastState state = StateOf(device, ResolveMode(layer, device).value,
                                          ResolveDType(vocabulary, layer, device).value);
      if (state.enabled) lines.insert(prefix + "enabled=" + vocabulary.Device(state.tables).name);
      if (state.enabled || state.dtype != row.dtype) {
        lines.insert(prefix + "dtype=" + Spell(state.dtype));
      }
      if (layer.rules.count(device) != 0) ListRules(device, state.tables != device, prefix, lines);
    }
    return lines;
  }

  const Layer& layer;
  const Hardware* hardware = nullptr;
  bool tf32_veto = false;
  const Vocabulary& vocabulary = Vocabulary::Current();
};

std::uint64_t Hash(const Lines& lines) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const std::string& line : lines) {
    for (const char c : line + "\n") hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  }
  return hash;
}

}  // namespace

std::uint64_t Fingerprint(const Settings& settings) {
  const Lines base = Lister{settings.base}.List();
  Lines lines = base;
  const auto list = [&](const std::string& name, Layer& layer, const Layer& section,
                        const Lines& before) {
    Cover(layer, section);
    Lines after = Lister{layer}.List();
    if (after != before) lines.insert(fmt::format("hardware.{}={:016x}", name, Hash(after)));
    return after;
  };
  // Not LayerFor: which section lies beneath that of "host" depends on the machine, so list all.
  const Layer* host = FindOrNull(settings.hardware, "host");
  for (const auto& [name, section] : settings.hardware) {
    Layer layer = settings.base;
    const Lines listed = list(name, layer, section, base);
    if (host != nullptr && FindHardware(name)->kind == HardwareKind::kCpu) {
      list(name + "+host", layer, *host, listed);
    }
  }
  if (settings.tf32_veto.value_or(false)) lines.insert(fmt::format("{}=0", kTf32VetoVariable));
  return Hash(lines);
}

std::uint64_t Fingerprint(const Settings& settings, const Hardware& hardware) {
  const Layer layer = LayerFor(settings, hardware.name);
  return Hash(Lister{layer, &hardware, settings.tf32_veto.value_or(false)}.List());
}

}  // namespace mixprec::detail
