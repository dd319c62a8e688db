// Checks the tensor-core models against dot products recorded on GPUs, in the folder that
// MIXPREC_RECORDINGS names. docs/numerics.md describes its files.
#include <cstdio>
#include <fstream>
#include <map>

#include "base/environment.h"
#include "base/lookup.h"
#include "mixprec/names.h"
#include "mixprec/numerics/matmul.h"
#include "mixprec/profile.h"

namespace mixprec {
namespace {

using Row = std::map<std::string, std::string>;

std::vector<Row> ReadTable(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  const std::vector<std::string> columns = detail::Words(line, '\t');
  std::vector<Row> rows;
  while (std::getline(file, line)) {
    Row& row = rows.emplace_back();
    for (const std::string& cell : detail::Words(line, '\t'))
      row.emplace(columns.at(row.size()), cell);
  }
  return rows;
}

DType DTypeOf(const std::string& name) {
  if (name == "xf32") return DType::kTf32;
  if (name == "e4m3") return DType::kFloat8E4m3fn;
  return *ParseDType(name[0] == 'e' ? "float8_" + name : name);
}

std::vector<float> Decoded(const std::string& hex, DType dtype) {
  if (dtype == DType::kTf32) dtype = DType::kFloat32;
  const auto digits = static_cast<std::size_t>(Info(dtype).bits / 4);
  std::vector<float> values;
  for (std::size_t at = 0; at < hex.size(); at += digits) {
    values.push_back(
        Decode(static_cast<std::uint32_t>(std::stoul(hex.substr(at, digits), nullptr, 16)), dtype));
  }
  return values;
}

int CheckAll(const std::string& folder) {
  int all = 0;
  int wrong = 0;
  for (Row& set : ReadTable(folder + "/index.tsv")) {
    const DType operands = DTypeOf(set["input"]);
    const Summation how{
        TensorCoreOf(*FindHardware(set["chip"] == "Ada" ? "RTX 1000 Ada" : set["chip"])),
        DTypeOf(set["output"]), true, set["instruction"]};
    std::vector<Row> rows = ReadTable(folder + "/" + set["file"]);
    wrong += static_cast<int>(std::to_string(rows.size()) != set["rows"]);
    for (Row& row : rows) {
      const std::vector<float> a = Decoded(row["a"], operands);
      const std::vector<float> b = Decoded(row["b"], operands);
      float d = 0;
      const absl::Status status = Mma({a, 1, a.size()}, {b, 1, b.size()},
                                      Decoded(row["c"], how.accumulator), operands, how, {&d, 1});
      ++all;
      if (status.ok() && detail::BitsOf(d) == detail::BitsOf(Decoded(row["d"], how.accumulator)[0]))
        continue;
      ++wrong;
      fmt::print("{} row {}: {:08x}, {}\n", set["file"], row["row"], detail::BitsOf(d),
                 status.ToString());
    }
  }
  fmt::print("{} of {} rows differ\n", wrong, all);
  return static_cast<int>(all == 0 || wrong != 0);
}

}  // namespace
}  // namespace mixprec

int main() {
  const std::string folder = mixprec::detail::Variable("MIXPREC_RECORDINGS");
  if (!folder.empty()) return mixprec::CheckAll(folder);
  std::puts(
      "Skipped: set MIXPREC_RECORDINGS to a folder of recordings. They are published in "
      "github.com/north-numerical-computing/MATLAB-tensor-core and github.com/ROCm/rocm-systems.");
  return 77;
}
