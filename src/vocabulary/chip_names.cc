#include "vocabulary/chip_names.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/lookup.h"
#include "mixprec/chips/built_in.h"
#include "mixprec/profile.h"

namespace mixprec::detail {
namespace {

constexpr const char* kBrandWords =
    "nvidia tesla geforce jetson agx amd instinct radeon google aws intel data center gpu";

std::string Squashed(std::string text) {
  text.erase(std::remove_if(text.begin(), text.end(), [](char c) { return c == ' ' || c == '_'; }),
             text.end());
  return text;
}

std::string WholeNameMeant(const std::string& name) {
  for (const auto& [profile, chip] : BuiltInChips()) {
    const std::string own = Squashed(profile);
    // nvcc's suffixes ask for features of the same chip.
    const bool has_suffix = StartsWith(own, "sm") && (name == own + "a" || name == own + "f");
    const std::vector<std::string> others = Words(chip.reported_names, ',');
    if (name == own || has_suffix || std::count(others.begin(), others.end(), name) != 0)
      return profile;
  }
  return "";
}

}  // namespace

const Chips& BuiltInChips() {
  static const Chips* const kChips = [] {
    auto* all = new Chips;
    for (const Hardware& chip : chips::BuiltInChips()) (*all)[chip.name] = chip;
    Hardware& host = (*all)["host"] = all->at(HostProfileName());
    host.name = "host";
    return all;
  }();
  return *kChips;
}

std::string ProfileMeantBy(std::string_view text) {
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
  const std::string rest = Format("{} ", fmt::join(first, words.end(), " "));
  for (const auto& [profile, chip] : BuiltInChips()) {
    for (const std::string& product : Words(chip.products, ',')) {
      if (StartsWith(rest, product + " ") || Squashed(rest) == Squashed(product)) return profile;
    }
  }
  return WholeNameMeant(Squashed(rest));
}

}  // namespace mixprec::detail
