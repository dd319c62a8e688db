// The x86 features that both the CPU and the operating system support. The compiler's built-in test
// needs a runtime symbol that clang's toolchains for musl lack.
#ifndef MIXPREC_BASE_CPU_H_
#define MIXPREC_BASE_CPU_H_

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace mixprec::detail {

struct X86Features {
  bool avx2;    // With FMA.
  bool avx512;  // F, BW and VL.
  bool avx512_bf16;
  bool amx_bf16;
  bool amx_fp16;
};

// All false on other CPUs.
inline X86Features DetectX86() {
  X86Features has{};
#if defined(__x86_64__)
  enum Register : unsigned char { kEax, kEbx, kEcx, kEdx };
  const auto bit = [](unsigned leaf, unsigned subleaf, Register in, unsigned number) {
    unsigned regs[4] = {};
    __get_cpuid_count(leaf, subleaf, &regs[kEax], &regs[kEbx], &regs[kEcx], &regs[kEdx]);
    return (regs[in] >> number & 1U) != 0;
  };
  unsigned saved = 0;  // The kinds of register that the system saves.
  if (bit(1, 0, kEcx, 27)) __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  const auto saves = [&](unsigned kinds) { return (saved & kinds) == kinds; };
  has.avx2 = saves(0x6) && bit(7, 0, kEbx, 5) && bit(1, 0, kEcx, 12);
  has.avx512 =
      has.avx2 && saves(0xe0) && bit(7, 0, kEbx, 16) && bit(7, 0, kEbx, 30) && bit(7, 0, kEbx, 31);
  has.avx512_bf16 = has.avx512 && bit(7, 1, kEax, 5);
  has.amx_bf16 = has.avx512_bf16 && saves(0x60000) && bit(7, 0, kEdx, 22);
  has.amx_fp16 = has.amx_bf16 && bit(7, 1, kEax, 21);
#endif
  return has;
}

}  // namespace mixprec::detail

#endif  // MIXPREC_BASE_CPU_H_
