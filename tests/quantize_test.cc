#include "mixprec/numerics/quantize.h"

#include <cmath>
#include <limits>
#include <random>

#include "numerics/dispatch.h"
#include "testing.h"

namespace mixprec::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Floats = std::vector<float>;

template <typename T>
std::vector<T> FromHex(const std::string& hex) {
  std::vector<T> values;
  for (std::size_t at = 0; at < hex.size(); at += 2 * sizeof(T)) {
    const auto bits =
        static_cast<std::uint32_t>(std::stoul(hex.substr(at, 2 * sizeof(T)), nullptr, 16));
    values.push_back(sizeof(T) == 1 ? static_cast<T>(bits) : static_cast<T>(detail::FloatOf(bits)));
  }
  return values;
}

struct Quantized {
  Quantized(const Floats& x, std::size_t rows, ScaledFormat format)
      : codes(x.size()), values(x.size()) {
    const std::size_t columns = x.size() / rows;
    const std::size_t groups = GridOf(format, rows, columns).size();
    format.scale == DType::kFloat32 ? scales.resize(groups) : scale_codes.resize(groups);
    const float tensor_scale =
        Get(Quantize(x, {format, rows, columns, absl::MakeSpan(codes), absl::MakeSpan(scales),
                         absl::MakeSpan(scale_codes)}));
    REQUIRE_OK(Dequantize({format, rows, columns, codes, scales, scale_codes}, tensor_scale,
                          absl::MakeSpan(values)));
  }

  Bytes codes;
  Floats scales;
  Bytes scale_codes;
  Floats values;
};

// Runs `body` with each width of vector. The narrowest is plain scalar code on most compilers.
template <typename Body>
void OnEveryPath(Body body) {
  for (const detail::Isa isa : {detail::Isa::kBaseline, detail::Isa::kAvx2, detail::Isa::kAvx512}) {
    detail::LimitIsa(isa);
    body();
  }
}

TEST_CASE("MX scales and codes are torchao's, in all four modes") {
  int compared = 0;
  for (const std::string& name : Strings{"e2m1", "e2m3", "e3m2", "e4m3", "e5m2"}) {
    const std::string bits = name == "e2m1" ? "4" : name[1] < '4' ? "6" : "8";
    const DType element =
        Get(ParseDType(fmt::format("float{}_{}{}", bits, name, name == "e5m2" ? "" : "fn")));
    for (TsvRow& row : ReadTsv("blocks/mx_" + name + ".tsv")) {
      for (const std::string mode : {"floor", "ceil", "even", "rceil"}) {
        CAPTURE(name, mode, row["x"]);
        OnEveryPath([&] {
          const Quantized got(FromHex<float>(row["x"]), 1,
                              {element, Get(ParseScaling("mx_" + mode))});
          REQUIRE(got.scale_codes == FromHex<std::uint8_t>(row[mode + "_scale"]));
          // Under a NaN scale the codes mean nothing.
          if (got.scale_codes[0] != 0xff)
            REQUIRE(got.codes == FromHex<std::uint8_t>(row[mode + "_codes"]));
        });
        ++compared;
      }
    }
  }
  CHECK(compared == 5 * 137 * 4);
}

// The references record accidents for these.
bool IsNotFinite(const TsvRow& row) { return row.at("case") == "inf" || row.at("case") == "nan"; }

TEST_CASE("fp8 scales and codes are Transformer Engine's, for every shape of group") {
  for (const auto& [file, element] : {std::pair("blocks/fp8_e4m3.tsv", DType::kFloat8E4m3fn),
                                      std::pair("blocks/fp8_e5m2.tsv", DType::kFloat8E5m2)}) {
    for (TsvRow& row : ReadTsv(file)) {
      if (IsNotFinite(row)) continue;
      for (const Scaling scaling :
           {Scaling::kTensor, Scaling::kRow, Scaling::kBlock128, Scaling::kBlock128x128}) {
        for (const std::string rule : {"te", "te_pow2"}) {
          CAPTURE(file, rule, row["x"]);
          ScaledFormat format{element, scaling};
          if (rule != "te") format.rounding = ScaleRounding::kPowerOfTwo;
          OnEveryPath([&] {
            const Quantized got(FromHex<float>(row["x"]), 1, format);
            REQUIRE(got.scales == FromHex<float>(row[rule + "_scale"]));
            REQUIRE(got.codes == FromHex<std::uint8_t>(row[rule + "_codes"]));
          });
        }
      }
    }
  }
}

