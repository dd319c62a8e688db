#include "mixprec/analysis/diff.h"

#include <map>
#include <set>
#include <utility>

#include "mixprec/answers.h"

namespace mixprec {
namespace {

constexpr const char* kAbsent = "absent";
using Pairs = std::map<std::string, std::pair<std::string, std::string>>;

Pairs PairUp(const Policy& left, const Hardware* left_hardware, const Policy& right,
             const Hardware* right_hardware) {
  Pairs pairs;
  const auto add = [&](const std::vector<Answer>& answers, auto side) {
    for (const Answer& answer : answers) {
      if (answer.kind == Answer::Kind::kView) continue;
      pairs.try_emplace(answer.Key(), kAbsent, kAbsent).first->second.*side = answer.value;
    }
  };
  add(Answers(left, left_hardware, right), &Pairs::mapped_type::first);
  add(Answers(right, right_hardware, left), &Pairs::mapped_type::second);
  return pairs;
}

}  // namespace

std::vector<Difference> Diff(const Policy& left, const Policy& right) {
  std::vector<Difference> differences;
  const Pairs base = PairUp(left, nullptr, right, nullptr);
  for (const auto& [key, values] : base) {
    if (values.first != values.second) differences.push_back({key, values.first, values.second});
  }
  std::set<std::string> sections;
  for (const Policy* policy : {&left, &right}) {
    for (std::string& name : policy->HardwareSections()) sections.insert(std::move(name));
  }
  for (const std::string& name : sections) {
    const std::string prefix = "hardware." + name + ".";
    for (const auto& [key, values] :
         PairUp(left.ForHardware(name), nullptr, right.ForHardware(name), nullptr)) {
      const auto everywhere = base.find(key);
      if (values.first == values.second ||
          (everywhere != base.end() && everywhere->second == values))
        continue;
      differences.push_back({prefix + key, values.first, values.second});
    }
  }
  return differences;
}

std::vector<Difference> Diff(const Policy& left, const Hardware& left_hardware, const Policy& right,
                             const Hardware& right_hardware) {
  std::vector<Difference> differences;
  const std::string chip = "declare.hardware." + left_hardware.name + ".";
  const Pairs pairs = PairUp(left, &left_hardware, right, &right_hardware);
  const auto kind = pairs.find(chip + "kind");
  // It is enough that one of them declares the chip.
  const bool declared_once =
      kind != pairs.end() && (kind->second.first == kAbsent || kind->second.second == kAbsent);
  for (const auto& [key, values] : pairs) {
    if (values.first == values.second || (declared_once && key.rfind(chip, 0) == 0)) continue;
    differences.push_back({key, values.first, values.second});
  }
  return differences;
}

}  // namespace mixprec
