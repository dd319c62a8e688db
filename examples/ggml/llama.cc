// Runs a trained Llama in ggml, from a folder that transformers saved, under a policy file. It
// prints the types of each product and the likeliest next token, and writes every logit as a
// float32.
//
//   ggml_llama FOLDER POLICY.json LOGITS TOKEN...
#include <ggml-cpu.h>
#include <mixprec/adapters/ggml.h>
#include <mixprec/analysis/module_names.h>
#include <mixprec/mixprec.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "checkpoint.h"

namespace {

using Weights = std::map<std::string, ggml_tensor*>;

void Check(const absl::Status& status) {
  if (!status.ok()) Stop(std::string(status.message()));
}

void Print(const std::vector<mixprec::Finding>& findings) {
  for (const std::string& message : WarningsIn(findings))
    std::printf("warning: %s\n", message.c_str());
}

// The weights' names in GGUF, each with its name in the checkpoint.
std::map<std::string, std::string> WeightNames(Checkpoint& checkpoint) {
  std::map<std::string, std::string> names;
  for (int layer = 0; layer < checkpoint.Get<int>("num_hidden_layers"); ++layer) {
    const auto numbered = [&](std::string name) {
      if (const std::size_t at = name.find("{}"); at != std::string::npos)
        name.replace(at, 2, std::to_string(layer));
      return name + ".weight";
    };
    for (const mixprec::Alias& alias : mixprec::LlamaAliases()) {
      if (checkpoint.Has(numbered(alias.other))) names[numbered(alias.own)] = numbered(alias.other);
    }
  }
  names.try_emplace("output.weight", "model.embed_tokens.weight");  // Tied, if it is not stored.
  return names;
}

// A key of this runtime's own, as in "x-ggml": {"type": "Q8_0"}.
std::optional<ggml_type> QuantisedType(const mixprec::ModulePlan& plan) {
  const std::optional<std::string> name = mixprec::Extension(plan, "x-ggml.type");
  if (!name.has_value()) return std::nullopt;
  const std::map<std::string, ggml_type> types = {{"Q8_0", GGML_TYPE_Q8_0},
                                                  {"Q4_0", GGML_TYPE_Q4_0},
                                                  {"Q4_K", GGML_TYPE_Q4_K},
                                                  {"Q6_K", GGML_TYPE_Q6_K}};
  if (types.count(*name) == 0) Stop("the type under x-ggml must be Q8_0, Q4_0, Q4_K or Q6_K");
  return types.at(*name);
}

ggml_tensor* Load(ggml_context* context, const std::string& name, const Checkpoint::Weight& weight,
                  const mixprec::ModulePlan& plan) {
  ggml_type type = plan.storage != mixprec::DType::kNone ? ToGgml(plan.storage) : weight.type;
  type = QuantisedType(plan).value_or(type);
  if (weight.rows == 1) type = GGML_TYPE_F32;  // ggml's norms take no other.
  if (weight.columns % ggml_blck_size(type) != 0)
    Stop("the rows of " + name + " are not whole blocks of " + ggml_type_name(type));
  ggml_tensor* tensor = ggml_new_tensor_2d(context, type, weight.columns, weight.rows);
  ggml_quantize_chunk(type, weight.values.data(), tensor->data, 0, weight.rows, weight.columns,
                      nullptr);
  return ggml_set_name(tensor, name.c_str());
}

// The logits. Nothing here names a 16-bit type, or an exception for some layer.
ggml_tensor* Build(ggml_context* c, Checkpoint& checkpoint, const Weights& weights,
                   const std::vector<int>& tokens) {
  const auto count = static_cast<std::int64_t>(tokens.size());
  ggml_tensor* ids = ggml_new_tensor_1d(c, GGML_TYPE_I32, count);
  ggml_tensor* positions = ggml_new_tensor_1d(c, GGML_TYPE_I32, count);
  for (int i = 0; i < count; ++i) {
    ggml_set_i32_1d(ids, i, tokens[static_cast<std::size_t>(i)]);
    ggml_set_i32_1d(positions, i, i);
  }
  const auto weight = [&](const std::string& module) {
    if (weights.count(module + ".weight") == 0) Stop("the checkpoint has no weight for " + module);
    return weights.at(module + ".weight");
  };
  const auto linear = [&](const std::string& module, ggml_tensor* x) {
    return ggml_mul_mat(c, weight(module), x);
  };
  const auto norm = [&](const std::string& module, ggml_tensor* x) {
    return ggml_mul(c, ggml_rms_norm(c, x, checkpoint.Get<float>("rms_norm_eps")), weight(module));
  };
  const std::int64_t width =
      weight("blk.0.attn_q")->ne[1] / checkpoint.Get<int>("num_attention_heads");
  const auto heads = [&](ggml_tensor* x) {
    return ggml_reshape_3d(c, x, width, x->ne[0] / width, count);
  };
  const auto rotated = [&](ggml_tensor* x) {
    x = ggml_rope_ext(c, heads(x), positions, nullptr, static_cast<int>(width), GGML_ROPE_TYPE_NEOX,
                      0, checkpoint.Get<float>("rope_theta"), 1, 0, 1, 0, 0);
    return ggml_permute(c, ggml_set_name(x, "rope_freqs"), 0, 2, 1, 3);
  };

  ggml_tensor* x = ggml_get_rows(c, weight("token_embd"), ids);
  for (int layer = 0; layer < checkpoint.Get<int>("num_hidden_layers"); ++layer) {
    const std::string block = "blk." + std::to_string(layer) + ".";
    ggml_tensor* h = norm(block + "attn_norm", x);
    ggml_tensor* q = rotated(linear(block + "attn_q", h));
    ggml_tensor* k = rotated(linear(block + "attn_k", h));
    ggml_tensor* v = ggml_cont(c, ggml_permute(c, heads(linear(block + "attn_v", h)), 1, 2, 0, 3));
    h = ggml_set_name(ggml_mul_mat(c, k, q), (block + "attn.scores").c_str());
    h = ggml_scale(c, h, 1 / std::sqrt(static_cast<float>(width)));
    h = ggml_soft_max(c, ggml_diag_mask_inf(c, h, 0));
    h = ggml_set_name(ggml_mul_mat(c, v, h), (block + "attn.values").c_str());
    h = ggml_cont_2d(c, ggml_permute(c, h, 0, 2, 1, 3), width * h->ne[2], count);
    x = ggml_add(c, x, linear(block + "attn_output", h));
    h = norm(block + "ffn_norm", x);
    h = ggml_mul(c, ggml_silu(c, linear(block + "ffn_gate", h)), linear(block + "ffn_up", h));
    x = ggml_add(c, x, linear(block + "ffn_down", h));
  }
  return linear("output", norm("output_norm", x));
}

void Report(ggml_cgraph* graph, const ggml_tensor* logits, const char* path) {
  for (int n = 0; n < ggml_graph_n_nodes(graph); ++n) {
    const ggml_tensor* node = ggml_graph_node(graph, n);
    if (node->op != GGML_OP_MUL_MAT) continue;
    const bool is_attention = std::string_view(node->name).substr(0, 4) == "blk.";
    const ggml_tensor* weight =
        node->src[0]->op == GGML_OP_CPY ? node->src[0]->src[0] : node->src[0];
    std::printf("%-28s %-4s x %-4s -> %s\n", is_attention ? node->name : weight->name,
                ggml_type_name(node->src[0]->type), ggml_type_name(node->src[1]->type),
                ggml_type_name(node->type));
  }
  std::ofstream file(path, std::ios::binary);
  if (!file.write(static_cast<const char*>(logits->data),
                  static_cast<std::streamsize>(ggml_nbytes(logits)))
           .flush())
    Stop("cannot write the logits");
  const float* end = ggml_get_data_f32(logits) + ggml_nelements(logits);
  const float* row = end - logits->ne[0];
  if (!std::all_of(row, end, [](float logit) { return std::isfinite(logit); }))
    Stop("the logits are not finite");
  std::printf("next token: %td\n", std::max_element(row, end) - row);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) Stop("usage: ggml_llama FOLDER POLICY.json LOGITS TOKEN...");
  Checkpoint checkpoint(argv[1]);
  std::vector<int> tokens;
  for (int i = 4; i < argc; ++i) {
    char* end = nullptr;
    const auto token = std::strtol(argv[i], &end, 10);
    if (end == argv[i] || *end != '\0' || token < 0 || token >= checkpoint.Get<int>("vocab_size"))
      Stop("a token is a number below the vocabulary's size");
    tokens.push_back(static_cast<int>(token));
  }

