// Remembers what each change from a place led to, so that making it again costs one lookup.
#ifndef MIXPREC_SRC_PROCESS_SCOPE_CACHE_H_
#define MIXPREC_SRC_PROCESS_SCOPE_CACHE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <string>

#include "process/scope_state.h"

namespace mixprec::detail {

enum class ChangeKind : std::uint8_t {
  kOverride,
  kNodeOverride,
  kWholePolicy,
  kCapture,
  kModule,
  kModuleRules
};

// Something done at a place. It only points to its parts, so that a lookup allocates nothing.
struct Change {
  ChangeKind kind;
  Place place;
  const Policy* policy = nullptr;  // What is entered,
  CallSite site{"", 0};
  Node node{};  // or else the one node that is set.
  Precision value = Precision::kNone;
  // A kModule change is known by the id. It leads to a kModuleRules change, which has its signature
  // as the site's file, so that modules with the same rules share a state.
  std::uint64_t module_id = 0;
  const ModuleHandle* module = nullptr;
};

struct Outcome {
  std::shared_ptr<const ScopeState> state{};  // Of entering a scope.
  Policy view{};                              // Of a capture.
};

// Holds outcomes for one version of the process policy, and starts afresh when it is full.
class ScopeCache {
 public:
  [[nodiscard, gnu::always_inline]] const Outcome* Find(const Change& change,
                                                        std::uint64_t version) const {
    if (!MIXPREC_LIKELY(version == version_)) return nullptr;
    const Key key = KeyOf(change);
    for (const Entry* entry = heads_[key.Hash(*change.place.regions)]; entry != nullptr;
         entry = entry->next) {
      // The file's name is compared as text, since its address may have been used for another.
      const bool is_same =
          entry->key == key && SameRegions(entry->regions, *change.place.regions) &&
          (*change.site.file == '\0' ? entry->file.empty()
                                     : std::strcmp(entry->file.c_str(), change.site.file) == 0);
      if (MIXPREC_LIKELY(is_same)) return &entry->outcome;
    }
    return nullptr;
  }

  // Whether Add would first drop every outcome.
  [[nodiscard]] bool MustClear(std::uint64_t version) const {
    return version != version_ || bytes_ > kMostBytes;
  }
  const Outcome& Add(const Change& change, std::uint64_t version, Outcome outcome);

 private:
  static constexpr std::size_t kMostBytes = std::size_t{2} << 20;
  static constexpr unsigned kHashBits = 10;

  struct Key {
    [[nodiscard]] std::size_t Hash(const Regions& regions) const {
      std::uint64_t modes = 0;  // Of the first eight device types.
      std::uint64_t dtypes = 0;
      std::memcpy(&modes, regions.mode, sizeof(modes));
      std::memcpy(&dtypes, regions.dtype, sizeof(dtypes));
      const std::uint64_t sum =
          3 * reinterpret_cast<std::uintptr_t>(scope) + entered + numbers + modes + 5 * dtypes;
      return static_cast<std::size_t>(sum * 0x9E3779B97F4A7C15 >> (64 - kHashBits));
    }
    bool operator==(const Key& other) const {
      return scope == other.scope && entered == other.entered && numbers == other.numbers;
    }

    const ScopeState* scope;
    std::uint64_t entered;
    std::uint64_t numbers;
  };

  struct Entry {
    const Entry* next;
    Key key;
    Regions regions;
    std::string file;
    Outcome outcome;
    // While these are held, no other scope or policy gets the addresses in `key`.
    std::shared_ptr<const ScopeState> scope;
    Policy entered;
  };

  // A call of memcmp would cost a third of a region.
  [[gnu::always_inline]] static bool SameRegions(const Regions& a, const Regions& b) {
    using Words = std::array<std::uint64_t, sizeof(Regions) / 8>;
    const auto left = __builtin_bit_cast(Words, a);
    const auto right = __builtin_bit_cast(Words, b);
    std::uint64_t differing = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < left.size(); ++i) differing |= left[i] ^ right[i];
    return differing == 0;
  }

  static Key KeyOf(const Change& change) {
    return {change.place.scope,
            change.policy != nullptr
                ? reinterpret_cast<std::uintptr_t>(PolicyAccess::IdOf(*change.policy))
                : change.module_id,
            std::uint64_t{static_cast<std::uint32_t>(change.site.line)} << 32U |
                Index(change.node.backend) << 24U | Index(change.node.op) << 16U |
                Index(change.value) << 8U | Index(change.kind)};
  }

  std::uint64_t version_ = 0;
  std::size_t bytes_ = 0;
  std::array<const Entry*, std::size_t{1} << kHashBits> heads_{};
  std::deque<Entry> entries_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_SCOPE_CACHE_H_
