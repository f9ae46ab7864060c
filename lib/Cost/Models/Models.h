// The physical models, and the mechanisms that they share.

#ifndef PROF_LIB_COST_MODELS_MODELS_H
#define PROF_LIB_COST_MODELS_MODELS_H

#include "prof/Cost/FittedModel.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof::models {

PhysicalModel makeMatmulModel();
PhysicalModel makeConvModel();
PhysicalModel makeGroupedMatmulModel();
/// Decoding has the same physics, and a fit of its own.
PhysicalModel makeAttentionModel(std::string_view name);
std::vector<PhysicalModel> makeStreamingModels();

/// Two resources that work at once hide each other, but not fully when they
/// are about as busy.
inline double overlap(double aUs, double bUs, double sharpness) {
  auto [least, most] = std::minmax(aUs, bUs);
  double power = 1 + sharpness;
  return most <= 0
             ? 0
             : most * std::pow(1 + std::pow(least / most, power), 1 / power);
}

/// Tiles run a multiprocessor each, so the last wave may be partly idle.
/// `balancing` is the odds that the library evens that out, as stream-K does.
inline double countWaves(double tiles, double multiprocessors,
                         double balancing) {
  double exact = std::max(tiles / multiprocessors, 1.0);
  return exact + (std::ceil(exact) - exact) / (1 + balancing);
}

/// How full the last wave is.
inline double getLastWave(double tiles, double multiprocessors) {
  return tiles / multiprocessors + 1 - std::ceil(tiles / multiprocessors);
}

inline double toDouble(int64_t count) { return static_cast<double>(count); }
inline double getLog(double size) { return std::log2(std::max(size, 0x1p-20)); }

template <typename... Numbers>
Features makeFeatures(Numbers... values) {
  return {static_cast<float>(values)...};
}

/// A matmul that a library cuts into tiles.
struct TiledMatmul {
  /// The constants that the models of matmuls and convolutions start with.
  enum Constant : uint8_t {
    Launch,
    ArithmeticShare,
    MemoryShare,
    WriteCost,
    WarmSpeedup,
    HotSpeedup,
    FeedRate,
    TileUs,
    SplitUs,
    HalfRateTile,
    Balancing,
    Sharpness,
    Count
  };
  static std::vector<PhysicalModel::Constant>
  listConstants(double arithmeticShare);

  /// With the tile, and the split of the sums, that are fastest. `memoryUs` is
  /// at the memory's peak rate.
  double getUs(const Workload &work, const double *constants, double memoryUs);

  double batch, m, n, k;
  /// The share of the library's usual arithmetic rate, and of the bytes that
  /// tiles of this type would load.
  double rateShare = 1, loadShare = 1;
  /// Set by `getUs`.
  double tiles = 0, tileArea = 0, splits = 0, computeUs = 0;
};

} // namespace mlir::prof::models

#endif // PROF_LIB_COST_MODELS_MODELS_H
