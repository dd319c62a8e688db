// A oneDNN matmul whose math mode comes from the policy. Usage: onednn_matmul [POLICY.json]
#include <cstdio>
#include <vector>

#include "mixprec/adapters/onednn.h"
#include "probe.h"

namespace {

std::vector<float> Square(mixprec::Precision allowed) {
  dnnl::primitive_attr attributes;
  mixprec::ApplyToOneDnn(allowed, attributes);

  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::memory::desc layout({probe::kSide, probe::kSide}, dnnl::memory::data_type::f32,
                                  dnnl::memory::format_tag::ab);
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul::primitive_desc plan(engine, layout, layout, layout, attributes);
#else
  const dnnl::matmul::primitive_desc plan({layout, layout, layout}, attributes, engine);
#endif
  std::vector<float> input = probe::Matrix();
  std::vector<float> output(input.size());
  const dnnl::memory source(layout, engine, input.data());
  const dnnl::memory destination(layout, engine, output.data());
  dnnl::stream stream(engine);
  dnnl::matmul(plan).execute(
      stream, {{DNNL_ARG_SRC, source}, {DNNL_ARG_WEIGHTS, source}, {DNNL_ARG_DST, destination}});
  stream.wait();
  return output;
}

}  // namespace

int main(int argc, char** argv) try {
  using mixprec::Precision;
  if (!probe::LoadPolicy(argc, argv)) return 1;
  std::printf("oneDNN %d.%d on %s\n", dnnl_version()->major, dnnl_version()->minor,
              mixprec::HostProfileName());
  return probe::Compare(*mixprec::FindHardware("host"),
                        {mixprec::Backend::kMkldnn, mixprec::Op::kMatmul},
                        {Precision::kIeee, Precision::kTf32, Precision::kBf16}, Square);
} catch (const dnnl::error& error) {
  std::puts(error.what());
  return 1;
}
