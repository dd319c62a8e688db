// Seeded properties over random policies.
#include <optional>
#include <tuple>

#include "mixprec/analysis/diff.h"
#include "random_policies.h"

namespace mixprec::test {
namespace {

#ifdef MIXPREC_SANITIZED
constexpr int kPolicies = 150;  // Sanitizers make each one twenty times slower.
#else
constexpr int kPolicies = 3000;
#endif

const char* const kChips[] = {"sm_80", "gfx942", "tpu_v4"};
const char* const kProbedOps[] = {"mm",     "mm.other",    "mm.out", "softmax.int", "softmax.other",
                                  "my::op", "my::op.other"};

// Every kernel answer as one string, from any way of asking.
template <typename AskNode, typename AskFlag, typename AskState, typename AskRule>
std::string Collect(AskNode node_of, AskFlag flag_of, AskState state_of, AskRule rule_of) {
  std::string text;
  for (const Node node : AllNodes()) {
    if (node.backend <= Backend::kXla) text += Name(node_of(node)) + std::string(" ");
  }
  for (const AccumulationInfo& flag : kAccumulations) text += flag_of(flag.id) ? "y" : "n";
  for (const DeviceType device : {DeviceType::kCpu, DeviceType::kCuda, DeviceType::kXla}) {
    text +=
        (state_of(device).enabled ? " on " : " off ") + std::string(Name(state_of(device).dtype));
    for (const char* op : kProbedOps) text += " " + std::string(Name(rule_of(device, op)));
  }
  return text + "\n";
}

std::string PolicyAnswers(const Policy& policy, const char* chip) {
  const Policy view = chip != nullptr ? policy.ForHardware(chip) : policy;
  const Hardware hardware = *FindHardware(chip != nullptr ? chip : "host");
  return Collect(
      [&](Node n) {
        return chip != nullptr ? EffectivePrecision(policy, hardware, n).value
                               : policy.Fp32Precision(n.backend, n.op);
      },
      [&](Accumulation flag) { return view.Allows(flag).value; },
      [&](DeviceType device) { return view.AutocastStateOf(device); },
      [&](DeviceType device, const char* op) { return view.Rule(device, op).value; });
}

std::string AllAnswers(const Policy& policy) {
  std::string text = PolicyAnswers(policy, nullptr);
  for (const char* chip : kChips) text += PolicyAnswers(policy, chip);
  return text;
}

// The same through the fast queries.
std::string FastAnswers() {
  const auto rule = [](const auto& state_of, const auto& ask) {
    return [=](DeviceType device, const char* op) {
      std::optional<AutocastRegion> on;
      if (!state_of(device).enabled) on.emplace(device);
      return ask(device, *GetOpHandle(op));
    };
  };
  std::string text = Collect([](Node n) { return Fp32Precision(n.backend, n.op); }, Allows,
                             CurrentAutocast, rule(&CurrentAutocast, &CurrentRule));
  for (const char* name : kChips) {
    const BoundHardware chip = *BindHardware(name);
    const auto state_of = [&](DeviceType device) { return chip.CurrentAutocast(device); };
    text += Collect([&](Node n) { return chip.Fp32Precision(n.backend, n.op); },
                    [&](Accumulation flag) { return chip.Allows(flag); }, state_of,
                    rule(state_of, [&](DeviceType device, OpHandle op) {
                      return chip.CurrentRule(device, op);
                    }));
  }
  return text;
}

std::string LegacyAnswers(const Policy& policy) {
  std::string text;
  for (const LegacyFlagInfo& flag : kLegacyFlags)
    text += ReadLegacy(policy, flag.id).value_or("error");
  return text;
}

FRESH_TEST("writing then reading keeps every answer, now and after further settings") {
  Generator random(1);
  for (int trial = 0; trial < 150; ++trial) {
    Policy original = random.Next(12);
    INFO(ToJson(original));
    Policy reloaded = FromJson(ToJson(original));
    for (int step = 0; step < 3; ++step) {
      REQUIRE(AllAnswers(reloaded) == AllAnswers(original));
      REQUIRE(LegacyAnswers(reloaded) == LegacyAnswers(original));
      REQUIRE(reloaded.Fingerprint() == original.Fingerprint());
      const auto [key, value] = random.Setting(true);
      REQUIRE(ApplySetting(original, key, value).ok() == ApplySetting(reloaded, key, value).ok());
    }
  }
}

void Nest(Generator& random, int depth) {
  const std::string answers = FastAnswers();
  const std::string stored = ToJson(CurrentPolicy());
  REQUIRE(answers == AllAnswers(CurrentPolicy()));
  const Policy unshared = FromJson(stored);
  REQUIRE(CurrentPolicy().Fingerprint() == unshared.Fingerprint());
  REQUIRE(Float32MatmulPrecision().value_or("error") ==
          ReadLegacy(unshared, LegacyFlag::kFloat32MatmulPrecision).value_or("error"));
  if (depth == 0) return;
  const auto inside = [&](const auto& /*scope*/) { Nest(random, depth - 1); };
  switch (random.Below(9)) {
    case 0:
      inside(ScopedPolicy(random.NextWithRules(4)));
      break;
    case 1:
      inside(NoAutocastRegion());
      break;
    case 2:
      inside(
          AutocastRegion(DeviceType::kCuda, random.Below(2) == 0 ? DType::kNone : DType::kFloat32));
      break;
    case 3:
      inside(XlaAutocastRegion(*FindHardware("sm_80")));
      break;
    case 4:
    case 5:
      inside(ScopedModule(ModuleHandle(random.OneOf("a b a.b c"))));
      break;
    default:
      inside(ScopedOverride(random.Next(4)));
  }
  REQUIRE(FastAnswers() == answers);
  REQUIRE(ToJson(CurrentPolicy()) == stored);
}

FRESH_TEST(
    "in any nest of scopes the fast queries equal the capture, and leaving restores exactly") {
  Generator random(2);
  for (int trial = 0; trial < 100; ++trial) {
    REQUIRE_OK(SetProcessPolicy(random.NextWithRules(8)));
    Nest(random, 5);
  }
}

// What an XLA region on a GPU does, also where cuda's settings change around it.
std::string InXlaRegions(const Policy& policy) {
  static const Hardware kGpu = *FindHardware("sm_90");
  static const Policy kAround[] = {
      Policy(),
      With(
          "autocast.cuda.dtype=float32 autocast.cuda.ops.mm=banned autocast.cuda.ops.mm.out=banned "
          "autocast.cuda.ops.softmax=banned autocast.cuda.ops.my::op=banned")};
  const ScopedPolicy whole(policy);
  std::string text;
  for (const Policy& around : kAround) {
    const ScopedOverride scope(around);
    const XlaAutocastRegion region(kGpu);
    text += Name(CurrentAutocast(DeviceType::kXla).dtype);
    for (const char* op : kProbedOps) text += Name(CurrentRule(DeviceType::kXla, *GetOpHandle(op)));
  }
  return text;
}

FRESH_TEST(
    "fingerprints are equal exactly when the kernel answers are, and when diff finds nothing") {
  Generator random(3, false);
  std::map<std::string, std::uint64_t> by_answers;
  std::map<std::uint64_t, std::pair<std::string, Policy>> by_fingerprint;
  Policy previous;
  for (int trial = 0; trial < kPolicies; ++trial) {
    const Policy policy = random.Next(3);
    INFO(ToJson(policy));
    // Sections count as they are written, before any chip's fallbacks.
    std::string answers = PolicyAnswers(policy, nullptr) + InXlaRegions(policy);
    for (const char* chip : kChips) {
      answers +=
          PolicyAnswers(policy.ForHardware(chip), nullptr) + InXlaRegions(policy.ForHardware(chip));
    }
    const std::uint64_t fingerprint = policy.Fingerprint();
    REQUIRE(by_answers.emplace(answers, fingerprint).first->second == fingerprint);
    const auto& [same_answers, same] =
        by_fingerprint.try_emplace(fingerprint, answers, policy).first->second;
    REQUIRE(same_answers == answers);
    if (trial % 30 == 0) {
      REQUIRE(Diff(policy, same).empty());
      REQUIRE(Diff(policy, previous).empty() == (previous.Fingerprint() == fingerprint));
    }
    previous = policy;
  }
  CHECK(by_answers.size() > kPolicies / 6);
  CHECK(by_answers.size() < 2000);
}

FRESH_TEST("equal fingerprints mean equal behaviour for declared names too") {
  Generator random(6);
  std::map<std::uint64_t, std::string> by_fingerprint;
  for (int trial = 0; trial < 300; ++trial) {
    const Policy policy = FromJson(
        fmt::format(R"({{"declare": {{"devices": {{"some": {{"dtype": "{}", "ops_like": "{}"}}}},
            "backends": {{"some": {{"accepts": ["{}"]}}}}, "hardware": {{"some": {{"base": "{}"}}}}}},
            "autocast.some.enabled": {}, "fp32_precision": "tf32"}})",
                    random.OneOf("half bf16"), random.OneOf("cpu cuda"), random.OneOf("tf32 bf16"),
                    random.OneOf("sm_70 sm_80"), random.OneOf("true false")));
    const auto device = Get(ParseDeviceType("some"));
    const auto backend = Get(ParseNode("some")).backend;
    const std::string behaviour = fmt::format(
        "{} {} {} {} {}", policy.AutocastEnabled(device).value,
        Name(policy.AutocastDType(device).value), Name(policy.Rule(device, "exp").value),
        Name(policy.Fp32Precision(backend, Op::kConv)),
        Name(EffectivePrecision(policy, Get(FindHardware(policy, "some")), kCudaConv).value));
    REQUIRE(by_fingerprint.emplace(policy.Fingerprint(), behaviour).first->second == behaviour);
  }
  CHECK(by_fingerprint.size() == 32);
}

