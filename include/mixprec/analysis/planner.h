// Gives every node of a graph a dtype. No value is narrower than under PyTorch's autocast, and
// within that bound the plan has the fewest casts.
#ifndef MIXPREC_ANALYSIS_PLANNER_H_
#define MIXPREC_ANALYSIS_PLANNER_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/resolve.h"
#include "mixprec/rules/op_plan.h"

namespace mixprec {

// What lets a constant take the dtype of the value that it meets, where any other would widen that.
// These numbers are shared with the C ABI: append, never renumber.
enum class ConstantShape : std::uint8_t {
  kAny = 1,
  kScalar = 2,  // It has no dimensions.
  kVector = 3,  // It has one, so it can be a linear layer's bias.
};

// Only float32, bfloat16 and float16 tensors are ever cast.
struct GraphTensor {
  // Takes some of a constant's values into `largest` and `smallest`.
  void Include(const float* values, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      const double size = std::fabs(values[i]);
      if (size == 0 || !std::isfinite(size)) continue;
      if (largest == 0 || size < smallest) smallest = size;
      largest = std::max(largest, size);
    }
  }

  DType dtype = DType::kFloat32;  // kNone if it is not known. Nodes that touch it are then kept.
  bool is_output = false;         // Of the graph, so it must also exist in this dtype.
  bool is_constant = false;       // It can be stored in any dtype, at no cost.
  // A constant's largest and smallest magnitudes, among those that are finite and not zero.
  double largest = 0;
  double smallest = 0;
  // The name of a type of the runtime's own, such as "Q4_K". The tensor then stays in that, and the
  // nodes that would cast it stay as they are.
  std::string own_type{};
  ConstantShape shape = ConstantShape::kAny;
};

struct GraphNode {
  std::string op;      // Such as "onnx::MatMul".
  std::string module;  // The path that module rules match.
  // Positions among the graph's tensors.
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> outputs;
  DTypeSet unsupported{};                    // What the runtime has no such op for.
  std::vector<std::string> other_modules{};  // These two are as in Module.
  std::vector<std::string> names{};
  double fill = 0;  // The largest magnitude that an attribute puts among its results.
  // It is a product that can give its sums in float32. It does so if they go into an exponential.
  bool can_widen = false;
};

// A node comes after those that make its inputs. A tensor that no node makes is an input.
struct Graph {
  std::vector<GraphTensor> tensors;
  std::vector<GraphNode> nodes;
};

// One for each node, for Resolve.
MIXPREC_API std::vector<Module> ModulesOf(const Graph& graph);

// As a phrase, such as "a constant does not fit".
MIXPREC_API const char* Describe(PlanReason reason);

struct NodePlan {
  DType dtype;  // kNone if the node stays as it is.
  PlanReason reason;
  std::vector<DType> inputs;  // The dtype that each must have.
};

// One input of one node.
struct GraphUse {
  std::size_t node;
  std::size_t input;
};

// A tensor that is needed in another dtype than it has.
struct GraphCast {
  std::size_t tensor;
  DType from;
  DType to;
  std::vector<GraphUse> uses{};  // The inputs that take the cast in its place, in order.
  bool is_output = false;        // The graph's output does too.
  bool keeps_original = false;   // Something still needs the tensor as it is.
  // Of a mask: lower values are raised to this before the cast.
  double at_least = -HUGE_VAL;
};

struct GraphPlan {
  std::vector<NodePlan> nodes;
  std::vector<DType> tensors;  // The dtype in which each is made.
  // These are in the order of their first uses.
  std::vector<GraphCast> to_cast;     // On every run.
  std::vector<GraphCast> to_convert;  // Constants, which need it only once.
  std::size_t casts = 0;              // to_cast.size().
  std::vector<Finding> findings;
  std::vector<std::string> warnings;  // WarningsIn(findings).
};

// Of the plans with the fewest casts, this gives the one with most in float32. `model` is the plan
// of the whole model, of which the graph can be a part. The findings are only those about nodes and
// ops.
MIXPREC_API absl::StatusOr<GraphPlan> PlanGraph(const ModelPlan& model, const Graph& graph);

// The same for a graph that is a whole model, with Target::opens_region, Target::keeps_storage and
// all of the findings. Pass Policy::ForHardware's result to include a hardware section.
MIXPREC_API absl::StatusOr<GraphPlan> PlanGraph(const Policy& policy, DeviceType device,
                                                const Graph& graph);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_PLANNER_H_
