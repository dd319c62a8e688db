#include "mixprec/analysis/search.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "testing.h"

namespace mixprec::test {
namespace {

using Rungs = std::vector<std::size_t>;

// Layers, each a unit with three units inside it.
SearchProblem Layers(std::size_t units, std::size_t rungs, std::mt19937& random) {
  SearchProblem problem{Policy()};
  problem.ties.clear();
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

// The least of `measure` over every way to put the units on rungs.
template <typename Measure>
double BruteForce(std::size_t units, std::size_t rungs, Measure measure) {
  double least = HUGE_VAL;
  for (std::size_t code = 0; static_cast<double>(code) < std::pow(rungs, units); ++code) {
    Rungs at;
    for (std::size_t rest = code; at.size() < units; rest /= rungs) at.push_back(rest % rungs);
    least = std::min(least, measure(at));
  }
  return least;
}

FRESH_TEST("where squared errors add up, the search finds what brute force finds") {
  std::mt19937 random(1);
  for (int round = 0; round < 16; ++round) {
    const std::size_t rungs = round % 2 == 0 ? 2 : 3;
    const SearchProblem problem = Layers(rungs == 2 ? 8 : 5, rungs, random);
    std::vector<double> weights(problem.units.size());
    for (double& weight : weights) weight = 1 + static_cast<double>(random() % 100);
    const auto error = [&](const Rungs& at) {
      double sum = 0;
      for (std::size_t i = 0; i < at.size(); ++i)
        sum += at[i] + 1 < rungs ? weights[i] * std::pow(0.05, at[i]) : 0;
      return std::sqrt(sum);
    };
    const double budget = error(Rungs(weights.size())) * (0.3 + 0.03 * round);
    const double cheapest = BruteForce(weights.size(), rungs, [&](const Rungs& at) {
      double cost = 0;
      for (std::size_t i = 0; i < at.size(); ++i) cost += problem.units[i].costs[at[i]];
      return error(at) <= budget ? cost : HUGE_VAL;
    });
    const SearchResult result = Find(problem, error, {budget, 0});
    CHECK(result.meets_budget);
    CHECK(result.cost == cheapest);
  }
}

FRESH_TEST("units that overflow are raised, and no others") {
  std::mt19937 random(2);
  const auto error = [](const Rungs& at) {
    return at[3] == 1 && at[7] == 1 && at[12] == 1 ? 0 : std::nan("");
  };
  const SearchResult result = Find(Layers(24, 2, random), error, {0.1, 0, 40});
  CHECK(std::count(result.rungs.begin(), result.rungs.end(), 1) == 3);
  CHECK(ModuleRules(result.policy).at(0).patterns == Strings{"layers.3", "layers.{0..1}.up"});
}

FRESH_TEST("the search keeps to its limit, and says if nothing meets the budget") {
  std::mt19937 random(3);
  const SearchProblem problem = Layers(12, 2, random);
  const auto error = [](const Rungs& at) {
    return 1 + static_cast<double>(std::count(at.begin(), at.end(), 0));
  };
  std::size_t told = 0;
  const SearchResult cut = Find(problem, error, {6, 0, 5, [&](const SearchResult&) { ++told; }});
  CHECK((cut.passes == 5 && told > 0 && cut.meets_budget));
  const SearchResult hopeless = Find(problem, error, {0.5});
  CHECK((!hopeless.meets_budget && hopeless.error == 1));
  CHECK(ErrorOf(Search(problem, [](const Policy&) { return absl::AbortedError("stop"); }, {1})) ==
        "stop");
  CHECK_HAS(ErrorOf(Search(problem, {}, {-1})), "max_error");
}

SearchUnit Linear(const std::string& name, ProductShape shape, std::vector<double> effects) {
  return {{name},
          {},
          {{shape}},
          0,
          static_cast<double>(shape.inner * shape.columns),
          std::move(effects)};
}

SearchProblem OnChip(const char* chip, const Strings& ladder, const Policy& policy = Policy()) {
  SearchProblem problem{policy, DeviceType::kCuda, {}};
  problem.hardware = Get(FindHardware(chip));
  for (const std::string& name : ladder) problem.ladder.push_back(Get(ParseRung(name)));
  return problem;
}

SearchOptions Bits(double most, std::size_t held_out = 2) {
  SearchOptions options;
  options.max_bits = most;
  options.held_out = held_out;
  return options;
}

// `errors(step)` gives those of the step's batches.
template <typename Errors>
SearchResult Drive(const SearchProblem& problem, const SearchOptions& options,
                   const std::vector<SearchUnit>& units, Errors errors) {
  absl::StatusOr<Tuning> tuning = Tuning::Start(problem, options);
  REQUIRE_OK(tuning.status());
  REQUIRE_OK(tuning->TellScores(units));
  for (SearchStep step; (step = Get(tuning->Ask())).kind != StepKind::kDone;)
    REQUIRE_OK(tuning->TellErrors(errors(step)));
  return Get(tuning->Result());
}

std::vector<double> AsPredicted(const SearchStep& step) {
  return {step.predicted.error, step.predicted.error};
}

FRESH_TEST("within a budget of bits, the solver finds what brute force finds") {
  std::mt19937 random(5);
  const double bits[] = {4.5, 8.25, 16};
  for (int round = 0; round < 12; ++round) {
    std::vector<SearchUnit> units;
    double weights = 0;
    for (std::size_t i = 0; i < 6; ++i) {
      const auto effect = static_cast<double>(1 + random() % 100);
      units.push_back(Linear(std::to_string(i), {8, 64, 32 * (1 + random() % 5)},
                             {effect, effect / static_cast<double>(2 + random() % 20), 0}));
      weights += units.back().weights;
    }
    const double budget = 5 + 0.8 * round;
    const auto effect_within = [&](const Rungs& at) {
      double used = 0;
      double effect = 0;
      for (std::size_t i = 0; i < at.size(); ++i) {
        used += bits[at[i]] * units[i].weights / weights;
        effect += units[i].effects[at[i]];
      }
      return used <= budget + 1e-9 ? effect : HUGE_VAL;
    };
    const SearchResult result =
        Drive(OnChip("B200", {"nvfp4", "mxfp8", "bfloat16"}), Bits(budget), units, AsPredicted);
    CHECK(effect_within(result.rungs) == BruteForce(6, 3, effect_within));
    CHECK((result.meets_budget && result.bits <= budget && result.passes == 1));
  }
}

FRESH_TEST("a product takes as long as its arithmetic or its memory traffic") {
  const auto seconds = [](ProductShape shape) {
    return Drive(OnChip("H100", {"bfloat16", "float32"}), Bits(16), {Linear("a", shape, {1, 0})},
                 AsPredicted)
        .cost;
  };
  // An H100 has 990 TFLOPS and 3.35 TB/s.
  CHECK(std::abs(seconds({4096, 4096, 4096}) / (2 * std::pow(4096, 3) / 990e12) - 1) < 1e-9);
  CHECK(std::abs(seconds({1, 4096, 4096}) / (2 * 4096 * 4098.0 / 3.35e12) - 1) < 1e-9);
}

FRESH_TEST("fused layers move together, and some layers never get a recipe") {
  const Policy pinned = FromJson(R"({"modules": [{"match": "b.k_proj", "recipe": "mxfp6"}]})");
  SearchProblem problem = OnChip("B200", {"nvfp4", "mxfp8", "bfloat16"}, pinned);
  problem.without_recipe = {"head"};
  std::vector<SearchUnit> units;
  for (const char* name : {"a.q_proj", "a.k_proj", "a.o_proj", "b.q_proj", "b.k_proj", "head",
                           "a.experts.0.w1", "a.experts.1.w2", "b.experts.0.w1", "odd"})
    units.push_back(Linear(name, {8, 64, 64}, {1e-6, 1e-7, 0}));
  units[0].effects = units[3].effects = units[6].effects = {1, 0, 0};
  units.back().products[0].shape.columns = 5;
  const auto recipes = [&] {
    const SearchResult result = Drive(problem, Bits(7.4), units, AsPredicted);
    std::string names;
    for (const SearchUnit& unit : units)
      names += Describe(result.policy.ForModule(unit.names[0]).RequestedRecipe().value) + " ";
    return names;
  };
  CHECK(recipes() == "mxfp8 mxfp8 nvfp4 mxfp8 mxfp6 none mxfp8 mxfp8 nvfp4 none ");
  problem.ties = {{"{q,o}_proj", "experts.0"}};
  CHECK_HAS(recipes(), "mxfp8 nvfp4 mxfp8 mxfp8 mxfp6 none mxfp8 ");
  problem.ties = {{"q(_proj)"}};
  CHECK_HAS(ErrorOf(Tuning::Start(problem, Bits(7))), "regular expression");
  CHECK_HAS(ErrorOf(Tuning::Start(OnChip("H100", {"nvfp4", "bfloat16"}), Bits(7))),
            "sm_90 has no float4_e2m1fn");
  CHECK_HAS(ErrorOf(Tuning::Start(OnChip("V100", {"tf32", "ieee"}), Bits(32))),
            "no such algorithm");
}

FRESH_TEST("a budget is met only if the interval on held-out batches is within it") {
  SearchOptions options{0.1};
  options.held_out = 2;
  const auto run = [&](const std::vector<double>& held_out) {
    return Drive(OnChip("H100", {"float16", "bfloat16"}), options, {Linear("a", {8, 8, 8}, {0, 0})},
                 [&](const SearchStep& step) {
                   return step.kind == StepKind::kCheck ? held_out : std::vector{0.05, 0.06, 0.07};
                 });
  };
  // From scipy.stats.t.interval(0.95, 4, 0.06, std([0.05, 0.06, 0.07, 0.055, 0.065]) / sqrt(2)).
  const SearchResult steady = run({0.055, 0.065});
  CHECK(std::abs(steady.interval.value_or(std::pair(0, 0)).second - 0.07552) < 1e-5);
  CHECK(steady.meets_budget);
  const SearchResult spread = run({0.05, 0.11});
  CHECK((spread.error < 0.1 && !spread.meets_budget));
  CHECK_HAS(ToJson(spread.policy), "not shown to be met");
}

FRESH_TEST("measurements correct a prediction that is far off, however many units there are") {
  for (const std::size_t count : {30U, 300U}) {
    std::vector<SearchUnit> units;
    units.reserve(count);
    for (std::size_t i = 0; i < count; ++i)
      units.push_back(Linear(std::to_string(i), {64, 64, 64}, {1 / static_cast<double>(i + 1), 0}));
    for (const Metric metric : {Metric::kRelative, Metric::kOther}) {
      const SearchOptions options{3, 0, 200, {}, {}, metric, 1};
      const SearchResult result = Drive(
          OnChip("H100", {"bfloat16", "float32"}), options, units, [&](const SearchStep& step) {
            double sum = 0;
            for (const SearchUnit& unit : units) {
              const DType dtype =
                  step.policy.ForModule(unit.names[0]).AutocastDType(DeviceType::kCuda).value;
              sum += dtype == DType::kFloat32 ? 0 : unit.effects[0];
            }
            return std::vector{1 + 3 * sum * sum};
          });
      CHECK((result.meets_budget && result.passes <= 10 && result.error > 2.5));
    }
  }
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
  // Half of these are too many for one pattern.
  for (int i = 0; i < 900; ++i) names.push_back("experts." + std::to_string(100000000 + i));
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

}  // namespace
}  // namespace mixprec::test
