// The main job: load a policy, then query precision and autocast.
#include <mixprec/mixprec.h>

#include <cstdio>

int main(int argc, char** argv) {
  using mixprec::DeviceType;
  const absl::StatusOr<mixprec::OpHandle> mm = mixprec::GetOpHandle("aten::mm");
  if (argc != 2 || !mm.ok() || !mixprec::ApplyFile(argv[1]).ok()) return 1;
  const mixprec::AutocastRegion region(DeviceType::kCuda);
  const mixprec::Input input{mixprec::DType::kFloat32, DeviceType::kCuda};
  std::printf("cuda.matmul: %s; mm under autocast: %s\n",
              Name(Fp32Precision(mixprec::Backend::kCuda, mixprec::Op::kMatmul)),
              Name(Autocast(DeviceType::kCuda, *mm, {input, input}).For(input)));
}
