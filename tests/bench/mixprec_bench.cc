// mixprec's side of the benchmarks, as a plugin that bench.py opens with dlopen.
#include <atomic>
#include <future>
#include <random>
#include <string>
#include <vector>

#include "bench/timing.h"
#include "mixprec/analysis/planner.h"
#include "mixprec/c_plan.h"
#include "mixprec/mixprec.h"
#include "mixprec/numerics/quantize.h"
#include "numerics/dispatch.h"

namespace mixprec {
namespace {

std::atomic<unsigned char> bare{1};

double TimeQuery(std::size_t n) {
  SetFp32Precision({}, Precision::kTf32).IgnoreError();
  return TimeUnrolled(n, [] { Use(Fp32Precision(Backend::kCuda, Op::kMatmul)); });
}

double TimeDecision(std::size_t n) {
  const AutocastRegion region(DeviceType::kCuda, DType::kBFloat16);
  return Time(n, [mm = *GetOpHandle("mm")] {
    const DeviceType device = Opaque(DeviceType::kCuda);
    const Input inputs[] = {{Opaque(DType::kFloat32), Opaque(device)},
                            {Opaque(DType::kFloat16), Opaque(device)}};
    const Casts casts = Autocast(DeviceType::kCuda, mm, {inputs, 2});
    Use(casts.For(inputs[0]));
    Use(casts.For(inputs[1]));
  });
}

constexpr std::size_t kLayers = 256;

std::vector<std::string> LayerNames() {
  std::vector<std::string> names(kLayers);
  for (std::size_t i = 0; i < kLayers; ++i) names[i] = "layers." + std::to_string(i);
  return names;
}

Policy KernelPolicy() {
  Policy policy;
  ApplyJson(policy, R"({"dtype": "bfloat16", "modules": [{"match": "*1", "dtype": "float32"}]})")
      .IgnoreError();
  return policy;
}

absl::Status Reload(const std::string& json) {
  return UpdateProcessPolicy([&](Policy& policy) { return ApplyJson(policy = Policy(), json); });
}

}  // namespace

MIXPREC_BENCHMARK BareLoad(std::size_t n) {
  bare = Opaque<unsigned char>(2);
  return TimeUnrolled(n, [] { Use(bare.load(std::memory_order_relaxed)); });
}

MIXPREC_BENCHMARK Query(std::size_t n) { return TimeQuery(n); }

MIXPREC_BENCHMARK QueryInScope(std::size_t n) {
  const ScopedOverride scope({Backend::kCuda}, Precision::kIeee);
  return TimeQuery(n);
}

MIXPREC_BENCHMARK QueryBesideScope(std::size_t n) {
  const ScopedOverride scope({Backend::kCuda}, Precision::kIeee);
  return std::async(std::launch::async, TimeQuery, n).get();
}

MIXPREC_BENCHMARK BoundQuery(std::size_t n) {
  return TimeUnrolled(
      n, [gpu = *BindHardware("sm_90")] { Use(gpu.Fp32Precision(Backend::kCuda, Op::kMatmul)); });
}

MIXPREC_BENCHMARK Decision(std::size_t n) { return TimeDecision(n); }

MIXPREC_BENCHMARK DecisionWithScopedRule(std::size_t n) {
  Policy rule;
  rule.SetRule(DeviceType::kCuda, "mm", CastPolicy::kFp32).IgnoreError();
  const ScopedOverride scope(rule);
  return TimeDecision(n);
}

// As in a forward pass, each call is for another module.
MIXPREC_BENCHMARK Kernel(std::size_t n) {
  const std::vector<std::string> names = LayerNames();
  const std::vector<Module> modules(names.begin(), names.end());
  const KernelTable table(*Resolve(KernelPolicy(), {}, modules), modules, {"softmax.int", "mm"});
  std::size_t next = 0;
  return Time(n, [&table, next]() mutable {
    const KernelTypes types =
        table.Query(KernelTable::ModuleId{next++ % kLayers}, Opaque(KernelTable::OpId{1}));
    Use(types.storage);
    Use(types.operands);
    Use(types.accumulator);
    Use(types.result);
    Use(types.algorithm);
  });
}

MIXPREC_BENCHMARK KernelFromC(std::size_t n) {
  const std::vector<std::string> names = LayerNames();
  std::vector<mixprec_module_info> modules(kLayers);
  for (std::size_t i = 0; i < kLayers; ++i) modules[i].name = names[i].c_str();
  const ScopedPolicy scope(KernelPolicy());
  mixprec_target target = {};
  target.device = MIXPREC_DEVICE_CUDA;
  const char* ops[] = {"softmax.int", "mm"};
  mixprec_policy* policy = nullptr;
  mixprec_model_plan* plan = nullptr;
  mixprec_kernel_table* table = nullptr;
  Use(mixprec_current_policy(&policy));
  Use(mixprec_resolve(policy, &target, modules.data(), kLayers, &plan));
  if (mixprec_kernel_table_create(plan, ops, 2, &table) != MIXPREC_OK) std::abort();
  mixprec_kernel_types types;
  std::size_t next = 0;
  const double time = Time(n, [table, &types, next]() mutable {
    Use(mixprec_kernel_query(table, next++ % kLayers, 1, &types));
  });
  mixprec_kernel_table_destroy(table);
  mixprec_model_plan_destroy(plan);
  mixprec_policy_destroy(policy);
  return time;
}

MIXPREC_BENCHMARK EnterRegion(std::size_t n) {
  return Time(n, [] { const AutocastRegion region(DeviceType::kCuda, DType::kBFloat16); });
}

// Installs a policy of `n` op rules and as many one-line hardware sections as asked for.
MIXPREC_BENCHMARK InstallRules(std::size_t n, std::size_t sections) {
  Policy policy;
  for (std::size_t i = 0; i < n; ++i) {
    policy.SetRule(DeviceType::kCuda, "my::op" + std::to_string(i), CastPolicy::kFp32)
        .IgnoreError();
  }
  for (std::size_t i = 0; i < sections; ++i) {
    ApplySetting(policy, "hardware." + AllHardware()[i].name + ".generic", "tf32").IgnoreError();
  }
  AddModuleRule(policy, {{"mlp.gate"}, DType::kFloat32}).IgnoreError();
  SetProcessPolicy(policy).IgnoreError();
  return Time(1, [&] { Use(policy.Fingerprint()); });
}

MIXPREC_BENCHMARK Scope(std::size_t n) {
  return Time(n, [] {
    const ScopedOverride scope({Backend::kCuda, Op::kMatmul}, Precision::kIeee);
  });
}

MIXPREC_BENCHMARK DifferentScopes(std::size_t n) {
  static int line = 0;
  return Time(n, [] {
    const ScopedOverride scope({Backend::kCuda, Op::kMatmul}, Precision::kIeee, {"", ++line});
  });
}

MIXPREC_BENCHMARK EnterModule(std::size_t n) {
  const AutocastRegion region(DeviceType::kCuda);
  return Time(n,
              [gate = ModuleHandle("model.layers.3.mlp.gate")] { const ScopedModule scope(gate); });
}

MIXPREC_BENCHMARK EnterCapture(std::size_t n) {
  return Time(n, [capture = CurrentPolicy()] { const ScopedPolicy scope(capture); });
}

MIXPREC_BENCHMARK CaptureFingerprint(std::size_t n) {
  const AutocastRegion region(DeviceType::kCuda);
  Use(CurrentPolicy().Fingerprint());
  return Time(n, [] { Use(CurrentPolicy().Fingerprint()); });
}

MIXPREC_BENCHMARK LegacyGetter(std::size_t n) {
  return Time(n, [] { Use(*AllowTF32CuBLAS()); });
}

MIXPREC_BENCHMARK LegacyGetterInScope(std::size_t n) {
  const ScopedOverride scope({Backend::kCuda}, Precision::kIeee);
  return LegacyGetter(n);
}

MIXPREC_BENCHMARK LegacyLevel(std::size_t n) {
  return Time(n, [] { Use(Float32MatmulPrecision()->size()); });
}

MIXPREC_BENCHMARK QueryFromC(std::size_t n) {
  mixprec_precision value = 0;
  return Time(
      n, [&] { Use(mixprec_fp32_precision(MIXPREC_BACKEND_CUDA, MIXPREC_OP_MATMUL, &value)); });
}

template <typename Decide>
static double TimeCallInC(std::size_t n, Decide decide) {
  const AutocastRegion region(DeviceType::kCuda);
  const mixprec_input inputs[] = {{MIXPREC_DTYPE_FLOAT32, MIXPREC_DEVICE_CUDA},
                                  {MIXPREC_DTYPE_FLOAT16, MIXPREC_DEVICE_CUDA}};
  mixprec_call call = {MIXPREC_DEVICE_CUDA, 0, nullptr, inputs, 2};
  mixprec_policy* policy = nullptr;
  Use(mixprec_get_op_handle("mm", &call.op) + mixprec_current_policy(&policy));
  mixprec_dtype dtypes[2];
  mixprec_casts casts;
  const double time = Time(n, [&] { Use(decide(policy, &call, dtypes, &casts)); });
  mixprec_policy_destroy(policy);
  return time;
}

MIXPREC_BENCHMARK DecisionFromC(std::size_t n) {
  return TimeCallInC(
      n, [](mixprec_policy* /*policy*/, auto... rest) { return mixprec_autocast(rest...); });
}

MIXPREC_BENCHMARK ValueDecisionFromC(std::size_t n) {
  return TimeCallInC(n, mixprec_policy_autocast);
}

MIXPREC_BENCHMARK RecipeFromC(std::size_t n) {
  Policy settings;
  settings.SetRecipe(NamedRecipe(RecipeName::kMxfp8)).IgnoreError();
  const ScopedOverride scope(settings);
  const AutocastRegion region(DeviceType::kCuda);
  mixprec_hardware* chip = nullptr;
  Use(mixprec_hardware_bind("sm_100", &chip));
  mixprec_operand operand;
  const double time = Time(n, [&] {
    Use(mixprec_hardware_recipe(chip, MIXPREC_DEVICE_CUDA, MIXPREC_ROLE_INPUT, {32, 768, 768},
                                &operand));
  });
  mixprec_hardware_destroy(chip);
  return time;
}

MIXPREC_BENCHMARK ModuleFromC(std::size_t n) {
  mixprec_module* module = nullptr;
  Use(mixprec_module_create("model.layers.3.mlp.gate", &module));
  mixprec_scope scope = 0;
  const double time = Time(n, [&] {
    Use(mixprec_enter_module(module, &scope));
    Use(mixprec_leave(scope));
  });
  mixprec_module_destroy(module);
  return time;
}

MIXPREC_BENCHMARK TranslationFromC(std::size_t n) {
  mixprec_translation result;
  return Time(n, [&] { Use(mixprec_to_cublas(MIXPREC_PRECISION_TF32, 12090, 0, 1, &result)); });
}

MIXPREC_BENCHMARK ChangeOneRule(std::size_t n) {
  bool on = false;
  return Time(n, [&] {
    on = !on;
    UpdateProcessPolicy([&](Policy& policy) {
      return policy.SetRule(DeviceType::kCuda, "mm", on ? CastPolicy::kFp32 : CastPolicy::kPromote);
    }).IgnoreError();
  });
}

MIXPREC_BENCHMARK Sets(std::size_t n) {
  bool on = false;
  return Time(n, [&] {
    on = !on;
    SetFp32Precision({Backend::kCuda}, on ? Precision::kTf32 : Precision::kNone).IgnoreError();
  });
}

// Alternates between two policy files; negative if one is refused.
MIXPREC_BENCHMARK Reloads(std::size_t n, const char* first, const char* second) {
  const std::string texts[] = {first, second};
  std::size_t loaded = 0;
  const double time = Time(n, [&] { loaded += Reload(texts[loaded % 2]).ok() ? 1U : 0U; });
  return loaded == n ? time : -1;
}

// Milliseconds to plan `n` nodes, each with a module of its own. An op takes the last result and an
// earlier one, at most `reach` nodes back. Half of the ops are free to take either dtype.
MIXPREC_BENCHMARK PlanNodes(std::size_t n, int reach) {
  const char* ops[] = {"onnx::MatMul", "onnx::Softmax", "onnx::Add", "onnx::Concat"};
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  Graph graph{std::vector<GraphTensor>(n + 1), {}};
  for (std::size_t i = 0; i < n; ++i) {
    const std::size_t back = random() % std::min(i + 1, static_cast<std::size_t>(reach));
    graph.nodes.push_back(
        {ops[random() % 4], "model.layers." + std::to_string(i) + ".mlp", {i, i - back}, {i + 1}});
  }
  Policy policy;
  AddModuleRule(policy, {{"layers.{0..9}.mlp", "lm_head"}, DType::kFloat32}).IgnoreError();
  return Time(1, [&] { Use(PlanGraph(policy, DeviceType::kCuda, graph)->casts); }) / 1e6;
}

// Sets the widest instruction set that the numerics use.
extern "C" [[gnu::visibility("default")]] void LimitVectors(int isa) {
  detail::LimitIsa(static_cast<detail::Isa>(isa));
}

// For each value.
MIXPREC_BENCHMARK ToFp8(std::size_t n, const float* values, std::uint8_t* codes) {
  return Time(
             1,
             [&] {
               EncodeAll({values, n}, DType::kFloat8E4m3fn, absl::MakeSpan(codes, n)).IgnoreError();
             }) /
         static_cast<double>(n);
}

// For each value, in rows of 1,024. `scales` has room for one byte for every 16 values.
MIXPREC_BENCHMARK ToScaled(std::size_t n, const float* values, std::uint8_t* codes,
                           std::uint8_t* scales, const char* recipe) {
  const ScaledFormat format = (*ParseRecipe(recipe))[Role::kInput];
  const std::size_t groups = GridOf(format, n / 1024, 1024).size();
  const QuantizedBuffers out{format, n / 1024, 1024, {codes, n}, {}, {scales, groups}};
  bool done = false;
  const double time = Time(1, [&] { done = Quantize({values, n}, out).ok(); });
  return done ? time / static_cast<double>(n) : -1;
}

}  // namespace mixprec
