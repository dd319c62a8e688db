// CPU autocast for PyTorch, as one boxed kernel that asks mixprec. It has no op list.
//
// The kernel takes the place of the stock ones, on PyTorch's own dispatch key. So torch.autocast
// still owns the switch and the dtype, which models read and flip, and which checkpointing
// restores.
//
//   backend = ctypes.CDLL("libautocast_backend.so")
//   backend.InstallAutocastBackend()
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <unordered_map>
#include <vector>

#include "mixprec/adapters/torch.h"
#include "mixprec/registry.h"

namespace {

constexpr c10::DispatchKey kKey = c10::DispatchKey::AutocastCPU;
constexpr mixprec::DeviceType kDevice = mixprec::DeviceType::kCpu;

mixprec::OpHandle HandleOf(const c10::OperatorHandle& op) {
  thread_local std::unordered_map<c10::OperatorName, mixprec::OpHandle> handles;
  const auto known = handles.find(op.operator_name());
  if (known != handles.end()) return known->second;
  const auto handle = mixprec::GetOpHandle(c10::toString(op.operator_name()));
  TORCH_CHECK(handle.ok(), handle.status().ToString());
  return handles.emplace(op.operator_name(), *handle).first->second;
}

mixprec::Input InputOf(const at::Tensor& tensor) {
  if (!tensor.defined()) return {mixprec::DType::kNone, mixprec::DeviceType::kOther};
  return {mixprec::FromTorch(tensor.scalar_type()), mixprec::FromTorch(tensor.device().type())};
}

at::ScalarType TorchType(mixprec::DType dtype) {
  const std::optional<at::ScalarType> type = mixprec::ToTorch(dtype);
  TORCH_CHECK(type.has_value(), "PyTorch has no dtype ", Name(dtype));
  return *type;
}

at::Tensor Cast(const at::Tensor& tensor, const mixprec::Casts& casts) {
  const mixprec::Input input = InputOf(tensor);
  if (casts.For(input) == input.dtype) return tensor;
  // Through PyTorch's cache: a weight that was cast twice would get its gradient summed otherwise.
  return at::autocast::cached_cast(TorchType(casts.For(input)), tensor, at::kCPU);
}

void CastArguments(const c10::FunctionSchema& schema, mixprec::OpHandle op,
                   torch::jit::Stack& stack) {
  const std::size_t first = stack.size() - schema.arguments().size();
  std::vector<mixprec::Input> inputs;
  for (std::size_t i = first; i < stack.size(); ++i) {
    if (stack[i].isTensor()) inputs.push_back(InputOf(stack[i].toTensor()));
    if (!stack[i].isTensorList()) continue;
    for (const at::Tensor& tensor : stack[i].toTensorVector()) inputs.push_back(InputOf(tensor));
  }
  const std::optional<int> dtype_index = schema.argumentIndexWithName("dtype");
  c10::IValue* dtype_arg =
      dtype_index ? &stack[first + static_cast<std::size_t>(*dtype_index)] : nullptr;

  const mixprec::Casts casts =
      mixprec::Autocast(kDevice, op, inputs, dtype_arg != nullptr && !dtype_arg->isNone());
  TORCH_CHECK(!casts.refused, CastStatus(casts, op.name()).ToString());
  if (casts.dtype_arg != mixprec::DType::kNone) {
    TORCH_CHECK(dtype_arg != nullptr, op.name(), " has no dtype argument for its rule to set");
    *dtype_arg = TorchType(casts.dtype_arg);
  }
  // Last to first, as stock autocast does: the order decides how gradients are summed.
  for (std::size_t i = stack.size(); i-- > first;) {
    if (stack[i].isTensor()) {
      stack[i] = Cast(stack[i].toTensor(), casts);
    } else if (stack[i].isTensorList()) {
      std::vector<at::Tensor> list = stack[i].toTensorVector();  // A copy: the caller's is shared.
      for (at::Tensor& tensor : list) tensor = Cast(tensor, casts);
      stack[i] = list;
    }
  }
}

// Returns whether the op has a rule. The dispatcher calls us only while PyTorch's switch is on.
bool ApplyRule(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const mixprec::AutocastRegion region(
      kDevice, mixprec::FromTorch(at::autocast::get_autocast_dtype(at::kCPU)));
  const mixprec::OpHandle handle = HandleOf(op);
  // A cast would lose the write of a mutating op.
  if (mixprec::CurrentRule(kDevice, handle) == mixprec::OpRule() || op.schema().is_mutable())
    return false;
  const c10::impl::ExcludeDispatchKeyGuard while_casting(kKey);
  CastArguments(op.schema(), handle, stack);
  return true;
}

void Kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  if (ApplyRule(op, *stack)) {
    const c10::impl::ExcludeDispatchKeyGuard inside_a_listed_op(kKey);
    op.callBoxed(stack);
  } else {
    // The switch stays on for the ops that this one calls.
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
  }
}

// PyTorch warns when a kernel is replaced, which is the point here.
struct Silence : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

// Never destroyed, since the dispatcher may be gone by then.
auto& Registrations() {
  static auto* const kRegistrations = new std::vector<c10::RegistrationHandleRAII>;
  return *kRegistrations;
}

}  // namespace

// Call these while no other thread runs PyTorch ops.
extern "C" {

// Brings the stock kernels back.
MIXPREC_API void RemoveAutocastBackend() { Registrations().clear(); }

// Covers the ops that exist now, so call it again after loading custom ones.
MIXPREC_API void InstallAutocastBackend() {
  RemoveAutocastBackend();
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    Registrations().push_back(
        dispatcher.registerImpl(name, kKey, c10::KernelFunction::makeFromBoxedFunction<&Kernel>(),
                                std::nullopt, nullptr, "mixprec"));
  }
}

}  // extern "C"
