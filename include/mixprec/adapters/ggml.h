// Optional: needs ggml's headers, and mixprec::analysis. It casts the operands of ggml's matrix
// products. Other nodes stay as they were built, and a rule that would change one is a finding.
#ifndef MIXPREC_ADAPTERS_GGML_H_
#define MIXPREC_ADAPTERS_GGML_H_

#include <ggml-backend.h>
#include <ggml.h>

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mixprec/analysis/planner.h"
#include "mixprec/kernels.h"

namespace mixprec {
namespace detail {

struct GgmlOp {
  const char* name;
  OpFacts facts;
};

// clang-format off
inline constexpr GgmlOp kGgmlOps[] = {
  {"MUL_MAT",         {OpClass::kProduct, "linear", {}, 0, DType::kFloat32}},
  // A MUL_MAT without a weight, as in attention.
  {"MUL_MAT_BATCHED", {OpClass::kProduct, "ggml::MUL_MAT,matmul,bmm,scaled_dot_product_attention", {}, 0, DType::kFloat32}},
  {"MUL_MAT_ID",      {OpClass::kProduct, "ggml::MUL_MAT,linear,_grouped_mm", {}, 0, DType::kFloat32}},
  {"FLASH_ATTN_EXT",  {OpClass::kProduct, "scaled_dot_product_attention", {}, 0b11001, DType::kFloat32}},
  {"RMS_NORM",        {OpClass::kWide, "rms_norm", RangeEffect::kBounds}},
  {"NORM",            {OpClass::kWide, "layer_norm", RangeEffect::kBounds}},
  {"SOFT_MAX",        {OpClass::kWide, "softmax", RangeEffect::kBounds, 0b110}},
  {"EXP",             {OpClass::kWide, "exp", RangeEffect::kGrows}},
  {"SQR",             {OpClass::kWide, "square,pow", RangeEffect::kGrows}},
  {"ADD",             {OpClass::kFollows, "add"}},
  {"MUL",             {OpClass::kFollows, "mul", RangeEffect::kMultiplies}},
  {"DIV",             {OpClass::kFollows, "div", RangeEffect::kDivides}},
  {"TANH",            {OpClass::kFollows, "tanh", RangeEffect::kBounds}},
  {"SIGMOID",         {OpClass::kFollows, "sigmoid", RangeEffect::kBounds}},
  {"SIN",             {OpClass::kFollows, "sin", RangeEffect::kTakesAngle}},
  {"COS",             {OpClass::kFollows, "cos", RangeEffect::kTakesAngle}},
  {"SILU",            {OpClass::kFollows, "silu"}}, {"GELU", {OpClass::kFollows, "gelu"}},
  {"SCALE",           {OpClass::kFollows}}, {"ROPE", {OpClass::kFollows}},
  {"RESHAPE",         {OpClass::kMoves}}, {"VIEW", {OpClass::kMoves}}, {"CONT", {OpClass::kMoves}},
  {"PERMUTE",         {OpClass::kMoves}}, {"TRANSPOSE", {OpClass::kMoves}}, {"CONCAT", {OpClass::kMoves}},
  {"GET_ROWS",        {OpClass::kReads}}, {"CPY", {OpClass::kKeeps}},
};
// clang-format on

// As GGUF names them. Any other leaf, such as a cache, can change between runs.
inline bool IsGgmlWeight(const ggml_tensor* tensor) {
  std::string_view name = tensor->name;
  return tensor->op == GGML_OP_NONE &&
         (ConsumeSuffix(name, ".weight") || ConsumeSuffix(name, ".bias"));
}

inline GraphTensor DescribeGgml(const ggml_tensor* tensor) {
  GraphTensor described{DType::kInt32, false, IsGgmlWeight(tensor)};
  if (tensor->type == GGML_TYPE_F32) described.dtype = DType::kFloat32;
  if (tensor->type == GGML_TYPE_F16) described.dtype = DType::kFloat16;
  if (tensor->type == GGML_TYPE_BF16) described.dtype = DType::kBFloat16;
  if (ggml_is_quantized(tensor->type)) described.own_type = ggml_type_name(tensor->type);
  const bool is_readable = tensor->data != nullptr && (tensor->buffer == nullptr ||
                                                       ggml_backend_buffer_is_host(tensor->buffer));
  if (!described.is_constant || !IsFloat(described.dtype) || !is_readable) return described;
  std::vector<float> widened(static_cast<std::size_t>(tensor->ne[0]));
  for (std::size_t at = 0; at < ggml_nbytes(tensor); at += tensor->nb[1]) {
    const void* row = static_cast<const char*>(tensor->data) + at;
    if (tensor->type != GGML_TYPE_F32)
      ggml_get_type_traits(tensor->type)->to_float(row, widened.data(), tensor->ne[0]);
    described.Include(
        tensor->type != GGML_TYPE_F32 ? widened.data() : static_cast<const float*>(row),
        widened.size());
  }
  return described;
}

}  // namespace detail

// `dtype` is float32, float16 or bfloat16.
constexpr ggml_type ToGgml(DType dtype) {
  return dtype == DType::kFloat16    ? GGML_TYPE_F16
         : dtype == DType::kBFloat16 ? GGML_TYPE_BF16
                                     : GGML_TYPE_F32;
}

// Call this before a file is applied, so that reading it warns of a misspelt op.
inline absl::Status DeclareGgmlOps(Policy& policy) {
  absl::Status status;
  for (const auto& [name, facts] : detail::kGgmlOps)
    status.Update(policy.DeclareOp(std::string("ggml::") + name, facts));
  return status;
}

struct GgmlPlan {
  ggml_cgraph* setup;  // Converts weights. Compute it once, before `graph`.
  ggml_cgraph* graph;
  std::vector<Finding> findings;
};

// Changes the nodes of `built`, unless it fails, so compute the result's graphs in its place.
// `context` needs room for those and the casts. Converted weights go into `lasting`, whose tensors
// must keep their memory between runs. The two can be one context, if that allocates tensors.
inline absl::StatusOr<GgmlPlan> ApplyToGgml(const ModelPlan& model, ggml_cgraph* built,
                                            ggml_context* context, ggml_context* lasting) {
  const std::vector<ggml_tensor*> nodes(ggml_graph_nodes(built),
                                        ggml_graph_nodes(built) + ggml_graph_n_nodes(built));
  Graph graph;
  std::vector<ggml_tensor*> tensors;
  std::map<ggml_tensor*, std::size_t> positions;
  const auto position = [&](ggml_tensor* tensor) {
    const auto [entry, is_new] = positions.try_emplace(tensor, tensors.size());
    if (is_new) graph.tensors.push_back(detail::DescribeGgml(tensors.emplace_back(tensor)));
    return entry->second;
  };
  std::vector<Module> modules;
  for (ggml_tensor* node : nodes) {
    GraphNode own{std::string("ggml::") + ggml_op_desc(node), node->name, {}, {position(node)}};
    bool has_weight = false;
    for (ggml_tensor* input : node->src) {
      if (input == nullptr || input == node) break;  // A cast lists itself.
      own.inputs.push_back(position(input));
      const ggml_tensor* whole = input->view_src != nullptr ? input->view_src : input;
      if (detail::IsGgmlWeight(whole) && !std::exchange(has_weight, true)) own.module = whole->name;
    }
    if (node->op == GGML_OP_MUL_MAT && !has_weight) own.op += "_BATCHED";
    if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID)
      own.unsupported = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
    modules.emplace_back(own.module);
    graph.nodes.push_back(std::move(own));
  }
  const absl::StatusOr<GraphPlan> plan = PlanGraph(model, graph);
  if (!plan.ok()) return plan.status();

