// The ggml adapter on the parts of real graphs that the example lacks, and GGUF as ggml writes it.
#include "mixprec/adapters/ggml.h"

#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <gguf.h>

#include <filesystem>
#include <memory>

#include "mixprec/analysis/module_names.h"
#include "testing.h"

namespace mixprec::test {
namespace {

// In bfloat16 this becomes 1, and in float16 it stays.
constexpr float kFine = 1 + 1.0F / 512;

class Ggml : public Fresh {
 public:
  ~Ggml() { ggml_free(context); }

  ggml_tensor* Filled(const char* name, ggml_type type, std::int64_t rows, std::int64_t depth,
                      float value) const {
    ggml_tensor* tensor = ggml_set_name(ggml_new_tensor_3d(context, type, 256, rows, depth), name);
    const std::vector<float> values(static_cast<std::size_t>(ggml_nelements(tensor)), value);
    ggml_quantize_chunk(type, values.data(), tensor->data, 0, rows * depth, 256, nullptr);
    return tensor;
  }

  [[nodiscard]] GgmlPlan Planned(const std::string& json,
                                 const std::vector<ggml_tensor*>& results) const {
    Policy policy;
    REQUIRE_OK(DeclareGgmlOps(policy));
    ggml_cgraph* built = ggml_new_graph(context);
    for (ggml_tensor* result : results) ggml_build_forward_expand(built, result);
    const GgmlPlan plan = Get(ApplyToGgml(
        Get(Resolve(FromJson(json, policy), {DeviceType::kCpu}, {})), built, context, context));
    for (ggml_cgraph* graph : {plan.setup, plan.graph}) Compute(graph);
    return plan;
  }

  void Compute(ggml_cgraph* graph) const {
    REQUIRE(ggml_graph_compute_with_ctx(context, graph, 1) == GGML_STATUS_SUCCESS);
  }