  // 1. Declare the runtime's ops, and read the file.
  mixprec::Policy policy;
  Check(DeclareGgmlOps(policy));
  Check(ApplyFile(policy, argv[2]));

  // 2. Resolve it for the model's modules, with their names in transformers as aliases.
  const std::map<std::string, std::string> names = WeightNames(checkpoint);
  std::vector<mixprec::Module> modules;
  modules.reserve(names.size());
  for (const auto& entry : names) modules.emplace_back(entry.first);
  modules.emplace_back("rope_freqs");
  for (int layer = 0; layer < checkpoint.Get<int>("num_hidden_layers"); ++layer)
    modules.emplace_back("blk." + std::to_string(layer) + ".attn");
  mixprec::Target target{mixprec::DeviceType::kCpu};
  target.lacks_recipes = true;
  target.aliases = mixprec::LlamaAliases();
  target.aliases.push_back({"blk.{}.attn", "model.layers.{}.self_attn"});
  const absl::StatusOr<mixprec::ModelPlan> model = Resolve(policy, target, modules);
  Check(model.status());
  Print(model->findings);

  // 3. Load each weight in the type that its module's plan gives. Only touched pages take memory.
  const std::size_t per_layer =
      40 * checkpoint.Get<std::size_t>("hidden_size") +
      8 * checkpoint.Get<std::size_t>("intermediate_size") +
      8 * checkpoint.Get<std::size_t>("num_attention_heads") * tokens.size();
  const std::size_t per_token = checkpoint.Get<std::size_t>("num_hidden_layers") * per_layer +
                                checkpoint.Get<std::size_t>("vocab_size");
  ggml_context* context =
      ggml_init({8 * checkpoint.bytes + sizeof(float) * per_token * tokens.size() + (64 << 20),
                 nullptr, false});
  Weights weights;
  std::size_t module = 0;
  for (const auto& [name, stored_as] : names)
    weights[name] = Load(context, name, checkpoint.Read(stored_as), (*model)[module++]);

  // 4. Build the graph as always, and let the plan put in the casts.
  ggml_tensor* logits = Build(context, checkpoint, weights, tokens);
  ggml_cgraph* built = ggml_new_graph_custom(context, 16 * modules.size(), false);
  ggml_build_forward_expand(built, logits);
  const absl::StatusOr<mixprec::GgmlPlan> plan =
      mixprec::ApplyToGgml(*model, built, context, context);
  Check(plan.status());
  Print(plan->findings);
  for (ggml_cgraph* graph : {plan->setup, plan->graph}) {
    if (ggml_graph_compute_with_ctx(context, graph, /*n_threads=*/1) != GGML_STATUS_SUCCESS)
      Stop("ggml could not compute the graph");
  }
  Report(plan->graph, logits, argv[3]);
  ggml_free(context);
}