FRESH_TEST("a copy of a policy never sees later changes to the original") {
  Generator random(7);
  Policy policy;
  std::vector<std::tuple<Policy, std::string, std::uint64_t>> copies;
  for (int step = 0; step < 300; ++step) {
    const auto [key, value] = random.Setting(true);
    ApplySetting(policy, key, value).IgnoreError();
    policy.SetRule(DeviceType::kCpu, "my::op" + std::to_string(random.Below(50)), CastPolicy::kFp32)
        .IgnoreError();
    REQUIRE(policy.Fingerprint() == FromJson(ToJson(policy)).Fingerprint());
    if (step % 3 == 0) copies.emplace_back(policy, ToJson(policy), policy.Fingerprint());
  }
  for (const auto& [copy, json, fingerprint] : copies)
    REQUIRE((ToJson(copy) == json && copy.Fingerprint() == fingerprint));
}

FRESH_TEST("a module's handle, ForModule and its written file agree on every chip") {
  Generator random(9);
  for (int trial = 0; trial < 150; ++trial) {
    const Policy policy = random.NextWithRules(10);
    INFO(ToJson(policy));
    const Policy for_module = policy.ForModule("a.b");
    const std::string expected = AllAnswers(for_module);
    REQUIRE(AllAnswers(FromJson(ToJson(for_module))) == expected);
    REQUIRE(PolicyAnswers(policy.ForHardware("sm_80").ForModule("a.b"), "sm_80") ==
            PolicyAnswers(for_module, "sm_80"));
    REQUIRE_OK(SetProcessPolicy(trial % 2 == 0 ? policy : Policy()));
    std::optional<ScopedPolicy> whole;
    if (trial % 2 != 0) whole.emplace(policy);
    const ScopedModule inside(ModuleHandle("a.b"));
    REQUIRE(FastAnswers() == expected);
  }
}

