// One kernel walks the tiles of all groups. Each group rounds its rows up to
// whole tiles, and a group with no rows costs nothing.

#include "Models.h"

namespace mlir::prof::models {

enum Constant : uint8_t {
  Launch,
  ArithmeticShare,
  MemoryShare,
  WriteCost,
  FeedRate,
  TileUs,
  HalfRateTile,
  Balancing,
  Sharpness,
  GroupUs,
  RowUs,
  CachedShare,
  RereadRows
};

static double predict(const Workload &work, const double *c,
                      Features &features) {
  const GroupedShape &shape = *work.key.shape.groups;
  double n = toDouble(shape.n), k = toDouble(shape.k),
         units = work.multiprocessors, used = toDouble(shape.usedRows),
         groups = toDouble(std::max<int64_t>(shape.usedGroups, 1));
  double flopsPerUs = work.flopsPerUs * c[ArithmeticShare] / units;
  auto getTiledUs = [&](double count, double height, double width,
                        double depth) {
    double usPerDepth =
        std::max(2 * (height * width + c[HalfRateTile]) / flopsPerUs,
                 (height + width) * work.elementBytes / (c[FeedRate] * 1e3));
    return countWaves(count, units, c[Balancing]) *
           (depth * usPerDepth + c[TileUs]);
  };
  double computeUs = INFINITY, tiles = 0;
  for (size_t i = 0; i < shape.tiles.size(); ++i)
    for (double width : {64, 128, 256}) {
      double height = toDouble(GroupedShape::kTileRows[i]);
      double count = std::ceil(n / width) *
                     (shape.sumsRows ? groups * std::ceil(k / height)
                                     : toDouble(shape.tiles[i]));
      double depth =
          shape.sumsRows ? 16 * toDouble(shape.tiles[0]) / groups : k;
      if (double timeUs = getTiledUs(count, height, width, depth);
          timeUs < computeUs) {
        computeUs = timeUs;
        tiles = count;
      }
    }
  double written = toDouble(work.key.shape.traffic.writtenBytes);
  // A matrix that the cache cannot hold is read again for every so many rows.
  double matrixBytes = n * k * work.elementBytes,
         spilled = work.device.cacheBytes == 0 || shape.sumsRows
                       ? 0
                       : std::max(1 - c[CachedShare] *
                                          toDouble(work.device.cacheBytes) /
                                          matrixBytes,
                                  0.0),
         reread = spilled * matrixBytes *
                  std::max(used / c[RereadRows] - groups, 0.0);
  double memoryUs =
      (toDouble(work.key.bytes) + (c[WriteCost] - 1) * written + reread) /
      (work.bytesPerUs * c[MemoryShare]);
  double timeUs = c[Launch] + c[GroupUs] * toDouble(shape.groups) +
                  c[RowUs] * toDouble(shape.rows) +
                  overlap(computeUs, memoryUs, c[Sharpness]);
  features = makeFeatures(
      getLog(toDouble(shape.rows)), getLog(used / groups), getLog(groups),
      getLog(timeUs), getLog(computeUs / memoryUs), getLog(tiles / units),
      getLog(n), getLog(k * work.elementBytes), getLog(toDouble(shape.groups)),
      getLog(used / toDouble(shape.rows)),
      getLog(toDouble(shape.rows) / toDouble(shape.groups)),
      getLog(toDouble(shape.largestGroup) * groups / std::max(used, 1.0)),
      groups / toDouble(shape.groups),
      used / (64 * toDouble(std::max<int64_t>(shape.tiles[1], 1))),
      used / (128 * toDouble(std::max<int64_t>(shape.tiles[2], 1))),
      written / toDouble(work.key.bytes), getLog(used), spilled);
  return timeUs;
}

PhysicalModel makeGroupedMatmulModel() {
  return {"grouped_matmul",
          {// With the kernel that lays out the groups' tiles.
           {"launch_us", 8, 5},
           {"arithmetic_share", 0.7, 0.7},
           {"memory_share", 0.88, 0.88},
           {"write_cost", 1.2, 1.2},
           {"feed_gb_per_s", 80, 60},
           {"tile_us", 1, 0.3},
           {"half_rate_tile", 1000, 200},
           {"wave_balancing", 1, 2},
           {"overlap_sharpness", 2, 1},
           {"group_us", 0.01, 1},
           {"row_us", 0.0005, 0.0005},
           {"cached_share", 0.5, 0.5},
           {"reread_rows", 256, 256}},
          {"log_rows", "log_rows_per_group", "log_used_groups", "log_time",
           "log_compute_over_memory", "log_waves", "log_n", "log_depth_bytes",
           "log_groups", "log_used_share", "log_all_rows_per_group",
           "log_imbalance", "used_group_share", "fill_64", "fill_128",
           "written_share", "log_used_rows", "spilled"},
          predict,
          /*assumedSpread=*/1.5,
          /*leastSpread=*/1,
          /*dependsOnType=*/true};
}

} // namespace mlir::prof::models
