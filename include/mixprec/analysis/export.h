// What a policy comes to in a format that a fast runtime loads. mixprec decides, and that format's
// own library writes.
#ifndef MIXPREC_ANALYSIS_EXPORT_H_
#define MIXPREC_ANALYSIS_EXPORT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/analysis/search.h"

namespace mixprec {

enum class Destination : std::uint8_t { kCompressedTensors, kTorchao };
MIXPREC_API absl::StatusOr<Destination> ParseDestination(std::string_view name);

// A module with a weight that a recipe would reach.
struct ExportLayer {
  enum class Kind : std::uint8_t {
    kLinear,
    kTied,     // A linear layer whose weight another module has too.
    kExperts,  // All the experts of one block, in tensors of three dimensions.
    kOther,
  };

  std::string name;
  Kind kind = Kind::kLinear;
  std::size_t inner = 0;  // With several weights, what divides those of all.
  std::size_t columns = 0;
};

struct ExportModel {
  std::vector<ExportLayer> layers;
  std::vector<std::string> names{};  // Of all its modules.
  DType stored = DType::kFloat32;
};

struct ExportPlan {
  DType dtype;                  // Of the tensors that get no recipe.
  std::vector<Recipe> recipes;  // For each layer, with the destination's own scales.
  // For each layer, the first that a server fuses it with. They share any scale for a whole tensor.
  std::vector<std::size_t> fused;
  Policy policy;  // It gives the layers those recipes.
  std::vector<Finding> findings;
};

// It fails for what the destination cannot hold, with the layer and the nearest recipe that it can.
// A layer that torchao would pass over for its kind or its shape is a finding instead.
MIXPREC_API absl::StatusOr<ExportPlan> PlanExport(const Policy& policy, Destination destination,
                                                  const ExportModel& model);

// ExportPlan::fused.
MIXPREC_API std::vector<std::size_t> FusedLayers(const ExportModel& model);

// The same search, among policies that export, and with the destination's own scales. An integer
// rung gets the largest group, up to its own, that the model's widths allow.
MIXPREC_API absl::StatusOr<SearchProblem> ForDestination(SearchProblem problem,
                                                         Destination destination,
                                                         const ExportModel& model);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_EXPORT_H_
