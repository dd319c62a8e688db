// Reading a model's module names from a file.
#include <set>

#include "absl/strings/match.h"
#include "analysis/gguf.h"
#include "analysis/safetensors.h"
#include "base/file.h"
#include "base/input.h"
#include "base/lookup.h"
#include "mixprec/analysis/module_names.h"

namespace mixprec {
namespace detail {
namespace {

absl::StatusOr<std::vector<std::string>> NamesInLines(const std::string& text) {
  std::vector<std::string> names;
  std::size_t number = 0;
  for (const std::string& line : Words(text, text.find('\n') != std::string::npos ? '\n' : '\r')) {
    const std::string_view name = Trim(line);
    ++number;
    if (name.empty() || name[0] == '#') continue;
    if (name.find_first_of("\"',;\t{") != std::string_view::npos ||
        name.find(": ") != std::string_view::npos || Escape(name) != name) {
      return Invalid(
          "line {}: {} is no module's name; expected one name on each line, without quotes or "
          "other columns",
          number, Quote(name));
    }
    names.emplace_back(name);
  }
  return names;
}

std::vector<std::string> OwnersOf(const std::vector<std::string>& tensors) {
  std::vector<std::string> owners;
  for (const std::string& tensor : tensors) {
    if (const std::size_t dot = tensor.rfind('.'); dot != std::string::npos)
      owners.push_back(tensor.substr(0, dot));
  }
  return owners;
}

absl::StatusOr<std::vector<std::string>> ReadNames(std::string_view path) {
  if (absl::EndsWithIgnoreCase(ToAbsl(path), ".gguf")) {
    MIXPREC_ASSIGN_OR_RETURN(file, OpenFile(path));
    return ReadGgufTensorNames(file.get());
  }
  if (absl::EndsWithIgnoreCase(ToAbsl(path), ".safetensors")) {
    MIXPREC_ASSIGN_OR_RETURN(file, OpenFile(path));
    MIXPREC_ASSIGN_OR_RETURN(header, ReadSafetensorsHeader(file.get()));
    std::vector<std::string> tensors;
    tensors.reserve(header.size());
    for (const auto& entry : header) tensors.push_back(entry.first);
    return OwnersOf(tensors);
  }
  constexpr std::size_t kMostBytes = std::size_t{64} << 20;
  MIXPREC_ASSIGN_OR_RETURN(bytes, ReadInput(path, kMostBytes));
  MIXPREC_ASSIGN_OR_RETURN(text, DecodeInput(bytes, kMostBytes));
  if (!absl::EndsWithIgnoreCase(ToAbsl(path), ".json")) return NamesInLines(text);
  MIXPREC_ASSIGN_OR_RETURN(tensors, ReadSafetensorsIndex(text));
  return OwnersOf(tensors);
}

}  // namespace
}  // namespace detail

absl::StatusOr<std::vector<std::string>> ReadModuleNames(std::string_view path) {
  const absl::StatusOr<std::vector<std::string>> found = detail::ReadNames(path);
  MIXPREC_RETURN_IF_ERROR(detail::Prefixed(detail::Escape(path), found.status()));
  if (found->empty()) return detail::Invalid("{}: the file names no module", detail::Escape(path));
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const std::string& name : *found) {
    if (seen.insert(name).second) names.push_back(name);
  }
  return names;
}

std::vector<Alias> LlamaAliases() {
  return {{"token_embd", "model.embed_tokens"},
          {"output_norm", "model.norm"},
          {"output", "lm_head"},
          {"rope_freqs", "model.rotary_emb"},
          {"blk.{}", "model.layers.{}"},
          {"blk.{}.attn_norm", "model.layers.{}.input_layernorm"},
          {"blk.{}.attn_q", "model.layers.{}.self_attn.q_proj"},
          {"blk.{}.attn_k", "model.layers.{}.self_attn.k_proj"},
          {"blk.{}.attn_v", "model.layers.{}.self_attn.v_proj"},
          {"blk.{}.attn_output", "model.layers.{}.self_attn.o_proj"},
          {"blk.{}.ffn_norm", "model.layers.{}.post_attention_layernorm"},
          {"blk.{}.ffn_gate", "model.layers.{}.mlp.gate_proj"},
          {"blk.{}.ffn_up", "model.layers.{}.mlp.up_proj"},
          {"blk.{}.ffn_down", "model.layers.{}.mlp.down_proj"}};
}

}  // namespace mixprec
