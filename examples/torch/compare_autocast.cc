// Runs two models under stock CPU autocast and under the mixprec backend, and compares outputs and
// gradients bit for bit. Then shows a policy file moving an op to float32.
//
// Usage: compare_autocast POLICY.json
#include <ATen/autocast_mode.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/transformerlayer.h>

#include <cstdio>
#include <functional>
#include <vector>

#include "autocast_backend.h"
#include "mixprec/adapters/torch.h"
#include "mixprec/config.h"

namespace {

class StockAutocast {
 public:
  explicit StockAutocast(mixprec::DType dtype) {
    at::autocast::set_autocast_dtype(at::kCPU, *mixprec::ToTorch(dtype));
    at::autocast::set_autocast_enabled(at::kCPU, true);
    at::autocast::increment_nesting();
  }
  StockAutocast(const StockAutocast&) = delete;
  StockAutocast& operator=(const StockAutocast&) = delete;
  ~StockAutocast() {
    at::autocast::decrement_nesting();
    at::autocast::clear_cache();
    at::autocast::set_autocast_enabled(at::kCPU, false);
  }
};

struct Model {
  const char* name;
  std::shared_ptr<torch::nn::Module> module;
  std::function<at::Tensor()> forward;
};

Model EncoderLayer() {
  torch::nn::TransformerEncoderLayer layer(
      torch::nn::TransformerEncoderLayerOptions(32, 4).dim_feedforward(64).dropout(0));
  const at::Tensor input = at::randn({10, 3, 32});
  // Twice, so that each weight is used twice.
  return {"encoder layer", layer.ptr(), [=]() mutable { return layer(layer(input)); }};
}

Model ConvNet() {
  namespace nn = torch::nn;
  nn::Sequential net(nn::Conv2d(3, 8, 3), nn::BatchNorm2d(8), nn::ReLU(), nn::Conv2d(8, 4, 3),
                     nn::Flatten());
  const at::Tensor weight = net->register_parameter("weight", at::randn({10, 256}) / 16);
  const at::Tensor bias = net->register_parameter("bias", at::randn({10}));
  const at::Tensor input = at::randn({2, 3, 12, 12});
  // at::linear as in Python; the C++ module nn::Linear would call addmm instead.
  return {"convnet", net.ptr(), [=]() mutable {
            const at::Tensor both = at::cat({net->forward(input), net->forward(input.flip(3))});
            return at::linear(both, weight, bias);
          }};
}

// The output, then every parameter's gradient.
template <typename Region>
std::vector<at::Tensor> Run(const Model& model, mixprec::DType dtype) {
  model.module->zero_grad();
  std::vector<at::Tensor> results;
  {
    const Region region(dtype);
    results.push_back(model.forward());
  }
  results[0].to(at::kFloat).pow(3).sum().backward();
  for (const at::Tensor& parameter : model.module->parameters()) {
    results.push_back(parameter.grad().clone());
  }
  return results;
}

bool SameBits(const at::Tensor& a, const at::Tensor& b) {
  const auto bytes = [](const at::Tensor& t) { return t.detach().contiguous().view(at::kByte); };
  return a.dtype() == b.dtype() && at::equal(bytes(a), bytes(b));
}

}  // namespace

int main(int argc, char** argv) try {
  using mixprec::DType;
  at::manual_seed(1);
  bool all_equal = true;
  for (const Model& model : {EncoderLayer(), ConvNet()}) {
    for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
      const std::vector<at::Tensor> stock = Run<StockAutocast>(model, dtype);
      const std::vector<at::Tensor> ours = Run<example::CpuAutocast>(model, dtype);
      // Equality would mean little if autocast had done nothing.
      const bool equal = std::equal(stock.begin(), stock.end(), ours.begin(), SameBits) &&
                         !SameBits(ours[0], model.forward());
      std::printf("%-13s %-8s output and %zu gradients %s stock autocast's\n", model.name,
                  Name(dtype), ours.size() - 1, equal ? "equal" : "DIFFER from");
      all_equal = all_equal && equal;
    }
  }
  if (!all_equal || argc < 2) return all_equal ? 0 : 1;

  const Model model = ConvNet();
  const auto last_layer = [&] {
    return Name(
        mixprec::FromTorch(Run<example::CpuAutocast>(model, DType::kNone)[0].scalar_type()));
  };
  const char* before = last_layer();
  const absl::Status loaded = mixprec::ApplyFile(argv[1]);
  TORCH_CHECK(loaded.ok(), loaded.ToString());
  std::printf("the convnet's linear layer: %s, and %s under the policy\n", before, last_layer());
  return 0;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
