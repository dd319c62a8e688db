// Shared by all tests: a clean process policy, and small helpers.
#ifndef MIXPREC_TESTS_TESTING_H_
#define MIXPREC_TESTS_TESTING_H_

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/lookup.h"
#include "catch.h"
#include "mixprec/mixprec.h"

#define REQUIRE_OK(expression) REQUIRE(::mixprec::test::ErrorOf(expression) == "no error")
#define CHECK_HAS(text, part)                             \
  do {                                                    \
    const std::string whole_text(std::string_view{text}); \
    CAPTURE(whole_text);                                  \
    CHECK(whole_text.find(part) != std::string::npos);    \
  } while (false)

// A test that starts from the defaults, with warnings collected in `warnings`.
#define FRESH_TEST(name) TEST_CASE_METHOD(Fresh, name)

namespace mixprec::test {

constexpr Node kGeneric{};
constexpr Node kCuda{Backend::kCuda};
constexpr Node kCudaMatmul{Backend::kCuda, Op::kMatmul};
constexpr Node kCudaConv{Backend::kCuda, Op::kConv};
constexpr Node kMkldnnMatmul{Backend::kMkldnn, Op::kMatmul};
constexpr Node kXlaMatmul{Backend::kXla, Op::kMatmul};

using Strings = std::vector<std::string>;

inline std::string ErrorOf(const absl::Status& status) {
  return status.ok() ? "no error" : detail::MessageOf(status);
}
template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return ErrorOf(result.status());
}

template <typename T>
T Get(absl::StatusOr<T> result) {
  REQUIRE_OK(result);
  return *std::move(result);
}

inline Strings Split(const std::string& text, char separator) {
  return absl::StrSplit(text, separator, absl::SkipEmpty());
}

// Applies "key=value key=value".
inline Policy With(const std::string& settings, Policy policy = Policy()) {
  for (const std::string& setting : Split(settings, ' ')) {
    const Strings parts = Split(setting, '=');
    REQUIRE_OK(ApplySetting(policy, parts.at(0), parts.at(1)));
  }
  return policy;
}

inline void SetAll(const std::string& settings) {
  REQUIRE_OK(SetProcessPolicy(With(settings, ProcessPolicy())));
}

inline Policy FromJson(const std::string& json, Policy policy = Policy()) {
  REQUIRE_OK(ApplyJson(policy, json, "p.json"));
  return policy;
}

// The fast query's answer, by name.
inline std::string Ask(Node node) { return Name(Fp32Precision(node.backend, node.op)); }

// "float32,float16" on one device, or on "cpu,cuda".
inline std::vector<Input> InputsOf(const std::string& dtypes, const std::string& devices) {
  const Strings where = Split(devices, ',');
  std::vector<Input> inputs;
  for (const std::string& dtype : Split(dtypes, ',')) {
    inputs.push_back(
        {Get(ParseDType(dtype)), Get(ParseDeviceType(where[inputs.size() % where.size()]))});
  }
  return inputs;
}

inline std::string DTypesOf(const Casts& casts, const std::vector<Input>& inputs) {
  std::string names;
  for (const Input input : inputs)
    names += (names.empty() ? "" : ",") + std::string(Name(casts.For(input)));
  return casts.refused ? "error" : names;
}

// The dtypes that the fast path gives a call.
inline std::string Cast(DeviceType device, const std::string& op, const std::string& dtypes) {
  const std::vector<Input> inputs = InputsOf(dtypes, Name(device));
  return DTypesOf(Autocast(device, Get(GetOpHandle(op)), inputs), inputs);
}

using TsvRow = std::map<std::string, std::string>;
inline std::vector<TsvRow> ReadTsv(const std::string& name) {
  std::ifstream file(MIXPREC_TESTS_DIR "/conformance/" + name);
  std::string line;
  REQUIRE(std::getline(file, line));
  const Strings columns = Split(line, '\t');
  std::vector<TsvRow> rows;
  while (std::getline(file, line)) {
    TsvRow& row = rows.emplace_back(TsvRow{{"line", line}});
    const Strings cells = Split(line, '\t');
    for (std::size_t i = 0; i < columns.size(); ++i) row[columns[i]] = cells.at(i);
  }
  return rows;
}

// Runs `body` in a forked child, for what cannot be undone. True if it returned true.
template <typename Body>
bool InChild(Body body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);  // A deadlock fails the test instead of hanging it.
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

class Fresh {
 public:
  Fresh() {
    Reset();
    SetWarningSink([this](std::string_view message) { warnings.emplace_back(message); });
  }
  Fresh(const Fresh&) = delete;
  Fresh& operator=(const Fresh&) = delete;
  ~Fresh() { Reset(); }

  // NOLINTBEGIN(concurrency-mt-unsafe)
  static void SetVariable(const char* name, const char* value) { setenv(name, value, 1); }

  static void Reset() {
    for (const char* name : {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "ONEDNN_DEFAULT_FPMATH_MODE",
                             "DNNL_DEFAULT_FPMATH_MODE", "JAX_DEFAULT_MATMUL_PRECISION",
                             "NVIDIA_TF32_OVERRIDE", "MIXPREC_POLICY"}) {
      unsetenv(name);
    }
    SetWarningSink({});
    SetDeprecationNotices(false);
    SetProcessPolicy(Policy()).IgnoreError();
    ApplyEnvironment().IgnoreError();
  }
  // NOLINTEND(concurrency-mt-unsafe)

  Strings warnings;
};

}  // namespace mixprec::test

#endif  // MIXPREC_TESTS_TESTING_H_