FRESH_TEST("registering changes no fingerprint") {
  Generator random(4);
  std::vector<Policy> policies(200);
  for (Policy& policy : policies) policy = random.Next(8);
  const auto fingerprints = [&, gpu = Get(FindHardware("sm_80"))] {
    std::vector<std::uint64_t> all;
    for (const Policy& p : policies)
      all.insert(all.end(), {p.Fingerprint(), EffectiveFingerprint(p, gpu)});
    return all;
  };
  const std::vector<std::uint64_t> before = fingerprints();
  CHECK(InChild([&] {
    return RegisterBackend("property_npu", {Precision::kTf32}).ok() &&
           RegisterOp(Backend::kCuda, "fft").ok() &&
           RegisterDeviceType("property_npu", DType::kFloat16, DeviceType::kCuda).ok() &&
           fingerprints() == before;
  }));
}

FRESH_TEST("a refused update changes nothing") {
  Generator random(5);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const std::string before = ToJson(ProcessPolicy()) + FastAnswers();
    std::string json = ToJson(random.Next(8));
    json[random.Below(json.size())] = '?';
    if (UpdateProcessPolicy([&](Policy& policy) { return ApplyJson(policy, json); }).ok()) continue;
    ++refused;
    REQUIRE(ToJson(ProcessPolicy()) + FastAnswers() == before);
  }
  CHECK(refused > 250);
}

}  // namespace
}  // namespace mixprec::test
