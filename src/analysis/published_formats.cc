#include "analysis/published_formats.h"

#include <algorithm>
#include <tuple>

#include "analysis/layer_recipes.h"
#include "base/lookup.h"
#include "mixprec/rules/recipe_problems.h"

namespace mixprec::detail {
namespace {

// save_compressed's target for a group that must exist, and that matches nothing.
constexpr const char* kNoExperts = "re:(?!)experts";
constexpr const char* kStaticScales =
    "static input scales: they are calibration data, so a recipe finds them on each call";

struct ModelOptAlgorithm {
  const char* name;
  RecipeName recipe;
  const char* loses;
};
constexpr ModelOptAlgorithm kModelOptAlgorithms[] = {
    {"FP8", RecipeName::kFp8, kStaticScales},
    {"FP8_PER_CHANNEL_PER_TOKEN", RecipeName::kFp8Rowwise, nullptr},
    {"FP8_PB_WO", RecipeName::kFp8BlockwiseWeights, nullptr},
    {"MXFP8", RecipeName::kMxfp8, nullptr},
    {"NVFP4", RecipeName::kNvfp4, kStaticScales},
    {"W4A16_NVFP4", RecipeName::kNvfp4Weights, nullptr},
    {"W8A16", RecipeName::kInt8Weights, nullptr},
};

void Note(PublishedFormats& found, const std::string& line) {
  if (std::count(found.not_carried.begin(), found.not_carried.end(), line) == 0)
    found.not_carried.push_back(line);
}

// -1 unless it is a size.
int SizeOf(const Config& value) {
  return value.is_number_unsigned() && value <= 1 << 20 ? value.get<int>() : -1;
}

Recipe Checked(const Recipe& recipe, const std::string& what, PublishedFormats& found) {
  const bool is_known = !recipe[Role::kWeight].empty() && ProblemWithRecipe(recipe).empty();
  if (!is_known) Note(found, what + ": no recipe has that format, so those layers get none");
  return is_known ? recipe : Recipe();
}

// Its element is kNone if there is no such format.
ScaledFormat CompressedFormat(const Config& given, DType dtype) {
  const int bits = SizeOf(MemberOf(given, "num_bits"));
  const std::string strategy = TextOf(given, "strategy");
  const bool is_float = TextOf(given, "type") == "float";
  const Config& block = MemberOf(given, "block_structure");
  ScaledFormat format;
  if (bits == 8) format.element = is_float ? recipes::kE4m3 : DType::kInt8;
  if (bits == 6 && is_float) format.element = DType::kFloat6E2m3fn;
  if (bits == 4) format.element = is_float ? recipes::kE2m1 : DType::kInt4;
  if (MemberOf(given, "symmetric") == false || TextOf(given, "type") == "codebook") return {};
  format.block_rows = strategy == "tensor" ? 0 : 1;
  if (strategy == "group" || strategy == "tensor_group" || strategy.empty())
    format.block = std::max(SizeOf(MemberOf(given, "group_size")), 0);
  if (strategy == "block" && block.is_array() && block.size() == 2)
    std::tie(format.block_rows, format.block) = std::pair(SizeOf(block[0]), SizeOf(block[1]));
  if (strategy == "tensor_group" && is_float) format.scale = recipes::kE4m3;
  if (is_float && format.block == 32 && (bits < 8 || TextOf(given, "scale_dtype") == "torch.uint8"))
    format.scale = DType::kFloat8E8m0fnu;
  return AsCompressed(format, dtype);
}

PublishedFormats OfCompressedTensors(const Config& settings, DType dtype) {
  PublishedFormats found{Tool::kCompressedTensors};
  for (const auto& group : MemberOf(settings, "config_groups").items()) {
    const Config& inputs = MemberOf(group.value(), "input_activations");
    const ScaledFormat input = inputs.is_null() ? ScaledFormat() : CompressedFormat(inputs, dtype);
    const ScaledFormat weight = CompressedFormat(MemberOf(group.value(), "weights"), dtype);
    const bool is_known = inputs.is_null() || !input.empty();
    const Recipe recipe =
        Checked(is_known ? RecipeOfForward(input, weight) : Recipe(), Quote(group.key()), found);
    if (!recipe[Role::kInput].empty() && MemberOf(inputs, "dynamic") != true)
      Note(found, kStaticScales);
    if (!MemberOf(group.value(), "output_activations").is_null())
      Note(found, R"("output_activations": a recipe narrows only a product's operands)");
    for (const Config& target : MemberOf(group.value(), "targets")) {
      if (target == "Linear") found.usual = recipe;
      if (target.is_string() && target != "Linear" && target != kNoExperts)
        found.targets.push_back({target, recipe});
    }
  }
  // It tries whole names, then expressions in alphabetical order, and then classes.
  const auto rank = [](const PublishedFormats::Target& one) {
    const bool may_be_class =
        one.entry.find('.') == std::string::npos && one.entry[0] >= 'A' && one.entry[0] <= 'Z';
    return std::pair(may_be_class                   ? 2
                     : StartsWith(one.entry, "re:") ? 1
                                                    : 0,
                     std::string_view(one.entry));
  };
  std::stable_sort(found.targets.begin(), found.targets.end(),
                   [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  return found;
}

Recipe ModelOptRecipe(const Config& settings, PublishedFormats& found) {
  const std::string name = TextOf(settings, "quant_algo");
  for (const ModelOptAlgorithm& row : kModelOptAlgorithms) {
    if (name != row.name) continue;
    if (row.loses != nullptr) Note(found, row.loses);
    return NamedRecipe(row.recipe);
  }
  return Checked(Recipe(), Quote(name), found);
}

PublishedFormats OfModelOpt(const Config& settings) {
  PublishedFormats found{Tool::kModelOpt};
  if (TextOf(settings, "quant_algo") != "MIXED_PRECISION")
    found.usual = ModelOptRecipe(settings, found);
  for (const auto& layer : MemberOf(settings, "quantized_layers").items())
    found.targets.push_back({layer.key(), ModelOptRecipe(layer.value(), found)});
  return found;
}

PublishedFormats OfTransformersFp8(const Config& settings) {
  PublishedFormats found;
  const Config& block = MemberOf(settings, "weight_block_size");
  ScaledFormat weight(recipes::kE4m3, Scaling::kTensor);
  if (block.is_array() && block.size() == 2)
    std::tie(weight.block_rows, weight.block) = std::pair(SizeOf(block[0]), SizeOf(block[1]));
  if (TextOf(settings, "scale_fmt") == "ue8m0") weight.rounding = ScaleRounding::kPowerOfTwo;
  ScaledFormat input = weight;
  input.block_rows = std::min(weight.block_rows, 1);
  if (TextOf(settings, "activation_scheme") == "static") Note(found, kStaticScales);
  found.usual = Checked(RecipeOfForward(input, weight), R"("weight_block_size")", found);
  return found;
}

}  // namespace

const Config& MemberOf(const Config& object, const char* key) {
  static const Config kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

std::string TextOf(const Config& object, const char* key) {
  const Config& member = MemberOf(object, key);
  return member.is_string() ? member.get<std::string>() : "";
}

std::optional<PublishedFormats> FormatsIn(const Config& settings, DType dtype) {
  std::optional<PublishedFormats> found;
  if (!TextOf(settings, "quant_algo").empty()) {
    found = OfModelOpt(settings);
  } else if (MemberOf(settings, "config_groups").is_object()) {
    found = OfCompressedTensors(settings, dtype);
  } else if (TextOf(settings, "quant_method") == "fp8") {
    found = OfTransformersFp8(settings);
  }
  for (const char* key :
       {"kv_cache_scheme", "kv_cache_quant_algo", "sparsity_config", "transform_config"}) {
    if (found && !MemberOf(settings, key).empty())
      Note(*found, Quote(key) + ": a policy has no such setting");
  }
  return found;
}

}  // namespace mixprec::detail
