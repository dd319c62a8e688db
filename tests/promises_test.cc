// What a release has promised. A failure here is a break for users: mend the code, not the test.
#include "fmt/format.h"
#include "mixprec/c_api.h"
#include "testing.h"

namespace mixprec::test {
namespace {

template <typename Table>
std::string InOrder(const Table& table, std::size_t count) {
  std::string names;
  for (std::size_t i = 0; i < count; ++i) names += std::string(i == 0 ? "" : " ") + table[i].name;
  return names;
}

// tests/project/abi_test.py pins the C header's numbers, and checks them against the C++ ones.
TEST_CASE("enumerators keep their numbers") {
  CHECK(InOrder(kPrecisions, 10) ==
        "none ieee tf32 bf16 tf32x3 bf16x3 bf16x6 bf16x9 xla_default xla_high");
  CHECK(InOrder(detail::kHardwareKinds, 6) == "cpu nvidia_gpu amd_gpu other_gpu tpu neuron");
  CHECK(Name(Node{static_cast<Backend>(MIXPREC_BACKEND_XPU), static_cast<Op>(MIXPREC_OP_RNN)}) ==
        "xpu.rnn");
  CHECK(mixprec_version() == MIXPREC_VERSION);
}

// The hash that docs/concepts.md specifies, spelled out here.
std::uint64_t Fnv1a(const std::string& line) {
  std::uint64_t hash = 14695981039346656037U;
  for (const char c : line) hash = (hash ^ static_cast<unsigned char>(c)) * 1099511628211U;
  return hash;
}

std::uint64_t Finalise(std::uint64_t z) {
  z = (z ^ z >> 30U) * 13787848793156543929U;
  z = (z ^ z >> 27U) * 10723151780598845931U;
  return z ^ z >> 31U;
}

std::uint64_t HashOf(const std::string& lines) {
  std::uint64_t sum = 0;
  for (const std::string& line : Split("tables=3 " + lines, ' ')) sum += Finalise(Fnv1a(line));
  return sum;
}

FRESH_TEST("fingerprints keep their values") {
  CHECK(Fnv1a("foobar") == 0x85944171f73967e8);               // FNV's published test vector.
  CHECK(Finalise(0x9E3779B97F4A7C15) == 0xE220A8397B1DCDAF);  // SplitMix64's first output.
  CHECK(Policy().Fingerprint() ==
        HashOf("cuda.conv=tf32 cuda.rnn=tf32 xla.conv=xla_default xla.matmul=xla_default"));
  CHECK(With("generic=ieee").Fingerprint() == HashOf(""));
  CHECK(With("generic=bf16 xla.rnn=none cuda.conv=tf32 cuda.matmul.allow_fp16_accumulation=1 "
             "autocast.cpu.enabled=1 autocast.cuda.ops.bmm=fp32 "
             "autocast.cuda.ops.mm.default=lower_precision_fp")
            .Fingerprint() ==
        HashOf("autocast.cpu.dtype=bfloat16 autocast.cpu.enabled=cpu autocast.cuda.ops.bmm.*=fp32 "
               "cuda.conv=tf32 cuda.matmul.allow_fp16_accumulation=true generic=bf16"));
  const Policy sections = With("generic=ieee hardware.sm_80.cuda=tf32 hardware.sm_70.cuda=ieee");
  const std::uint64_t on_sm_80 = HashOf("cuda=tf32");
  CHECK(sections.Fingerprint() == HashOf(fmt::format("hardware.sm_80={:016x}", on_sm_80)));
  CHECK(EffectiveFingerprint(sections, Get(FindHardware("sm_80"))) == on_sm_80);
  const Policy narrow =
      FromJson(R"({"fp32_precision": "ieee", "autocast.xla": {"dtype": "bf16", "ops.mm": "f8e5m2"},
      "declare.devices": {"pinned_device": {"dtype": "half"}}})");
  const std::string lines =
      "autocast.xla.ops.mm.*=float8_e5m2 declare.devices.pinned_device.dtype=float16 ";
  CHECK(narrow.Fingerprint() ==
        HashOf(lines +
               "autocast.xla.dtype_on_gpu=bfloat16 autocast.xla.ops_on_gpu.mm.*=float8_e5m2"));
  CHECK(EffectiveFingerprint(narrow, Get(FindHardware("x86_avx2"))) ==
        HashOf(lines + "fallback.float8_e5m2=float32"));
}

FRESH_TEST("version 1 files in odd encodings keep loading") {
  for (const char* name :
       {"utf16le", "utf16be", "utf16le_with_mark", "utf16be_with_mark", "no_break_spaces"}) {
    Policy policy;
    REQUIRE_OK(ApplyFile(policy, fmt::format("{}/data/v1/{}.json", MIXPREC_TESTS_DIR, name)));
    CHECK(ToJson(policy) == ToJson(With("cuda=tf32 autocast.cuda.ops.my::\U0001d453\u00e9=fp32")));
  }
}

FRESH_TEST("version 1 files keep their meaning") {
  REQUIRE_OK(ApplyFile(MIXPREC_TESTS_DIR "/data/v1/every_section.json"));
  const std::map<std::string, std::string> tree = {
      {"cuda.matmul", "tf32"}, {"cuda.rnn", "ieee"},     {"mkldnn.conv", "bf16"},
      {"xpu.conv", "ieee"},    {"xla.conv", "xla_high"}, {"pinned_npu.attention", "bf16"}};
  for (const auto& [node, value] : tree) CHECK(Ask(Get(ParseNode(node))) == value);
  CHECK(Allows(Accumulation::kFp16Accumulation));
  CHECK(Cast(Get(ParseDeviceType("pinned_npu")), "mm", "float32") == "bfloat16");
  CHECK(Get(BindHardware("gfx942")).Fp32Precision(Backend::kCuda, Op::kMatmul) == Precision::kIeee);
  const Hardware chip = Get(FindHardware("pinned_chip"));
  CHECK(chip.SupportFor(DType::kFloat8E5m2) == Support::kEmulated);
  CHECK(chip.Algorithms(kCudaMatmul) == PrecisionSet{Precision::kIeee, Precision::kBf16x9});
  CHECK(chip.Cost(Precision::kTf32) == 0.1);
  {
    const AutocastRegion region(DeviceType::kCuda);
    CHECK(Cast(DeviceType::kCuda, "bmm", "float16") == "float32");
    CHECK(Cast(DeviceType::kCuda, "my::fused", "float16") == "bfloat16");
    CHECK(Get(BindHardware("sm_90")).CurrentRecipe(DeviceType::kCuda).Element(Role::kInput) ==
          DType::kFloat8E4m3fn);
    CHECK_HAS(warnings.at(0), "means the scaled recipe");
  }

  Policy lenient;
  REQUIRE_OK(ApplyFile(lenient, MIXPREC_TESTS_DIR "/data/v1/lenient.json"));
  CHECK(lenient.Fingerprint() ==
        With("cuda.conv=ieee cuda.matmul=tf32 mkldnn.matmul=bf16 xpu.matmul=tf32 xpu.conv=tf32 "
             "autocast.cpu.enabled=true autocast.cpu.dtype=float16 "
             "autocast.cpu.ops.softmax.int=bfloat16")
            .Fingerprint());
  CHECK(warnings.size() == 1);
}

}  // namespace
}  // namespace mixprec::test
