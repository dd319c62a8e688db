// The C ABI beyond the queries: translations, listings, policy values, numerics and the planner.
#include "mixprec/c_analysis.h"

#include <cmath>
#include <map>
#include <memory>

#include "testing.h"

#define CHECK_C(call) \
  REQUIRE(((call) == MIXPREC_OK ? "ok" : std::string(mixprec_last_error())) == "ok")

namespace mixprec::test {
namespace {

auto PolicyInC(const std::string& json) {
  mixprec_policy* policy = nullptr;
  CHECK_C(mixprec_policy_create(&policy));
  CHECK_C(mixprec_policy_apply_json(policy, json.data(), json.size()));
  return std::shared_ptr<mixprec_policy>(policy, mixprec_policy_destroy);
}

auto ChipInC(const char* name) {
  mixprec_hardware* chip = nullptr;
  CHECK_C(mixprec_hardware_bind(name, &chip));
  return std::shared_ptr<mixprec_hardware>(chip, mixprec_hardware_destroy);
}

// The texts that a listing gives, each followed by a space.
template <typename Function, typename... Arguments>
std::string Listed(Function function, Arguments... arguments) {
  char** list = nullptr;
  CHECK_C(function(arguments..., &list));
  std::string all;
  for (char** text = list; *text != nullptr; ++text) all += *text + std::string(" ");
  mixprec_list_free(list);
  return all;
}

template <typename Function, typename... Arguments>
std::string Tf32For(Function function, Arguments... arguments) {
  mixprec_translation t;
  CHECK_C(function(MIXPREC_PRECISION_TF32, arguments..., &t));
  return fmt::format("{} {} {}{}", t.setting, t.second, t.name, t.exact != 0 ? "" : "+");
}

TEST_CASE("C gets the vendors' numbers") {
  CHECK(Tf32For(mixprec_to_cublas, 12000, 0, 0) == "77 19 ");
  CHECK(Tf32For(mixprec_to_cudnn) == "0 0 ");
  CHECK(Tf32For(mixprec_to_cudnn_graph) == "2 0 ");
  CHECK(Tf32For(mixprec_to_miopen, 0) == "0 0 ");
  CHECK(Tf32For(mixprec_to_hipblaslt, 0) == "6 0 ");
  CHECK(Tf32For(mixprec_to_onednn, 2, 6) == "0 0 +");
  CHECK(Tf32For(mixprec_to_xla) == "0 9 TF32_TF32_F32");
  CHECK(Tf32For(mixprec_to_xla_level) == "1 0 high+");
  CHECK(Tf32For(mixprec_to_triton, MIXPREC_TRITON_OTHER_AMD, 1) == "0 0 ieee+");
  const char* level = nullptr;
  char* algorithm = nullptr;
  CHECK_C(mixprec_to_stablehlo(MIXPREC_PRECISION_TF32, &level, &algorithm));
  CHECK_HAS(algorithm, "lhs_precision_type = tf32");
  mixprec_string_free(algorithm);
  mixprec_translation unused;
  CHECK(mixprec_to_cudnn(99, &unused) == MIXPREC_INVALID_ARGUMENT);
}

FRESH_TEST("C lists names, and hears every finding") {
  const auto policy = PolicyInC(R"({"recipe": "mxfp8"})");
  const char* pattern = "head";
  CHECK_C(
      mixprec_policy_add_module_rule(policy.get(), &pattern, 1, MIXPREC_DTYPE_FLOAT32, nullptr));
  CHECK_HAS(Listed(mixprec_list_nodes), "generic cuda cuda.matmul ");
  CHECK_HAS(Listed(mixprec_list_devices), "cpu cuda xpu ");
  CHECK_HAS(Listed(mixprec_list_hardware), " gfx942 ");
  CHECK_HAS(Listed(mixprec_policy_list_ops, policy.get(), MIXPREC_DEVICE_CUDA), " softmax.int ");
  CHECK_HAS(Listed(mixprec_hardware_warnings, ChipInC("sm_80").get(), policy.get()),
            "sm_80 has no");
  const char* name = "body";
  CHECK_HAS(Listed(mixprec_policy_check_modules, policy.get(), &name, std::size_t{1}),
            "matches no module");
  CHECK_HAS(Listed(mixprec_policy_diff, policy.get(), PolicyInC("{}").get()), "recipe mxfp8 none ");
  char* json = nullptr;
  CHECK_C(mixprec_policy_report(policy.get(), nullptr, &json));
  CHECK_HAS(json, "mxfp8");
  mixprec_string_free(json);

  const std::string bad =
      R"({"recipe": "fp9", "fp32_precision": "tf31", "autocast.cpu.ops.sofmax": "fp32"})";
  std::string kinds;
  const auto hear = [](mixprec_diagnostic kind, const char* /*message*/, void* user) {
    *static_cast<std::string*>(user) += std::to_string(kind);
  };
  CHECK(mixprec_policy_check_json(policy.get(), bad.data(), bad.size(), hear, &kinds) !=
        MIXPREC_OK);
  CHECK(std::count(kinds.begin(), kinds.end(), '0') == 2);
}

FRESH_TEST("C sees a hardware section's state and rule, bound and in a value") {
  const auto policy = PolicyInC(
      R"({"hardware.sm_80.autocast.cuda": {"enabled": true, "dtype": "bfloat16", "ops": {"relu": "fp32"}}})");
  const auto chip = ChipInC("sm_80");
  CHECK_C(mixprec_set_process_policy(policy.get()));
  const mixprec_op_handle* relu = nullptr;
  CHECK_C(mixprec_get_op_handle("relu", &relu));
  int enabled = 0;
  mixprec_dtype dtype = 0;
  mixprec_cast_policy rule = 0;
  CHECK_C(mixprec_hardware_autocast_state(chip.get(), MIXPREC_DEVICE_CUDA, &enabled, &dtype));
  CHECK_C(mixprec_hardware_autocast_rule(chip.get(), MIXPREC_DEVICE_CUDA, relu, &rule));
  CHECK((enabled == 1 && dtype == MIXPREC_DTYPE_BFLOAT16 && rule == MIXPREC_CAST_FP32));

  mixprec_policy* view = nullptr;
  CHECK_C(mixprec_policy_for_hardware(policy.get(), chip.get(), &view));
  const mixprec_input input = {MIXPREC_DTYPE_FLOAT16, MIXPREC_DEVICE_CUDA};
  const mixprec_call call = {MIXPREC_DEVICE_CUDA, 0, relu, &input, 1};
  mixprec_casts casts;
  CHECK_C(mixprec_policy_autocast(view, &call, &dtype, &casts));
  CHECK(dtype == MIXPREC_DTYPE_FLOAT32);
  CHECK_C(mixprec_policy_autocast_state(policy.get(), MIXPREC_DEVICE_CUDA, &enabled, &dtype));
  CHECK(enabled == 0);
  mixprec_policy_destroy(view);
}

FRESH_TEST("C rounds, quantises and multiplies") {
  const float x[] = {150, 1};
  float back[2] = {};
  std::uint16_t halves[2] = {};
  CHECK_C(mixprec_encode(x, 2, MIXPREC_DTYPE_FLOAT16, MIXPREC_ROUND_NEAREST_EVEN, 0, halves));
  CHECK_C(mixprec_decode(halves, 2, MIXPREC_DTYPE_FLOAT16, back));
  CHECK((halves[1] == 0x3c00 && back[0] == 150));
  std::uint8_t codes[2] = {};
  std::uint8_t scale = 0;
  mixprec_quantized mx = {
      MIXPREC_DTYPE_FLOAT8_E4M3FN, MIXPREC_SCALING_MX_RCEIL, 1, 2, codes, &scale, 0};
  CHECK_C(mixprec_quantize(x, 0, &mx));
  CHECK_C(mixprec_dequantize(&mx, back));
  CHECK((scale == 126 && back[0] == 144));
  CHECK(mixprec_quantize(nullptr, 0, &mx) == MIXPREC_INVALID_ARGUMENT);

  const mixprec_matrix row = {x, 1, 2, 0};
  float product = 0;
  CHECK_C(mixprec_matmul(row, {x, 2, 1, 0}, "mxfp8", ChipInC("sm_100").get(), 1, &product));
  CHECK(product == 144 * 144 + 1);
  CHECK(mixprec_matmul(row, row, "tf32", nullptr, 1, back) == MIXPREC_INVALID_ARGUMENT);
  CHECK_C(mixprec_mma(row, row, &x[1], MIXPREC_DTYPE_FLOAT16, MIXPREC_DTYPE_FLOAT32,
                      ChipInC("sm_70").get(), &product));
  CHECK(product == 22502);
  mixprec_tolerance tolerance;
  CHECK_C(mixprec_tolerance_for("bfloat16", 1, nullptr, MIXPREC_DTYPE_FLOAT32, &tolerance));
  CHECK(std::abs(tolerance.worst_case - 1.0 / 128) < 1e-4);  // Each operand is off by up to 2^-8.
}

FRESH_TEST("C measures accuracy as a chip adds") {
  using Bits = std::map<std::string, double>;
  const mixprec_accuracy_sink keep = [](const char* name, double rms, double worst, void* user) {
    (*static_cast<Bits*>(user))[name] = rms;
    (*static_cast<Bits*>(user))[name + std::string(" worst")] = worst;
  };
  const double ones[] = {1, 1};
  const auto measure = [&](std::vector<double> lhs, mixprec_shape shape, const char* chip) {
    Bits bits;
    CHECK_C(mixprec_measure_accuracy(
        lhs.data(), ones, shape, chip != nullptr ? ChipInC(chip).get() : nullptr, 1, keep, &bits));
    return bits;
  };
  // The small term is 3/4 of a float32 step. A chain rounds it up, and an A100 cuts it off.
  CHECK(std::abs(measure({1, 0x3p-25}, {1, 2, 1}, nullptr).at("bf16") - 25) < 1e-6);
  const Bits on_a100 = measure({1, 0x3p-25}, {1, 2, 1}, "sm_80");
  CHECK(std::abs(on_a100.at("bf16") - (25 - std::log2(3))) < 1e-6);
  CHECK(on_a100.count("mxfp8") == 0);
  // MXFP8 makes 144 of 150, and keeps 128.
  const Bits scaled = measure({150, 128}, {2, 1, 1}, "sm_100");
  CHECK(std::abs(scaled.at("mxfp8") - std::log2(std::hypot(150, 128) / 6)) < 1e-6);
  CHECK(std::abs(scaled.at("mxfp8 worst") - std::log2(150.0 / 6)) < 1e-6);

  Bits none;
  CHECK(mixprec_measure_accuracy(nullptr, ones, {1, 2, 1}, nullptr, 1, keep, &none) ==
        MIXPREC_INVALID_ARGUMENT);
  CHECK(mixprec_measure_accuracy(ones, ones, {1, 2, 1}, nullptr, 1, nullptr, &none) ==
        MIXPREC_INVALID_ARGUMENT);
  CHECK(mixprec_measure_accuracy(ones, ones, {SIZE_MAX, 2, 1}, nullptr, 1, keep, &none) ==
        MIXPREC_INVALID_ARGUMENT);
  CHECK(none.empty());

  char* phrase = nullptr;
  CHECK_C(mixprec_describe_summation(ChipInC("sm_80").get(), MIXPREC_DTYPE_BFLOAT16, &phrase));
  CHECK_HAS(phrase, "A100");
  mixprec_string_free(phrase);
}

FRESH_TEST("C plans a graph") {
  const mixprec_graph_tensor tensors[] = {{MIXPREC_DTYPE_FLOAT32, 0, 0, 0, 0},
                                          {MIXPREC_DTYPE_FLOAT32, 0, 0, 0, 0},
                                          {MIXPREC_DTYPE_FLOAT32, 1, 0, 0, 0}};
  const std::size_t ids[] = {0, 0, 1, 2};
  const mixprec_graph_node nodes[] = {{"onnx::MatMul", nullptr, ids, 2, ids + 2, 1, 0},
                                      {"onnx::Softmax", "head", ids + 2, 1, ids + 3, 1, 0}};
  const mixprec_graph graph = {tensors, 3, nodes, 2};
  std::vector<mixprec_dtype> inputs(3);
  mixprec_reason reasons[2] = {};
  mixprec_plan plan = {nullptr, reasons, inputs.data(), nullptr, 0, nullptr};
  CHECK_C(mixprec_plan_graph(PolicyInC("{}").get(), MIXPREC_DEVICE_CUDA, &graph, &plan));
  CHECK(inputs == std::vector<mixprec_dtype>{MIXPREC_DTYPE_FLOAT16, MIXPREC_DTYPE_FLOAT16,
                                             MIXPREC_DTYPE_FLOAT32});
  CHECK((plan.casts == 2 && reasons[1] == MIXPREC_REASON_TABLE && plan.warnings[0] == nullptr));
  mixprec_list_free(plan.warnings);
}

FRESH_TEST("C drives a search") {
  mixprec_policy* policy = nullptr;
  REQUIRE(mixprec_policy_create(&policy) == MIXPREC_OK);
  const char* ladder[] = {"float16", "float32", nullptr};
  mixprec_search_problem problem{};
  problem.device = MIXPREC_DEVICE_CUDA;
  problem.ladder = ladder;
  problem.max_error = 0.5;
  problem.held_out = 1;
  mixprec_search* search = nullptr;
  REQUIRE(mixprec_search_create(policy, nullptr, &problem, &search) == MIXPREC_OK);
  mixprec_policy_destroy(policy);
  const double small[] = {0.01, 0};
  const double large[] = {1, 0};
  const double costs[] = {1, 8};
  const mixprec_search_unit units[] = {{"a", small, costs, nullptr, 0, 10, 0},
                                       {"b", large, costs, nullptr, 0, 10, 0},
                                       {"c", small, costs, nullptr, 0, 20, 1}};
  mixprec_search_result result{};
  CHECK(mixprec_search_best(search, &result, &policy) != MIXPREC_OK);
  CHECK(mixprec_search_tell_errors(search, small, 1, 1) != MIXPREC_OK);
  REQUIRE(mixprec_search_rung(search, 1, &policy) == MIXPREC_OK);
  mixprec_policy_destroy(policy);
  int told = 0;
  for (mixprec_step step = MIXPREC_STEP_SCORE; step != MIXPREC_STEP_DONE;) {
    REQUIRE(mixprec_search_ask(search, &step, &policy) == MIXPREC_OK);
    mixprec_policy_destroy(policy);
    const double error = ++told <= 3 ? 0.1 : 1;  // After the first policy, `b` is lowered.
    if (step == MIXPREC_STEP_SCORE)
      REQUIRE(mixprec_search_tell_scores(search, units, 3) == MIXPREC_OK);
    if (step > MIXPREC_STEP_SCORE)
      REQUIRE(mixprec_search_tell_errors(search, &error, 1, 1) == MIXPREC_OK);
  }
  REQUIRE(mixprec_search_best(search, &result, &policy) == MIXPREC_OK);
  CHECK((result.meets_budget == 1 && result.point.cost == 17 && result.point.bits == 28));
  mixprec_curve_point first{};
  std::size_t count = 0;
  REQUIRE(mixprec_search_curve(search, &first, 1, &count) == MIXPREC_OK);
  CHECK((first.cost == 10 && count == 5));
  CHECK(mixprec_search_aim(search, 0, -1) != MIXPREC_OK);
  mixprec_policy_destroy(policy);
  mixprec_search_destroy(search);
}

}  // namespace
}  // namespace mixprec::test
