// Prints each precision's JAX, XLA and StableHLO settings for jax_test.py, one row each.
#include <cstdio>

#include "mixprec/translate.h"

int main() {
  for (const mixprec::PrecisionInfo& row : mixprec::kPrecisions) {
    const mixprec::XlaSetting xla = ToXla(row.id).setting;
    const mixprec::StableHloSetting hlo = ToStableHlo(row.id).setting;
    std::printf("%s\t%s\t%d\t%d\t%s\t%s\n", row.name, xla.jax_precision, xla.precision,
                xla.algorithm, hlo.precision, hlo.algorithm.c_str());
  }
}
