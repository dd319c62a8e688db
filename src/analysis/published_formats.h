// The formats that a checkpoint's quantization_config names, as recipes.
#ifndef MIXPREC_SRC_ANALYSIS_PUBLISHED_FORMATS_H_
#define MIXPREC_SRC_ANALYSIS_PUBLISHED_FORMATS_H_

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "analysis/name_matchers.h"
#include "mixprec/recipe.h"

namespace mixprec::detail {

using Config = nlohmann::json;

// Null if there is no such member, or no object.
const Config& MemberOf(const Config& object, const char* key);
// Empty unless it is a string.
std::string TextOf(const Config& object, const char* key);

struct PublishedFormats {
  struct Target {
    std::string entry;
    Recipe recipe;
  };

  Tool tool = Tool::kTransformers;
  Recipe usual{};                 // Of the linear layers that no target names.
  std::vector<Target> targets{};  // The first that matches a layer decides.
  std::vector<std::string> not_carried{};
};

// Nothing, if the method is not compressed-tensors, ModelOpt or transformers' fp8. `dtype` is the
// model's.
std::optional<PublishedFormats> FormatsIn(const Config& settings, DType dtype);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_PUBLISHED_FORMATS_H_
