#include "Models.h"

namespace mlir::prof::models {

std::vector<PhysicalModel::Constant>
TiledMatmul::listConstants(double arithmeticShare) {
  return {{"launch_us", 2, 1},
          {"arithmetic_share", arithmeticShare, arithmeticShare},
          {"memory_share", 0.9, 0.9},
          // What a written byte costs, in read ones.
          {"write_cost", 1.1, 1.1},
          {"warm_speedup", 1.5, 2},
          {"hot_speedup", 1.5, 4},
          // How fast one multiprocessor loads tiles from the shared cache.
          {"feed_gb_per_s", 110, 60},
          // Filling a tile's pipeline, and draining it.
          {"tile_us", 0.5, 0.3},
          // Adding up the parts of a split sum.
          {"split_us", 2, 20},
          // The area of a tile that reaches half the rate of a large one.
          {"half_rate_tile", 1000, 200},
          {"wave_balancing", 0.5, 2},
          {"overlap_sharpness", 3, 1}};
}

double TiledMatmul::getUs(const Workload &work, const double *c,
                          double memoryUs) {
  static constexpr std::array<std::pair<double, double>, 9> kTiles{{{256, 128},
                                                                    {128, 256},
                                                                    {128, 128},
                                                                    {128, 64},
                                                                    {64, 128},
                                                                    {64, 64},
                                                                    {32, 64},
                                                                    {16, 64},
                                                                    {64, 16}}};
  constexpr double kDepthStepBytes = 128, kMostSplits = 64;
  double units = work.multiprocessors,
         step = kDepthStepBytes / work.elementBytes;
  double flopsPerUs = work.flopsPerUs * c[ArithmeticShare] * rateShare / units;
  computeUs = INFINITY;
  for (auto [height, width] : kTiles) {
    double area = height * width,
           count = batch * std::ceil(m / height) * std::ceil(n / width);
    double usPerDepth =
        std::max(2 * (area + c[HalfRateTile]) / flopsPerUs,
                 (std::min(height, m) + std::min(width, n)) *
                     work.elementBytes * loadShare / (c[FeedRate] * 1e3));
    // Too few tiles to fill the device share out their sums instead.
    double most =
        std::min({std::floor(units / count), k / (2 * step), kMostSplits});
    for (double parts : {1.0, std::floor(most)}) {
      if (parts < 1)
        continue;
      double depth = std::ceil(k / parts / 16) * 16;
      double timeUs = countWaves(count * parts, units, c[Balancing]) *
                      (depth * usPerDepth + c[TileUs] * std::sqrt(area) / 128);
      if (parts > 1)
        timeUs += c[SplitUs] + parts * batch * m * n * 4 / work.bytesPerUs;
      if (timeUs < computeUs) {
        computeUs = timeUs;
        tiles = count * parts;
        tileArea = area;
        splits = parts;
      }
    }
  }
  double writeUs = toDouble(work.key.shape.traffic.writtenBytes) /
                   toDouble(std::max<int64_t>(work.key.bytes, 1)) * memoryUs;
  return c[Launch] +
         overlap(computeUs,
                 (memoryUs + (c[WriteCost] - 1) * writeUs) / c[MemoryShare],
                 c[Sharpness]);
}

} // namespace mlir::prof::models
