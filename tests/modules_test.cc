// Rules by module: patterns, what the rules come to, and handles.
#include <fnmatch.h>

#include <random>
#include <thread>

#include "mixprec/c_api.h"
#include "mixprec/resolve.h"
#include "testing.h"

namespace mixprec::test {
namespace {

bool Matches(const std::string& pattern, const std::string& path) {
  // Through the index too, which must agree with the matcher alone.
  Policy policy;
  REQUIRE_OK(AddModuleRule(policy, {{pattern}, DType::kFloat32}));
  const bool matches = Get(PatternMatches(pattern, path));
  REQUIRE(MatchModule(policy, path).size() == (matches ? 1U : 0U));
  return matches;
}

TEST_CASE("patterns from public bug reports") {
  const std::vector<TsvRow> rows = ReadTsv("module_patterns.tsv");
  REQUIRE(rows.size() == 57);
  for (TsvRow row : rows) {
    INFO(row["line"]);
    CHECK(Matches(row["pattern"], row["path"]) == (row["matches"] == "true"));
  }
}

TEST_CASE("wrappers, separators, choices and ranges") {
  CHECK(NormalizeModulePath("/module._orig_mod/a..layers[3]._fsdp_wrapped_module.module") ==
        "a.layers.3.module");
  for (const char* pair :
       {"^a.layers[3] module.a._checkpoint_wrapped_module.layers.3.fc", "^module.fc fc",
        "module.fc module.fc", "module.fc a.module.fc", "{a.b,c}.d a.b.d", "gate{,_proj} gate_proj",
        "l{08..10} l09", "{0..18446744073709551615} 123456789012", "a.**.b a.b", "** .",
        "{a,{b,c}x} cx", "{a/b,c} a.b"}) {
    const Strings parts = Split(pair, ' ');
    INFO(pair);
    CHECK(Matches(parts[0], parts[1]));
  }
  for (const char* pair :
       {"module.fc head.fc", "^fc a.module.fc", "module fc", "{0..3} 01", "{0..3} 10",
        "l{08..10} l9", "a.* a", "a*b a.b", "{1..9} 99999999999999999999999", "mlp MLP"}) {
    const Strings parts = Split(pair, ' ');
    INFO(pair);
    CHECK_FALSE(Matches(parts[0], parts[1]));
  }
  // A matcher that backtracks would never finish this.
  std::string stars;
  std::string segments;
  for (int i = 0; i < 60; ++i) {
    stars += "**.*a*{a,a}*.";
    segments += "aaaaaaaaaa.aaaaaaaaaa.";
  }
  CHECK_FALSE(Matches(stars + "b*", segments));
}

// Expands every brace, and tries every run of segments.
bool NaivelyMatches(const Strings& pattern, std::size_t p, const Strings& path, std::size_t s) {
  if (p == pattern.size()) return true;
  if (pattern[p] == "**") {
    return NaivelyMatches(pattern, p + 1, path, s) ||
           (s < path.size() && NaivelyMatches(pattern, p, path, s + 1));
  }
  static const std::map<std::string, std::string> kExpansions = {
      {"{a,ab}", "a ab"},
      {"{1..10}", "1 2 3 4 5 6 7 8 9 10"},
      {"a{0..1}*", "a0* a1*"},
      {"{*b,0}", "*b 0"}};
  const auto expansion = kExpansions.find(pattern[p]);
  const auto globs = Split(expansion != kExpansions.end() ? expansion->second : pattern[p], ' ');
  return s < path.size() && std::any_of(globs.begin(), globs.end(), [&](const std::string& glob) {
           return fnmatch(glob.c_str(), path[s].c_str(), 0) == 0 &&
                  NaivelyMatches(pattern, p + 1, path, s + 1);
         });
}

TEST_CASE("the matcher and its index equal a naive one") {
  std::mt19937 random(8);
  const auto some = [&](const std::string& words, std::size_t least, std::size_t most) {
    const Strings choices = Split(words, ' ');
    Strings picked(least + random() % (most - least + 1));
    for (std::string& word : picked) word = choices[random() % choices.size()];
    return picked;
  };
  Policy policy;
  std::vector<Strings> patterns;
  for (int i = 0; i < 300; ++i) {
    Strings& pattern =
        patterns.emplace_back(some("a b ab 1 10 * ** a* *b* {a,ab} {1..10} a{0..1}* {*b,0}", 1, 4));
    const bool at_root = random() % 2 == 0;
    REQUIRE_OK(AddModuleRule(
        policy,
        {{fmt::format("{}{}", at_root ? "^" : "", fmt::join(pattern, "."))}, DType::kFloat32}));
    if (!at_root) pattern.insert(pattern.begin(), "**");
  }
  std::size_t found = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const Strings path = some("a b ab ba 0 1 10 11 01 a1 a10", 0, 6);
    std::vector<std::size_t> expected;
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      if (NaivelyMatches(patterns[i], 0, path, 0)) expected.push_back(i);
    }
    std::vector<std::size_t> rules;
    for (const ModuleMatch match : MatchModule(policy, fmt::format("{}", fmt::join(path, "/"))))
      rules.push_back(match.rule);
    REQUIRE(rules == expected);
    found += rules.size();
  }
  CHECK(found > 3000);
  CHECK(found < 30000);
}