TEST_CASE("NVFP4 scales and codes are Transformer Engine's") {
  for (TsvRow& row : ReadTsv("blocks/nvfp4.tsv")) {
    if (IsNotFinite(row)) continue;
    CAPTURE(row["line"]);
    Floats x = FromHex<float>(row["x"] + row["tensor_amax"]);  // A second group has the amax.
    for (float& value : x) value = value == 0 ? 0 : value;     // The reference drops the sign of 0.
    OnEveryPath([&] {
      const Quantized got(x, 1, {DType::kFloat4E2m1fn, Scaling::kNvfp4});
      REQUIRE(got.scale_codes[0] == FromHex<std::uint8_t>(row["te_scale"])[0]);
      REQUIRE(Bytes(got.codes.begin(), got.codes.end() - 1) ==
              FromHex<std::uint8_t>(row["te_codes"]));
    });
  }
}

TEST_CASE("an amax of 150 gets the scale 0.5, and is not clipped") {
  const Quantized got({150, 1}, 1, {DType::kFloat8E4m3fn, Scaling::kMxRceil});
  CHECK(got.scale_codes == Bytes{126});
  CHECK(got.values == Floats{144, 1});  // 300 lies between e4m3's 288 and 320.
}

ScaledFormat FormatFor(Scaling scaling) {
  return {scaling == Scaling::kNvfp4 ? DType::kFloat4E2m1fn : DType::kFloat8E4m3fn, scaling};
}

TEST_CASE("zeros stay zeros, and what is not finite makes its group NaN") {
  for (const ScalingInfo& scaling : kScalings) {
    CAPTURE(scaling.name);
    CHECK(Quantized(Floats(300), 2, FormatFor(scaling.id)).values == Floats(300));
    for (const float bad : {std::nanf(""), -std::numeric_limits<float>::infinity()}) {
      Floats x(300, 1);
      x[0] = bad;
      const Quantized got(x, 2, FormatFor(scaling.id));
      CHECK(std::isnan(got.values[1]));
      const bool has_one_scale = scaling.id == Scaling::kTensor || scaling.id == Scaling::kNvfp4;
      CHECK(std::isnan(got.values[299]) == has_one_scale);
    }
  }
}

Floats Spread(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Floats x(count);
  for (float& value : x)
    value =
        std::ldexp(static_cast<float>(random() % 2001) - 1000, static_cast<int>(random() % 8) - 12);
  return x;
}

TEST_CASE("ragged edges act as if padded with zeros, on every vector path") {
  constexpr std::size_t kRows = 131;
  constexpr std::size_t kColumns = 149;
  const Floats x = Spread(kRows * kColumns, 1);
  Floats padded(std::size_t{256} * 256);
  for (std::size_t i = 0; i < x.size(); ++i) padded[i / kColumns * 256 + i % kColumns] = x[i];
  for (const ScalingInfo& scaling : kScalings) {
    CAPTURE(scaling.name);
    const Quantized whole(padded, 256, FormatFor(scaling.id));
    Floats expected(x.size());
    for (std::size_t i = 0; i < x.size(); ++i)
      expected[i] = whole.values[i / kColumns * 256 + i % kColumns];
    OnEveryPath([&] { CHECK((Quantized(x, kRows, FormatFor(scaling.id)).values == expected)); });
  }
}

TEST_CASE("a block of any size is quantised as it would be alone") {
  constexpr std::size_t kRows = 37;
  constexpr std::size_t kColumns = 70;
  Floats x = Spread(kRows * kColumns, 4);
  for (const auto& [preset, height, length] : {std::tuple(Scaling::kTensor, 3, 20),
                                               {Scaling::kTensor, 0, 8},
                                               {Scaling::kTensor, 5, 0},
                                               {Scaling::kMxEven, 4, 8},
                                               {Scaling::kMxFloor, 32, 32}}) {
    ScaledFormat format = FormatFor(preset);
    format.block_rows = height;
    format.block = length;
    const Floats got = Quantized(x, kRows, format).values;
    const std::size_t down = height != 0 ? static_cast<std::size_t>(height) : kRows;
    const std::size_t along = length != 0 ? static_cast<std::size_t>(length) : kColumns;
    std::map<std::pair<std::size_t, std::size_t>, float> largest;
    const auto group_of = [&](std::size_t i) {
      return std::pair(i / kColumns / down, i % kColumns / along);
    };
    for (std::size_t i = 0; i < x.size(); ++i)
      largest[group_of(i)] = std::max(largest[group_of(i)], std::abs(x[i]));
    // The presets are held to the recorded references, and only a group's amax decides its scale.
    Floats expected;
    for (std::size_t i = 0; i < x.size(); ++i)
      expected.push_back(Quantized({x[i], largest[group_of(i)]}, 1, FormatFor(preset)).values[0]);
    CAPTURE(height, length);
    CHECK((got == expected));
  }
}

