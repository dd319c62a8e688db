#include "process/registry.h"

#include <utility>

#include "mixprec/hardware.h"
#include "mixprec/names.h"
#include "mixprec/registry.h"
#include "process/lock.h"
#include "process/tables.h"

namespace mixprec {
namespace detail {
namespace {

// Each links to the one before, which a reader may still hold.
struct Published : Vocabulary {
  const Vocabulary* previous;
};

template <typename Id, typename Add>
absl::StatusOr<Id> Register(Add add) {
  absl::StatusOr<Id> id;
  MIXPREC_RETURN_IF_ERROR(UpdateNames([&](Vocabulary& names) {
    id = add(names);
    return id.status();
  }));
  return id;
}

}  // namespace

std::atomic<const Vocabulary*> registered_names{nullptr};

absl::Status UpdateNames(absl::FunctionRef<absl::Status(Vocabulary&)> edit) {
  const auto lock = LockState();
  const Vocabulary& before = RegisteredNames();
  Vocabulary next = before;
  MIXPREC_RETURN_IF_ERROR(edit(next));
  if (next.additions != before.additions) {
    // The tables first: a thread may query a name as soon as it can parse it.
    TheTables().Extend(next);
    registered_names.store(new Published{std::move(next), &before}, std::memory_order_release);
  }
  return absl::OkStatus();
}

}  // namespace detail

using detail::Vocabulary;

absl::StatusOr<Backend> RegisterBackend(std::string_view name, PrecisionSet accepts) {
  return detail::Register<Backend>([&](Vocabulary& v) { return v.AddBackend(name, accepts); });
}

absl::StatusOr<Op> RegisterOp(Backend backend, std::string_view name) {
  return detail::Register<Op>([&](Vocabulary& v) { return v.AddOp(backend, name); });
}

absl::StatusOr<DeviceType> RegisterDeviceType(std::string_view name, DType default_dtype,
                                              DeviceType ops_like) {
  return detail::Register<DeviceType>(
      [&](Vocabulary& v) { return v.AddDevice(name, default_dtype, ops_like); });
}

absl::Status RegisterHardware(const Hardware& hardware) {
  return RegisterHardwareWith(hardware, TensorCoreOf(hardware));
}

absl::Status RegisterHardwareWith(const Hardware& hardware, TensorCore tensor_core) {
  return detail::UpdateNames([&](Vocabulary& v) {
    return AddProfile(v, detail::Chip{hardware, tensor_core});
  });
}

MatrixUnits MatrixUnitsOf(const Hardware& hardware) {
  return detail::RegisteredNames().UnitsOf(hardware);
}
TensorCore TensorCoreOf(const Hardware& hardware) { return MatrixUnitsOf(hardware).core; }

absl::StatusOr<Node> ParseNode(std::string_view text) {
  return detail::RegisteredNames().ParseNode(text);
}

absl::StatusOr<DeviceType> ParseDeviceType(std::string_view text) {
  // A device such as "cuda:0" stands for its type.
  const auto [type, index] = detail::Cut(detail::Trim(text), ':');
  const bool is_device =
      !index.empty() && index.find_first_not_of("0123456789") == std::string::npos;
  return detail::RegisteredNames().ParseDevice(is_device ? type : text);
}

std::string Name(Node node) { return detail::RegisteredNames().Name(node); }
std::string Name(DeviceType device) { return detail::RegisteredNames().Device(device).name; }

std::vector<Node> AllNodes() { return detail::RegisteredNames().Nodes(); }
std::vector<DeviceType> AllDeviceTypes() { return detail::RegisteredNames().Devices(); }

absl::StatusOr<Hardware> FindHardware(std::string_view name) {
  const detail::Vocabulary& vocabulary = detail::RegisteredNames();
  MIXPREC_ASSIGN_OR_RETURN(index, vocabulary.FindHardware(name));
  return static_cast<const Hardware&>(*vocabulary.hardware[index]);
}

std::vector<Hardware> AllHardware() { return detail::RegisteredNames().Profiles(); }

}  // namespace mixprec
