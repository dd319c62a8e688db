// Policy files and single settings, through the C++ API.
#include "testing.h"

namespace mixprec::test {
namespace {

std::string Refusal(const std::string& json) {
  Policy policy = With("cuda.fp32_precision=tf32");
  const std::string before = ToJson(policy);
  const absl::Status status = ApplyJson(policy, json, "p.json");
  CHECK(ToJson(policy) == before);
  return ErrorOf(status);
}

FRESH_TEST("errors say where, what was found and what is valid") {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"fp32_precision": {"mkldnn": {"conv": "tf23"}}})",
       R"(p.json: fp32_precision.mkldnn.conv: unknown precision "tf23" (did you mean "tf32"?); expected one of: none, ieee, tf32, bf16)"},
      {R"({"fp32_precision": {"cdua": "tf32"}})",
       R"(unknown backend "cdua" (did you mean "cuda"?))"},
      {R"({"fp32_precision": {"cuda": {"matmull": null}}})", R"(did you mean "matmul"?)"},
      {R"({"fp32_precision": {"cuda": ["tf32"]}})", "found an array; expected a single value"},
      {R"({"fp32_precision": {"cuda.conv.x": "tf32"}})", R"(the further key "x")"},
      {R"({"fp32_precison": {}})", R"(did you mean "fp32_precision"?)"},
      {R"({"legacy": {"cudnn.allow_tf32": "yes"}})", "expected one of: true, false"},
      {R"({"legacy": {"cudnn": true}})", R"(unknown flag "cudnn")"},
      {R"({"autocast": {"cpu": {"dtype": "float64"}}})", "float32, float16, bfloat16"},
      {R"({"autocast": {"cuda": {"dtype": "e4m3"}}})", R"(unknown dtype "e4m3")"},
      {R"({"autocast": {"cuda": {"ops": {"mm": "int8"}}}})", "unknown cast policy or dtype"},
      {R"({"autocast": {"cuda": true}})", "found true; expected an object"},
      {R"({"hardware": {"sn_80": {}}})", R"(did you mean "sm_80"?)"},
      {R"({"hardware": {"sm_80": {"hardware": {}}}})", R"(unknown key "hardware")"},
      {R"({"version": 2, "future": 1})", "version 2 is newer than this mixprec"},
      {R"({"version": 0})", "expected 1"},
      {R"({"legacy": {}, "legacy": {}})", R"(duplicate key "legacy")"},
      {R"({"fp32_precision": {"cuda": {"rnn": "ieee"}, "CUDNN.rnn": "ieee"}})", "two spellings"},
      {R"({"autocast": {"cpu": {"ops": {"mm": "fp32", "aten::mm": "fp32"}}}})", "two spellings"},
      {"{\n  \"version\": 1, // one\n}", "line 2, column 15: a trailing comma"},
      {"{'version': 1}", "line 1, column 2: single quotes"},
      {"{\u201Cversion\u201D: 1}", "line 1, column 2: curly quotes"},
      {"{\"version\u201D: 1}", "line 1, column 10: curly quotes"},
      {R"({"legacy": {"cudnn.allow_tf32": True}})", "column 33: Python's True"},
      {"{version: 1}", R"(the bare word "version")"},
      {"{\r\n\"version\" 1}", "line 2, column 11: syntax error"},
      {"```json\n{}\n```", "line 1, column 1: a Markdown code fence"},
      {"# note\n{}", "a comment starts with //"},
      {"{\"a\": [1,\n]}", "line 1, column 9: a trailing comma"},
      {R"({"a": })", "column 7: syntax error"},
      {"{\r\n  \"a\": None\r\n}",
       "line 2, column 8: Python's None; JSON spells it null; the line has: \"a\": None"},
      {"{\"version\": tru}", R"(column 13: the bare word "tru")"},
      {"{\"a\": \"b\n}", "line 1, column 9: this string is not closed on its line"},
      {std::string("\xFF\xFE{\0\0\xD8", 6), "a broken character"},
      {"{} {}", "expected end of input"},
      {"{} /* ", "never closed"},
      {"{\"caf\xE9\": 1}", "UTF-8"},
      {std::string("{}\0x", 4), "NUL"},
      {" // nothing\n", "the file is empty"},
      {"[]", "found an array; expected an object"},
      {"null", "expected an object"},
      {R"({"\u001b[2J": 1})", R"(unknown key "\x1b[2J")"},
      {std::string(33, '['), "the limit is 32 levels"},
      {"{\"" + std::string(257, 'k') + "\": 1}", "the limit is 256 bytes"},
      {std::string(kMaxFileBytes + 1, ' '), "the limit is 4 MiB"},
      {R"({"declare": {"backends": {"fresh": {}}}})", R"(needs "accepts")"},
      {R"({"declare": {"hardware": {"a": {"base": "b"}, "b": {"base": "a"}}}})",
       "unknown hardware"},
      {R"({"declare": {"hardware": {"a": {"base": "sm_70", "algorithms": {"cuda": ["tf32"]}}}}})",
       "needs an algorithm with native operands"},
  };
  for (const auto& [json, message] : cases) CHECK_HAS(Refusal(json), message);
}

