#include "autocast_backend.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "mixprec/adapters/torch.h"
#include "mixprec/registry.h"

namespace example {
namespace {

// This key is free; AutocastCPU refuses a second fallback.
constexpr c10::DispatchKey kKey = c10::DispatchKey::AutocastPrivateUse1;
constexpr mixprec::DeviceType kDevice = mixprec::DeviceType::kCpu;

// A weight used twice is cast once, as in stock autocast; otherwise its gradient would be summed
// in another dtype. Each entry holds the weight too, so that its address is not reused.
using CastKey = std::pair<const c10::TensorImpl*, at::ScalarType>;
thread_local std::map<CastKey, std::pair<at::Tensor, at::Tensor>> cast_weights;
thread_local int open_regions = 0;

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
  const at::ScalarType type = TorchType(casts.For(input));
  const bool is_weight = input.dtype == mixprec::DType::kFloat32 && tensor.requires_grad() &&
                         tensor.is_leaf() && !tensor.is_view();
  if (!is_weight || open_regions == 0 || !c10::GradMode::is_enabled()) return tensor.to(type);
  auto& [weight, cast] = cast_weights[{tensor.unsafeGetTensorImpl(), type}];
  if (!cast.defined()) std::tie(weight, cast) = std::pair(tensor, tensor.to(type));
  return cast;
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

void Fallback(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const c10::DispatchKeySet below =
      keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey);
  const mixprec::OpHandle handle = HandleOf(op);
  // A cast would lose the write of a mutating op. The key stays on for the ops that this one calls.
  if (mixprec::CurrentRule(kDevice, handle) == mixprec::OpRule() || op.schema().is_mutable()) {
    op.redispatchBoxed(below, stack);
    return;
  }
  const c10::impl::ExcludeDispatchKeyGuard inside_a_listed_op(kKey);
  CastArguments(op.schema(), handle, *stack);
  op.callBoxed(stack);
}

c10::impl::LocalDispatchKeySet WithKey() {
  c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  keys.included_ = keys.included_.add(kKey);
  keys.excluded_ = keys.excluded_.remove(kKey);  // Autocast keys start out excluded.
  return keys;
}

}  // namespace

CpuAutocast::CpuAutocast(mixprec::DType dtype) : region_(kDevice, dtype), keys_(WithKey()) {
  ++open_regions;
}

CpuAutocast::~CpuAutocast() {
  if (--open_regions == 0) cast_weights.clear();
}

// NOLINTNEXTLINE(readability-identifier-naming)
TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&Fallback>());
}

}  // namespace example
