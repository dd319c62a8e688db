// From a policy, a target and a model's modules to one plan. Whoever applies, simulates, converts
// or reports on a model starts here, so a file means the same to all of them.
#ifndef MIXPREC_RESOLVE_H_
#define MIXPREC_RESOLVE_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mixprec/chips/chip.h"
#include "mixprec/policy.h"
#include "mixprec/rules/model_plan.h"

namespace mixprec {

using rules::Alias;

// Where a model will run, and what the runtime there can do. With neither a device nor a chip, the
// plan is for cuda and has no findings about the target.
struct Target {
  std::optional<DeviceType> device{};  // By default the chip's.
  std::optional<Hardware>
      hardware{};  // Its section applies, and algorithms are those that it runs.
  // The model runs as if its caller had opened a region, as in a converted graph or an audit. A
  // policy with a top-level dtype needs none, and gets none.
  bool opens_region = false;
  // `device` is only a default. If the policy says nothing for it, and turns autocast on for other
  // devices in one dtype, the settings of the first of those apply.
  bool follows_file = false;
  bool lacks_recipes = false;  // The runtime has no kernels for them.
  bool keeps_storage = false;  // It leaves parameters and buffers as they are.
  // Other names of its modules. A pattern matches a module by any of its names.
  std::vector<Alias> aliases{};
};

using rules::Arithmetic;
using rules::Finding;
using rules::FindingKind;
using rules::ModelPlan;
using rules::Module;
using rules::ModulePlan;
using rules::Region;

// A pure function. It fails only for a bad alias, or a device that the policy does not know. With
// no modules it finds what it can from the policy alone.
MIXPREC_API absl::StatusOr<ModelPlan> Resolve(const Policy& policy, const Target& target,
                                              const std::vector<Module>& modules);

// The plans of some more modules of a model that has one, without findings.
MIXPREC_API ModelPlan PlanMore(const ModelPlan& model, const std::vector<Module>& modules);

// The value of an `x-` key in a module, or of a member inside it, as in "x-ggml.type". A string
// comes as its text, and any other value as JSON.
MIXPREC_API std::optional<std::string> Extension(const ModulePlan& plan, std::string_view key);
// The JSON of each `x-` key.
MIXPREC_API std::map<std::string, std::string> Extensions(const ModulePlan& plan);

// A plan's settings as a policy, for an adapter that writes them to a framework's global flags.
MIXPREC_API Policy AsPolicy(const ModulePlan& plan);

}  // namespace mixprec

#endif  // MIXPREC_RESOLVE_H_