  ggml_context* context = ggml_init({16 << 20, nullptr, false});
};

TEST_CASE_METHOD(Ggml, "every op in the adapter's table is one of ggml's") {
  std::set<std::string> names = {"MUL_MAT_BATCHED"};
  for (int op = 0; op < GGML_OP_COUNT; ++op) names.insert(ggml_op_name(static_cast<ggml_op>(op)));
  for (int op = 0; op < GGML_UNARY_OP_COUNT; ++op)
    names.insert(ggml_unary_op_name(static_cast<ggml_unary_op>(op)));
  for (const detail::GgmlOp& op : detail::kGgmlOps) CHECK(names.count(op.name) == 1);
}

TEST_CASE_METHOD(Ggml, "experts are cast, and a cache is read after it is written, on every run") {
  ggml_tensor* x = Filled("x", GGML_TYPE_F32, 1, 1, 1);
  ggml_tensor* chosen = ggml_set_i32(ggml_new_tensor_2d(context, GGML_TYPE_I32, 1, 1), 1);
  ggml_tensor* experts =
      ggml_mul_mat_id(context, Filled("experts.weight", GGML_TYPE_F32, 4, 2, kFine), x, chosen);
  ggml_tensor* cache = Filled("cache", GGML_TYPE_F16, 1, 1, 0);
  ggml_tensor* written = ggml_cpy(context, x, cache);
  ggml_tensor* scores = ggml_mul_mat(context, ggml_view_2d(context, cache, 256, 1, cache->nb[1], 0),
                                     ggml_cast(context, x, GGML_TYPE_F32));
  const GgmlPlan plan = Planned(R"({"dtype": "bfloat16"})", {experts, written, scores});
  CHECK(plan.findings.empty());
  CHECK((ggml_get_f32_1d(experts, 0) == 256 && ggml_get_f32_1d(scores, 0) == 256));
  ggml_set_f32(x, 2 * kFine);
  Compute(plan.graph);
  CHECK(ggml_get_f32_1d(scores, 0) == 1024);
}

TEST_CASE_METHOD(Ggml, "a backend allocates and runs the planned graphs, more than once") {
  const ggml_backend_ptr backend(ggml_backend_cpu_init());
  const ggml_context_ptr lasting(ggml_init({1 << 20, nullptr, true}));
  const ggml_context_ptr nodes(ggml_init({1 << 20, nullptr, true}));
  ggml_tensor* x = Filled("x", GGML_TYPE_F32, 1, 1, 1);
  ggml_tensor* y = x;
  for (const char* name : {"a.weight", "b.weight"})
    y = ggml_mul_mat(nodes.get(), Filled(name, GGML_TYPE_F32, 256, 1, kFine), y);
  ggml_cgraph* built = ggml_new_graph(nodes.get());
  ggml_build_forward_expand(built, y);
  Policy policy = With("dtype=bfloat16");
  REQUIRE_OK(DeclareGgmlOps(policy));
  const GgmlPlan plan = Get(
      ApplyToGgml(Get(Resolve(policy, {DeviceType::kCpu}, {})), built, nodes.get(), lasting.get()));
  const ggml_backend_buffer_ptr weights(
      ggml_backend_alloc_ctx_tensors(lasting.get(), backend.get()));
  const ggml_gallocr_ptr allocator(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
  for (ggml_cgraph* graph : {plan.setup, plan.graph, plan.graph}) {
    REQUIRE(ggml_gallocr_alloc_graph(allocator.get(), graph));
    REQUIRE(ggml_backend_graph_compute(backend.get(), graph) == GGML_STATUS_SUCCESS);
    if (graph == plan.graph) CHECK(ggml_get_f32_1d(y, 0) == 256 * 256);
  }
}

TEST_CASE_METHOD(Ggml, "what ggml cannot do is a finding, and the graph still runs") {
  ggml_tensor* x = Filled("x", GGML_TYPE_F32, 1, 1, 1);
  ggml_tensor* quantised = ggml_mul_mat(context, Filled("down.weight", GGML_TYPE_Q4_K, 4, 1, 1), x);
  ggml_tensor* large = ggml_mul_mat(context, Filled("up.weight", GGML_TYPE_BF16, 4, 1, 131072), x);
  ggml_tensor* cache = Filled("cache", GGML_TYPE_F16, 4, 1, 1);
  ggml_tensor* attention =
      ggml_set_name(ggml_flash_attn_ext(context, x, cache, cache, nullptr, 1, 0, 0), "attn");
  const GgmlPlan plan = Planned(
      R"({"dtype": "float16", "modules": [{"match": ["down", "attn"], "dtype": "float32"}]})",
      {quantised, large, attention});
  const Strings found = WarningsIn(plan.findings);
  REQUIRE(found.size() == 3);
  CHECK_HAS(found[0], "does not fit float16");
  CHECK_HAS(found[1], "stays in \"q4_K\"");
  CHECK_HAS(found[2], "FLASH_ATTN_EXT cannot run in float32");
  CHECK(ggml_get_f32_1d(large, 0) == 256 * 131072);
  CHECK(std::abs(ggml_get_f32_1d(quantised, 0) - 256) < 1);
  CHECK(ggml_flash_attn_ext_get_prec(attention) == GGML_PREC_F32);
}

TEST_CASE_METHOD(
    Ggml, "the names in a file that ggml wrote are read, and no part of it passes for whole") {
  const std::unique_ptr<gguf_context, void (*)(gguf_context*)> file(gguf_init_empty(), gguf_free);
  const char* words[] = {"one", "", "three"};
  const double numbers[] = {1, 2};
  gguf_set_val_str(file.get(), "general.architecture", "llama");
  gguf_set_val_bool(file.get(), "a", true);
  gguf_set_val_u16(file.get(), "b", 1);
  gguf_set_val_f32(file.get(), "c", 1);
  gguf_set_arr_str(file.get(), "d", words, 3);
  gguf_set_arr_data(file.get(), "e", GGUF_TYPE_FLOAT64, numbers, 2);
  const Strings names = {"token_embd.weight", "blk.3.attn_q.weight"};
  gguf_add_tensor(file.get(), Filled(names[0].c_str(), GGML_TYPE_F16, 4, 1, 1));
  gguf_add_tensor(file.get(), Filled(names[1].c_str(), GGML_TYPE_Q4_K, 4, 2, 1));
  const std::string path = "written_by_ggml.gguf";
  REQUIRE(gguf_write_to_file(file.get(), path.c_str(), false));
  CHECK(Get(ReadModuleNames(path)) == names);
  // The header ends with at most 31 bytes of padding.
  for (std::size_t size = gguf_get_meta_size(file.get()) - 32; size >= 4; --size) {
    std::filesystem::resize_file(path, size);
    CHECK_HAS(ErrorOf(ReadModuleNames(path)), "truncated");
  }
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace mixprec::test
