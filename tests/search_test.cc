#include "mixprec/analysis/search.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "mixprec/analysis/audit.h"
#include "testing.h"

namespace mixprec::test {
namespace {

using Rungs = std::vector<std::size_t>;

// Layers, each a unit with three units inside it.
SearchProblem Layers(std::size_t units, std::size_t rungs, std::mt19937& random) {
  SearchProblem problem{Policy()};
  if (rungs == 3) problem.ladder = {Get(ParseRung("mxfp8")), {DType::kBFloat16}, {DType::kFloat32}};
  for (std::size_t i = 0; i < units; ++i) {
    const char* parts[] = {"", ".q", ".k", ".up"};
    const double size = 1 + static_cast<double>(random() % 8);
    std::vector<double> costs = {size, 2 * size, 9 * size};
    costs.resize(rungs);
    problem.units.push_back({{fmt::format("net.layers.{}{}", i / 4, parts[i % 4])}, costs});
  }
  return problem;
}

// As a runtime would learn them: from the policy alone.
Rungs RungsIn(const Policy& policy, const SearchProblem& problem) {
  Rungs rungs;
  for (const SearchUnit& unit : problem.units) {
    const Policy own = policy.ForModule(unit.names[0]);
    const std::size_t top = problem.ladder.size() - 1;
    const std::size_t narrow = own.RequestedRecipe().value.empty() ? top - 1 : 0;
    rungs.push_back(own.AutocastDType(DeviceType::kCuda).value == DType::kFloat32 ? top : narrow);
  }
  return rungs;
}

template <typename Error>
SearchResult Find(const SearchProblem& problem, Error error, const SearchOptions& options) {
  SearchResult result = Get(Search(
      problem, [&](const Policy& policy) { return error(RungsIn(policy, problem)); }, options));
  CHECK(RungsIn(FromJson(ToJson(result.policy)), problem) == result.rungs);
  return result;
}

FRESH_TEST("on small problems the search finds what brute force finds") {
  std::mt19937 random(1);
  for (int round = 0; round < 16; ++round) {
    const std::size_t rungs = round % 2 == 0 ? 2 : 3;
    const SearchProblem problem = Layers(rungs == 2 ? 8 : 5, rungs, random);
    std::vector<double> weights(problem.units.size());
    for (double& weight : weights) weight = 1 + static_cast<double>(random() % 100);
    const auto error = [&](const Rungs& at) {
      double sum = 0;
      for (std::size_t i = 0; i < at.size(); ++i) sum += weights[i] * std::pow(0.05, at[i]);
      return std::sqrt(sum);
    };
    const double budget = error(Rungs(weights.size())) * (0.3 + 0.03 * round);
    double cheapest = HUGE_VAL;
    for (std::size_t code = 0; static_cast<double>(code) < std::pow(rungs, weights.size());
         ++code) {
      Rungs at;
      double cost = 0;
      for (std::size_t rest = code; at.size() < weights.size(); rest /= rungs) {
        cost += problem.units[at.size()].costs[rest % rungs];
        at.push_back(rest % rungs);
      }
      if (error(at) <= budget) cheapest = std::min(cheapest, cost);
    }
    const SearchResult result = Find(problem, error, {budget, 0});
    CHECK(result.meets_budget);
    CHECK(result.cost == cheapest);
  }
}

FRESH_TEST("overflows are found in few passes with hints, and also with wrong ones or none") {
  std::mt19937 random(2);
  const auto error = [](const Rungs& at) {
    return at[3] == 1 && at[7] == 1 && at[12] == 1 ? 0 : std::nan("");
  };
  for (const Rungs& hints : {Rungs{1, 3, 7, 9, 12}, Rungs{3, 4}, Rungs{}}) {
    SearchProblem problem = Layers(24, 2, random);
    for (const std::size_t unit : hints) problem.units[unit].is_suspect = true;
    const SearchResult result = Find(problem, error, {0.1, 0, 40});
    CHECK(std::count(result.rungs.begin(), result.rungs.end(), 1) == 3);
    CHECK(result.passes <= (hints.size() == 5 ? 7 : 40));
    CHECK(ModuleRules(result.policy).at(0).patterns == Strings{"layers.3", "layers.{0..1}.up"});
  }
}

FRESH_TEST("the search keeps to its limit, and says if nothing meets the budget") {
  std::mt19937 random(3);
  const SearchProblem problem = Layers(12, 2, random);
  const auto error = [](const Rungs& at) {
    return 1 + static_cast<double>(std::count(at.begin(), at.end(), 0));
  };
  std::size_t told = 0;
  const SearchResult cut = Find(problem, error, {6, 0, 5, [&](const SearchResult&) { ++told; }});
  CHECK((cut.passes == 5 && told == 5 && cut.meets_budget));
  const SearchResult hopeless = Find(problem, error, {0.5});
  CHECK((!hopeless.meets_budget && hopeless.error == 1));
  CHECK(ErrorOf(Search(problem, [](const Policy&) { return absl::AbortedError("stop"); }, {1})) ==
        "stop");
  CHECK_HAS(ErrorOf(Search(problem, {}, {-1})), "max_error");
}

FRESH_TEST("folded patterns match just the chosen modules") {
  Strings names;
  for (const char* stack : {"encoder", "decoder", "model.encoder"}) {
    for (const char* layer : {"0", "1", "2", "10", "007"}) {
      for (const char* part : {"wi", "wo", "a b(1)"})
        names.push_back(fmt::format("{}.{}.{}", stack, layer, part));
    }
  }
  std::mt19937 random(4);
  for (unsigned round = 0; round < 12; ++round) {
    Strings chosen;
    std::copy_if(names.begin(), names.end(), std::back_inserter(chosen),
                 [&](const std::string&) { return random() % 12 <= round; });
    Policy policy;
    REQUIRE_OK(AddModuleRule(policy, {FoldIntoPatterns(chosen, names), DType::kFloat32}));
    for (const std::string& name : names)
      CHECK(MatchModule(policy, name).empty() ==
            (std::count(chosen.begin(), chosen.end(), name) == 0));
  }
  CHECK(FoldIntoPatterns({"a.0.wo", "a.1.wo"}, {"a.0.wo", "a.1.wo", "a.1.wi"}) == Strings{"wo"});
}

TEST_CASE("any names can be written exactly") {
  Strings names = {"c++",   "cpp", "c",     "1-2",   "3-4",      "5-6", "-1",   "a*",    "ab",
                   "{a,b}", "a b", "a_b",   "a",     "re:x",     "+a",  "a\nb", "\\x41", "A",
                   "007",   "7",   "(aux)", "größe", "a\u200bb", "a$",  "q\"",  " a"};
  for (int i = 0; i < 2048; ++i) names.push_back("experts." + std::to_string(i));
  for (const std::size_t parity : {0U, 1U}) {
    Strings chosen;
    for (std::size_t i = parity; i < names.size(); i += 2) chosen.push_back(names[i]);
    Policy written;
    Policy policy;
    REQUIRE_OK(AddModuleRule(written, {FoldIntoPatterns(chosen, names), DType::kFloat32}));
    REQUIRE_OK(ApplyJson(policy, ToJson(written)));
    Strings matched;
    std::copy_if(names.begin(), names.end(), std::back_inserter(matched),
                 [&](const std::string& name) { return !MatchModule(policy, name).empty(); });
    CHECK(matched == chosen);
  }
}

Observation Rounds(double effect) { return {effect * effect}; }

Observation Overflows(double effect) { return {0, 0, effect}; }

TEST_CASE("an overflow counts only if it reaches an output that is wrong") {
  Observation receiver = Rounds(3e-4);
  receiver.receives_from = {1, 2};
  const std::vector<Observation> modules = {Rounds(4e-4), Overflows(0), Overflows(0.3), receiver};
  const Diagnosis broken = Diagnose(modules, HUGE_VAL, 0.05);
  CHECK(broken.suspects == Rungs{2, 0, 3});
  CHECK(broken.to_mend == Rungs{2});
  CHECK(broken.receivers == std::vector<Rungs>{{}, {}, {3}, {}});
  CHECK(broken.verdicts[3] == Verdict::kVictim);
  CHECK(std::abs(broken.shares[0] - 16.0 / 25) < 1e-12);
  CHECK(Diagnose(modules, 5e-4, 0.05).to_mend.empty());
  // Here the infinity is multiplied by zero, and nothing else explains the NaN.
  CHECK(Diagnose({Rounds(4e-4), Overflows(0)}, HUGE_VAL, 0.05).to_mend == Rungs{1});
}

TEST_CASE("roundings are blamed until the rest would be within the limit") {
  const std::vector<Observation> modules = {Rounds(0.03), Rounds(0.4), {0.01, 0.5}};
  const Diagnosis found = Diagnose(modules, 0.41, 0.05);
  CHECK(found.verdicts == std::vector{Verdict::kFine, Verdict::kInexact, Verdict::kUnderflows});
  CHECK(found.to_mend == Rungs{1, 2});
  CHECK(Diagnose(modules, 0.41, 0.5).to_mend.empty());
  CHECK(Diagnose(std::vector(200, Rounds(0.02)), 0.28, 0.05).to_mend.empty());
  CHECK(SuggestLossScale(3) == 4096);  // 3 x 8192 would pass a quarter of 65,504.
  CHECK(SuggestLossScale(0) == 16777216);
}

}  // namespace
}  // namespace mixprec::test
