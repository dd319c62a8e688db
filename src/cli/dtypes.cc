// `dtypes`: the formats' limits and names.
#include "cli/commands.h"

namespace mixprec::cli {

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
        row.emplace_back(Format("{:.6g}", x));
      }
      row.emplace_back(
          detail::Trim(Format("{}{}{}", t.HasInfinity() ? "inf " : "", t.HasNan() ? "nan " : "",
                              t.HasNegativeZero() ? "-0" : "")));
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

}  // namespace mixprec::cli
