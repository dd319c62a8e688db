#include "base/file.h"
#include "base/lookup.h"
#include "cli/npy.h"
#include "fuzz/invariants.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (size == 0) return 0;
  std::string bytes(data, size);
  const mixprec::detail::File file(fmemopen(bytes.data(), size, "rb"));
  const auto header = mixprec::cli::ReadNpyHeader(file.get());
  mixprec::fuzz::RequirePrintable(mixprec::detail::MessageOf(header.status()));
  if (!header.ok()) return 0;
  const auto values = mixprec::cli::ReadValues(file.get(), *header);
  mixprec::fuzz::Require(values.ok() && values->size() == header->rows * header->columns &&
                             values->size() * header->ItemBytes() < size,
                         "an accepted header has all of its data");
  return 0;
}
