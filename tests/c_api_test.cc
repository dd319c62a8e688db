#include "mixprec/c_api.h"

#include <array>
#include <memory>
#include <thread>

#include "testing.h"

namespace mixprec::test {
namespace {

using CPolicy = std::unique_ptr<mixprec_policy, void (*)(mixprec_policy*)>;
using CHardware = std::unique_ptr<mixprec_hardware, void (*)(mixprec_hardware*)>;

void Succeeds(mixprec_status status) {
  INFO(mixprec_last_error());
  REQUIRE(status == MIXPREC_OK);
}

CPolicy MakePolicy(const std::string& json) {
  mixprec_policy* policy = nullptr;
  Succeeds(mixprec_policy_create(&policy));
  Succeeds(mixprec_policy_apply_json(policy, json.data(), json.size()));
  return {policy, mixprec_policy_destroy};
}

CHardware Bind(const char* name) {
  mixprec_hardware* hardware = nullptr;
  Succeeds(mixprec_hardware_bind(name, &hardware));
  return {hardware, mixprec_hardware_destroy};
}

std::string Owned(char* text) {
  std::string copy = text;
  mixprec_string_free(text);
  return copy;
}

FRESH_TEST("C policies are values with sources, flags and fingerprints") {
  const CPolicy policy = MakePolicy(R"({"fp32_precision": "tf32"})");
  mixprec_policy* copy = nullptr;
  Succeeds(mixprec_policy_clone(policy.get(), &copy));
  const CPolicy clone(copy, mixprec_policy_destroy);
  Succeeds(mixprec_policy_write_legacy(copy, MIXPREC_LEGACY_CUDNN_ALLOW_TF32, "false"));
  Succeeds(mixprec_policy_set(copy, "cuda.rnn.fp32_precision", "tf32"));

  char* text = nullptr;
  mixprec_precision value = -1;
  Succeeds(mixprec_policy_resolve(copy, MIXPREC_BACKEND_CUDA, MIXPREC_OP_CONV, &value, &text));
  CHECK(value == MIXPREC_PRECISION_IEEE);
  CHECK(Owned(text) == "call C API via cudnn.allow_tf32");
  CHECK(mixprec_policy_read_legacy(copy, MIXPREC_LEGACY_CUDNN_ALLOW_TF32, &text) ==
        MIXPREC_FAILED_PRECONDITION);
  CHECK_HAS(mixprec_last_error(), "cuda.conv is ieee");

  std::uint64_t fingerprint = 0;
  Succeeds(mixprec_policy_fingerprint(policy.get(), &fingerprint));
  CHECK(fingerprint == With("generic=tf32").Fingerprint());
  Succeeds(mixprec_policy_to_json(policy.get(), &text));
  CHECK(FromJson(Owned(text)).Fingerprint() == fingerprint);
  CHECK(mixprec_policy_apply_file(copy, "missing.json") == MIXPREC_NOT_FOUND);
}

FRESH_TEST("C and C++ share the process policy, its names and its warnings") {
  Succeeds(mixprec_write_legacy(MIXPREC_LEGACY_FLOAT32_MATMUL_PRECISION, "medium"));
  CHECK(Ask(kMkldnnMatmul) == "bf16");
  SetAll("mkldnn.matmul=tf32");
  char* text = nullptr;
  Succeeds(mixprec_read_legacy(MIXPREC_LEGACY_FLOAT32_MATMUL_PRECISION, &text));
  CHECK(Owned(text) == "high");

  const mixprec_precision accepts[] = {MIXPREC_PRECISION_BF16};
  mixprec_backend backend = 0;
  mixprec_op op = 0;
  mixprec_device device = 0;
  Succeeds(mixprec_register_backend("c_npu", accepts, 1, &backend));
  Succeeds(mixprec_register_op(backend, "scan", &op));
  Succeeds(mixprec_register_device("c_npu", MIXPREC_DTYPE_FLOAT16, MIXPREC_DEVICE_OTHER, &device));
  Succeeds(mixprec_set("c_npu.scan.fp32_precision", "bf16"));
  CHECK(Ask({static_cast<Backend>(backend), static_cast<Op>(op)}) == "bf16");
  CHECK(Name(static_cast<DeviceType>(device)) == "c_npu");

  std::string heard;
  Succeeds(mixprec_set_warning_sink(
      [](const char* message, void* user) { *static_cast<std::string*>(user) = message; }, &heard));
  Succeeds(mixprec_set("autocast.cpu.ops.bnm", "fp32"));
  CHECK_HAS(heard, "did you mean");
}

FRESH_TEST("C autocast and hardware") {
  Succeeds(mixprec_set("autocast.xla.ops.my::dot", "float8_e4m3"));
  const CHardware tpu = Bind("tpu_v4");
  const mixprec_input inputs[] = {{MIXPREC_DTYPE_FLOAT32, MIXPREC_DEVICE_XLA},
                                  {MIXPREC_DTYPE_FLOAT32, MIXPREC_DEVICE_OTHER}};
  mixprec_call call = {MIXPREC_DEVICE_XLA, 0, nullptr, inputs, 2};
  Succeeds(mixprec_get_op_handle("my::dot", &call.op));
  mixprec_scope region = 0;
  Succeeds(mixprec_enter_xla_autocast(tpu.get(), MIXPREC_DTYPE_NONE, 1, 1, &region));
  mixprec_dtype dtypes[2] = {};
  mixprec_casts casts = {};
  CHECK(mixprec_hardware_autocast(tpu.get(), &call, MIXPREC_IF_NOT_NATIVE_FAIL, dtypes, &casts) ==
        MIXPREC_FAILED_PRECONDITION);
  CHECK(mixprec_hardware_autocast(tpu.get(), &call, MIXPREC_IF_NOT_NATIVE_WIDEN, dtypes, &casts) ==
        MIXPREC_OK);
  Succeeds(mixprec_leave(region));
  CHECK(dtypes[0] == MIXPREC_DTYPE_BFLOAT16);
  CHECK(dtypes[1] == MIXPREC_DTYPE_FLOAT32);
  CHECK(casts.requested == MIXPREC_DTYPE_FLOAT8_E4M3);
  CHECK(mixprec_enter_xla_autocast(Bind("sm_70").get(), MIXPREC_DTYPE_BFLOAT16, 1, 1, &region) ==
        MIXPREC_FAILED_PRECONDITION);

  mixprec_precision value = 0;
  int falls_short = 0;
  char* reason = nullptr;
  Succeeds(
      mixprec_hardware_fp32_precision(tpu.get(), MIXPREC_BACKEND_XLA, MIXPREC_OP_MATMUL, &value));
  CHECK(value == MIXPREC_PRECISION_BF16);
  Succeeds(mixprec_hardware_explain(tpu.get(), MakePolicy(R"({"fp32_precision": "ieee"})").get(),
                                    MIXPREC_BACKEND_XLA, MIXPREC_OP_MATMUL, &value, &falls_short,
                                    &reason));
  CHECK(value == MIXPREC_PRECISION_BF16X6);
  CHECK(falls_short == 1);
  CHECK_HAS(Owned(reason), "no ieee");
  CHECK(mixprec_hardware_native_e4m3(tpu.get(), dtypes) == MIXPREC_NOT_FOUND);
}

FRESH_TEST("C queries see this thread's scopes, and the process policy does not") {
  Succeeds(mixprec_set_process_policy(
      MakePolicy(
          R"({"hardware.sm_90.accumulation": {"cuda.matmul.allow_fp16_accumulation": true}})")
          .get()));
  mixprec_device device = 0;
  mixprec_dtype dtype = 0;
  const mixprec_op_handle* op = nullptr;
  Succeeds(mixprec_parse_device("mps", &device));
  Succeeds(mixprec_parse_dtype("bf16", &dtype));
  Succeeds(mixprec_get_op_handle("sum", &op));
  mixprec_scope region = 0;
  mixprec_policy* views[2] = {};
  std::array<std::int32_t, 6> seen = {};
  const CHardware gpu = Bind("sm_90");
  Succeeds(mixprec_enter_autocast(device, dtype, 1, &region));
  Succeeds(mixprec_autocast_state(MIXPREC_DEVICE_MPS, seen.data(), &seen[1]));
  Succeeds(mixprec_autocast_rule(MIXPREC_DEVICE_MPS, op, &seen[2]));
  Succeeds(mixprec_allows(MIXPREC_ACCUMULATION_FP16_ACCUMULATION, &seen[3]));
  Succeeds(mixprec_hardware_allows(gpu.get(), MIXPREC_ACCUMULATION_FP16_ACCUMULATION, &seen[4]));
  Succeeds(mixprec_hardware_support(gpu.get(), MIXPREC_DTYPE_FLOAT8_E5M2, &seen[5]));
  Succeeds(mixprec_process_policy(&views[0]));
  Succeeds(mixprec_current_policy(&views[1]));
  Succeeds(mixprec_leave(region));
  CHECK(seen == std::array<std::int32_t, 6>{1, MIXPREC_DTYPE_BFLOAT16, MIXPREC_CAST_FP32, 0, 1,
                                            MIXPREC_SUPPORT_NATIVE});

  for (mixprec_policy* view : views) {
    std::uint64_t fingerprint = 0;
    Succeeds(mixprec_hardware_fingerprint(gpu.get(), view, &fingerprint));
    CHECK((fingerprint == EffectiveFingerprint(ProcessPolicy(), Get(FindHardware("sm_90")))) ==
          (view == views[0]));
    mixprec_policy_destroy(view);
  }
}

FRESH_TEST("a C scope left out of order, twice or on another thread is an error, and stays") {
  mixprec_scope outer = 0;
  mixprec_scope inner = 0;
  Succeeds(mixprec_enter_override(MakePolicy(R"({"fp32_precision": "tf32"})").get(), &outer));
  Succeeds(mixprec_enter_no_autocast(&inner));
  CHECK(mixprec_leave(outer) == MIXPREC_FAILED_PRECONDITION);
  mixprec_status elsewhere = MIXPREC_OK;
  std::thread([&] { elsewhere = mixprec_leave(inner); }).join();
  CHECK(elsewhere == MIXPREC_FAILED_PRECONDITION);
  {
    const AutocastRegion from_cpp(DeviceType::kCpu);
    CHECK(mixprec_leave(inner) == MIXPREC_FAILED_PRECONDITION);
  }
  CHECK(Ask(kCudaMatmul) == "tf32");
  Succeeds(mixprec_leave(inner));
  Succeeds(mixprec_leave(outer));
  CHECK(mixprec_leave(outer) == MIXPREC_FAILED_PRECONDITION);
  CHECK(Ask(kCudaMatmul) == "ieee");
}

FRESH_TEST("C scopes can be left in any order, as interleaved coroutines need") {
  mixprec_scope first = 0;
  mixprec_scope second = 0;
  mixprec_scope third = 0;
  Succeeds(mixprec_enter_autocast(MIXPREC_DEVICE_CPU, MIXPREC_DTYPE_FLOAT16, 1, &first));
  Succeeds(mixprec_enter_override(MakePolicy(R"({"fp32_precision": "tf32"})").get(), &second));
  Succeeds(mixprec_enter_autocast(MIXPREC_DEVICE_MPS, MIXPREC_DTYPE_INT8, 1, &third));
  {
    const NoAutocastRegion in_cpp;
    CHECK(mixprec_leave_any_order(first) == MIXPREC_FAILED_PRECONDITION);
  }
  CHECK(mixprec_leave(first) == MIXPREC_FAILED_PRECONDITION);
  Succeeds(mixprec_leave_any_order(first));
  CHECK_FALSE(CurrentAutocast(DeviceType::kCpu).enabled);
  CHECK(Ask(kCudaMatmul) == "tf32");
  CHECK(mixprec_leave_any_order(first) == MIXPREC_FAILED_PRECONDITION);
  Succeeds(mixprec_leave_any_order(second));
  Succeeds(mixprec_leave(third));
  CHECK(CurrentPolicy().Fingerprint() == Policy().Fingerprint());
  CHECK(warnings.size() == 1);
}

FRESH_TEST("a thread that ends frees its open C scopes, which stop at the depth limit") {
  const CPolicy policy = MakePolicy("{}");
  std::size_t entered = 0;
  mixprec_status last = MIXPREC_OK;
  std::thread([&] {
    mixprec_scope scope = 0;
    while ((last = mixprec_enter_policy(policy.get(), &scope)) == MIXPREC_OK) ++entered;
  }).join();
  CHECK(entered == kMaxScopeDepth);
  CHECK(last == MIXPREC_OVER_LIMIT);
  CHECK(warnings.size() == 1);
}

// Spoils each pointer, and each number but a size, in turn. `arguments` must be valid.
template <typename... Parameters, typename... Arguments>
void RefusesBadArguments(mixprec_status (*function)(Parameters...), Arguments... arguments) {
  for (std::size_t spoilt = 0; spoilt < sizeof...(Parameters); ++spoilt) {
    for (const std::int32_t number : {-1, 30, 63, 256, INT32_MAX}) {
      std::size_t position = 0;
      bool changed = false;
      const auto spoil = [&](auto value) {
        if (position++ != spoilt) return value;
        if constexpr (std::is_pointer_v<decltype(value)>) value = nullptr;
        if constexpr (std::is_same_v<decltype(value), std::int32_t>) value = number;
        changed = !std::is_unsigned_v<decltype(value)>;
        return value;
      };
      // Braces fix the order of evaluation. A bool stands for a flag, which takes any number.
      const std::tuple<Parameters...> bad{spoil(arguments)...};
      CAPTURE(spoilt, number);
      if (changed) CHECK(std::apply(function, bad) == MIXPREC_INVALID_ARGUMENT);
    }
  }
}

FRESH_TEST("null pointers and numbers that name nothing give an error code") {
  const CPolicy owned = MakePolicy("{}");
  const CHardware gpu = Bind("sm_90");
  mixprec_policy* p = owned.get();
  const mixprec_hardware* h = gpu.get();
  mixprec_policy* new_policy = nullptr;
  mixprec_hardware* new_hardware = nullptr;
  std::int32_t n = 0;
  std::uint64_t wide = 0;
  const char* name = nullptr;
  char* text = nullptr;
  mixprec_casts casts = {};
  mixprec_input input = {MIXPREC_DTYPE_FLOAT32, MIXPREC_DEVICE_CPU};
  mixprec_call call = {MIXPREC_DEVICE_CPU, 0, nullptr, &input, 1};
  Succeeds(mixprec_get_op_handle("mm", &call.op));

  RefusesBadArguments(mixprec_precision_name, 1, &name);
  RefusesBadArguments(mixprec_dtype_name, 1, &name);
  RefusesBadArguments(mixprec_parse_dtype, "half", &n);
  RefusesBadArguments(mixprec_parse_node, "cuda", &n, &n);
  RefusesBadArguments(mixprec_parse_device, "cuda", &n);
  RefusesBadArguments(mixprec_register_backend, "x", &n, std::size_t{1}, &n);
  RefusesBadArguments(mixprec_register_op, 1, "x", &n);
  RefusesBadArguments(mixprec_register_device, "x", 4, 1, &n);
  RefusesBadArguments(mixprec_policy_create, &new_policy);
  RefusesBadArguments(mixprec_policy_clone, p, &new_policy);
  RefusesBadArguments(mixprec_policy_set, p, "cuda", "tf32");
  RefusesBadArguments(mixprec_policy_apply_file, p, "x");
  RefusesBadArguments(mixprec_policy_apply_json, p, "{}", std::size_t{2});
  RefusesBadArguments(mixprec_policy_apply_environment, p);
  RefusesBadArguments(mixprec_policy_to_json, p, &text);
  RefusesBadArguments(mixprec_policy_resolve, p, 1, 1, &n, &text);
  RefusesBadArguments(mixprec_policy_read_legacy, p, 1, &text);
  RefusesBadArguments(mixprec_policy_write_legacy, p, 1, "true");
  RefusesBadArguments(mixprec_policy_fingerprint, p, &wide);
  RefusesBadArguments(mixprec_process_policy, &new_policy);
  RefusesBadArguments(mixprec_set_process_policy, p);
  RefusesBadArguments(mixprec_set, "cuda", "tf32");
  RefusesBadArguments(mixprec_apply_file, "x");
  RefusesBadArguments(mixprec_write_legacy, 1, "true");
  RefusesBadArguments(mixprec_current_policy, &new_policy);
  RefusesBadArguments(mixprec_fp32_precision, 1, 1, &n);
  RefusesBadArguments(mixprec_allows, 1, &n);
  RefusesBadArguments(mixprec_read_legacy, 1, &text);
  RefusesBadArguments(mixprec_enter_override, p, &wide);
  RefusesBadArguments(mixprec_enter_policy, p, &wide);
  RefusesBadArguments(mixprec_enter_autocast, 1, 4, true, &wide);
  RefusesBadArguments(mixprec_enter_no_autocast, &wide);
  RefusesBadArguments(mixprec_enter_xla_autocast, h, 4, true, true, &wide);
  RefusesBadArguments(mixprec_get_op_handle, "mm", &call.op);
  RefusesBadArguments(mixprec_autocast_state, 1, &n, &n);
  RefusesBadArguments(mixprec_autocast_rule, 1, call.op, &n);
  RefusesBadArguments(mixprec_autocast, &call, &n, &casts);
  RefusesBadArguments(mixprec_hardware_bind, "sm_90", &new_hardware);
  RefusesBadArguments(mixprec_hardware_support, h, 1, &n);
  RefusesBadArguments(mixprec_hardware_native_e4m3, h, &n);
  RefusesBadArguments(mixprec_hardware_fp32_precision, h, 1, 1, &n);
  RefusesBadArguments(mixprec_hardware_allows, h, 1, &n);
  RefusesBadArguments(mixprec_hardware_autocast, h, &call, 1, &n, &casts);
  RefusesBadArguments(mixprec_hardware_explain, h, p, 1, 1, &n, &n, &text);
  RefusesBadArguments(mixprec_hardware_fingerprint, h, p, &wide);
  input.dtype = 99;
  CHECK(mixprec_autocast(&call, &n, &casts) == MIXPREC_INVALID_ARGUMENT);
  mixprec_policy_destroy(nullptr);
  mixprec_hardware_destroy(nullptr);
  mixprec_string_free(nullptr);
}

}  // namespace
}  // namespace mixprec::test
