// The peak rates of chips, from their data sheets. docs/hardware.md names the sources.
#ifndef MIXPREC_CHIPS_RATES_H_
#define MIXPREC_CHIPS_RATES_H_

#include <string_view>

namespace mixprec {

// A profile has the ratios of float32 and tf32 to these.
struct Rates {
  std::string_view chip;
  double teraflops;  // Dense, in 16 bits.
  double fp8_teraflops;
  double gigabytes_per_second;
};

// A chip that stands for several products has the rates of the one that is named.
// clang-format off
inline constexpr Rates kRates[] = {
  {"sm_70",    125,     0,  900},  // V100
  {"sm_75",     65,     0,  300},  // T4
  {"sm_80",    312,     0, 2039},  // A100 with 80 GB
  {"sm_86",    150,     0,  696},  // A40
  {"sm_89",    366,   733,  864},  // L40S
  {"sm_90",    990,  1979, 3350},  // H100
  {"sm_100",  2250,  4500, 7700},  // B200
  {"sm_103",  2500,  5000, 8000},  // GB300
  {"gfx90a",   181,     0, 1600},  // MI210
  {"gfx942",  1307,  2615, 5300},  // MI300X
  {"gfx950",  2310,  4614, 8000},  // MI350X
  {"gfx1100",  123,     0,  864},  // W7900
  {"tpu_v4",   275,     0, 1230},
  {"tpu_v4i",  137,     0,  614},
  {"tpu_v5e",  197,   197,  820},  // This and the next have no faster rate for fp8.
  {"tpu_v5p",  459,   459, 2460},
  {"tpu_v6e",  920,   920, 1640},
  {"tpu_v7",  2310,  4600, 7400},
  {"tpu_8i",  1101,  8808, 8600},
  {"tpu_8t",   996,  5977, 6400},
  {"trn1",     190,   190,  820},
  {"trn2",     667,  1299, 2900},
  {"xe_hpc",   355,     0, 1229},  // Max 1100
  {"xe2",      117,     0,  456},  // B580
};
// clang-format on

// Null if they are not known.
constexpr const Rates* RatesOf(std::string_view chip) {
  for (const Rates& row : kRates) {
    if (row.chip == chip) return &row;
  }
  return nullptr;
}

}  // namespace mixprec

#endif  // MIXPREC_CHIPS_RATES_H_
