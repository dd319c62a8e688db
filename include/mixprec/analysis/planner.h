// Gives every node of a graph a dtype, with the fewest casts that the rules allow.
#ifndef MIXPREC_ANALYSIS_PLANNER_H_
#define MIXPREC_ANALYSIS_PLANNER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/resolve.h"

namespace mixprec {

// Only float32, bfloat16 and float16 tensors are ever cast.
struct GraphTensor {
  DType dtype = DType::kFloat32;  // kNone if it is not known. Nodes that touch it are then kept.
  bool is_output = false;         // Of the graph, so it must also exist in this dtype.
  bool is_constant = false;       // It can be stored in any dtype, at no cost.
  // A constant's largest and smallest magnitudes, among those that are finite and not zero.
  double largest = 0;
  double smallest = 0;
};

struct GraphNode {
  std::string op;      // Such as "onnx::MatMul".
  std::string module;  // The path that module rules match.
  // Positions among the graph's tensors.
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> outputs;
  DTypeSet unsupported{};  // What the runtime has no such op for.
};

// A node comes after those that make its inputs. A tensor that no node makes is an input.
struct Graph {
  std::vector<GraphTensor> tensors;
  std::vector<GraphNode> nodes;
};

// These numbers are shared with the C ABI: append, never renumber.
enum class PlanReason : std::uint8_t {
  kKept = 0,
  kUnknownOp = 1,
  kTable = 2,
  kOpRule = 3,
  kModule = 4,
  kFewestCasts = 5,
  kRange = 6,
  kAngle = 7,
  kConstant = 8,
  kUnsupported = 9,
};
// As a phrase, such as "a constant does not fit".
MIXPREC_API const char* Describe(PlanReason reason);

struct NodePlan {
  DType dtype;  // kNone if the node stays as it is.
  PlanReason reason;
  std::vector<DType> inputs;  // The dtype that each must have.
};

struct GraphPlan {
  std::vector<NodePlan> nodes;
  std::vector<DType> tensors;  // The dtype in which each is made.
  // A tensor takes one for each other dtype in which it is needed. A constant takes none.
  std::size_t casts = 0;
  std::vector<Finding> findings;
  std::vector<std::string> warnings;  // WarningsIn(findings).
};

// Of the plans with the fewest casts, this gives the one with most in float32. `model` is the plan
// of the whole model, of which the graph can be a part. The findings are only those about nodes.
MIXPREC_API absl::StatusOr<GraphPlan> PlanGraph(const ModelPlan& model, const Graph& graph);

// The same for a graph that is a whole model, with Target::opens_region and all of the findings.
// Pass Policy::ForHardware's result to include a hardware section.
MIXPREC_API absl::StatusOr<GraphPlan> PlanGraph(const Policy& policy, DeviceType device,
                                                const Graph& graph);

}  // namespace mixprec

#endif  // MIXPREC_ANALYSIS_PLANNER_H_
