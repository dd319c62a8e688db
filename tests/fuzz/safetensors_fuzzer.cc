#include "base/file.h"
#include "base/lookup.h"
#include "cli/stored_tensor.h"
#include "fuzz/invariants.h"

// The input is a header, a zero byte and data. Adding the header's length here lets it mutate.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const auto [text, rest] = mixprec::detail::Cut({data, size}, '\0');
  std::string bytes;
  for (unsigned shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(text.size() >> shift);
  bytes.append(text).append(rest);
  for (std::string whole : {bytes, std::string(data, size) + " "}) {
    const mixprec::detail::File file(fmemopen(whole.data(), whole.size(), "rb"));
    const auto matrix = mixprec::cli::FindTensor(file.get(), "w", "--tensor");
    mixprec::fuzz::RequirePrintable(mixprec::detail::MessageOf(matrix.status()));
    if (!matrix.ok()) continue;
    const auto values = mixprec::cli::ReadValues(file.get(), *matrix);
    mixprec::fuzz::Require(values.ok() && values->size() == matrix->rows * matrix->columns,
                           "an accepted tensor has all of its data");
  }
  return 0;
}
