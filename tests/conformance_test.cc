// Every row of the recorded tables.
#include <optional>

#include "testing.h"

namespace mixprec::test {
namespace {

std::string OrDash(DType dtype) { return dtype == DType::kNone ? "-" : Name(dtype); }
DType RegionDType(const std::string& text) {
  return text == "unset" ? DType::kNone : Get(ParseDType(text));
}

void CheckFlags(const Policy& policy, const TsvRow& row) {
  for (const Node node : AllNodes()) {
    if (row.count(Name(node)) != 0) CHECK(Name(policy.Resolve(node).value) == row.at(Name(node)));
  }
  for (const LegacyFlagInfo& flag : kLegacyFlags) {
    if (row.count(flag.name) != 0)
      CHECK(ReadLegacy(policy, flag.id).value_or("error") == row.at(flag.name));
  }
}

FRESH_TEST("the flag tables hold as a value, when written out, and through the fast query") {
  for (const auto& [file, count] : std::map<std::string, std::size_t>{
           {"flags_new.tsv", 1257}, {"flags_legacy.tsv", 500}, {"flags_mixed.tsv", 849}}) {
    const std::vector<TsvRow> rows = ReadTsv(file);
    REQUIRE(rows.size() == count);
    for (const TsvRow& row : rows) {
      INFO(row.at("line"));
      const Policy policy = With(row.at("steps") == "-" ? "" : row.at("steps"));
      CheckFlags(policy, row);
      CheckFlags(FromJson(ToJson(policy)), row);
      REQUIRE_OK(SetProcessPolicy(policy));
      for (const Node node : AllNodes()) {
        const auto expected = row.find(Name(node));
        if (expected != row.end())
          CHECK(Ask(node) == (expected->second == "none" ? "ieee" : expected->second));
      }
    }
  }
}

FRESH_TEST("the op tables list exactly the recorded ops") {
  const std::vector<TsvRow> rows = ReadTsv("autocast_ops.tsv");
  for (const TsvRow& row : rows) {
    INFO(row.at("line"));
    const DeviceType device = Get(ParseDeviceType(row.at("device")));
    const AutocastRegion region(device);
    CHECK(Name(CurrentRule(device, Get(GetOpHandle(row.at("op"))))) == row.at("policy"));
  }
  std::size_t listed = 0;
  for (const DeviceType device : AllDeviceTypes()) {
    if (device <= DeviceType::kXla) listed += Policy().ListedOps(device).size();
  }
  CHECK(listed == rows.size());
}

void CheckCall(const TsvRow& row, const std::string& devices, bool has_dtype_arg) {
  INFO(row.at("line"));
  const DeviceType device = Get(ParseDeviceType(row.at("device")));
  const std::vector<Input> inputs = InputsOf(row.at("inputs"), devices);
  const AutocastRegion region(device, Get(ParseDType(row.at("region_dtype"))));
  for (const Casts& casts :
       {Autocast(device, Get(GetOpHandle(row.at("op"))), inputs, has_dtype_arg),
        CurrentPolicy().Autocast(device, row.at("op"), inputs, has_dtype_arg)}) {
    CHECK(DTypesOf(casts, inputs) == row.at("expected_inputs"));
    CHECK(OrDash(casts.dtype_arg) == row.at("expected_dtype_arg"));
  }
}

FRESH_TEST("recorded calls") {
  const std::vector<TsvRow> rows = ReadTsv("autocast_calls.tsv");
  REQUIRE(rows.size() == 4755);
  for (const TsvRow& row : rows) CheckCall(row, row.at("device"), row.at("explicit_dtype") != "-");
}

FRESH_TEST("recorded calls with inputs on other devices") {
  // PyTorch casts nothing when a cuda region has only xla inputs. mixprec treats them as cuda's.
  const std::map<std::string, std::pair<std::string, std::string>> corrected = {
      {"mm", {"bfloat16,bfloat16", "-"}},
      {"mse_loss", {"float32,float32", "-"}},
      {"atan2", {"float32,float32", "-"}},
      {"sum", {"bfloat16", "float32"}}};
  for (TsvRow row : ReadTsv("autocast_cross_device.tsv")) {
    if (row["device"] == "cuda" &&
        (row["input_devices"] == "xla" || row["input_devices"] == "xla,xla")) {
      std::tie(row["expected_inputs"], row["expected_dtype_arg"]) = corrected.at(row["op"]);
    }
    CheckCall(row, row["input_devices"], false);
  }
}

FRESH_TEST("recorded regions") {
  REQUIRE_OK(RegisterDeviceType("hpu", DType::kBFloat16));
  REQUIRE_OK(RegisterDeviceType("ipu", DType::kFloat16));
  for (TsvRow row : ReadTsv("autocast_regions.tsv")) {
    INFO(row["line"]);
    if (row["cuda_available"] == "false") continue;  // mixprec does not ask.
    const absl::StatusOr<DeviceType> device = ParseDeviceType(row["device"]);
    const Hardware gpu = Get(FindHardware(row["bf16_supported"] == "false" ? "sm_70" : "sm_80"));
    const bool enabled = row["enabled"] == "true";
    const bool lacks_bf16 = enabled && row["dtype"] == "bfloat16" &&
                            !gpu.ChooseDType(DType::kBFloat16, IfNotNative::kFail).ok();
    REQUIRE((!device.ok() || lacks_bf16) == (row["diagnostic"] == "error"));
    if (row["diagnostic"] == "error") continue;
    // PyTorch disables float32 regions off cuda.
    if (enabled && row["result_dtype"] == "float32") {
      row["result_enabled"] = "true";
      row["diagnostic"] = "none";
    }
    std::optional<AutocastRegion> outer;
    if (row["outer_device"] != "-") {
      outer.emplace(Get(ParseDeviceType(row["outer_device"])), RegionDType(row["outer_dtype"]),
                    row["outer_enabled"] == "true");
    }
    warnings.clear();
    // It also keeps a dtype that it refused, for the regions inside to inherit.
    if (*device != DeviceType::kCuda &&
        (row["dtype"] == "float64" || row["dtype"] == "float8_e4m3fn")) {
      row["result_dtype"] = Name(CurrentAutocast(*device).dtype);
    }
    const AutocastRegion region(*device, RegionDType(row["dtype"]), enabled);
    CHECK(CurrentAutocast(*device).enabled == (row["result_enabled"] == "true"));
    CHECK(Name(CurrentAutocast(*device).dtype) == row["result_dtype"]);
    CHECK(warnings.size() == (row["diagnostic"] == "warning" ? 1U : 0U));
  }
}

std::string EnabledKeys() {
  std::string keys = CurrentAutocast(DeviceType::kCuda).enabled ? "AutocastCUDA," : "";
  keys += CurrentAutocast(DeviceType::kXla).enabled ? "AutocastXLA" : "";
  return keys.empty() ? "-" : keys;
}

FRESH_TEST("recorded XLA regions") {
  for (TsvRow row : ReadTsv("autocast_xla_regions.tsv")) {
    INFO(row["line"]);
    const std::map<std::string, std::string> chips = {
        {"GPU", row["bf16_supported"] == "true" ? "sm_80" : "sm_70"},
        {"TPU", "tpu_v4"},
        {"NEURON", "trn1"},
        {"CPU", "x86_avx2"}};
    // torch_xla raises on a CPU, and falls back to float16 on a GPU in silence.
    if (row["hardware"] == "CPU" ||
        (row["dtype"] == "bfloat16" && row["result_dtype"] == "float16")) {
      row["diagnostic"] = "warning";
    }
    warnings.clear();
    {
      const XlaAutocastRegion region(
          Get(FindHardware(chips.at(row["hardware"]))),
          {RegionDType(row["dtype"]), true, row["cuda_available"] == "true"});
      const AutocastState state = CurrentAutocast(DeviceType::kXla);
      CHECK(region.status().ok() == (row["diagnostic"] != "error"));
      CHECK(warnings.size() == (row["diagnostic"] == "warning" ? 1U : 0U));
      CHECK(EnabledKeys() == row["enabled_keys"]);
      if (row["backend"] != "-") {
        CHECK(Name(state.tables) == row["backend"]);
        // A refused dtype is not kept.
        CHECK(Name(state.dtype) == (state.enabled ? row["result_dtype"] : "bfloat16"));
      }
    }
    // It also leaves a dtype behind, where mixprec restores exactly.
    CHECK(CurrentPolicy().Fingerprint() == Policy().Fingerprint());
  }
}

}  // namespace
}  // namespace mixprec::test
