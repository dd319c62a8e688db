// Uses the library before main and after it, with no init call. Built with -fno-exceptions.
#include <cstdlib>

#include "mixprec/query.h"

// Nothing else is needed for a query.
static bool ConvIs(mixprec::Precision expected) {
  return mixprec::Fp32Precision(mixprec::Backend::kCuda, mixprec::Op::kConv) == expected;
}

#include "mixprec/mixprec.h"

namespace {

using mixprec::Precision;

struct Early {
  Early() : ok(ConvIs(Precision::kTf32) && mixprec::SetAllowTF32CuDNN(false).ok()) {}
  Early(const Early&) = delete;
  Early& operator=(const Early&) = delete;
  ~Early() {
    const bool kept = ConvIs(Precision::kIeee);
    const mixprec::ScopedOverride scope({}, Precision::kBf16x3);
    if (!kept || !ConvIs(Precision::kBf16x3) || !mixprec::GetOpHandle("mm").ok()) std::abort();
  }
  bool ok;
};

// The earliest priority open to programs: with static linking, before the library's own statics.
[[gnu::init_priority(101)]] const Early kEarly;

}  // namespace

int main() { return kEarly.ok && ConvIs(Precision::kIeee) ? 0 : 1; }