FRESH_TEST("one run reports errors, warnings and overrides together") {
  Policy policy;
  std::vector<Diagnostic> found;
  CHECK_FALSE(ApplyJson(policy, R"({"legacy": {"cudnn.allow_tf32": true},
      "fp32_precision": {"cuda.conv": "ieee", "xpu": "bf16x3"},
      "autocast": {"cuda": {"ops": {"lineer": "fp32"}}}})",
                        "p.json", &found)
                  .ok());
  std::string kinds;
  for (const Diagnostic& finding : found) kinds += "ewo"[static_cast<int>(finding.kind)];
  REQUIRE(kinds == "oew");
  CHECK_HAS(found[0].message,
            "cuda.conv = ieee overrides tf32 from file p.json via cudnn.allow_tf32");
  CHECK(warnings.empty());
}

FRESH_TEST("real ops are not taken for misspellings, but near misses are") {
  for (const char* op :
       {"gelu", "add", "sin", "mm.default", "softmax.int_out", "my::softmax", "silu"}) {
    With(std::string("autocast.cuda.ops.") + op + "=fp32");
  }
  CHECK(warnings.empty());
  for (const char* op : {"bnm", "layernorm", "softmax.itn", "torch.matmul"}) {
    With(std::string("autocast.cuda.ops.") + op + "=fp32");
  }
  CHECK(warnings.size() == 4);
}

FRESH_TEST("an op that does not exist loads with a warning") {
  for (const char* op : {"relu", "aten::silu", "my::anything", "torch.ops.my.anything"}) {
    With(std::string("autocast.cuda.ops.") + op + "=fp32");
  }
  CHECK(warnings.empty());
  for (const char* op : {"lm_head", "model.layers.0", "nn.Linear", "embedding.weight", "my.op"}) {
    const Policy policy = With(std::string("autocast.cuda.ops.") + op + "=fp32");
    CHECK(policy.Rule(DeviceType::kCuda, op).value == CastPolicy::kFp32);
    REQUIRE(warnings.size() == 1);
    CHECK_HAS(std::exchange(warnings, {})[0], std::string("no op \"") + op + "\" is known");
  }
}

FRESH_TEST("torch.ops names an op of a namespace, in rules and in queries") {
  SetAll(
      "autocast.cpu.enabled=1 autocast.cpu.ops.torch.ops.mylib.fused=fp32 "
      "autocast.cpu.ops.other::op.Tensor=fp32 autocast.cpu.ops.torch.ops.aten.relu=fp32");
  for (const char* op :
       {"mylib::fused", "torch.ops.mylib.fused.default", "torch.ops.other.op.Tensor", "relu"}) {
    CHECK(Cast(DeviceType::kCpu, op, "float16") == "float32");
    CHECK(ProcessPolicy().Rule(DeviceType::kCpu, op).value == CastPolicy::kFp32);
  }
  // A file may have both spellings, and the one with colons counts.
  for (
      const char* json :
      {R"({"autocast.cpu.ops": {"my::op": "fp32", "torch.ops.my.op": "banned"}})",
       R"({"autocast.cpu.ops": {"zz::op": "fp32", "torch.ops.zz.op": "banned", "my::op": "fp32"}})"}) {
    const std::string written = ToJson(FromJson(json));
    CHECK(written.find("banned") == std::string::npos);
    CHECK_HAS(std::exchange(warnings, {}).at(0), "is given twice");
  }
}

