// The C ABI's translations.
#include "c_api/boundary.h"

namespace mixprec::c_api {
namespace {

mixprec_translation Fields(int number) { return {number, 0, "", 0}; }
mixprec_translation Fields(unsigned number) { return Fields(static_cast<int>(number)); }
mixprec_translation Fields(const char* name) { return {0, 0, name, 0}; }
mixprec_translation Fields(CublasSetting s) { return {s.compute_type, s.math_mode, "", 0}; }
mixprec_translation Fields(XlaSetting s) { return {s.precision, s.algorithm, s.jax_precision, 0}; }

// Gives what `to_vendor` makes of the answer. A kernel calls it, so all is inlined.
template <typename ToVendor>
[[gnu::flatten]] mixprec_status Translate(mixprec_precision answer, mixprec_translation* result,
                                          ToVendor to_vendor) {
  return Call({result}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToPrecision(answer));
    const auto translation = to_vendor(known);
    *result = Fields(translation.setting);
    return Give(translation.exact, &result->exact);
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_to_cublas(mixprec_precision answer, int32_t cuda_version, int pedantic,
                                 int allow_reduced_reduction, mixprec_translation* result) {
  return Translate(answer, result, [&](Precision known) {
    return ToCublas(known, {cuda_version, pedantic != 0, allow_reduced_reduction != 0});
  });
}

mixprec_status mixprec_to_cudnn(mixprec_precision answer, mixprec_translation* result) {
  return Translate(answer, result, [&](Precision known) { return ToCudnn(known); });
}

mixprec_status mixprec_to_cudnn_graph(mixprec_precision answer, mixprec_translation* result) {
  return Translate(answer, result, [&](Precision known) { return ToCudnnGraph(known); });
}

mixprec_status mixprec_to_miopen(mixprec_precision answer, int tf32_is_emulated,
                                 mixprec_translation* result) {
  return Translate(answer, result,
                   [&](Precision known) { return ToMiopen(known, tf32_is_emulated != 0); });
}

mixprec_status mixprec_to_hipblaslt(mixprec_precision answer, int tf32_is_emulated,
                                    mixprec_translation* result) {
  return Translate(answer, result,
                   [&](Precision known) { return ToHipblasLt(known, tf32_is_emulated != 0); });
}

mixprec_status mixprec_to_onednn(mixprec_precision answer, int32_t major, int32_t minor,
                                 mixprec_translation* result) {
  return Translate(answer, result, [&](Precision known) { return ToOneDnn(known, major, minor); });
}

mixprec_status mixprec_to_xla(mixprec_precision answer, mixprec_translation* result) {
  return Translate(answer, result, [&](Precision known) { return ToXla(known); });
}

mixprec_status mixprec_to_xla_level(mixprec_precision answer, mixprec_translation* result) {
  return Translate(answer, result, [&](Precision known) { return ToXlaLevel(known); });
}

mixprec_status mixprec_to_triton(mixprec_precision answer, mixprec_triton_target target,
                                 int has_bf16_passes, mixprec_translation* result) {
  TritonTarget chip{};
  const mixprec_status checked = Call({}, [&] {
    return Give(ToEnum<TritonTarget>("target", target, MIXPREC_TRITON_NVIDIA_ROUNDED + 1), &chip);
  });
  if (checked != MIXPREC_OK) return checked;
  return Translate(answer, result,
                   [&](Precision known) { return ToTriton(known, chip, has_bf16_passes != 0); });
}

mixprec_status mixprec_to_stablehlo(mixprec_precision answer, const char** precision,
                                    char** algorithm) {
  return Call({precision, algorithm}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToPrecision(answer));
    const StableHloSetting setting = ToStableHlo(known).setting;
    MIXPREC_RETURN_IF_ERROR(Give(setting.algorithm, algorithm));
    return Give(setting.precision, precision);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
