// The C ABI's queries, of the thread's view, on bound hardware and of a policy value.
#include <atomic>

#include "absl/container/inlined_vector.h"
#include "c_api/boundary.h"

namespace mixprec::c_api {
namespace {

absl::StatusOr<Accumulation> ToAccumulation(mixprec_accumulation flag) {
  return ToEnum<Accumulation>("accumulation flag", flag, std::size(kAccumulations));
}

OpHandle ToHandle(const mixprec_op_handle* op) {
  return OpHandle(*reinterpret_cast<const detail::OpEntry*>(op));
}

absl::Status GiveState(AutocastState state, int* enabled, mixprec_dtype* dtype) {
  *enabled = static_cast<int>(state.enabled);
  return Give(state.dtype, dtype);
}

// Bit N of a backend's entry is set once ToNode has accepted op N. Names are never removed, so
// kernels pay for that check only once.
std::atomic<std::uint64_t> checked_ops[kMaxBackends];

constexpr struct {
  static Precision Fp32Precision(Backend backend, Op op) {
    return mixprec::Fp32Precision(backend, op);
  }
} kNoHardware;

// `chip` is that, or a BoundHardware.
template <typename Chip>
[[gnu::cold, gnu::noinline]] mixprec_status CheckAndQuery(const Chip& chip, mixprec_backend backend,
                                                          mixprec_op op, mixprec_precision* value) {
  return Call({value}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(node, ToNode(backend, op));
    checked_ops[backend] |= std::uint64_t{1} << op;
    return Give(chip.Fp32Precision(node.backend, node.op), value);
  });
}

template <typename Chip>
mixprec_status Query(const Chip& chip, mixprec_backend backend, mixprec_op op,
                     mixprec_precision* value) {
  static_assert(kMaxBackends == 64 && kMaxOps == 64);
  if (!MIXPREC_LIKELY(value != nullptr && (backend | op) >> 6 == 0 &&
                      (checked_ops[backend].load(std::memory_order_acquire) >> op & 1U) != 0)) {
    return CheckAndQuery(chip, backend, op, value);
  }
  *value = static_cast<mixprec_precision>(
      chip.Fp32Precision(static_cast<Backend>(backend), static_cast<Op>(op)));
  return MIXPREC_OK;
}

// `decide` takes the device, the op and the inputs, and gives the Casts.
template <typename Decide>
absl::Status DecideCall(const mixprec_call& call, mixprec_dtype* dtypes, mixprec_casts* out,
                        Decide decide) {
  if (call.op == nullptr || (call.count > 0 && (call.inputs == nullptr || dtypes == nullptr))) {
    return absl::InvalidArgumentError("the call's op, its inputs or the array for dtypes is null");
  }
  MIXPREC_ASSIGN_OR_RETURN(device, ToDevice(call.device));
  absl::InlinedVector<Input, 16> inputs;
  for (std::size_t i = 0; i < call.count; ++i) {
    MIXPREC_ASSIGN_OR_RETURN(dtype, ToDType(call.inputs[i].dtype));
    MIXPREC_ASSIGN_OR_RETURN(where, ToDevice(call.inputs[i].device, true));
    inputs.push_back({dtype, where});
  }
  const Casts casts = decide(device, ToHandle(call.op), inputs);
  MIXPREC_RETURN_IF_ERROR(CastStatus(casts, ToHandle(call.op).name()));
  const auto number = [](auto value) { return static_cast<std::int32_t>(value); };
  for (std::size_t i = 0; i < call.count; ++i) dtypes[i] = number(casts.For(inputs[i]));
  *out = {number(casts.policy), number(casts.dtype), number(casts.requested),
          number(casts.dtype_arg)};
  return absl::OkStatus();
}

absl::Status GiveBound(const Policy& policy, const char* name, mixprec_hardware** hardware) {
  MIXPREC_ASSIGN_OR_RETURN(profile, FindHardware(policy, name));
  MIXPREC_ASSIGN_OR_RETURN(bound, BindHardware(profile));
  return Give(new mixprec_hardware{profile, bound}, hardware);
}

}  // namespace