FRESH_TEST("an earlier leaf that hides a later root is noted, wherever each came from") {
  Policy policy = With("cuda.matmul=tf32");
  std::vector<Diagnostic> found;
  REQUIRE_OK(ApplyJson(policy, R"({"fp32_precision.mkldnn.conv": "bf16"})", "same", &found));
  REQUIRE_OK(ApplyJson(policy, R"({"fp32_precision": {"generic": "ieee", "xpu": "tf32"}})", "same",
                       &found));
  REQUIRE(found.size() == 2);
  CHECK_HAS(found[0].message, "ieee does not reach cuda.matmul");
  CHECK_HAS(found[1].message, "ieee does not reach mkldnn.conv");
}

FRESH_TEST("key order never matters, and a later file wins node by node") {
  const Policy first = FromJson(R"({"fp32_precision": {"cuda.matmul": "bf16x3"},
      "legacy": {"cuda.matmul.allow_tf32": false, "float32_matmul_precision": "medium"}})");
  CHECK(first.Stored(kCudaMatmul) == Precision::kBf16x3);
  CHECK(first.Stored(kMkldnnMatmul) == Precision::kIeee);
  const Policy second =
      FromJson(R"({"fp32_precision": {"cuda": "tf32", "mkldnn.matmul": "none"}})", first);
  CHECK(second.Resolve(kCudaMatmul).value == Precision::kBf16x3);
  CHECK(second.Stored(kMkldnnMatmul) == Precision::kNone);
}

FRESH_TEST("a file's declarations count only if the file is good, and match a later plugin's") {
  const std::string declared = R"({"declare": {"backends": {"config_npu": {"accepts": ["bf16"],
      "ops": ["scan"]}}}, "fp32_precision": {"config_npu.scan": )";
  CHECK_HAS(Refusal(declared + R"("tf32"}})"), "does not accept");
  CHECK_FALSE(ParseNode("config_npu").ok());
  REQUIRE_OK(SetProcessPolicy(FromJson(declared + R"("bf16"}})")));
  const Backend npu = Get(RegisterBackend("config_npu", {Precision::kBf16}));
  CHECK(Ask({npu, Get(RegisterOp(npu, "scan"))}) == "bf16");
}

FRESH_TEST("a bad setting or path is refused with a suggestion or a cause") {
  Policy policy;
  CHECK_HAS(ErrorOf(ApplySetting(policy, "cudnn.alow_tf32", "1")),
            R"(did you mean "cudnn.allow_tf32"?)");
  CHECK_HAS(ErrorOf(ApplySetting(policy, "cuda.convv.fp32_precision", "ieee")),
            R"(did you mean "conv"?)");
  CHECK_HAS(ErrorOf(ApplySetting(policy, "autocast.cuda", "1")), "expected an object");
  CHECK_FALSE(ApplySetting(policy, "declare.devices.x", "1").ok());
  CHECK(absl::IsNotFound(ApplyFile(policy, "no/such.json")));
  CHECK_HAS(ErrorOf(ApplyFile(policy, MIXPREC_TESTS_DIR)), "is a folder");
}

// True if `add` succeeds for some names and is then refused with `limit`.
template <typename Add>
bool StopsAt(const std::string& limit, Add add) {
  return InChild([&] {
    int count = 0;
    std::string error = "no error";
    while (error == "no error") error = ErrorOf(add("limit_" + std::to_string(count++)));
    return count > 10 && error.find("the limit is " + limit) != std::string::npos;
  });
}

FRESH_TEST("registration stops at its limits") {
  CHECK(StopsAt("64", [](const std::string& name) { return RegisterBackend(name, {}); }));
  CHECK(StopsAt("64", [](const std::string& name) { return RegisterOp(Backend::kCuda, name); }));
  CHECK(StopsAt("31",
                [](const std::string& name) { return RegisterDeviceType(name, DType::kFloat16); }));
  CHECK(StopsAt("65536", [](const std::string& name) { return GetOpHandle(name); }));
  CHECK(StopsAt("128", [](const std::string& name) {
    Hardware hardware;
    hardware.name = name;
    return RegisterHardware(hardware);
  }));
}

}  // namespace
}  // namespace mixprec::test
