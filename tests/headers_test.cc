// The rules that need no library, at compile time and against the recorded tables.
#include "mixprec/op_tables.h"
#include "mixprec/tree.h"
#include "testing.h"

namespace mixprec::test {
namespace {

constexpr PrecisionTree kMedium = [] {
  PrecisionTree tree;
  tree.SetFloat32MatmulPrecision("medium");
  tree.Set({Backend::kCuda, Op::kRnn}, Precision::kIeee);
  return tree;
}();
static_assert(kMedium.Fp32Precision(Backend::kMkldnn, Op::kMatmul) == Precision::kBf16);
static_assert(kMedium.Fp32Precision(Backend::kCuda, Op::kConv) == Precision::kTf32);
static_assert(kMedium.AllowTF32CuBLAS() == true && kMedium.AllowTF32OneDNN() == false);
static_assert(kMedium.Float32MatmulPrecision() == "medium" &&
              kMedium.XlaMatMulPrecision() == "default");
static_assert(!kMedium.AllowTF32CuDNN().has_value());
static_assert(!PrecisionTree().Set({Backend::kCuda}, Precision::kBf16));
static_assert(!PrecisionTree().Set({Backend::kGeneric, Op::kConv}, Precision::kIeee));
static_assert(!PrecisionTree().SetXlaMatMulPrecision("medium"));
static_assert(kMedium.Fp32Precision(static_cast<Backend>(9), Op::kConv) == Precision::kIeee);

static_assert(BuiltInRule(DeviceType::kCuda, "mm") == CastPolicy::kLowerPrecisionFp);
static_assert(BuiltInRule(DeviceType::kCuda, "aten::softmax.int") == CastPolicy::kFp32SetOptDType);
static_assert(BuiltInRule(DeviceType::kCuda, "softmax") == OpRule() &&
              BuiltInRule(DeviceType::kCuda, "zzz") == OpRule() &&
              BuiltInRule(DeviceType::kCuda, "") == OpRule() &&
              BuiltInRule(DeviceType::kOther, "mm") == OpRule());
constexpr Input kOnCpu{DType::kFloat32, DeviceType::kCpu};
static_assert(BuiltInAutocast(DeviceType::kCpu, DType::kNone, "mm", {&kOnCpu, 1}).For(kOnCpu) ==
              DType::kBFloat16);
static_assert(BuiltInAutocast(DeviceType::kCpu, DType::kInt8, "mm", {&kOnCpu, 1}).For(kOnCpu) ==
              DType::kFloat32);

// One "key=value" of the flag tables.
bool Write(PrecisionTree& tree, const std::string& step) {
  const Strings parts = Split(step, '=');
  for (const LegacyFlagInfo& flag : kLegacyFlags) {
    if (parts[0] == flag.name) return tree.WriteLegacy(flag.id, parts[1]);
  }
  const std::string_view node = detail::StripSuffix(parts[0], ".fp32_precision");
  return tree.Set(node == "fp32_precision" ? Node{} : Get(ParseNode(node)),
                  Get(ParsePrecision(parts[1])));
}

TEST_CASE("PrecisionTree gives the recorded flags") {
  for (const char* file : {"flags_new.tsv", "flags_legacy.tsv", "flags_mixed.tsv"}) {
    for (TsvRow row : ReadTsv(file)) {
      INFO(row["line"]);
      PrecisionTree tree;
      for (const std::string& step : Split(row["steps"], ' '))
        REQUIRE((step == "-" || Write(tree, step)));
      for (const Node node : AllNodes()) {
        if (row.count(Name(node)) != 0) CHECK(Name(tree.Resolve(node)) == row[Name(node)]);
      }
      for (const LegacyFlagInfo& flag : kLegacyFlags) {
        if (row.count(flag.name) == 0) continue;
        CHECK(std::string(tree.ReadLegacy(flag.id).value_or("error")) == row[flag.name]);
      }
    }
  }
}

TEST_CASE("BuiltInAutocast gives the recorded calls") {
  for (TsvRow row : ReadTsv("autocast_calls.tsv")) {
    INFO(row["line"]);
    const std::vector<Input> inputs = InputsOf(row["inputs"], row["device"]);
    const Casts casts =
        BuiltInAutocast(Get(ParseDeviceType(row["device"])), Get(ParseDType(row["region_dtype"])),
                        row["op"], inputs, row["explicit_dtype"] != "-");
    CHECK(DTypesOf(casts, inputs) == row["expected_inputs"]);
  }
}

}  // namespace

}  // namespace mixprec::test
