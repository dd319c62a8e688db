// A model's module names: reading them, and laying them out for a report.
#ifndef MIXPREC_ANALYSIS_MODULE_NAMES_H_
#define MIXPREC_ANALYSIS_MODULE_NAMES_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/resolve.h"

namespace mixprec {

// Reads a text file with one name on each line, or the modules that own the tensors of a
// .safetensors file or of its index.json. Of a .gguf file it gives the tensors' own names. No
// weights are read. "-" is text on standard input.
MIXPREC_API absl::StatusOr<std::vector<std::string>> ReadModuleNames(std::string_view path);

// From GGUF's names to transformers', for Llama and the models that share its names.
MIXPREC_API std::vector<Alias> LlamaAliases();

struct ModuleLine {
  std::size_t depth;
  std::string
      label;  // One or more segments. Siblings under the same rules are folded, as in "{0..29}".
  std::string path;  // Of the first module that it stands for.
};

// The names as a tree, parents first.
MIXPREC_API std::vector<ModuleLine> ModuleTree(const ModelPlan& model,
                                               const std::vector<std::string>& names);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_MODULE_NAMES_H_