// GCC does not carry the header's visibility into a namespace.
#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_fp32_precision(mixprec_backend backend, mixprec_op op,
                                      mixprec_precision* value) {
  return Query(kNoHardware, backend, op, value);
}

mixprec_status mixprec_allows(mixprec_accumulation flag, int* allowed) {
  return Call({allowed}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToAccumulation(flag));
    return Give(Allows(known), allowed);
  });
}

mixprec_status mixprec_get_op_handle(const char* name, const mixprec_op_handle** op) {
  return Call({name, op}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(handle, GetOpHandle(name));
    return Give(reinterpret_cast<const mixprec_op_handle*>(&detail::EntryOf(handle)), op);
  });
}

mixprec_status mixprec_autocast_state(mixprec_device device, int* enabled, mixprec_dtype* dtype) {
  return Call({enabled, dtype}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDevice(device));
    return GiveState(CurrentAutocast(known), enabled, dtype);
  });
}

mixprec_status mixprec_autocast_rule(mixprec_device device, const mixprec_op_handle* op,
                                     mixprec_cast_policy* policy) {
  return Call({op, policy}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDevice(device));
    return Give(CurrentRule(known, ToHandle(op)).policy, policy);
  });
}

mixprec_status mixprec_autocast(const mixprec_call* call, mixprec_dtype* dtypes,
                                mixprec_casts* casts) {
  return Call({call, casts}, [&] {
    return DecideCall(*call, dtypes, casts, [&](DeviceType device, OpHandle op, Inputs inputs) {
      return Autocast(device, op, inputs, call->has_dtype_arg != 0);
    });
  });
}

mixprec_status mixprec_policy_hardware_bind(const mixprec_policy* policy, const char* name,
                                            mixprec_hardware** hardware) {
  return Call({policy, name, hardware}, [&] { return GiveBound(policy->value, name, hardware); });
}

mixprec_status mixprec_hardware_bind(const char* name, mixprec_hardware** hardware) {
  return Call({name, hardware}, [&] { return GiveBound(CurrentPolicy(), name, hardware); });
}

void mixprec_hardware_destroy(mixprec_hardware* hardware) { delete hardware; }

mixprec_status mixprec_hardware_support(const mixprec_hardware* hardware, mixprec_dtype dtype,
                                        mixprec_support* support) {
  return Call({hardware, support}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDType(dtype));
    return Give(hardware->profile.SupportFor(known), support);
  });
}

mixprec_status mixprec_hardware_native_e4m3(const mixprec_hardware* hardware,
                                            mixprec_dtype* dtype) {
  return Call({hardware, dtype}, [&] { return Give(hardware->profile.NativeE4m3(), dtype); });
}

mixprec_status mixprec_hardware_fp32_precision(const mixprec_hardware* hardware,
                                               mixprec_backend backend, mixprec_op op,
                                               mixprec_precision* value) {
  if (hardware == nullptr) return Call({hardware}, absl::OkStatus);
  return Query(hardware->bound, backend, op, value);
}

mixprec_status mixprec_hardware_allows(const mixprec_hardware* hardware, mixprec_accumulation flag,
                                       int* allowed) {
  return Call({hardware, allowed}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToAccumulation(flag));
    return Give(hardware->bound.Allows(known), allowed);
  });
}

mixprec_status mixprec_hardware_autocast(const mixprec_hardware* hardware, const mixprec_call* call,
                                         mixprec_if_not_native if_not_native, mixprec_dtype* dtypes,
                                         mixprec_casts* casts) {
  return Call({hardware, call, casts}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(
        choice, ToEnum<IfNotNative>("fallback", if_not_native, MIXPREC_IF_NOT_NATIVE_KEEP + 1));
    return DecideCall(*call, dtypes, casts, [&](DeviceType device, OpHandle op, Inputs inputs) {
      return hardware->bound.Autocast(device, op, inputs, choice, call->has_dtype_arg != 0);
    });
  });
}

