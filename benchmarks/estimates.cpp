// Prints the microseconds that the h100's model takes for a kernel that it has
// not seen, as JSON.

#include "prof/Cost/DeviceModel.h"
#include "prof/Worker/Stopwatch.h"

#include <iostream>

using namespace mlir::prof;

static KernelKey makeAttention(int64_t length) {
  AttentionShape shape{4, 32, 8, length, length, 128, 128};
  shape.pairs = length * length;
  KernelKey key{.kind = KernelKind::Attention,
                .operandType = "bf16",
                .flops = static_cast<int64_t>(shape.getFlops()),
                .bytes = length * 81920};
  key.shape.attention = shape;
  return key;
}

int main() {
  DeviceDescription::Pointer h100 = DeviceDescription::open("h100");
  DeviceModel model(h100->getCeilings(), {}, h100->getEnvironment(), h100);
  auto getTimeUs = [&](auto makeKey) {
    constexpr int64_t kKernels = 100'000;
    worker::Stopwatch watch;
    for (int64_t i = 1; i <= kKernels; ++i)
      if (!model.estimate(makeKey(i)))
        return -1.0;
    return 1e6 * watch.getSeconds() / kKernels;
  };
  std::cout << R"({"matmul": )" << getTimeUs([](int64_t i) {
    return KernelKey::ofMatmul({"bf16", 1, i, 4096 + 8 * (i % 999), 4096});
  }) << R"(, "attention": )"
            << getTimeUs(makeAttention) << "}\n";
}
