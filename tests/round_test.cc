// The formats and their conversions, against what ml_dtypes and PyTorch give.
#include "mixprec/numerics/round.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "numerics/dispatch.h"
#include "testing.h"

namespace mixprec::test {
namespace {

using detail::BitsOf;
using detail::FloatOf;

static_assert(Round(1.3F, DType::kFloat8E4m3fn) == 1.25F);
static_assert(Encode(448, DType::kFloat8E4m3fn) == 0x7E);

// Every float32 with 11 mantissa bits, and the one on each side of it. They include each value and
// each rounding boundary of every narrow format. NaNs are made the standard one.
const std::vector<float>& Probes() {
  static const std::vector<float> kProbes = [] {
    std::vector<float> probes;
    for (std::uint32_t high = 0; high < 1U << 20U; ++high) {
      for (const std::uint32_t low : {0U, 1U, 0xFFFU}) {
        const std::uint32_t bits = high << 12U | low;
        probes.push_back(
            FloatOf(std::isnan(FloatOf(bits)) ? (bits & 0x80000000) | 0x7FC00000 : bits));
      }
    }
    return probes;
  }();
  return kProbes;
}

// As in tests/peers/ml_dtypes_test.py.
template <typename Element>
std::string Checksum(std::size_t count, Element element) {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t mixed = (std::uint64_t{i} << 32U | element(i)) * 0x9E3779B97F4A7C15;
    sum += mixed ^ mixed >> 29U;
  }
  return std::to_string(sum);
}

std::uint32_t BitsOrNan(float value) { return std::isnan(value) ? 0x7FC00000 : BitsOf(value); }

template <typename Body>
void OnEveryIsa(Body body) {
  for (const detail::Isa isa : {detail::Isa::kBaseline, detail::Isa::kAvx2, detail::Isa::kAvx512}) {
    detail::LimitIsa(isa);
    CAPTURE(detail::Index(isa));
    if (detail::ActiveIsa() == isa) body();
  }
}

TEST_CASE("limits equal ml_dtypes'") {
  for (TsvRow row : ReadTsv("ml_dtypes.tsv")) {
    INFO(row["dtype"]);
    const DTypeInfo& format = Info(Get(ParseDType(row["dtype"])));
    const auto number = [&](const char* column) {
      return std::strtod(row[column].c_str(), nullptr);
    };
    CHECK(format.bits == number("bits"));
    CHECK(format.Max() == number("max"));
    CHECK(format.Lowest() == number("min"));
    CHECK(format.MinNormal() == number("smallest_normal"));
    CHECK(format.MinSubnormal() == number("smallest_subnormal"));
    CHECK(format.Epsilon() == number("eps"));
  }
}

TEST_CASE("every code and every rounding boundary agrees with ml_dtypes") {
  const std::vector<float>& probes = Probes();
  int formats = 0;
  for (TsvRow row : ReadTsv("ml_dtypes.tsv")) {
    if (row["encoded"] == "-") continue;
    INFO(row["dtype"]);
    ++formats;
    const DType dtype = Get(ParseDType(row["dtype"]));
    CHECK(Checksum(probes.size(), [&](std::size_t i) { return Encode(probes[i], dtype); }) ==
          row["encoded"]);
    CHECK(Checksum(std::size_t{1} << Info(dtype).bits, [&](std::size_t code) {
            return BitsOrNan(Decode(static_cast<std::uint32_t>(code), dtype));
          }) == row["decoded"]);
    OnEveryIsa([&] {
      std::vector<std::uint16_t> codes(probes.size());
      REQUIRE_OK(EncodeAll(probes, dtype, absl::MakeSpan(codes)));
      CHECK(Checksum(codes.size(), [&](std::size_t i) { return codes[i]; }) == row["encoded"]);
    });
  }
  CHECK(formats == 13);
}

template <typename Code>
void CheckBulkCodes(const std::vector<float>& values, DType dtype, RoundOptions options) {
  std::vector<Code> codes(values.size());
  std::vector<float> decoded(values.size());
  std::vector<float> rounded = values;
  const bool fits = Info(dtype).bits <= static_cast<int>(8 * sizeof(Code));
  REQUIRE(EncodeAll(values, dtype, absl::MakeSpan(codes), options).ok() == fits);
  REQUIRE(DecodeAll(codes, dtype, absl::MakeSpan(decoded)).ok() == fits);
  REQUIRE_OK(RoundAll(rounded, dtype, absl::MakeSpan(rounded), options));
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint32_t code = Encode(values[i], dtype, options);
    const std::uint32_t bits = BitsOf(Decode(code, dtype));
    if (BitsOf(rounded[i]) != bits || (fits && (codes[i] != code || BitsOf(decoded[i]) != bits)))
      ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE("bulk conversions equal scalar ones bit for bit, with every option") {
  std::vector<float> values = {INFINITY, -INFINITY, -0.0F, FloatOf(0x7F800001)};
  for (std::size_t i = 0; i < Probes().size(); i += 1021) values.push_back(Probes()[i]);
  OnEveryIsa([&] {
    for (const DTypeInfo& format : kDTypes) {
      if (!IsNarrow(format.id)) continue;
      INFO(format.name);
      for (const Rounding rounding :
           {Rounding::kNearestEven, Rounding::kNearestAway, Rounding::kTowardZero}) {
        CheckBulkCodes<std::uint8_t>(values, format.id, {rounding, true});
        CheckBulkCodes<std::uint16_t>(values, format.id, {rounding, false});
      }
    }
  });
  std::vector<float> shorter(1);
  CHECK_FALSE(RoundAll(values, DType::kFloat16, absl::MakeSpan(shorter)).ok());
  CHECK_FALSE(RoundAll(shorter, DType::kInt8, absl::MakeSpan(shorter)).ok());
}

TEST_CASE("saturation clamps as PyTorch's e4m3fn does") {
  const RoundOptions saturate{Rounding::kNearestEven, true};
  CHECK(std::isnan(Round(465, DType::kFloat8E4m3fn)));
  CHECK(Round(465, DType::kFloat8E4m3fn, saturate) == 448);
  CHECK(Round(-INFINITY, DType::kFloat8E4m3fn, saturate) == -448);
  CHECK(Round(-1e9F, DType::kFloat8E5m2fnuz, saturate) == -57344);
  CHECK(Round(1e9F, DType::kFloat16, saturate) == 65504);
  CHECK(std::isnan(Round(NAN, DType::kFloat8E4m3fn, saturate)));
}

TEST_CASE("tf32's three roundings equal the C library's, scaled to its last place") {
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < Probes().size(); i += 7) {
    const double x = Probes()[i];
    const double ulp = std::ldexp(1, std::clamp(std::ilogb(x), -126, 127) - 10);
    for (const auto& [rounding, whole] :
         {std::pair(Rounding::kNearestEven, std::nearbyint(x / ulp)),
          std::pair(Rounding::kNearestAway, std::round(x / ulp)),
          std::pair(Rounding::kTowardZero, std::trunc(x / ulp))}) {
      const double exact = whole * ulp;
      const double expected = std::abs(exact) >= 0x1p128 ? exact * INFINITY : exact;
      if (BitsOrNan(Round(Probes()[i], DType::kTf32, {rounding})) !=
          BitsOrNan(static_cast<float>(expected)))
        ++wrong;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("Holds agrees with comparing the formats' values one by one") {
  std::map<DType, std::set<std::uint32_t>> values;
  for (const DTypeInfo& format : kDTypes) {
    for (std::uint32_t code = 0;
         IsFloat(format.id) && format.bits <= 16 && code >> format.bits == 0; ++code) {
      values[format.id].insert(BitsOrNan(Decode(code, format.id)));
    }
  }
  for (const auto& [wide, all] : values) {
    for (const auto& [narrow, some] : values) {
      CAPTURE(Name(wide), Name(narrow));
      CHECK(Holds(wide, narrow) == std::includes(all.begin(), all.end(), some.begin(), some.end()));
    }
  }
}

}  // namespace
}  // namespace mixprec::test
