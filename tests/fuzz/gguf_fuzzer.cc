#include "analysis/gguf.h"
#include "base/file.h"
#include "base/lookup.h"
#include "fuzz/invariants.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string bytes = std::string(data, size) + " ";
  const mixprec::detail::File file(fmemopen(bytes.data(), bytes.size(), "rb"));
  const auto names = mixprec::detail::ReadGgufTensorNames(file.get());
  mixprec::fuzz::RequirePrintable(mixprec::detail::MessageOf(names.status()));
  if (!names.ok()) return 0;
  for (const std::string& name : *names) mixprec::fuzz::RequirePrintable(name);
  return 0;
}
