// `round`: what numbers become in a narrow format.
#include <cerrno>
#include <cmath>
#include <cstdlib>

#include "cli/commands.h"

namespace mixprec::cli {
namespace {

struct Number {
  float as_float32;
  long double as_typed;
  bool is_beyond_range;  // Even of long double.
};

absl::StatusOr<Number> ParseNumber(const std::string& text) {
  char* end = nullptr;
  const float narrow = std::strtof(text.c_str(), &end);
  if (end == text.c_str() || !detail::Trim(end).empty()) {
    return detail::Invalid(
        "{} is not a number; expected one such as 1.5, -2e-3, 0x1p-8, inf or nan",
        detail::Quote(text));
  }
  errno = 0;
  const long double wide = std::strtold(text.c_str(), nullptr);
  return Number{narrow, wide, errno == ERANGE};
}

// "exact", "out of range", or the relative error against the number as it was typed.
std::string Verdict(const Number& input, float value) {
  const bool same = value == input.as_typed || (std::isnan(value) && std::isnan(input.as_typed));
  if (same && !input.is_beyond_range) return "exact";
  const auto error = static_cast<double>(value / input.as_typed - 1);
  if (!std::isfinite(error) || value == 0 || !std::isfinite(input.as_float32))
    return "out of range";
  return Format("{:+.2e}", error);
}

std::string Exact(float value) {
  return std::isnan(value) ? "nan" : fmt::to_string(static_cast<double>(value));
}

// "0 0111 010": sign, exponent and mantissa.
std::string Fields(std::uint32_t code, const DTypeInfo& format) {
  std::string text = Format("{:0{}b}", code, format.bits);
  if (format.mantissa_bits > 0) text.insert(text.end() - format.mantissa_bits, ' ');
  if (format.HasSign()) text.insert(1, " ");
  return text;
}

}  // namespace

Result RunRound(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(dtype, ParseDType(*options.dtype));
  MIXPREC_ASSIGN_OR_RETURN(rounding, detail::ParseRounding(options.rounding.value_or("even")));
  if (!IsNarrow(dtype) && dtype != DType::kFloat32) {
    return detail::Invalid(
        "cannot round to {}; expected float32 or a narrower floating-point dtype", Name(dtype));
  }
  Json out = Json::array();
  std::vector<Row> rows = {Header({"input", Name(dtype), "code", "fields", "relative error"})};
  for (const std::string& text : options.arguments) {
    MIXPREC_ASSIGN_OR_RETURN(input, ParseNumber(text));
    const std::uint32_t code = Encode(input.as_float32, dtype, {rounding, options.saturate});
    const float value = Decode(code, dtype);
    const std::string verdict = Verdict(input, value);
    out.push_back({{"input", text}, {"bits", code}, {"value", Exact(value)}, {"error", verdict}});
    rows.push_back({detail::Escape(text), Exact(value),
                    Format("0x{:0{}x}", code, (Info(dtype).bits + 3) / 4),
                    Fields(code, Info(dtype)), verdict});
  }
  options.json ? PrintJson(out) : PrintTable(rows);
  return Exit::kOk;
}

}  // namespace mixprec::cli