FRESH_TEST("a bad rule says what to write, and changes nothing") {
  const std::pair<const char*, const char*> cases[] = {
      {R"("match": "", "dtype": "half")", "write a name such as lm_head"},
      {R"("match": "^_orig_mod.", "dtype": "half")", "it names no module"},
      {R"("match": [], "dtype": "half")", R"(a rule needs "match")"},
      {R"("dtype": "half")", R"(a rule needs "match")"},
      {R"("match": "layers.{0..3", "dtype": "half")", "unbalanced; add a }"},
      {R"("match": "a}", "dtype": "half")", "unbalanced; add a {"},
      {R"("match": "{3..1}", "dtype": "half")", "the lowest number and then the highest"},
      {R"("match": "{0-3}", "dtype": "half")", "write {0..3}"},
      {R"("match": "layers[0-3]", "dtype": "half")", "write layers.{0..3}"},
      {R"("match": "a, b", "dtype": "half")", "write a list of patterns"},
      {R"("match": "a**", "dtype": "half")", "** must be a whole segment"},
      {R"("match": "re:.*mlp\\.gate$", "dtype": "half")", R"(write "mlp.gate")"},
      {R"x("match": "layers\\.\\d+\\.(q|k)_proj", "dtype": "half")x",
       R"(write "layers.*.{q,k}_proj")"},
      {R"("match": "q_proj|k_proj", "dtype": "half")", R"(write "{q_proj,k_proj}")"},
      {R"x("match": "(?!vision)", "dtype": "half")x", "write whole names"},
      {R"("match": "a")", "this rule sets nothing"},
      {R"("match": "a", "fp32_precision": "none", "autocast": {})", "this rule sets nothing"},
      {R"("match": "a", "dtype": "int8")", "expected one of: float32, float16, bfloat16"},
      {R"("match": "a", "legacy": {})", R"(unknown key "legacy")"},
      {R"("macth": "a", "dtype": "half")", R"(did you mean "match"?)"},
  };
  for (const auto& [rule, message] : cases) {
    Policy policy;
    CHECK_HAS(
        ErrorOf(ApplyJson(
            policy,
            fmt::format(R"({{"modules": [{{"match": "ok", "dtype": "half"}}, {{{}}}]}})", rule))),
        message);
    CHECK(ModuleRules(policy).empty());
  }
  Policy policy;
  CHECK_HAS(ErrorOf(ApplyJson(policy, R"({"modules": {"lm_head": "float32"}})")),
            "expected a list of rules");
  With("autocast.cuda.ops.lm_head=fp32");
  CHECK_HAS(warnings.at(0), R"(goes under "modules")");
}

constexpr const char* kLayered = R"({
  "fp32_precision": {"cuda.matmul": "tf32"},
  "autocast.cuda": {"dtype": "bfloat16", "ops": {"mm": "float16", "mm.other": "banned", "bmm": "fp32", "bmm.default": "float16"}},
  "modules": [
    {"match": "layers.0.mlp.up", "fp32_precision": "bf16x3"},
    {"match": "layers.{0..1}", "dtype": "float16"},
    {"match": ["head", "mlp.gate"], "dtype": "float32"},
    {"match": "attn", "dtype": "float32", "fp32_precision": "tf32", "autocast.cuda.ops.exp": "bfloat16"},
    {"match": "^layers.0", "fp32_precision.cuda": "bf16x6"}],
  "hardware": {"sm_70": {"autocast.cuda.dtype": "float16", "modules": [{"match": "head", "dtype": "float16"}]},
               "sm_80": {"fp32_precision.cuda.matmul": "bf16x9"}}})";

