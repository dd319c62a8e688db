#include "process/scope_cache.h"

#include <algorithm>
#include <utility>

namespace mixprec::detail {

const Outcome& ScopeCache::Add(const Change& change, std::uint64_t version, Outcome outcome) {
  if (MustClear(version)) {
    heads_ = {};
    entries_.clear();
    bytes_ = 0;
    version_ = version;
  }
  // An estimate of what the entry alone may keep alive. Capped, so that a few huge policies fit.
  constexpr std::size_t kBytesPerRule = 200;
  std::size_t bytes = sizeof(Entry);
  if (outcome.state == nullptr) {
    bytes += sizeof(Settings);
  } else if (change.kind != ChangeKind::kModule || outcome.state.use_count() <= 2) {
    // Modules share states, so only the first to use one counts it.
    bytes += sizeof(ScopeState) + outcome.state->overlays.size() * sizeof(CompiledOverlay);
  }
  const Policy entered = change.policy != nullptr ? *change.policy : Policy();
  ForEachLayer(PolicyAccess::Of(entered), [&](const Layer& layer) {
    bytes += layer.modules->rules().size() * sizeof(StoredModuleRule);
    for (const auto& [device, rules] : layer.rules) bytes += rules.all().size() * kBytesPerRule;
  });
  bytes_ += std::min(bytes, kMostBytes / 8);

  const Key key = KeyOf(change);
  const Entry*& head = heads_[key.Hash(*change.place.regions)];
  head = &entries_.emplace_back(
      Entry{head, key, *change.place.regions, change.site.file, std::move(outcome),
            key.scope != nullptr ? key.scope->shared_from_this() : nullptr, entered});
  return head->outcome;
}

}  // namespace mixprec::detail
