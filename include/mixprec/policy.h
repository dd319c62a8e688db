#ifndef MIXPREC_POLICY_H_
#define MIXPREC_POLICY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "mixprec/accumulation.h"
#include "mixprec/cast.h"
#include "mixprec/detail/abseil_version.h"
#include "mixprec/detail/macros.h"
#include "mixprec/detail/shared.h"
#include "mixprec/op_facts.h"
#include "mixprec/precision.h"
#include "mixprec/recipe.h"
#include "mixprec/source.h"

namespace mixprec {
namespace detail {
struct Settings;
struct PolicyAccess;
}  // namespace detail

// A set of settings. It is a plain value: copies are independent, and none affects a query until
// it is installed or entered (see process.h). A setter that fails changes nothing. Copying takes
// constant time, since copies share their storage until one is changed.
class MIXPREC_API Policy {
 public:
  // The built-in defaults. A moved-from Policy has them too.
  Policy() noexcept;
  Policy(const Policy& other);
  Policy(Policy&& other) noexcept;
  Policy& operator=(const Policy& other);
  Policy& operator=(Policy&& other) noexcept;
  ~Policy();

  // The precision tree.

  // Fails if the node's backend does not accept `value`.
  absl::Status SetFp32Precision(Node node, Precision value, CallSite site = CallSite::Here());
  // The node's own value; nullopt if it was never set.
  [[nodiscard]] std::optional<Precision> Stored(Node node) const;
  [[nodiscard]] Resolution Resolve(Node node) const;
  // What a kernel would be told: the resolved value, with kIeee for kNone.
  [[nodiscard]] Precision Fp32Precision(Backend backend, Op op) const;

  // Accumulation.

  absl::Status SetAllows(Accumulation flag, bool allowed, CallSite site = CallSite::Here());
  [[nodiscard]] Sourced<bool> Allows(Accumulation flag) const;

  // Autocast.

  // Sets the top-level dtype, in place of every device's own switch and dtype.
  absl::Status SetDType(DType dtype, CallSite site = CallSite::Here());

  // Whether autocast is on outside regions.
  absl::Status SetAutocastEnabled(DeviceType device, bool enabled,
                                  CallSite site = CallSite::Here());
  [[nodiscard]] Sourced<bool> AutocastEnabled(DeviceType device) const;
  // The dtype of regions that name none.
  absl::Status SetAutocastDType(DeviceType device, DType dtype, CallSite site = CallSite::Here());
  [[nodiscard]] Sourced<DType> AutocastDType(DeviceType device) const;
  // Both of these, and whose op table applies.
  [[nodiscard]] AutocastState AutocastStateOf(DeviceType device) const;
  // "softmax" covers every overload that has no `out` argument. "softmax.int" and "mm.default"
  // name one overload, and win over it.
  absl::Status SetRule(DeviceType device, std::string_view op, OpRule rule,
                       CallSite site = CallSite::Here());
  // Gives a runtime's own op, such as "ggml::MUL_MAT", its facts. An op that has some can be
  // declared again only with the same.
  absl::Status DeclareOp(std::string_view op, const OpFacts& facts,
                         CallSite site = CallSite::Here());
  // The rule for one overload, whether or not autocast is on. "mm" is "mm.default".
  [[nodiscard]] Sourced<OpRule> Rule(DeviceType device, std::string_view op) const;
  // Every name with a built-in or a user's rule, sorted. "softmax.*" stands for the overloads
  // that a user's rule for "softmax" covers; Rule accepts it.
  [[nodiscard]] std::vector<std::string> ListedOps(DeviceType device) const;
  // Decides one call from this policy alone.
  Casts Autocast(DeviceType device, std::string_view op, Inputs inputs,
                 bool has_dtype_arg = false) const;

  // The recipe of linear layers, which acts while autocast is on.

  // Fails unless each scaling fits its element type, and some chip combines the roles.
  absl::Status SetRecipe(const Recipe& recipe, CallSite site = CallSite::Here());
  [[nodiscard]] Sourced<Recipe> RequestedRecipe() const;

  // Hardware sections.

  // Replaces the section for a known hardware with the settings of `section`.
  absl::Status SetHardwareSection(std::string_view hardware, const Policy& section);
  [[nodiscard]] std::vector<std::string> HardwareSections() const;
  // This policy with the section for a Hardware::name laid over it, and no other sections.
  [[nodiscard]] Policy ForHardware(std::string_view hardware) const;

  // This policy with its rules for one module laid over it, on every hardware, and no module rules.
  // The source of each answer that a rule gave names that rule. modules.h has the rest. A range
  // that counts from the end needs the model's names, so here it only gives a warning: use Resolve.
  [[nodiscard]] Policy ForModule(std::string_view path) const;

  // Whether ApplyEnvironment found NVIDIA_TF32_OVERRIDE=0, which forbids tf32 on NVIDIA's chips.
  [[nodiscard]] bool NvidiaTf32Vetoed() const;

  // A hash of everything that can change a result, and of nothing else. It is the same in every
  // process and on every machine, and is not cryptographic.
  [[nodiscard]] std::uint64_t Fingerprint() const;

 private:
  friend struct detail::PolicyAccess;
  detail::Shared<detail::Settings> settings_;
};

// OK unless `casts.refused`; then the error to give the user of `op`.
MIXPREC_API absl::Status CastStatus(const Casts& casts, std::string_view op);

}  // namespace mixprec

#endif  // MIXPREC_POLICY_H_
