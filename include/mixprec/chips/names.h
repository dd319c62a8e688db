// The names by which runtimes and people call chips.
#ifndef MIXPREC_CHIPS_NAMES_H_
#define MIXPREC_CHIPS_NAMES_H_

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/chips/chip.h"
#include "mixprec/detail/text.h"

namespace mixprec::detail {

using Chips = std::map<std::string, Hardware, std::less<>>;

inline constexpr const char* kBrandWords =
    "nvidia tesla geforce jetson agx amd instinct radeon google aws intel data center gpu";

inline std::string Squashed(std::string text) {
  text.erase(std::remove_if(text.begin(), text.end(), [](char c) { return c == ' ' || c == '_'; }),
             text.end());
  return text;
}

inline std::string WholeNameMeant(const std::string& name, const Chips& chips) {
  for (const auto& [profile, chip] : chips) {
    const std::string own = Squashed(profile);
    // nvcc's suffixes ask for features of the same chip.
    const bool has_suffix = StartsWith(own, "sm") && (name == own + "a" || name == own + "f");
    const std::vector<std::string> others = Words(chip.reported_names, ',');
    if (name == own || has_suffix || std::count(others.begin(), others.end(), name) != 0)
      return profile;
  }
  return "";
}

// The name of the one of `chips` that `text` means, or "".
inline std::string ProfileMeantBy(std::string_view text, const Chips& chips) {
  // ROCm lists features after a colon.
  std::string name = Fold(StartsWith(Fold(text), "gfx") ? Cut(text, ':').first : text);
  // A cloud's TPU type ends with its number of cores.
  if (const auto [type, cores] = Cut(name, '-');
      (StartsWith(type, "v") || StartsWith(type, "tpu")) &&
      cores.find_first_not_of("0123456789") == std::string_view::npos) {
    name = std::string(type);
  }
  for (const std::string_view mark :
       {std::string_view("(r)"), {"(tm)"}, {"-"}, {"/"}, kNoBreakSpace}) {
    for (std::size_t at = 0; (at = name.find(mark, at)) != std::string::npos;)
      name.replace(at, mark.size(), mark[0] == '(' ? "" : " ");
  }
  std::vector<std::string> words = Words(name);
  words.erase(std::remove(words.begin(), words.end(), ""), words.end());
  const std::vector<std::string> brands = Words(kBrandWords);
  const auto first = std::find_if(words.begin(), words.end(), [&](const std::string& word) {
    return std::count(brands.begin(), brands.end(), word) == 0;
  });
  const std::string rest = Join({first, words.end()}, " ") + " ";
  for (const auto& [profile, chip] : chips) {
    for (const std::string& product : Words(chip.products, ',')) {
      if (StartsWith(rest, product + " ") || Squashed(rest) == Squashed(product)) return profile;
    }
  }
  return WholeNameMeant(Squashed(rest), chips);
}

}  // namespace mixprec::detail

#endif  // MIXPREC_CHIPS_NAMES_H_
