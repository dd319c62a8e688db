// Adding names, whether a file declares them or a program registers them.
#ifndef MIXPREC_SRC_VOCABULARY_DECLARING_H_
#define MIXPREC_SRC_VOCABULARY_DECLARING_H_

#include <string_view>

#include "vocabulary/vocabulary.h"

namespace mixprec::detail {

// A name gets its number in `registry`, and its facts go into `facts`. Adding it again with the
// same facts gives the same number, and with others it is an error. A chip hides any other of its
// name that is not in `facts`.
struct Declarer {
  [[nodiscard]] Vocabulary names() const { return {registry, facts}; }

  absl::StatusOr<Backend> AddBackend(std::string_view name, PrecisionSet accepts);
  absl::StatusOr<Op> AddOp(Backend backend, std::string_view name);
  absl::StatusOr<DeviceType> AddDevice(std::string_view name, DType dtype, DeviceType ops_like);
  absl::Status AddHardware(Hardware profile);

  Registry& registry;
  Facts& facts;
};

// The stored spelling of an op's name, as it is declared, and as another op is like it.
absl::StatusOr<std::string> DeclaredOpKey(std::string_view text);
absl::StatusOr<std::string> LikeKey(std::string_view text);

absl::Status CheckResultDType(DType dtype);

// An op that has facts can be declared again only with the same.
absl::Status DeclareOp(KnownOps& known, std::string_view name, OpFacts facts, const Source& source);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_DECLARING_H_
