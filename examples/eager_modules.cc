// An eager runtime's layers. Each makes a handle once, and enters it whenever it is called.
//
// Usage: eager_modules POLICY.json
#include <cstdio>
#include <string>
#include <vector>

#include "mixprec/mixprec.h"

namespace {

class Linear {
 public:
  explicit Linear(const std::string& path) : handle_(path), op_(*mixprec::GetOpHandle("linear")) {}

  void Forward() const {
    const mixprec::ScopedModule inside(handle_);
    const mixprec::Input x{mixprec::DType::kFloat32, mixprec::DeviceType::kCuda};
    const mixprec::Casts casts = Autocast(x.device, op_, {x, x});
    // Only the explanation takes a capture.
    const mixprec::Source source = mixprec::CurrentPolicy().AutocastDType(x.device).source;
    std::printf("%-34s %-9s %s\n", handle_.path().c_str(), Name(casts.For(x)),
                Describe(source).c_str());
  }

 private:
  mixprec::ModuleHandle handle_;
  mixprec::OpHandle op_;
};

}  // namespace

int main(int argc, char** argv) {
  // The layers exist before any policy does: a handle follows whichever one is installed.
  const std::vector<Linear> model = {Linear("model.layers.0.self_attn.q_proj"),
                                     Linear("model.layers.10.self_attn.q_proj"), Linear("lm_head")};
  const absl::Status loaded = mixprec::ApplyFile(argc == 2 ? argv[1] : "");
  if (!loaded.ok()) {
    std::puts(loaded.ToString().c_str());
    return 1;
  }
  for (const Linear& layer : model) layer.Forward();
}
