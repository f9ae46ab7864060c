// A convolution is a matmul whose left operand is gathered on the way in.

#include "Models.h"

namespace mlir::prof::models {

using Tiled = TiledMatmul;

enum Constant : uint8_t {
  ChannelMultiple = Tiled::Count,
  DepthwiseCost,
  TransposedCost,
  TransposePasses
};

static std::vector<PhysicalModel::Constant> listConstants() {
  std::vector<PhysicalModel::Constant> constants = Tiled::listConstants(0.6);
  constants.insert(
      constants.end(),
      {// A tap's channels are loaded this many at a time.
       {"channel_multiple", 8, 2},
       // Scalar instructions for a multiply-add that no core for matmuls takes.
       {"depthwise_cost", 4, 4},
       {"transposed_cost", 1.3, 1.3},
       {"transpose_passes", 2.5, 2.5}});
  return constants;
}

static double predict(const Workload &work, const double *c,
                      Features &features) {
  const ConvShape &shape = *work.key.shape.conv;
  double groups = toDouble(shape.groups), positions = toDouble(shape.positions),
         outputs = toDouble(shape.outputs), inputs = toDouble(shape.inputs),
         taps = toDouble(shape.taps);
  double memoryUs =
      work.getMemoryUs(c[Tiled::WarmSpeedup], c[Tiled::HotSpeedup]);
  Tiled matmul{groups, positions, outputs,
               taps * std::max(inputs, c[ChannelMultiple])};
  matmul.rateShare = shape.isTransposed ? 1 / c[TransposedCost] : 1;
  double directUs =
      toDouble(work.key.flops) / 2 * c[DepthwiseCost] / work.scalarOpsPerUs;
  double timeUs = matmul.getUs(work, c, memoryUs);
  if (shape.groups > 1)
    timeUs =
        std::min(timeUs, c[Tiled::Launch] +
                             overlap(directUs, memoryUs / c[Tiled::MemoryShare],
                                     c[Tiled::Sharpness]));
  // Each of the three tensors may be transposed by a kernel of its own.
  if (int64_t bytes = work.key.shape.conversions.storedBytes; bytes > 0)
    timeUs += 3 * work.device.launchUs +
              c[TransposePasses] * toDouble(bytes) / work.bytesPerUs;
  features =
      makeFeatures(getLog(positions), getLog(outputs), getLog(inputs),
                   getLog(taps), getLog(groups), getLog(timeUs),
                   getLog(matmul.computeUs / memoryUs), shape.isTransposed);
  return timeUs;
}

PhysicalModel makeConvModel() {
  return {"conv",
          listConstants(),
          {"log_positions", "log_outputs", "log_inputs", "log_taps",
           "log_groups", "log_time", "log_compute_over_memory", "transposed"},
          predict,
          /*assumedSpread=*/1.7,
          /*leastSpread=*/1.1,
          /*dependsOnType=*/true};
}

} // namespace mlir::prof::models
