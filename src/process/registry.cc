#include "process/registry.h"

#include <utility>

#include "mixprec/hardware.h"
#include "mixprec/names.h"
#include "mixprec/process.h"
#include "mixprec/registry.h"
#include "process/lock.h"
#include "process/tables.h"
#include "vocabulary/declaring.h"

namespace mixprec {
namespace detail {
namespace {

struct Published : Registry {
  Facts of_every_number;
  const Registry* previous;  // A reader may still hold it.
};

// For parsing and listing the names of all policies alike.
Vocabulary NumberedNames() {
  const auto* published =
      static_cast<const Published*>(published_registry.load(std::memory_order_acquire));
  return published != nullptr ? Vocabulary(*published, published->of_every_number) : BuiltInNames();
}

template <typename Id, typename Add>
absl::StatusOr<Id> Register(Add add) {
  absl::StatusOr<Id> id;
  MIXPREC_RETURN_IF_ERROR(UpdateRegistry([&](Registry& registry) {
    id = add(Declarer{registry, registry.registered});
    return id.status();
  }));
  return id;
}

}  // namespace

std::atomic<const Registry*> published_registry{nullptr};

absl::Status UpdateRegistry(absl::FunctionRef<absl::Status(Registry&)> edit) {
  const auto lock = LockState();
  const Registry& before = TheRegistry();
  Registry next = before;
  MIXPREC_RETURN_IF_ERROR(edit(next));
  if (next.size() != before.size()) {
    // The tables first: a thread may query a name as soon as it can parse it.
    TheTables().Extend(next);
    published_registry.store(new Published{next, OfEveryNumber(next), &before},
                             std::memory_order_release);
  }
  return absl::OkStatus();
}

Shared<Facts> WithProcessNames(Shared<Facts> facts) {
  Shared<Facts> borrowed = PolicyAccess::Of(ProcessPolicy()).facts;
  if (borrowed.id() == nullptr) return facts;
  for (const Chips* known : {&BuiltInChips(), &TheRegistry().registered.chips}) {
    for (const auto& entry : *known) borrowed.Edit().chips.erase(entry.first);
  }
  AddMissing(facts, borrowed);
  return facts;
}

absl::Status Require(Policy& policy, absl::FunctionRef<absl::Status(const Vocabulary&)> check) {
  if (check(NamesFor(policy)).ok()) return absl::OkStatus();
  const Shared<Facts> wider = WithProcessNames(PolicyAccess::Of(policy).facts);
  MIXPREC_RETURN_IF_ERROR(check({TheRegistry(), *wider}));
  PolicyAccess::Edit(policy).facts = wider;
  return absl::OkStatus();
}

}  // namespace detail

using detail::Declarer;
using detail::NumberedNames;

absl::StatusOr<Backend> RegisterBackend(std::string_view name, PrecisionSet accepts) {
  return detail::Register<Backend>([&](Declarer into) { return into.AddBackend(name, accepts); });
}

absl::StatusOr<Op> RegisterOp(Backend backend, std::string_view name) {
  return detail::Register<Op>([&](Declarer into) { return into.AddOp(backend, name); });
}

absl::StatusOr<DeviceType> RegisterDeviceType(std::string_view name, DType default_dtype,
                                              DeviceType ops_like) {
  return detail::Register<DeviceType>(
      [&](Declarer into) { return into.AddDevice(name, default_dtype, ops_like); });
}

absl::Status RegisterHardware(const Hardware& hardware) {
  return detail::UpdateRegistry([&](detail::Registry& registry) {
    return Declarer{registry, registry.registered}.AddHardware(hardware);
  });
}

absl::StatusOr<Node> ParseNode(std::string_view text) { return NumberedNames().ParseNode(text); }

absl::StatusOr<DeviceType> ParseDeviceType(std::string_view text) {
  // A device such as "cuda:0" stands for its type.
  const auto [type, index] = detail::Cut(detail::Trim(text), ':');
  const bool is_device =
      !index.empty() && index.find_first_not_of(detail::kDigits) == std::string::npos;
  return NumberedNames().ParseDevice(is_device ? type : text);
}

std::string Name(Node node) { return NumberedNames().Name(node); }
std::string Name(DeviceType device) { return NumberedNames().Name(device); }
std::vector<Node> AllNodes() { return NumberedNames().Nodes(); }
std::vector<DeviceType> AllDeviceTypes() { return NumberedNames().Devices(); }

absl::StatusOr<Hardware> FindHardware(const Policy& policy, std::string_view name) {
  MIXPREC_ASSIGN_OR_RETURN(chip, detail::NamesFor(policy).FindHardware(name));
  return *chip;
}

std::vector<Hardware> AllHardware(const Policy& policy) {
  return detail::NamesFor(policy).Profiles();
}

absl::StatusOr<Hardware> FindHardware(std::string_view name) {
  return FindHardware(CurrentPolicy(), name);
}
std::vector<Hardware> AllHardware() { return AllHardware(CurrentPolicy()); }

}  // namespace mixprec