mixprec_status mixprec_hardware_explain(const mixprec_hardware* hardware,
                                        const mixprec_policy* policy, mixprec_backend backend,
                                        mixprec_op op, mixprec_precision* value, int* falls_short,
                                        char** reason) {
  return Call({hardware, policy, value, falls_short, reason}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(node, ToNode(backend, op));
    const Effective answer = EffectivePrecision(policy->value, hardware->profile, node);
    MIXPREC_RETURN_IF_ERROR(Give(answer.reason, reason));
    *falls_short = static_cast<int>(answer.falls_short);
    return Give(answer.value, value);
  });
}

mixprec_status mixprec_hardware_fingerprint(const mixprec_hardware* hardware,
                                            const mixprec_policy* policy, uint64_t* fingerprint) {
  return Call({hardware, policy, fingerprint}, [&] {
    return Give(EffectiveFingerprint(policy->value, hardware->profile), fingerprint);
  });
}

mixprec_status mixprec_hardware_device(const mixprec_hardware* hardware, mixprec_device* device) {
  return Call({hardware, device}, [&] { return Give(DeviceTypeOf(hardware->profile), device); });
}

mixprec_status mixprec_hardware_autocast_state(const mixprec_hardware* hardware,
                                               mixprec_device device, int* enabled,
                                               mixprec_dtype* dtype) {
  return Call({hardware, enabled, dtype}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDevice(device));
    return GiveState(hardware->bound.CurrentAutocast(known), enabled, dtype);
  });
}

mixprec_status mixprec_hardware_autocast_rule(const mixprec_hardware* hardware,
                                              mixprec_device device, const mixprec_op_handle* op,
                                              mixprec_cast_policy* policy) {
  return Call({hardware, op, policy}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDevice(device));
    return Give(hardware->bound.CurrentRule(known, ToHandle(op)).policy, policy);
  });
}

mixprec_status mixprec_policy_for_hardware(const mixprec_policy* policy,
                                           const mixprec_hardware* hardware,
                                           mixprec_policy** result) {
  return Call({policy, hardware, result},
              [&] { return Give(policy->value.ForHardware(hardware->profile.name), result); });
}

mixprec_status mixprec_policy_fp32_precision(const mixprec_policy* policy, mixprec_backend backend,
                                             mixprec_op op, mixprec_precision* value) {
  return Call({policy, value}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(node, ToNode(backend, op));
    return Give(policy->value.Fp32Precision(node.backend, node.op), value);
  });
}

mixprec_status mixprec_policy_allows(const mixprec_policy* policy, mixprec_accumulation flag,
                                     int* allowed) {
  return Call({policy, allowed}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToAccumulation(flag));
    return Give(policy->value.Allows(known).value, allowed);
  });
}

mixprec_status mixprec_policy_autocast_state(const mixprec_policy* policy, mixprec_device device,
                                             int* enabled, mixprec_dtype* dtype) {
  return Call({policy, enabled, dtype}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDevice(device));
    return GiveState(policy->value.AutocastStateOf(known), enabled, dtype);
  });
}

mixprec_status mixprec_policy_rule(const mixprec_policy* policy, mixprec_device device,
                                   const mixprec_op_handle* op, mixprec_cast_policy* rule,
                                   char** source) {
  return Call({policy, op, rule, source}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDevice(device));
    const Sourced<OpRule> found = policy->value.Rule(known, ToHandle(op).name());
    MIXPREC_RETURN_IF_ERROR(Give(Describe(found.source), source));
    return Give(found.value.policy, rule);
  });
}

mixprec_status mixprec_policy_autocast(const mixprec_policy* policy, const mixprec_call* call,
                                       mixprec_dtype* dtypes, mixprec_casts* casts) {
  return Call({policy, call, casts}, [&] {
    return DecideCall(*call, dtypes, casts, [&](DeviceType device, OpHandle op, Inputs inputs) {
      return policy->value.Autocast(device, op.name(), inputs, call->has_dtype_arg != 0);
    });
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