std::string Summary(const Policy& policy) {
  return fmt::format("{} {} {}", Name(policy.AutocastDType(DeviceType::kCuda).value),
                     Name(policy.Fp32Precision(Backend::kCuda, Op::kMatmul)),
                     Name(policy.Rule(DeviceType::kCuda, "mm").value));
}

FRESH_TEST("the later rule wins setting by setting, and each answer names its rule") {
  const Policy policy = FromJson(kLayered);
  CHECK(Summary(policy.ForModule("embed")) == "bfloat16 tf32 float16");
  CHECK(Summary(policy.ForModule("layers.1.mlp.up")) == "float16 tf32 lower_precision_fp");
  CHECK(Summary(policy.ForModule("layers.0.mlp.up")) == "float16 bf16x6 lower_precision_fp");
  CHECK(Summary(policy.ForModule("layers.1.mlp.gate")) == "float32 ieee lower_precision_fp");
  CHECK(Summary(policy.ForModule("layers.1.attn.q")) == "float32 tf32 lower_precision_fp");
  CHECK(Summary(policy.ForModule("head").ForHardware("sm_70")) ==
        "float16 ieee lower_precision_fp");
  CHECK(Summary(policy.ForModule("head").ForHardware("sm_80")) ==
        "float32 ieee lower_precision_fp");
  CHECK(Summary(policy.ForModule("embed").ForHardware("sm_80")) == "bfloat16 bf16x9 float16");

  const Policy gate = policy.ForModule("layers.1.mlp.gate");
  CHECK(Describe(gate.Resolve(kCudaMatmul).source) == "file p.json, module rule 2 (mlp.gate)");
  CHECK(gate.AutocastDType(DeviceType::kCpu).value == DType::kFloat32);
  CHECK_FALSE(gate.AutocastEnabled(DeviceType::kCuda).value);
  CHECK(gate.Rule(DeviceType::kCuda, "mm.other").value == CastPolicy::kBanned);
  CHECK(gate.Rule(DeviceType::kCuda, "bmm").value == CastPolicy::kFp32);
  CHECK(policy.ForModule("attn").Rule(DeviceType::kCuda, "exp").value == DType::kBFloat16);
  CHECK(Get(Resolve(policy, {}, {"layers.1.mlp.gate"}))[0].deciding == std::vector<std::size_t>{2});

  const Policy later = FromJson(R"({"modules": [{"match": "head", "dtype": "bfloat16"}]})", policy);
  CHECK(Summary(later.ForModule("head")) == "bfloat16 ieee lower_precision_fp");
  CHECK(Summary(later.ForHardware("sm_70").ForModule("head")) == "float16 ieee lower_precision_fp");
}

FRESH_TEST("module rules are written back, and hashed in their order") {
  const Policy policy = FromJson(kLayered);
  CHECK(ToJson(FromJson(ToJson(policy))) == ToJson(policy));
  const auto hash = [](const char* rules) {
    return FromJson(fmt::format(R"({{"modules": [{}]}})", rules)).Fingerprint();
  };
  CHECK(hash(R"({"match": ["a/b", "c[1]"], "dtype": "half"})") ==
        hash(R"({"match": ["c.1", "a.b"], "DTYPE": "float16"})"));
  CHECK(hash(R"({"match": "a", "fp32_precision": "ieee"})") != hash(""));
  CHECK(hash(R"({"match": "a", "dtype": "half"}, {"match": "b", "dtype": "bf16"})") !=
        hash(R"({"match": "b", "dtype": "bf16"}, {"match": "a", "dtype": "half"})"));
  std::string many = R"({"match": "first", "dtype": "half"})";
  for (int i = 0; i < 3000; ++i)
    many += fmt::format(R"(, {{"match": "layers.{}", "dtype": "half"}})", i);
  CHECK(hash(many.c_str()) != hash(""));
}

