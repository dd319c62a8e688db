// Concurrency and lifetime. These mean most under ThreadSanitizer.
#include <atomic>
#include <csignal>
#include <functional>
#include <memory>
#include <stdexcept>
#include <thread>

#include "testing.h"

namespace mixprec::test {
namespace {

#ifdef MIXPREC_SANITIZED
constexpr int kReloads = 400;  // Each is far slower there, and a race shows without going wrong.
#else
constexpr int kReloads = 2000;
#endif

// Repeats each job on a thread of its own for as long as it lives, and counts false results.
class Background {
 public:
  explicit Background(const std::vector<std::function<bool(int)>>& jobs) {
    for (const auto& job : jobs) {
      threads_.emplace_back([this, job] {
        for (int i = 0; !stop_ || i < 20; ++i) {
          if (!job(i)) ++failures_;
          std::this_thread::yield();
        }
      });
    }
  }
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { Finish(); }

  int Finish() {
    stop_ = true;
    for (; !threads_.empty(); threads_.pop_back()) threads_.back().join();
    return failures_;
  }

 private:
  std::atomic<bool> stop_{false};
  std::atomic<int> failures_{0};
  std::vector<std::thread> threads_;
};

absl::Status Reload(const char* json) {
  return UpdateProcessPolicy([&](Policy& policy) { return ApplyJson(policy = Policy(), json); });
}

constexpr const char* kOnePolicy =
    R"({"fp32_precision": {"cuda": "tf32", "mkldnn": "bf16"}, "autocast.cuda.ops.mm": "fp32"})";
constexpr const char* kAnotherPolicy =
    R"({"fp32_precision": {"cuda": "bf16x3", "mkldnn": "tf32"}, "autocast.cuda.ops.mm": "promote"})";

// A reload rewrites the tables of every chip and op that the process has seen. After the other
// tests that takes a hundred times as long, so CTest gives this one a process of its own.
TEST_CASE_METHOD(Fresh, "readers, scopes, registration and reloads run at once", "[alone]") {
  const std::uint64_t one = FromJson(kOnePolicy).Fingerprint();
  const std::uint64_t another = FromJson(kAnotherPolicy).Fingerprint();
  const OpHandle mm = Get(GetOpHandle("mm"));
  REQUIRE_OK(Reload(kOnePolicy));
  Background others({
      [&](int) {
        const AutocastRegion region(DeviceType::kCuda);
        const OpRule rule = CurrentRule(DeviceType::kCuda, mm);
        return Ask(kCudaMatmul) != "ieee" &&
               (rule == CastPolicy::kFp32 || rule == CastPolicy::kPromote);
      },
      [&](int) {
        const std::uint64_t captured = CurrentPolicy().Fingerprint();
        return captured == one || captured == another;
      },
      [&](int) {
        const ScopedOverride scope(kCuda, Precision::kBf16x6);
        return Ask(kCudaConv) == "bf16x6" && Ask(kMkldnnMatmul) != "ieee";
      },
      [&](int i) {
        const std::string name = "threads_" + std::to_string(i % 3);
        const auto backend = RegisterBackend(name, {});
        const auto chip = BindHardware(i % 2 == 0 ? "sm_89" : "sm_86");
        return backend.ok() && RegisterOp(*backend, name).ok() &&
               Ask({*backend, Op::kRnn}) == "ieee" &&
               RegisterDeviceType(name, DType::kFloat16).ok() &&
               GetOpHandle("threads::op" + std::to_string(i % 50)).ok() &&
               chip->Fp32Precision(Backend::kMkldnn, Op::kConv) == Precision::kIeee;
      },
      [&](int) { return !Reload(R"({"fp32_precision": {"cuda": "ieee", "mkldnn": "?"}})").ok(); },
  });
  int reloaded = 0;
  for (int i = 0; i < kReloads; ++i)
    reloaded += Reload(i % 2 == 0 ? kAnotherPolicy : kOnePolicy).ok() ? 1 : 0;
  CHECK(others.Finish() == 0);
  CHECK(reloaded == kReloads);
}

FRESH_TEST("each answer during reloads comes from one of the policies") {
  for (int i = 0; i < 3000; ++i) REQUIRE(GetOpHandle("many::op" + std::to_string(i)).ok());
  const OpHandle bmm = Get(GetOpHandle("bmm"));
  const BoundHardware gpu = Get(BindHardware("sm_90"));
  const std::string reduction = Name(Accumulation::kFp16Reduction);
  // Any mixture of the two would give a 16-bit dtype, or allow the reduction.
  const Policy policies[] = {
      With(reduction + "=false"),
      With("autocast.cuda.enabled=1 autocast.cuda.dtype=bf16 autocast.cuda.ops.bmm=fp32 " +
           reduction + "_split_k=false")};
  REQUIRE_OK(SetProcessPolicy(policies[0]));
  Background reader({[&](int) {
    const Input x{DType::kFloat32, DeviceType::kCuda};
    bool right = true;
    for (int i = 0; i < 2000; ++i) {
      const AutocastState state = CurrentAutocast(DeviceType::kCuda);
      right =
          right && state.enabled == (state.dtype == DType::kBFloat16) &&
          Autocast(DeviceType::kCuda, bmm, {x}).For(x) == DType::kFloat32 &&
          gpu.Autocast(DeviceType::kCuda, bmm, {x}, IfNotNative::kKeep).For(x) == DType::kFloat32 &&
          !Allows(Accumulation::kFp16Reduction);
    }
    return right;
  }});
  for (int i = 0; i < 100; ++i) REQUIRE(SetProcessPolicy(policies[i % 2]).ok());
  CHECK(reader.Finish() == 0);
}

FRESH_TEST("threads share a compiled scope") {
  const Policy rules = With("autocast.cpu.enabled=1 autocast.cpu.ops.mm=fp32");
  const OpHandle mm = Get(GetOpHandle("mm"));
  const ScopedPolicy here(rules);
  const auto job = [&, state = detail::innermost->scope](int) {
    const ScopedPolicy there(rules);
    return detail::innermost->scope == state &&
           CurrentRule(DeviceType::kCpu, mm) == CastPolicy::kFp32;
  };
  CHECK(Background({job, job}).Finish() == 0);
}

FRESH_TEST("destroying a scope on another thread stops the process, and says why") {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  CHECK_FALSE(InChild([&] {
    dup2(ends[1], STDERR_FILENO);
    static_cast<void>(std::signal(SIGABRT, SIG_DFL));
    auto region = std::make_unique<AutocastRegion>(DeviceType::kCpu);
    std::thread([&] { region.reset(); }).join();
    return true;
  }));
  close(ends[1]);
  char message[200] = {};
  CHECK(read(ends[0], message, sizeof(message) - 1) > 0);
  close(ends[0]);
  CHECK_HAS(message, "destroyed on another thread");
}

FRESH_TEST("a forked child keeps its scopes and can update, whatever other threads held") {
  const ScopedOverride scope(kMkldnnMatmul, Precision::kIeee);
  // A sanitizer's own allocator is not safe across fork while other threads use it, so the other
  // thread waits inside an update, with that lock held.
  std::atomic<bool> holding{false};
  std::atomic<bool> release{false};
  std::thread updater([&] {
    UpdateProcessPolicy([&](Policy&) {
      for (holding = true; !release;) std::this_thread::yield();
      return absl::CancelledError();
    }).IgnoreError();
  });
  while (!holding) std::this_thread::yield();
  const auto child = [] {
    return Reload(kOnePolicy).ok() && Ask(kCudaMatmul) == "tf32" && Ask(kMkldnnMatmul) == "ieee";
  };
  int good = InChild(child) ? 1 : 0;
  release = true;
  updater.join();
#ifdef MIXPREC_SANITIZED
  CHECK(good == 1);
#else
  Background busy({[](int i) { return Reload(i % 2 == 0 ? kOnePolicy : kAnotherPolicy).ok(); },
                   [](int) { return GetOpHandle("mm").ok(); }});
  for (int i = 0; i < 100; ++i) good += InChild(child) ? 1 : 0;
  CHECK(busy.Finish() == 0);
  CHECK(good == 101);
#endif
}

FRESH_TEST("queries and scopes work while a thread ends") {
  struct AtThreadExit {
    ~AtThreadExit() {
      const ScopedOverride scope(kCudaConv, Precision::kBf16x9);
      *seen = Ask(kCudaMatmul) + " " + Ask(kCudaConv);
    }
    std::string* seen;
  };
  std::string seen;
  std::thread([&] {
    thread_local const ScopedOverride scope(kCuda, Precision::kTf32);
    thread_local const AtThreadExit last{&seen};
  }).join();
  CHECK(seen == "tf32 bf16x9");
}

FRESH_TEST("a warning sink can call back into the library, replace itself and throw") {
  int calls = 0;
  absl::Status update;
  SetWarningSink([&](std::string_view) {
    ++calls;
    update = SetFp32Precision(kCudaMatmul, ProcessPolicy().Resolve(kMkldnnMatmul).value);
    const AutocastRegion warns_again(DeviceType::kCpu, DType::kInt8);
    SetWarningSink([](std::string_view) { throw std::runtime_error("from the sink"); });
  });
  REQUIRE_OK(Reload(
      R"({"fp32_precision.mkldnn": "tf32", "autocast.cpu.ops": {"bnm": "fp32", "lineer": "fp32"}})"));
  REQUIRE_OK(update);
  CHECK(calls == 1);
  CHECK(Ask(kCudaMatmul) == "tf32");
}

FRESH_TEST("an exception from an update leaves the policy usable and unchanged") {
  const auto edit = [](Policy& policy) -> absl::Status {
    policy = With("generic=tf32");
    throw std::runtime_error("from the caller");
  };
  CHECK_THROWS_AS(UpdateProcessPolicy(edit), std::runtime_error);
  CHECK(Ask(kCudaMatmul) == "ieee");
  REQUIRE_OK(SetAllowTF32CuBLAS(true));
}

}  // namespace
}  // namespace mixprec::test
