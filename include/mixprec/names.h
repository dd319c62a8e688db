// Names to values and back. Parsers ignore letter case and surrounding spaces; their errors say
// what is valid and suggest a near miss. Nodes and device types include those that are
// registered, and those that any policy has declared.
#ifndef MIXPREC_NAMES_H_
#define MIXPREC_NAMES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/cast.h"
#include "mixprec/detail/abseil_version.h"
#include "mixprec/detail/macros.h"
#include "mixprec/dtype.h"
#include "mixprec/precision.h"
#include "mixprec/rules/recipe_spelling.h"

namespace mixprec {

MIXPREC_API absl::StatusOr<Precision> ParsePrecision(std::string_view text);
// Also takes the names of kDTypes' other columns, "half", "fp16" and prefixes such as "torch.".
MIXPREC_API absl::StatusOr<DType> ParseDType(std::string_view text);
// "generic", "cuda" or "cuda.matmul".
MIXPREC_API absl::StatusOr<Node> ParseNode(std::string_view text);
MIXPREC_API absl::StatusOr<DeviceType> ParseDeviceType(std::string_view text);
// A cast policy or a floating-point dtype.
MIXPREC_API absl::StatusOr<OpRule> ParseOpRule(std::string_view text);
MIXPREC_API absl::StatusOr<Scaling> ParseScaling(std::string_view text);
// One of kRecipes.
MIXPREC_API absl::StatusOr<Recipe> ParseRecipe(std::string_view text);

MIXPREC_API std::string Name(Node node);
MIXPREC_API std::string Name(DeviceType device);

// Parents come before their children.
MIXPREC_API std::vector<Node> AllNodes();
MIXPREC_API std::vector<DeviceType> AllDeviceTypes();

}  // namespace mixprec

#endif  // MIXPREC_NAMES_H_
