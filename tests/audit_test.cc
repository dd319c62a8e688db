#include "mixprec/analysis/audit.h"

#include <cmath>

#include "testing.h"

namespace mixprec::test {
namespace {

using Positions = std::vector<std::size_t>;

Observation Rounds(double effect) { return {effect * effect}; }

Observation Overflows(double effect) { return {0, 0, effect}; }

TEST_CASE("an overflow counts only if it reaches an output that is wrong") {
  Observation receiver = Rounds(3e-4);
  receiver.receives_from = {1, 2};
  const std::vector<Observation> modules = {Rounds(4e-4), Overflows(0), Overflows(0.3), receiver};
  const Diagnosis broken = Diagnose(modules, HUGE_VAL, 0.05);
  CHECK(broken.suspects == Positions{2, 0, 3});
  CHECK(broken.to_mend == Positions{2});
  CHECK(broken.receivers == std::vector<Positions>{{}, {}, {3}, {}});
  CHECK(broken.verdicts[3] == Verdict::kVictim);
  CHECK(std::abs(broken.shares[0] - 16.0 / 25) < 1e-12);
  CHECK(Diagnose(modules, 5e-4, 0.05).to_mend.empty());
  // Here the infinity is multiplied by zero, and nothing else explains the NaN.
  CHECK(Diagnose({Rounds(4e-4), Overflows(0)}, HUGE_VAL, 0.05).to_mend == Positions{1});
}

TEST_CASE("roundings are blamed until the rest would be within the limit") {
  const std::vector<Observation> modules = {Rounds(0.03), Rounds(0.4), {0.01, 0.5}};
  const Diagnosis found = Diagnose(modules, 0.41, 0.05);
  CHECK(found.verdicts == std::vector{Verdict::kFine, Verdict::kInexact, Verdict::kUnderflows});
  CHECK(found.to_mend == Positions{1, 2});
  CHECK(Diagnose(modules, 0.41, 0.5).to_mend.empty());
  CHECK(Diagnose(std::vector(200, Rounds(0.02)), 0.28, 0.05).to_mend.empty());
  CHECK(SuggestLossScale(3) == 4096);  // 3 x 8192 would pass a quarter of 65,504.
  CHECK(SuggestLossScale(0) == 16777216);
}

}  // namespace
}  // namespace mixprec::test