TEST_CASE("square NVFP4 blocks quantise a weight and its transpose alike") {
  constexpr std::size_t kSide = 48;
  const Floats x = Spread(kSide * kSide, 5);
  const auto is_symmetric = [&](RecipeName name) {
    const ScaledFormat format = NamedRecipe(name)[Role::kWeight];
    const Floats rows = Get(QuantizeAndWiden({x, kSide, kSide}, format));
    const Floats columns = Get(QuantizeAndWiden({x, kSide, kSide, true}, format));
    std::size_t same = 0;
    for (std::size_t i = 0; i < x.size(); ++i)
      same += rows[i] == columns[i % kSide * kSide + i / kSide] ? 1U : 0U;
    return same == x.size();
  };
  CHECK(is_symmetric(RecipeName::kTeNvfp4));
  CHECK_FALSE(is_symmetric(RecipeName::kNvfp4));
}

TEST_CASE("a scaled product is that of the dequantised operands, within the accumulator's error") {
  constexpr std::size_t kInner = 300;
  const Floats a = Spread(3 * kInner, 2);
  const Floats b = Spread(5 * kInner, 3);
  for (const RecipeInfo& row : kRecipes) {
    if (!row.recipe[LinearProduct::kForward].narrows_both()) continue;
    const bool is_mx = row.recipe[Role::kInput].scale != DType::kFloat32;
    for (const TensorCore core :
         {TensorCore::kNone, is_mx ? TensorCore::kBlackwell : TensorCore::kHopper}) {
      for (const LinearProductInfo& which : kLinearProducts) {
        if (row.recipe[which.id].empty()) continue;
        CAPTURE(row.name, Name(core), which.name);
        const Floats left = Quantized(a, 3, row.recipe[which.id].left).values;
        const Floats right = Quantized(b, 5, row.recipe[which.id].right).values;
        Floats got(15);
        REQUIRE_OK(ScaledMatmul({a, 3, kInner}, {b, kInner, 5, true}, row.recipe, which.id, {core},
                                absl::MakeSpan(got)));
        for (std::size_t i = 0; i < got.size(); ++i) {
          double exact = 0;
          double size = 0;
          for (std::size_t k = 0; k < kInner; ++k) {
            const double term = static_cast<double>(left[i / 5 * kInner + k]) *
                                static_cast<double>(right[i % 5 * kInner + k]);
            exact += term;
            size += std::abs(term);
          }
          // Hopper adds fp8 with 13 fraction bits.
          CHECK(std::abs(static_cast<double>(got[i]) - exact) <=
                size * (core == TensorCore::kHopper ? 1e-3 : 1e-6));
        }
      }
    }
  }
}

TEST_CASE("a format or a buffer that does not fit is refused") {
  const Floats x(32);
  Bytes codes(32);
  Bytes scale(1);
  const auto error = [&](ScaledFormat format, std::size_t columns) {
    return ErrorOf(
        Quantize(x, {format, 1, columns, absl::MakeSpan(codes), {}, absl::MakeSpan(scale)}));
  };
  CHECK(error({DType::kFloat8E4m3fn, Scaling::kMxRceil}, 32) == "no error");
  CHECK_HAS(error({DType::kFloat8E4m3fn, Scaling::kNvfp4}, 32), "float4_e2m1fn");
  CHECK(error({DType::kFloat8E4m3fn, Scaling::kMxRceil}, 33) != "no error");
  CHECK(error({DType::kFloat8E4m3fn, Scaling::kRow}, 32) != "no error");
}

FRESH_TEST("integers round to even under a scale of the largest over 7.5") {
  ScaledFormat format(DType::kInt4, Scaling::kRow);
  const std::vector<float> values = {-15, 15, 1, 3, 0, 0, 0, 0, HUGE_VALF, 1, 1, 1};
  const std::vector<float> got = Get(QuantizeAndWiden({values, 3, 4}, format));
  CHECK(std::vector(got.begin(), got.begin() + 8) == std::vector<float>{-16, 14, 0, 4, 0, 0, 0, 0});
  CHECK(std::isnan(got[9]));
  format.scale = DType::kBFloat16;  // 1 / 7.5 becomes 137 / 1024, and 1 over that is 7.47.
  CHECK(Get(QuantizeAndWiden({std::vector<float>{1}, 1, 1}, format))[0] == 7 * 137.0F / 1024);
}

}  // namespace
}  // namespace mixprec::test
