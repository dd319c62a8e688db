// Which built-in profile this CPU has.
#include "mixprec/profile.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace mixprec {
namespace {

const char* DetectHost() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bf16")) {
    // The oldest supported compilers' built-in does not know AMX, so read its bits directly.
    const auto leaf7 = [](unsigned subleaf, int reg, unsigned bit) {
      unsigned regs[4] = {};
      __get_cpuid_count(7, subleaf, &regs[0], &regs[1], &regs[2], &regs[3]);
      return (regs[reg] >> bit & 1U) != 0;
    };
    unsigned saved_by_os = 0;
    __asm__("xgetbv" : "=a"(saved_by_os) : "c"(0) : "edx");
    constexpr unsigned kTileState = 3U << 17U;
    if ((saved_by_os & kTileState) != kTileState || !leaf7(0, 3, 22)) return "x86_avx512_bf16";
    return leaf7(1, 0, 21) ? "x86_amx_fp16" : "x86_amx_bf16";
  }
  if (__builtin_cpu_supports("avx2")) return "x86_avx2";
#elif defined(HWCAP2_BF16)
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
