// Which built-in profile this CPU has.
#include "base/cpu.h"
#include "mixprec/profile.h"

#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace mixprec {
namespace {

const char* DetectHost() {
  const detail::X86Features has = detail::DetectX86();
  if (has.amx_bf16) return has.amx_fp16 ? "x86_amx_fp16" : "x86_amx_bf16";
  if (has.avx2) return has.avx512_bf16 ? "x86_avx512_bf16" : "x86_avx2";
#if defined(HWCAP2_BF16)
  if ((getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0) return "arm_bf16";
#endif
  return "generic_cpu";
}

}  // namespace

const char* HostProfileName() {
  static const char* const kName = DetectHost();
  return kName;
}

}  // namespace mixprec
