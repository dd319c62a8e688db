#include "policy/listing.h"

#include <utility>

#include "mixprec/chips/reasons.h"
#include "mixprec/op_tables.h"
#include "policy/document.h"
#include "policy/sections/declare.h"

namespace mixprec::detail {
namespace {

std::uint64_t HashLayer(const Listing& listing) {
  std::uint64_t hash = HashLine("tables", fmt::to_string(kOpTableRevision));
  for (const Section* section : kSections) hash += section->hash(listing);
  return hash;
}

std::uint64_t HashFacts(const Vocabulary& names, const Settings& settings,
                        const Hardware* hardware) {
  std::uint64_t hash = 0;
  for (const Answer& fact : ListDeclarations(names, settings, hardware)) {
    // Effective answers stand in for the chip's own facts.
    if (hardware == nullptr || fact.path[1] != kHardwareKey)
      hash += HashLine(fact.Key(), fact.value);
  }
  return hash;
}

}  // namespace

std::vector<Answer> ListAnswers(const Vocabulary& names, const Settings& settings,
                                const Hardware* hardware, const Settings& beside) {
  const Settings own = hardware != nullptr ? OnChip(settings, hardware->name) : settings;
  const Layer other = hardware != nullptr ? LayerFor(beside, hardware->name) : beside.base;
  Shared<Facts> of_both = settings.facts;
  AddMissing(of_both, beside.facts);
  const Vocabulary all(names.registry(), *of_both);
  const Vocabulary beside_names(names.registry(), *beside.facts);
  const Listing also{beside_names, other};
  std::vector<Answer> answers;
  for (const Section* section : kSections) {
    section->list({all, own.base, hardware, own.tf32_veto.holds, &also}, answers);
  }
  for (Answer& fact : ListDeclarations(names, own, hardware)) answers.push_back(std::move(fact));
  if (hardware == nullptr) {
    answers.push_back(
        {Answer::Kind::kDetail, {"nvidia_tf32_vetoed"}, BoolName(own.tf32_veto.holds)});
  }
  return answers;
}

std::uint64_t Fingerprint(const Vocabulary& names, const Settings& settings) {
  const std::uint64_t base = HashLayer({names, settings.base});
  std::uint64_t hash = base + HashFacts(names, settings, nullptr);
  const auto add = [&](const std::string& name, Layer& layer, const Layer& section,
                       std::uint64_t before) {
    Cover(layer, section);
    const std::uint64_t after = HashLayer({names, layer});
    if (after != before) hash += HashLine("hardware." + name, Format("{:016x}", after));
    return after;
  };
  // Not LayerFor: which section lies beneath that of "host" depends on the machine, so add all.
  const Layer* host = FindOrNull(settings.hardware, "host");
  for (const auto& [name, section] : settings.hardware) {
    Layer layer = settings.base;
    const std::uint64_t own = add(name, layer, section, base);
    if (host != nullptr && names.HardwareNamed(name)->kind == HardwareKind::kCpu) {
      add(name + "+host", layer, *host, own);
    }
  }
  return hash + (settings.tf32_veto.holds ? HashLine(kTf32VetoVariable, "0") : 0);
}

std::uint64_t Fingerprint(const Vocabulary& names, const Settings& settings,
                          const Hardware& hardware) {
  const Settings own = OnChip(settings, hardware.name);
  return HashLayer({names, own.base, &hardware, own.tf32_veto.holds}) +
         HashFacts(names, own, &hardware);
}

}  // namespace mixprec::detail