  const std::size_t size = 2 * (tensors.size() + plan->casts + 2 * plan->to_convert.size()) + 1;
  GgmlPlan result{ggml_new_graph_custom(context, size, false),
                  ggml_new_graph_custom(context, size, false), plan->findings};
  for (const GraphCast& cast : plan->to_cast) {
    ggml_tensor* made = ggml_cast(context, tensors[cast.tensor], ToGgml(cast.to));
    for (const GraphUse use : cast.uses) nodes[use.node]->src[use.input] = made;
  }
  for (const GraphCast& cast : plan->to_convert) {
    ggml_tensor* weight = tensors[cast.tensor];
    ggml_tensor* made = ggml_set_name(
        ggml_new_tensor(lasting, ToGgml(cast.to), GGML_MAX_DIMS, weight->ne), weight->name);
    ggml_build_forward_expand(result.setup, ggml_cpy(context, weight, made));
    for (const GraphUse use : cast.uses) nodes[use.node]->src[use.input] = made;
  }
  const KernelTable kernels(model, modules, {"ggml::MUL_MAT"});
  for (std::size_t n = 0; n < nodes.size(); ++n) {
    if (kernels.Query(KernelTable::ModuleId{n}, KernelTable::OpId{0}).accumulator ==
        DType::kFloat32) {
      if (nodes[n]->op == GGML_OP_MUL_MAT) ggml_mul_mat_set_prec(nodes[n], GGML_PREC_F32);
      if (nodes[n]->op == GGML_OP_FLASH_ATTN_EXT)
        ggml_flash_attn_ext_set_prec(nodes[n], GGML_PREC_F32);
    }
    ggml_build_forward_expand(result.graph, nodes[n]);  // One by one, which keeps their order.
  }
  return result;
}

}  // namespace mixprec

#endif  // MIXPREC_ADAPTERS_GGML_H_
