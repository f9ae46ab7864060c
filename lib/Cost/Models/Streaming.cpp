// Generated kernels, which stream their tensors through the device. They differ
// in how much of each cache line they use, in how often they pass over their
// data, and in how much of the device their rows can fill.

#include "Models.h"

namespace mlir::prof::models {

namespace {

/// The constants that all of these start with.
enum Constant : uint8_t {
  Launch,
  MemoryShare,
  WriteCost,
  WarmSpeedup,
  HotSpeedup,
  OperationCost,
  SlowOperationCost,
  Sharpness,
  Own
};

/// What a kind adds to a plain pass over its tensors.
struct Extras {
  double launches = 0;
  /// As a multiple of the kernel's own.
  double traffic = 0;
  double scalarOps = 0;
  /// The share of the device that has work.
  double occupancy = 1;
};

} // namespace

static double getStreamUs(const Workload &work, const double *c,
                          Features &features, const Extras &extras) {
  const LoopShape &loops = work.key.shape.loops;
  const Traffic &traffic = work.key.shape.traffic;
  double bytes = toDouble(std::max<int64_t>(work.key.bytes, 1)),
         written = toDouble(traffic.writtenBytes) / bytes;
  double memoryUs =
      work.getMemoryUs(c[WarmSpeedup], c[HotSpeedup]) / c[MemoryShare] *
      (1 + (c[WriteCost] - 1) * std::min(written, 1.0) + extras.traffic);
  double computeUs = (toDouble(loops.operations) * c[OperationCost] +
                      toDouble(loops.slowOperations) * c[SlowOperationCost] +
                      extras.scalarOps) /
                     work.scalarOpsPerUs;
  double timeUs =
      c[Launch] * (1 + extras.launches + toDouble(loops.moreLaunches)) +
      overlap(memoryUs, computeUs, c[Sharpness]) / extras.occupancy;
  features =
      makeFeatures(getLog(bytes), getLog(toDouble(loops.length)),
                   getLog(toDouble(loops.rows)), loops.elementBytes, written,
                   toDouble(traffic.hotBytes + traffic.warmBytes) / bytes,
                   loops.slowOperations > loops.rows * (loops.length > 1) * 4,
                   loops.isStrided, loops.rowSums, loops.columnSums);
  return timeUs;
}

static double countElements(const LoopShape &loops) {
  return toDouble(loops.rows) * toDouble(loops.length);
}

/// The traffic that is wasted when each run fetches whole lines of that size.
static double getWaste(const Workload &work, double lineBytes) {
  const LoopShape &loops = work.key.shape.loops;
  double run = toDouble(loops.length * loops.elementBytes);
  return toDouble(loops.rows) * std::max(lineBytes - run, 0.0) /
         toDouble(std::max<int64_t>(work.key.bytes, 1));
}

/// A row that one multiprocessor walks alone gets several times its fair share
/// of the memory's rate, but no more.
static double getRowOccupancy(const Workload &work) {
  double boost = work.device.isGpu ? 3 : 1;
  return std::min(toDouble(std::max<int64_t>(work.key.shape.loops.rows, 1)) *
                      boost / work.multiprocessors,
                  1.0);
}

static double predictElementwise(const Workload &work, const double *c,
                                 Features &features) {
  return getStreamUs(work, c, features, {});
}

static double predictCopy(const Workload &work, const double *c,
                          Features &features) {
  enum : uint8_t { LineBytes = Own, TransposeCost, MoveCost };
  const LoopShape &loops = work.key.shape.loops;
  // A transpose goes through tiles, so it uses whole lines.
  if (loops.isStrided)
    return getStreamUs(work, c, features,
                       {.traffic = c[TransposeCost],
                        .scalarOps = countElements(loops) * c[MoveCost]});
  return getStreamUs(work, c, features,
                     {.traffic = getWaste(work, c[LineBytes])});
}

static double predictGather(const Workload &work, const double *c,
                            Features &features) {
  enum : uint8_t { LineBytes = Own, RunCost };
  return getStreamUs(
      work, c, features,
      {.traffic = getWaste(work, c[LineBytes]),
       .scalarOps = toDouble(work.key.shape.loops.rows) * c[RunCost]});
}

static double predictScatter(const Workload &work, const double *c,
                             Features &features) {
  enum : uint8_t { LineBytes = Own, RunCost, AtomicCost };
  const LoopShape &loops = work.key.shape.loops;
  double updated = countElements(loops) * toDouble(loops.elementBytes);
  // Unless it works in place, a first launch copies or fills the result.
  bool copies = toDouble(work.key.shape.traffic.writtenBytes) > updated;
  return getStreamUs(
      work, c, features,
      {.launches = copies ? 1.0 : 0.0,
       .traffic = 2 * getWaste(work, c[LineBytes]) +
                  (copies + loops.isAtomic) * updated /
                      toDouble(std::max<int64_t>(work.key.bytes, 1)),
       .scalarOps =
           toDouble(loops.rows) * c[RunCost] +
           (loops.isAtomic ? countElements(loops) * c[AtomicCost] : 0)});
}

static double predictReduce(const Workload &work, const double *c,
                            Features &features) {
  enum : uint8_t { RowCost = Own, ColumnCost };
  const LoopShape &loops = work.key.shape.loops;
  // A few long sums are split, and a second launch folds their parts.
  bool isSplit = getRowOccupancy(work) < 1 && loops.length > 1 << 14;
  return getStreamUs(
      work, c, features,
      {.launches = isSplit ? 1.0 : 0.0,
       .traffic = loops.isStrided ? c[ColumnCost] : 0,
       .scalarOps = loops.isStrided ? 0 : toDouble(loops.rows) * c[RowCost]});
}

static double predictScan(const Workload &work, const double *c,
                          Features &features) {
  enum : uint8_t { ElementCost = Own };
  const LoopShape &loops = work.key.shape.loops;
  Extras extras{.scalarOps = countElements(loops) * c[ElementCost]};
  // A GPU sums the parts of a few long rows first, and then scans each.
  if (work.device.isGpu && getRowOccupancy(work) < 1 &&
      loops.length > 1 << 12) {
    extras.launches = 2;
    extras.traffic = 0.5;
  } else {
    extras.occupancy = getRowOccupancy(work);
  }
  return getStreamUs(work, c, features, extras);
}

static double predictNorm(const Workload &work, const double *c,
                          Features &features) {
  enum : uint8_t {
    RowCost = Own,
    HeldRowBytes,
    RereadCost,
    ColumnCost,
    ColumnUs
  };
  const LoopShape &loops = work.key.shape.loops;
  double sums = toDouble(loops.rowSums);
  // What registers do not hold of a row is read again after each sum.
  double rowBytes =
             toDouble(std::max<int64_t>(loops.length * loops.elementBytes, 1)),
         spilled = std::max(1 - c[HeldRowBytes] / rowBytes, 0.0);
  return toDouble(loops.columnSums) * c[ColumnUs] +
         getStreamUs(work, c, features,
                     {.traffic = spilled * sums * c[RereadCost] +
                                 toDouble(loops.columnSums) * c[ColumnCost],
                      .scalarOps = toDouble(loops.rows) * sums * c[RowCost],
                      .occupancy = getRowOccupancy(work)});
}

/// Tiles are sorted in the fastest memory. Each merge beyond is another pass.
static double predictSort(const Workload &work, const double *c,
                          Features &features) {
  enum : uint8_t { Tile = Own, CompareCost };
  const LoopShape &loops = work.key.shape.loops;
  double length = toDouble(std::max<int64_t>(loops.length, 2));
  double merges = std::max(std::log2(length / c[Tile]), 0.0);
  return getStreamUs(
      work, c, features,
      {.launches = work.device.isGpu ? merges : 0,
       .traffic = merges,
       .scalarOps = countElements(loops) * std::log2(length) * c[CompareCost],
       .occupancy = work.device.isGpu ? 1 : getRowOccupancy(work)});
}

/// For a kind with no model of its own.
static double predictRoofline(const Workload &work, const double *c,
                              Features &features) {
  enum : uint8_t { ArithmeticShare = Own };
  double arithmeticUs =
      getInfo(work.key.kind).model == KernelModel::Roofline
          ? toDouble(work.key.flops) / (work.flopsPerUs * c[ArithmeticShare])
          : 0;
  return std::max(getStreamUs(work, c, features, {}), c[Launch] + arithmeticUs);
}

static PhysicalModel
makeModel(std::string_view name, decltype(PhysicalModel::predict) predict,
          double spread, std::initializer_list<PhysicalModel::Constant> own) {
  PhysicalModel model{name,
                      {{"launch_us", 1.5, 0.5},
                       {"memory_share", 0.88, 0.88},
                       // What a written byte costs, in read ones.
                       {"write_cost", 1, 1},
                       {"warm_speedup", 1.3, 2},
                       {"hot_speedup", 1.3, 4},
                       // Instructions for each scalar op.
                       {"operation_cost", 1, 2},
                       {"slow_operation_cost", 10, 30},
                       {"overlap_sharpness", 3, 2}},
                      {"log_bytes", "log_length", "log_rows", "element_bytes",
                       "written_share", "cached_share", "slow_elements",
                       "strided", "row_sums", "column_sums"},
                      predict,
                      spread,
                      /*leastSpread=*/1.08};
  model.constants.insert(model.constants.end(), own);
  return model;
}

// Of the kinds' own constants, a cost is in scalar instructions, and traffic is
// a multiple of the kernel's bytes.
std::vector<PhysicalModel> makeStreamingModels() {
  return {makeModel("elementwise", predictElementwise, 1.3, {}),
          makeModel("copy", predictCopy, 1.4,
                    {{"line_bytes", 32, 64},
                     {"transpose_traffic", 0.15, 0.5},
                     {"move_cost", 6, 20}}),
          makeModel("gather", predictGather, 1.6,
                    {{"line_bytes", 64, 64}, {"run_cost", 20, 60}}),
          makeModel("scatter", predictScatter, 1.8,
                    {{"line_bytes", 32, 64},
                     {"run_cost", 20, 100},
                     {"atomic_cost", 40, 8}}),
          makeModel("reduce", predictReduce, 1.4,
                    {{"row_cost", 100, 200}, {"column_traffic", 0.1, 0.2}}),
          makeModel("scan", predictScan, 1.8, {{"element_cost", 12, 80}}),
          makeModel("norm", predictNorm, 1.4,
                    {{"row_cost", 200, 300},
                     {"held_row_bytes", 32768, 32768},
                     {"reread_traffic", 0.2, 0.1},
                     {"column_traffic", 0.5, 0.5},
                     {"column_us", 4, 1}}),
          makeModel("sort", predictSort, 2.5,
                    {{"tile", 2048, 65536}, {"compare_cost", 40, 250}}),
          makeModel("roofline", predictRoofline, 2,
                    {{"arithmetic_share", 0.75, 0.75}})};
}

} // namespace mlir::prof::models
