// Scopes that Python can close in any order, and from any thread.
#include <nanobind/stl/unique_ptr.h>

#include <atomic>
#include <memory>
#include <vector>

#include "process/held_scopes.h"
#include "python/by_name.h"

namespace mixprec::python {
namespace {

// The library holds the scope itself, for the thread that entered it.
struct Ticket {
  std::uint64_t id = 0;
  std::atomic<bool> closed{false};
};

thread_local std::vector<std::shared_ptr<Ticket>> tickets;

// Closing only marks the ticket, unless this is its thread and no C++ scope is open inside it.
class OpenScope {
 public:
  explicit OpenScope(std::shared_ptr<Ticket> ticket) : ticket_(std::move(ticket)) {}
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;
  ~OpenScope() { Close(); }

  void Close() {
    if (!ticket_->closed.exchange(true)) SettleScopes();
  }

 private:
  std::shared_ptr<Ticket> ticket_;
};

template <typename Scope, typename... Arguments>
std::unique_ptr<OpenScope> Open(Arguments... arguments) {
  SettleScopes();
  const auto ticket = std::make_shared<Ticket>();
  // Made inside, so that it closes the scope if a warning is raised as an error.
  return Get(WithoutGil([&]() -> absl::StatusOr<std::unique_ptr<OpenScope>> {
    MIXPREC_ASSIGN_OR_RETURN(id, detail::HoldScope(detail::OpenerOf<Scope>(arguments...)));
    ticket->id = id;
    tickets.push_back(ticket);
    return std::make_unique<OpenScope>(ticket);
  }));
}

// Owns the name of its file, since it may be entered anew later.
struct PythonOverride : ScopedOverride {
  PythonOverride(const Policy& settings, const Site& site)
      : ScopedOverride(settings, ToCallSite(site)) {}
};

}  // namespace

void SettleScopes() {
  for (std::size_t i = tickets.size(); i-- > 0;) {
    if (tickets[i]->closed && LeaveHeldScope(tickets[i]->id, detail::LeaveOrder::kAny).ok()) {
      tickets.erase(tickets.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
}

void BindScopes(nb::module_& m) {
  const auto dtype = "dtype"_a.none();
  nb::class_<OpenScope>(m, "OpenScope").def("close", &OpenScope::Close);
  nb::class_<ModuleHandle>(m, "ModuleHandle").def(nb::init<Text>(), "path"_a);
  m.def(
      "module_handles", [](const std::vector<std::string>& names) { return ModuleHandles(names); },
      "names"_a);
  m.def("open_override", Open<PythonOverride, Policy, Site>, "settings"_a, "site"_a);
  m.def("open_policy", Open<ScopedPolicy, Policy>, "policy"_a);
  m.def("open_module", Open<ScopedModule, ModuleHandle>, "module"_a);
  m.def("open_no_autocast", Open<NoAutocastRegion>);
  m.def(
      "open_autocast",
      [](DeviceType device, const std::optional<Text>& name, bool enabled) {
        return Open<AutocastRegion>(device, DTypeOrNone(name), enabled);
      },
      "device"_a, dtype, "enabled"_a);
  m.def(
      "open_xla_autocast",
      [](Text hardware, const std::optional<Text>& name, bool enabled, bool cuda_runtime) {
        return Open<XlaAutocastRegion>(
            Get(FindHardware(hardware)),
            XlaAutocastRegion::Options{DTypeOrNone(name), enabled, cuda_runtime});
      },
      "hardware"_a, dtype, "enabled"_a, "cuda_runtime"_a);
}

}  // namespace mixprec::python
