// What each module gets on each rung, and the policy that says so.
#ifndef MIXPREC_SRC_ANALYSIS_LADDER_H_
#define MIXPREC_SRC_ANALYSIS_LADDER_H_

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "mixprec/analysis/search.h"

namespace mixprec::detail {

using Rungs = std::vector<std::size_t>;

// Matches this module and what lies beneath it.
std::string ExactPattern(const std::string& name);

class Ladder {
 public:
  // For the problem's names and those of its units.
  static absl::StatusOr<Ladder> Make(const SearchProblem& problem);

  // The rung after the last is float32.
  [[nodiscard]] std::size_t size() const { return rungs_.size(); }
  [[nodiscard]] Rung At(const std::string& name, std::size_t rung, bool takes_recipe = true) const;
  // Under the policy with the first rung at its top.
  [[nodiscard]] Rung Lowest(const std::string& name) const { return Find(name).lowest; }
  [[nodiscard]] bool IsPinned(const std::string& name) const { return Find(name).is_pinned; }
  // Only its region, recipe and algorithms follow the setting.
  [[nodiscard]] ModulePlan PlanOf(const std::string& name, const Rung& setting) const;

  // Where the ranges and the roundings between products are seen: the rungs' narrowest dtype,
  // without a recipe. If neither can differ between them, it is float32, which is faster to run.
  [[nodiscard]] DType scoring_dtype() const { return scoring_dtype_; }
  [[nodiscard]] absl::StatusOr<Policy> ForScoring() const;
  [[nodiscard]] absl::StatusOr<Policy> AllOn(std::size_t rung) const;
  // The other modules follow those above them. Folding names into patterns takes time, and changes
  // no module's settings.
  [[nodiscard]] absl::StatusOr<Policy> PolicyFor(const std::map<std::string, Rung>& settings,
                                                 bool fold) const;

 private:
  struct Entry {
    std::size_t plan = 0;
    Rung lowest{};
    bool is_pinned = false;
    bool takes_recipe = true;
  };

  Ladder(Policy lowest, ModelPlan model) : lowest_(std::move(lowest)), model_(std::move(model)) {}
  [[nodiscard]] const Entry& Find(const std::string& name) const;

  Policy lowest_;
  ModelPlan model_;
  std::vector<Rung> rungs_;
  std::vector<std::string> names_;
  std::map<std::string, Entry> entries_;  // By dotted path.
  DType scoring_dtype_ = DType::kFloat32;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_LADDER_H_
