// The policy that queries see: one for the process, under each thread's own scopes.
#ifndef MIXPREC_PROCESS_H_
#define MIXPREC_PROCESS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "mixprec/detail/macros.h"
#include "mixprec/detail/state.h"
#include "mixprec/policy.h"
#include "mixprec/rules/module_path.h"

namespace mixprec {

// A copy of the process policy, without any scope.
MIXPREC_API Policy ProcessPolicy();

// Captures this thread's whole view: the process policy under its scopes and regions. Enter it on
// another thread with ScopedPolicy.
MIXPREC_API Policy CurrentPolicy();

// Runs `edit` on a copy of the process policy and installs the copy if it returns OK. Updates take
// turns, and a capture sees all of one or none of it. `edit` may read and register, but a process
// update from inside it fails. Its warnings are delivered afterwards.
MIXPREC_API absl::Status UpdateProcessPolicy(const std::function<absl::Status(Policy&)>& edit);

// Shorthands for UpdateProcessPolicy.
MIXPREC_API absl::Status SetProcessPolicy(const Policy& policy);
MIXPREC_API absl::Status SetFp32Precision(Node node, Precision value,
                                          CallSite site = CallSite::Here());

namespace detail {

struct ModuleAccess;
struct Outcome;

class MIXPREC_API Scope {
 public:
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // Not OK if the scope was refused. It then changes nothing, and has sent a warning.
  [[nodiscard]] const absl::Status& status() const { return status_; }

 protected:
  Scope() = default;
  ~Scope() = default;
  void Enter(const Policy& policy, bool whole, CallSite site);
  void Enter(const Outcome* outcome);  // Null if status_ holds a refusal.
  void Refuse(absl::Status status);

  absl::Status status_;  // NOLINT(readability-identifier-naming)

 private:
  Frame frame_;
};

}  // namespace detail

// Scopes affect the thread that makes them. Destroying one restores exactly what was there before.
// If others are still open inside it, they end too, with a warning. Destroying one on another
// thread stops the process with a message, so do not hold one across a coroutine's suspension.
//
// A scope is compiled when it is first entered. Entering the same one in the same place again takes
// constant time, and neither locks nor allocates.

// Lays some settings over this thread's view. Each covers the whole subtree under its node; all
// else, `none` included, keeps following the enclosing scopes and the process.
class MIXPREC_API ScopedOverride : public detail::Scope {
 public:
  [[nodiscard]] explicit ScopedOverride(const Policy& settings, CallSite site = CallSite::Here());
  [[nodiscard]] ScopedOverride(Node node, Precision value, CallSite site = CallSite::Here());
};

// Makes `policy` this thread's whole view, whatever the process and enclosing scopes say.
class MIXPREC_API ScopedPolicy : public detail::Scope {
 public:
  [[nodiscard]] explicit ScopedPolicy(const Policy& policy);
};

// A module's path, prepared for entering. Make one for each module and keep it. It is a plain value
// that belongs to no policy, so it follows every change, and any thread can enter it.
class MIXPREC_API ModuleHandle {
 public:
  explicit ModuleHandle(std::string_view path);

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  friend class ScopedModule;
  friend struct detail::ModuleAccess;
  friend MIXPREC_API std::vector<ModuleHandle> ModuleHandles(
      const std::vector<std::string>& names, const std::vector<rules::Alias>& aliases);
  std::string path_;
  std::uint64_t id_;  // Shared only with copies.
  std::shared_ptr<const rules::ModuleNames> model_;
};

// A handle for each of a model's modules. Only these match a range that counts from the end,
// or an alias. A bad alias is left out, with a warning.
MIXPREC_API std::vector<ModuleHandle> ModuleHandles(const std::vector<std::string>& names,
                                                    const std::vector<rules::Alias>& aliases = {});

// Applies the rules that the thread's policy has for a module now, in place of an enclosing
// module's. They go over the process policy and the open regions, and under every ScopedOverride.
class MIXPREC_API ScopedModule : public detail::Scope {
 public:
  [[nodiscard]] explicit ScopedModule(const ModuleHandle& module);
};

}  // namespace mixprec

#endif  // MIXPREC_PROCESS_H_
