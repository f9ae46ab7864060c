// Flash attention: a multiprocessor takes a tile of queries, and walks the
// blocks of keys that the mask keeps. Decoding has too few tiles to fill a
// device, so it splits the keys, and its kernels have constants of their own.

#include "Models.h"

namespace mlir::prof::models {

enum Constant : uint8_t {
  Launch,
  ArithmeticShare,
  MemoryShare,
  ScoreCost,
  FeedRate,
  TileUs,
  SplitUs,
  Balancing,
  Sharpness,
  ExampleUs,
  BackwardCost
};

static std::vector<PhysicalModel::Constant> listConstants() {
  return {{"launch_us", 6, 5},
          {"arithmetic_share", 0.85, 0.6},
          {"memory_share", 0.9, 0.9},
          // Scalar instructions for a score's softmax that no matmul hides.
          {"score_cost", 4, 40},
          {"feed_gb_per_s", 60, 60},
          {"tile_us", 2, 2},
          {"split_us", 3, 100},
          {"wave_balancing", 1, 2},
          {"overlap_sharpness", 3, 1},
          {"example_us", 0.02, 0.02},
          // What a FLOP of the gradients costs, in forward ones. On a GPU, this
          // is what cuDNN 9.19 takes on an H200.
          {"backward_cost", 1.18, 1}};
}

static double predict(const Workload &work, const double *c,
                      Features &features) {
  constexpr double kKeyBlock = 128, kLeastSplit = 256;
  const AttentionShape &shape = *work.key.shape.attention;
  double batch = toDouble(shape.batch), heads = toDouble(shape.heads),
         kvHeads = toDouble(shape.kvHeads), queries = toDouble(shape.queries),
         keys = toDouble(shape.keys),
         depth = toDouble(shape.headDim + shape.valueDim),
         units = work.multiprocessors;

  // The heads that share their keys share a tile.
  double rows = queries * heads / kvHeads;
  double height = rows <= 16 ? 16 : rows <= 64 ? 64 : 128;
  double tiles = batch * kvHeads * std::ceil(rows / height);
  // A block that a mask's edge crosses is computed whole.
  double edges = (shape.causal + shape.windowed) *
                 (std::min(queries, height) - 1 + kKeyBlock) / 2;
  double walked =
      std::min(shape.pairs / queries + edges, std::ceil(keys / 64) * 64);
  double usPerKey =
      std::max(height * units *
                   (2 * depth / (work.flopsPerUs * c[ArithmeticShare]) +
                    c[ScoreCost] / work.scalarOpsPerUs),
               depth * work.elementBytes / (c[FeedRate] * 1e3));

  double computeUs =
      countWaves(tiles, units, c[Balancing]) * (walked * usPerKey + c[TileUs]);
  // Under a causal mask, the last tile walks twice the mean.
  if (!shape.windowed)
    computeUs =
        std::max(computeUs, std::min(2 * walked, keys) * usPerKey + c[TileUs]);
  double splits = 1;
  if (double most =
          std::min(std::floor(units / tiles), std::floor(walked / kLeastSplit));
      most > 1)
    if (double splitUs = walked / most * usPerKey + c[TileUs] + c[SplitUs];
        splitUs < computeUs) {
      computeUs = splitUs;
      splits = most;
    }

  // The trees know the forward pass.
  double forwardBytes =
      batch * (queries * heads + keys * kvHeads) * depth * work.elementBytes;
  auto getUs = [&](double arithmeticUs, double bytes) {
    return c[Launch] + c[ExampleUs] * batch +
           overlap(arithmeticUs, bytes / (work.bytesPerUs * c[MemoryShare]),
                   c[Sharpness]);
  };
  features = makeFeatures(
      getLog(queries), getLog(walked), getLog(batch), getLog(heads),
      getLog(kvHeads), getLog(heads / kvHeads), getLog(depth),
      getLog(getUs(computeUs, forwardBytes)), getLog(tiles / units),
      getLastWave(tiles, units), getLog(splits),
      getLog(computeUs * work.bytesPerUs / forwardBytes), getLog(forwardBytes),
      getLog(batch * kvHeads), getLog(batch * heads), getLog(batch * queries),
      getLog(batch * heads * std::ceil(queries / 128) / units),
      getLastWave(batch * heads * std::ceil(queries / 128), units),
      rows / height / std::ceil(rows / height), getLog(rows),
      getLog(heads / kvHeads) - std::floor(getLog(heads / kvHeads)),
      getLog(batch * keys));
  double bytes = toDouble(work.key.bytes);
  if (!shape.backward)
    return getUs(computeUs, bytes);
  AttentionShape forward = shape;
  forward.backward = false;
  double more = shape.pairs > 0 ? shape.getFlops() / forward.getFlops() : 1;
  // Kernels before and after it prepare the rows' sums, and convert dq.
  return 2 * work.device.launchUs +
         getUs(computeUs * more * c[BackwardCost], bytes);
}

PhysicalModel makeAttentionModel(std::string_view name) {
  return {name,
          listConstants(),
          {"log_queries",      "log_walked_keys",    "log_batch",
           "log_heads",        "log_kv_heads",       "log_group",
           "log_depth",        "log_time",           "log_waves",
           "last_wave",        "log_splits",         "log_compute_over_memory",
           "log_bytes",        "log_all_kv_heads",   "log_all_heads",
           "log_tokens",       "log_unshared_waves", "last_unshared_wave",
           "tile_fill",        "log_rows",           "group_oddness",
           "log_cached_tokens"},
          predict,
          /*assumedSpread=*/1.5,
          /*leastSpread=*/1,
          /*dependsOnType=*/true};
}

} // namespace mlir::prof::models
