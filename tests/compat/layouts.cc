// The layouts that released binaries have inlined or hold by value, on LP64. This compiles against
// the release's headers and against today's. A failure is a break: add a type, and grow none.
#include <cstddef>

#include "mixprec/c_api.h"
#include "mixprec/mixprec.h"
#include "mixprec/numerics/matmul.h"

namespace mixprec::detail {

static_assert(sizeof(Regions) == 64 && offsetof(Regions, dtype) == 32);
static_assert(sizeof(Cells) == 4192 && offsetof(Cells, allows) == 4096 &&
              offsetof(Cells, regions) == 4128);
static_assert(sizeof(RuleRow) == 32 && sizeof(EffectiveRow) == 1024);
static_assert(sizeof(View) == 4280 && offsetof(View, effective) == 4192 &&
              offsetof(View, rules) == 4200 && offsetof(View, slot) == 4208 &&
              offsetof(View, widened) == 4216);
static_assert(sizeof(Overlay) == 4208 && offsetof(Overlay, ruled_families) == 4192 &&
              offsetof(Overlay, other_rules) == 4200);
static_assert(sizeof(Frame) == 104 && offsetof(Frame, overlays) == 8 &&
              offsetof(Frame, scope) == 16 && offsetof(Frame, outer) == 24 &&
              offsetof(Frame, depth) == 32 && offsetof(Frame, regions) == 40);
static_assert(sizeof(OpEntry) == 24 && offsetof(OpEntry, family_bit) == 8 &&
              offsetof(OpEntry, name) == 16);

// What the bytes in those tables mean.
static_assert(kForbidden == 1 && kAllowed == 2);
static_assert(Index(Mode::kOff) == 1 && Index(Mode::kOn) == 2 && Index(Mode::kOnCudaTables) == 3);
static_assert(Pack(CastPolicy::kPromote, false) == 5 && Pack(DType::kBFloat16, true) == 197);

static_assert(sizeof(Policy) == 8 && sizeof(OpHandle) == 8 && sizeof(BoundHardware) == 8);
static_assert(sizeof(AutocastRegion) == 104 && sizeof(NoAutocastRegion) == 104 &&
              sizeof(XlaAutocastRegion) == 112 && sizeof(XlaAutocastRegion::Options) == 3);
static_assert(sizeof(ScopedOverride) == 120 && sizeof(ScopedPolicy) == 120);
static_assert(sizeof(Casts) == 6 && sizeof(OpRule) == 2 && sizeof(AutocastState) == 3 &&
              sizeof(Input) == 2 && sizeof(Node) == 2 && sizeof(CallSite) == 16);
static_assert(sizeof(mixprec_input) == 8 && sizeof(mixprec_call) == 32 &&
              sizeof(mixprec_casts) == 16);

// These hold the standard library's types, so their sizes are given beside those.
constexpr std::size_t kString = sizeof(std::string);
static_assert(sizeof(Source) == 8 + 2 * kString && sizeof(Resolution) == 8 + sizeof(Source));
static_assert(sizeof(Diagnostic) == 8 + kString);
static_assert(sizeof(Effective) == sizeof(Resolution) + 8 + kString);
static_assert(sizeof(Hardware) == kString + 40 + sizeof(std::map<Node, PrecisionSet>));
static_assert(sizeof(MatmulOptions) == 8 + sizeof(std::function<void(double)>));
static_assert(sizeof(Accuracy) == 24 && sizeof(RoundOptions) == 2);

}  // namespace mixprec::detail