std::string FastSummary() {
  const AutocastRegion on(DeviceType::kCuda);
  return fmt::format("{} {} {}", Name(CurrentAutocast(DeviceType::kCuda).dtype), Ask(kCudaMatmul),
                     Name(CurrentRule(DeviceType::kCuda, *GetOpHandle("mm"))));
}

FRESH_TEST("a module replaces open regions, and yields to overrides and to its own regions") {
  const ModuleHandle gate("layers.1.mlp.gate");
  const ModuleHandle up("layers.1.mlp.up");
  {
    const ScopedModule early(gate);
    CHECK(FastSummary() == "float16 ieee lower_precision_fp");
  }
  REQUIRE_OK(SetProcessPolicy(FromJson(kLayered)));
  const AutocastRegion outer(DeviceType::kCuda, DType::kBFloat16);
  const ScopedModule in_gate(gate);
  CHECK(FastSummary() == "float32 ieee lower_precision_fp");
  CHECK(CurrentAutocast(DeviceType::kCuda).enabled);
  CHECK_FALSE(CurrentAutocast(DeviceType::kCpu).enabled);
  SetAll("cuda.matmul.allow_fp16_accumulation=1");
  CHECK_FALSE(Allows(Accumulation::kFp16Accumulation));
  {
    const ScopedModule without_rules(ModuleHandle("embed"));
    CHECK(Allows(Accumulation::kFp16Accumulation));
    CHECK(FastSummary() == "bfloat16 tf32 float16");
  }
  const AutocastRegion own(DeviceType::kCuda, DType::kBFloat16);
  CHECK(FastSummary() == "bfloat16 ieee lower_precision_fp");
  const ScopedOverride scope(With("cuda=bf16x3 autocast.cuda.dtype=float32"));
  const ScopedModule in_up(up);
  CHECK(FastSummary() == "float32 bf16x3 lower_precision_fp");

  std::string on_worker;
  std::thread([&, capture = CurrentPolicy()] {
    const ScopedPolicy same(capture);
    const ScopedModule in_layer(ModuleHandle("layers.0"));
    on_worker = FastSummary();
  }).join();
  CHECK(on_worker == "float32 bf16x3 lower_precision_fp");
}

FRESH_TEST("C has module rules and handles") {
  mixprec_policy* policy = nullptr;
  mixprec_policy* head = nullptr;
  mixprec_module* module = nullptr;
  mixprec_scope scope = 0;
  mixprec_precision value = 0;
  char* source = nullptr;
  std::size_t rules[2] = {};
  std::size_t count = 0;
  REQUIRE_OK(SetProcessPolicy(FromJson(kLayered)));
  REQUIRE(mixprec_process_policy(&policy) == MIXPREC_OK);
  REQUIRE(mixprec_policy_module_rules(policy, "layers.0.mlp.up", rules, 2, &count) == MIXPREC_OK);
  CHECK(std::vector{rules[0], rules[1], count} == std::vector<std::size_t>{0, 1, 3});
  REQUIRE(mixprec_policy_for_module(policy, "head", &head) == MIXPREC_OK);
  REQUIRE(mixprec_policy_resolve(head, MIXPREC_BACKEND_CUDA, MIXPREC_OP_MATMUL, &value, &source) ==
          MIXPREC_OK);
  CHECK_HAS(source, "module rule 2 (head)");
  REQUIRE(mixprec_module_create("head", &module) == MIXPREC_OK);
  REQUIRE(mixprec_enter_module(module, &scope) == MIXPREC_OK);
  mixprec_module_destroy(module);
  CHECK(Ask(kCudaMatmul) == "ieee");
  REQUIRE(mixprec_leave(scope) == MIXPREC_OK);
  CHECK(Ask(kCudaMatmul) == "tf32");
  CHECK(mixprec_enter_module(nullptr, &scope) == MIXPREC_INVALID_ARGUMENT);
  CHECK(mixprec_policy_module_rules(policy, "head", nullptr, 1, &count) ==
        MIXPREC_INVALID_ARGUMENT);
  mixprec_string_free(source);
  mixprec_policy_destroy(head);
  mixprec_policy_destroy(policy);
}

}  // namespace

}  // namespace mixprec::test
