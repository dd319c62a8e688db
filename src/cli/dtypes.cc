// `dtypes` and `round`: the formats, and what numbers become in them.
#include <cmath>
#include <cstdlib>

#include "cli/commands.h"

namespace mixprec::cli {
namespace {

absl::StatusOr<float> ParseFloat(const std::string& text) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  if (end == text.c_str() || !detail::Trim(end).empty()) {
    return detail::Invalid(
        "{} is not a number; expected one such as 1.5, -2e-3, 0x1p-8, inf or nan",
        detail::Quote(text));
  }
  return value;
}

std::string Exact(float value) {
  return std::isnan(value) ? "nan" : fmt::to_string(static_cast<double>(value));
}

// "0 0111 010": sign, exponent and mantissa.
std::string Fields(std::uint32_t code, const DTypeInfo& format) {
  std::string text = fmt::format("{:0{}b}", code, format.bits);
  if (format.mantissa_bits > 0) text.insert(text.end() - format.mantissa_bits, ' ');
  if (format.HasSign()) text.insert(1, " ");
  return text;
}

}  // namespace

Result RunDTypes(const Options& options) {
  Json out = Json::object();
  std::vector<Row> limits = {Header({"dtype", "bits", "exponent", "mantissa", "bias", "max",
                                     "min normal", "min subnormal", "epsilon", "special values"})};
  std::vector<Row> names = {Header({"dtype", "PyTorch", "XLA", "MLIR", "ONNX", "NumPy"})};
  for (const DTypeInfo& t : kDTypes) {
    if (t.id == DType::kNone) continue;
    Json& entry = out[t.name] = {{"bits", t.bits}};
    if (IsFloat(t.id)) {
      entry.update(Json{{"exponent_bits", t.exponent_bits},
                        {"mantissa_bits", t.mantissa_bits},
                        {"bias", t.bias},
                        {"max", t.Max()},
                        {"lowest", t.Lowest()},
                        {"min_normal", t.MinNormal()},
                        {"min_subnormal", t.MinSubnormal()},
                        {"epsilon", t.Epsilon()},
                        {"has_infinity", t.HasInfinity()},
                        {"has_nan", t.HasNan()},
                        {"has_negative_zero", t.HasNegativeZero()}});
      Row& row = limits.emplace_back(Row{t.name});
      for (const int n : {t.bits, t.exponent_bits, t.mantissa_bits, t.bias}) {
        row.emplace_back(fmt::to_string(n));
      }
      for (const double x : {t.Max(), t.MinNormal(), t.MinSubnormal(), t.Epsilon()}) {
        row.emplace_back(fmt::format("{:.6g}", x));
      }
      row.emplace_back(
          detail::Trim(fmt::format("{}{}{}", t.HasInfinity() ? "inf " : "",
                                   t.HasNan() ? "nan " : "", t.HasNegativeZero() ? "-0" : "")));
    }
    Row& row = names.emplace_back(Row{t.name});
    for (const auto& [project, name] : {std::pair("torch", t.torch),
                                        {"xla", t.xla},
                                        {"mlir", t.mlir},
                                        {"onnx", t.onnx},
                                        {"numpy", t.numpy}}) {
      entry["names"][project] = *name != '\0' ? Json(name) : Json();
      row.emplace_back(*name != '\0' ? name : "-");
    }
  }
  if (options.json) {
    PrintJson(out);
    return Exit::kOk;
  }
  PrintHeading("limits");
  PrintTable(limits);
  PrintHeading("\nnames");
  PrintTable(names);
  return Exit::kOk;
}

Result RunRound(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(dtype, ParseDType(*options.dtype));
  MIXPREC_ASSIGN_OR_RETURN(rounding, ParseRounding(options.rounding));
  if (!IsNarrow(dtype) && dtype != DType::kFloat32) {
    return detail::Invalid(
        "cannot round to {}; expected float32 or a narrower floating-point dtype", Name(dtype));
  }
  Json out = Json::array();
  std::vector<Row> rows = {Header({"input", Name(dtype), "code", "fields", "relative error"})};
  for (const std::string& text : options.arguments) {
    MIXPREC_ASSIGN_OR_RETURN(input, ParseFloat(text));
    const std::uint32_t code = Encode(input, dtype, {rounding, options.saturate});
    const float value = Decode(code, dtype);
    out.push_back({{"input", text}, {"bits", code}, {"value", Exact(value)}});
    const double error = static_cast<double>(value) / input - 1;
    std::string verdict = std::isfinite(error) ? fmt::format("{:+.2e}", error) : "out of range";
    if (Exact(value) == Exact(input) || value == input) verdict = "exact";
    rows.push_back({detail::Escape(text), Exact(value),
                    fmt::format("0x{:0{}x}", code, (Info(dtype).bits + 3) / 4),
                    Fields(code, Info(dtype)), verdict});
  }
  options.json ? PrintJson(out) : PrintTable(rows);
  return Exit::kOk;
}

}  // namespace mixprec::cli
