#include "numerics/unit.h"

#include <algorithm>

#include "base/lookup.h"

namespace mixprec {
namespace detail {
namespace {

// As CUTLASS does by default.
constexpr std::size_t kPromotionInterval = 128;

absl::StatusOr<const MmaModel*> FindModel(const Summation& summation, DType lhs, DType rhs) {
  DTypeSet operands;
  std::vector<std::string> instructions;
  for (const MmaModel& model : kMmaModels) {
    if (model.core != summation.core) continue;
    operands = operands | model.operands;
    if (!model.operands.Contains(lhs) || !model.operands.Contains(rhs)) continue;
    for (const std::string& name : Words(model.instructions)) {
      if (summation.instruction.empty() || Fold(summation.instruction) == name) return &model;
      instructions.push_back(name);
    }
  }
  if (!instructions.empty()) return Unknown("instruction", summation.instruction, instructions);
  return Invalid("{} tensor cores do not take {}; expected one of: {}", Name(summation.core),
                 Name(operands.Contains(lhs) ? rhs : lhs),
                 fmt::join(NamesIn(operands, kDTypes), ", "));
}

}  // namespace

absl::StatusOr<Unit> FindUnit(const Summation& summation, DType lhs, DType rhs) {
  Unit unit{nullptr, summation.accumulator};
  const bool is_small = Info(lhs).bits <= 8;
  if (summation.core != TensorCore::kNone && lhs != DType::kFloat32) {
    MIXPREC_ASSIGN_OR_RETURN(model, FindModel(summation, lhs, rhs));
    unit.model = model;
    const bool widens = model->path == MmaPath::kViaFloat16;
    unit.least_exponent[0] = 1 - Info(widens ? DType::kFloat16 : lhs).bias;
    unit.least_exponent[1] = 1 - Info(widens ? DType::kFloat16 : rhs).bias;
    // AMD's accumulator is as good as float32 already.
    if (is_small && !summation.fast_accumulation && !unit.IsAmd() && !unit.AddsInFloat16()) {
      unit.promote_every = kPromotionInterval;
    }
  } else if (!summation.instruction.empty()) {
    return Invalid("no tensor core is used here, so there is no instruction to choose");
  }
  const bool has_float16 =
      unit.model != nullptr && !unit.IsAmd() && (is_small || lhs == DType::kFloat16);
  if (unit.accumulator == DType::kFloat32 || (has_float16 && unit.AddsInFloat16())) return unit;
  return Invalid(
      "cannot add products of {} in {} here; expected float32, or float16 for float16 and fp8 "
      "operands on NVIDIA's tensor cores",
      Name(lhs), Name(unit.accumulator));
}

}  // namespace detail

std::string DescribeSummation(const Summation& summation, DType operands) {
  constexpr const char* kChain = "a chain of float32 FMAs";
  if (operands == DType::kFloat32) return kChain;
  const absl::StatusOr<detail::Unit> unit = detail::FindUnit(summation, operands, operands);
  if (!unit.ok() || unit->model == nullptr) {
    return Format("{}, for lack of a model of this chip's sums", kChain);
  }
  const std::string_view chips = unit->model->recorded_on;
  const std::string_view open = unit->model->only_read;
  const std::string name = Format("{} tensor cores", Name(summation.core));
  if (chips.empty()) return name + ", only read: no recording confirms the model";
  return Format("{}, confirmed by recordings of {}{}{}", name, chips,
                open.empty() ? "" : "; only read for ", open);
}

}  // namespace mixprec
