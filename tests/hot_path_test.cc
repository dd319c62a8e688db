// Counts allocations and locks by replacing the functions themselves, so it is a program of its own
// and is left out of sanitizer builds.
#include <dlfcn.h>
#include <pthread.h>

#include <thread>

#include "testing.h"

namespace {
thread_local std::int64_t calls = 0;
thread_local std::int64_t live_blocks = 0;
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++calls;
  ++live_blocks;
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* block) noexcept {
  live_blocks -= block != nullptr ? 1 : 0;
  std::free(block);
}
void operator delete(void* block, std::size_t /*size*/) noexcept { operator delete(block); }

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++calls;
  return reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}

namespace mixprec::test {
namespace {

FRESH_TEST("queries, decisions and regions neither lock nor allocate, even on a new thread") {
  const OpHandle mm = Get(GetOpHandle("mm"));
  const BoundHardware gpu = Get(BindHardware("sm_80"));
  const Policy settings =
      With("recipe=fp8 cuda=tf32 autocast.cuda.ops.mm=fp32 hardware.sm_80.cuda.conv=ieee");
  const Input input{DType::kFloat16, DeviceType::kCuda};
  const auto count = [&] {
    const std::int64_t before = calls;
    const NoAutocastRegion off;
    const AutocastRegion region(DeviceType::kCuda);
    const bool answered =
        Fp32Precision(Backend::kCuda, Op::kRnn) == gpu.Fp32Precision(Backend::kCuda, Op::kRnn) &&
        Allows(Accumulation::kFp16Reduction) &&
        !gpu.CurrentRecipe(DeviceType::kCuda, {8, 32, 32}).runs() &&
        Autocast(DeviceType::kCuda, mm, {input}).dtype ==
            gpu.Autocast(DeviceType::kCuda, mm, {input}, IfNotNative::kFail).dtype;
    return answered ? calls - before : -1;
  };
  std::int64_t plain = -1;
  std::int64_t entering = 0;
  std::int64_t scoped = -1;
  std::thread([&] {
    plain = count();
    const ScopedOverride scope(settings);
    entering = calls;
    scoped = count();
  }).join();
  CHECK(plain == 0);
  CHECK(scoped == 0);
  CHECK(entering > 0);  // The counting works.
}

FRESH_TEST("a kernel's query neither locks nor allocates") {
  const KernelTable table(Get(Resolve(With("dtype=bfloat16"), {}, {})), {"head"}, {"mm"});
  const std::int64_t before = calls;
  const KernelTypes types = table.Query(KernelTable::ModuleId{0}, KernelTable::OpId{0});
  const std::int64_t after = calls;
  CHECK((after == before && types.operands == DType::kBFloat16));
}

FRESH_TEST("scopes, captures and legacy getters neither lock nor allocate the second time") {
  const Policy settings = With("cuda=tf32 autocast.cuda.ops.mm=fp32 hardware.sm_80.cuda.conv=ieee");
  const ModuleHandle head("lm_head");
  const auto count = [&] {
    const std::int64_t before = calls;
    const AutocastRegion region(DeviceType::kCuda);
    const ScopedModule module(head);
    const ScopedOverride some(settings);
    const ScopedOverride one(kCudaMatmul, Precision::kIeee);
    const Policy capture = CurrentPolicy();
    const ScopedPolicy whole(capture);
    const bool answered = capture.Fingerprint() != 0 && AllowTF32CuDNN().value_or(false) &&
                          Float32MatmulPrecision().ok();
    return answered ? calls - before : -1;
  };
  const std::int64_t first = count();
  const std::int64_t second = count();
  CHECK(first > 0);
  CHECK(second == 0);
}

FRESH_TEST("the scopes that are remembered stay within a bound") {
  const auto most_live = [](int first_line, int count) {
    std::int64_t most = 0;
    for (int line = first_line; line < first_line + count; ++line) {
      const ScopedOverride scope(kCudaMatmul, Precision::kTf32, {"", line});
      most = std::max(most, live_blocks);
    }
    return most;
  };
  const std::int64_t early = most_live(1, 2000);
  const std::int64_t late = most_live(2001, 20000);
  CHECK(late <= early + 10);
}

FRESH_TEST("sets, reloads and scopes leave nothing behind") {
  REQUIRE_OK(BindHardware("gfx942"));
  const auto churn = [](int rounds) {
    bool ok = true;
    for (int i = 0; i < rounds; ++i) {
      const std::string json = R"({"hardware.gfx942.autocast.cuda.ops": {"my::op)" +
                               std::to_string(i % 10) +
                               R"(": "fp32"}, "declare.devices": {"churn": {"dtype": "half"}}})";
      Policy policy;
      ok = ok && ApplyJson(policy, json).ok() && SetProcessPolicy(policy).ok() &&
           SetAllowTF32CuBLAS(i % 2 == 0).ok();
      const ScopedPolicy scope(CurrentPolicy());
    }
    return ok ? live_blocks : -1;
  };
  const std::int64_t warm = churn(10);
  const std::int64_t later = churn(5000);
  CHECK(warm > 0);
  CHECK(later == warm);
}

}  // namespace
}  // namespace mixprec::test
