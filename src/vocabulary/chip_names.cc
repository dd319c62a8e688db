#include "vocabulary/chip_names.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/lookup.h"

namespace mixprec::detail {
namespace {

struct ChipNames {
  const char* profile;
  const char* names;  // With commas between them.
};

// Whole names, without their separators.
constexpr ChipNames kReportedNames[] = {
    {"tpu_v4", "v4"},
    {"tpu_v4i", "tpuv4lite"},
    {"tpu_v5e", "tpuv5lite,tpuv5litepod,v5litepod,v5e"},
    {"tpu_v5p", "tpuv5,v5p"},
    {"tpu_v6e", "tpuv6lite,v6e,trillium"},
    {"tpu_v7", "tpu7x,tpuv7x,ironwood"},
    {"trn1", "ncv2,trainium,trainium1"},
    {"trn2", "ncv3,ncv3d,trainium2"},
    {"trn3", "trainium3"},
    {"inf2", "inferentia2"},
};

// A product's name starts with one of these, and can go on: "A100-SXM4-80GB".
constexpr ChipNames kProductNames[] = {
    {"sm_70", "v100,v100s,titan v"},
    {"sm_75", "t4,t4g,rtx 2060,rtx 2070,rtx 2080,titan rtx"},
    {"sm_80", "a100,a800,a30"},
    {"sm_86",
     "a2,a10,a10g,a16,a40,rtx a2000,rtx a4000,rtx a4500,rtx a5000,rtx a6000,rtx 3050,"
     "rtx 3060,rtx 3070,rtx 3080,rtx 3090"},
    {"sm_87", "orin"},
    {"sm_89",
     "l4,l20,l40,l40s,rtx 4050,rtx 4060,rtx 4070,rtx 4080,rtx 4090,rtx 1000 ada,"
     "rtx 2000 ada,rtx 4000 ada,rtx 5000 ada,rtx 6000 ada"},
    {"sm_90", "h20,h100,h200,h800,gh200"},
    {"sm_100", "b100,b200,gb200"},
    {"sm_103", "b300,gb300"},
    {"sm_110", "thor"},
    {"sm_120", "rtx 5050,rtx 5060,rtx 5070,rtx 5080,rtx 5090,rtx pro 6000"},
    {"sm_121", "gb10"},
    {"gfx908", "mi100"},
    {"gfx90a", "mi210,mi250,mi250x"},
    {"gfx942", "mi300a,mi300x,mi308x,mi325x"},
    {"gfx950", "mi350x,mi355x"},
    {"gfx1030", "rx 6800,rx 6900"},
    {"gfx1100", "rx 7900"},
    {"gfx1201", "rx 9070"},
    {"xe_hpc", "max 1100,max 1550"},
    {"xe_hpg", "arc a750,arc a770"},
    {"xe2", "arc b570,arc b580"},
    {"apple_mps", "apple m1,apple m2,apple m3,apple m4"},
    {"apple_m5", "apple m5"},
};

constexpr const char* kBrandWords =
    "nvidia tesla geforce jetson agx amd instinct radeon google aws intel data center gpu";

std::string Squashed(std::string text) {
  text.erase(std::remove_if(text.begin(), text.end(), [](char c) { return c == ' ' || c == '_'; }),
             text.end());
  return text;
}

std::string WholeNameMeant(const std::string& name, const std::vector<std::string>& profiles) {
  for (const std::string& profile : profiles) {
    const std::string own = Squashed(profile);
    // nvcc's suffixes ask for features of the same chip.
    const bool has_suffix = StartsWith(own, "sm") && (name == own + "a" || name == own + "f");
    if (name == own || has_suffix) return profile;
  }
  for (const ChipNames& row : kReportedNames) {
    for (const std::string& one : Words(row.names, ',')) {
      if (name == one) return row.profile;
    }
  }
  return "";
}

}  // namespace

std::string ProfileMeantBy(std::string_view text, const std::vector<std::string>& profiles) {
  // ROCm lists features after a colon.
  std::string name = Fold(StartsWith(Fold(text), "gfx") ? Cut(text, ':').first : text);
  // A cloud's TPU type ends with its number of cores.
  if (const auto [type, cores] = Cut(name, '-');
      (StartsWith(type, "v") || StartsWith(type, "tpu")) &&
      cores.find_first_not_of("0123456789") == std::string_view::npos) {
    name = std::string(type);
  }
  std::vector<std::string> words = Words(absl::StrReplaceAll(
      name, {{"(r)", ""}, {"(tm)", ""}, {"-", " "}, {"/", " "}, {"\xC2\xA0", " "}}));
  words.erase(std::remove(words.begin(), words.end(), ""), words.end());
  const std::vector<std::string> brands = Words(kBrandWords);
  const auto first = std::find_if(words.begin(), words.end(), [&](const std::string& word) {
    return std::count(brands.begin(), brands.end(), word) == 0;
  });
  const std::string rest = fmt::format("{} ", fmt::join(first, words.end(), " "));
  for (const ChipNames& row : kProductNames) {
    for (const std::string& product : Words(row.names, ',')) {
      if (StartsWith(rest, product + " ") || Squashed(rest) == Squashed(product))
        return row.profile;
    }
  }
  return WholeNameMeant(Squashed(rest), profiles);
}

}  // namespace mixprec::detail
