#include "Models.h"

namespace mlir::prof::models {

using Tiled = TiledMatmul;

/// The share of the library's rates that a kernel keeps when it converts an
/// operand in registers. It is assumed.
static constexpr double kConvertingShare = 0.8;

static double getPassUs(const Workload &work, const double *c, double bytes) {
  return work.device.launchUs +
         bytes / (work.bytesPerUs * c[Tiled::MemoryShare]);
}

/// A compiler converts an operand inside the matmul or before it, whichever is
/// faster. An algorithm's operands are always converted before.
static double getConvertingUs(const Workload &work, const double *c,
                              Tiled &matmul, double memoryUs) {
  const Conversions &conversions = work.key.shape.conversions;
  double stored = toDouble(conversions.storedBytes),
         converted = toDouble(conversions.convertedBytes);
  bool isByAlgorithm = work.type == conversions.computeType;
  // Scaled operands go to the cores of their own type as they are, and a CPU
  // ignores algorithms.
  if (converted == 0 ||
      (isByAlgorithm && work.elementBytes == 1 && stored < converted) ||
      (!work.device.isGpu && conversions.passes > 1))
    return matmul.getUs(work, c, memoryUs);

  Tiled inside = matmul;
  double beforeUs =
      getPassUs(work, c, stored + converted) +
      matmul.getUs(work, c, memoryUs + (converted - stored) / work.bytesPerUs);
  if (isByAlgorithm || !work.device.isGpu)
    return beforeUs;
  double bytes = toDouble(work.key.bytes);
  inside.rateShare = kConvertingShare;
  inside.loadShare = bytes / (bytes + converted - stored);
  return std::min(
      beforeUs, inside.getUs(work, c, memoryUs / std::sqrt(kConvertingShare)));
}

/// Tensor cores load rows that start at multiples of 16 bytes. Others are
/// padded first, or go to a kernel several times slower.
static double getMisalignmentUs(const Workload &work, const double *c,
                                const MatmulShape &shape, double computeUs) {
  // PyTorch pads nothing, and the slower kernels have models of their own.
  if (!work.key.shape.kernels.empty() ||
      work.flopsPerUs <= work.device.getFlopsPerUs("f32") ||
      std::min(shape.m, shape.n) == 1)
    return 0;
  auto isAligned = [&](int64_t size) {
    return size * std::llround(work.elementBytes) % 16 == 0;
  };
  if (isAligned(shape.k) && isAligned(shape.n))
    return 0;
  // Padding reads and writes each tensor that has the odd side.
  double batch = toDouble(shape.batch), m = toDouble(shape.m),
         n = toDouble(shape.n), k = toDouble(shape.k);
  double elements = batch * (k * n + (isAligned(shape.k) ? 0 : m * k) +
                             (isAligned(shape.n) ? 0 : m * n));
  constexpr double kSlowKernel = 3;
  return std::min(getPassUs(work, c, 2 * elements * work.elementBytes),
                  (kSlowKernel - 1) * computeUs);
}

enum : uint8_t { TransposePasses = Tiled::Count, EpiloguePasses };

static std::vector<PhysicalModel::Constant> listConstants() {
  std::vector<PhysicalModel::Constant> constants = Tiled::listConstants(0.8);
  constants.insert(constants.end(), {{"cpu_transpose_passes", 1, 1},
                                     {"cpu_epilogue_passes", 1, 1}});
  return constants;
}

/// A CPU's library repacks a transposed operand, and runs no epilogue itself.
static double getCpuPassesUs(const Workload &work, const double *c,
                             const MatmulShape &shape) {
  double batch = toDouble(shape.batch), n = toDouble(shape.n), elements = 0;
  if (work.key.shape.conversions.isRhsTransposed && shape.m > 1)
    elements += c[TransposePasses] * batch * n * toDouble(shape.k);
  if (work.key.shape.loops.rows > 0)
    elements += c[EpiloguePasses] * batch * n * toDouble(shape.m);
  return elements * work.elementBytes / work.bytesPerUs;
}

static double predict(const Workload &work, const double *c,
                      Features &features) {
  const MatmulShape &shape = *work.key.matmul;
  const Conversions &conversions = work.key.shape.conversions;
  double batch = toDouble(shape.batch), m = toDouble(shape.m),
         n = toDouble(shape.n), k = toDouble(shape.k);
  if (work.type == conversions.computeType)
    k *= toDouble(conversions.passes);
  Tiled matmul{batch, m, n, k};
  double memoryUs =
      work.getMemoryUs(c[Tiled::WarmSpeedup], c[Tiled::HotSpeedup]);
  double timeUs = getConvertingUs(work, c, matmul, memoryUs);
  timeUs += work.device.isGpu
                ? getMisalignmentUs(work, c, shape, matmul.computeUs)
                : getCpuPassesUs(work, c, shape);

  // The depth is in bytes, so that one type's trees suit another of its cores.
  double depth = k * work.elementBytes, units = work.multiprocessors;
  auto count = [&](double height, double width) {
    return batch * std::ceil(m / height) * std::ceil(n / width);
  };
  auto getFill = [](double size, double tile) {
    return size / tile / std::ceil(size / tile);
  };
  features = makeFeatures(
      getLog(m), getLog(n), getLog(depth), getLog(batch), getLog(timeUs),
      getLog(batch * m * n), getLog(batch * n * depth),
      getLog(batch * m * depth), getLog(m / n), getLog(depth / n),
      getLog(matmul.computeUs / memoryUs), getLog(matmul.tiles / units),
      getLog(matmul.tileArea), getLog(matmul.splits), getFill(m, 8),
      getFill(m, 64), getFill(m, 128), getFill(m, 256),
      getFill(count(128, 128), units), getFill(count(128, 256), units),
      getFill(count(256, 128), units), getFill(count(64, 64), units),
      getFill(count(m, 64), units), getFill(n, 256));
  return timeUs;
}

PhysicalModel makeMatmulModel() {
  return {"matmul",
          listConstants(),
          {"log_m",
           "log_n",
           "log_depth_bytes",
           "log_batch",
           "log_time",
           "log_result",
           "log_rhs",
           "log_lhs",
           "log_m_over_n",
           "log_depth_over_n",
           "log_compute_over_memory",
           "log_waves",
           "log_tile",
           "log_splits",
           "m_fill_8",
           "m_fill_64",
           "m_fill_128",
           "m_fill_256",
           "wave_fill_128x128",
           "wave_fill_128x256",
           "wave_fill_256x128",
           "wave_fill_64x64",
           "wave_fill_columns",
           "n_fill_256"},
          predict,
          /*assumedSpread=*/1.4,
          /*leastSpread=*/1,
          /*dependsOnType=*/true};
}

} // namespace mlir::prof::models
