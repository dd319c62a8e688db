// A scope and all that encloses it, merged and compiled for inline queries.
#ifndef MIXPREC_SRC_PROCESS_SCOPE_STATE_H_
#define MIXPREC_SRC_PROCESS_SCOPE_STATE_H_

#include <array>
#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "mixprec/process.h"
#include "process/cells.h"

namespace mixprec::detail {

struct CompiledOverlay : Overlay {
  Layer layer;
  // `layer` over the process policy, if the scopes declare ops that its tables may not know.
  std::optional<Layer> over_process;
  Shared<Facts> facts;
  EnumSet<DeviceType> own_devices;  // Those that only the scopes declare.
};

// Never changes once it is compiled, so threads share it.
struct ScopeState : std::enable_shared_from_this<ScopeState> {
  Settings settings;  // All of the parts below, with the innermost module's rules between them.
  std::optional<Settings> whole;  // The policy that replaces the process's, if one does.
  Settings entered;               // The overrides and regions since, each over the one before.
  std::list<CompiledOverlay> overlays;
  std::array<const Overlay*, kMaxHardware + 1> by_slot{};
};

// Where a thread stands: its innermost scope, if any, and the regions entered since.
struct Place {
  const ScopeState* scope;
  const Regions* regions;
};

inline constexpr Regions kNoRegions{};
inline constexpr Place kOutside{nullptr, &kNoRegions};

inline Place CurrentPlace() {
  const Frame* frame = innermost;
  return frame != nullptr ? Place{frame->scope, &frame->regions} : kOutside;
}

// Everything that a thread at `place` sees.
Settings ViewAt(Place place, const Settings& process);

// The states that ScopedOverride and ScopedPolicy lead to.
std::shared_ptr<const ScopeState> CompileOverride(Place place, const Settings& process,
                                                  Settings settings, CallSite site);
std::shared_ptr<const ScopeState> CompileWhole(const Settings& settings);

// The state that ScopedModule leads to. It is the same for paths with the same ModuleSignature.
std::shared_ptr<const ScopeState> CompileModule(Place place, const Settings& process,
                                                const ModuleHandle& handle);
std::string ModuleSignature(Place place, const Settings& process, const ModuleHandle& handle);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_SCOPE_STATE_H_
