// A device's limits: how fast it copies, multiplies, launches and transfers.
// They come from a few jobs that a worker runs once, or from a datasheet.
// Rooflines and the estimates of kernels that were never timed rest on them.

#ifndef PROF_COST_CEILINGS_H
#define PROF_COST_CEILINGS_H

#include "prof/Cost/CostRecord.h"

#include <array>

namespace mlir::prof {

enum class Transfer : uint8_t { OnDevice, ToDevice, ToHost };

/// To the device, then to the host: microseconds by size.
using TransferCurves = std::array<std::map<int64_t, double>, 2>;

struct Ceilings {
  /// What the ids of their records start with.
  static constexpr const char *kPrefix = "ceiling:";
  static constexpr int kGapCount = 32;

  /// So many bytes or FLOPs in so long.
  struct Rate {
    /// Zero if the rate is not known.
    double getTimeUs(int64_t work) const;

    int64_t amount = 0;
    double timeUs = 0;
  };

  /// Records with no timing, each for one ceiling.
  static CostRecord makeCopyRecord(Transfer transfer, int64_t bytes);
  static CostRecord makeMatmulRecord(const std::string &type, int64_t flops);
  static CostRecord makeLaunchRecord();
  /// Of empty launches in a row, with `kGapCount` gaps between them.
  static CostRecord makeGapsRecord();
  /// This one needs no timing.
  static CostRecord makeMemoryRecord(int64_t bytes);

  /// Takes what those records say, once they are timed.
  static Ceilings read(const std::vector<CostRecord> &records);

  bool isEmpty() const { return ids.empty() && !isDescribed; }
  /// The least time for the kernel, computed in `computeType` if that is not
  /// empty. Zero if a limit that it needs is not known.
  double getRooflineUs(const KernelKey &key,
                       const std::string &computeType) const;

  /// Bytes read and written on the device.
  Rate copy;
  /// FLOPs, by the operands' type.
  std::map<std::string, Rate> matmuls;
  std::optional<double> launchUs;
  /// A queue's pause between two launches.
  std::optional<double> gapUs;
  /// Zero if it is not known.
  int64_t memoryBytes = 0;
  TransferCurves transfers;
  /// As in `DeviceFigures`; known only from a description.
  std::optional<std::map<std::string, double>> sustainedShares;
  /// Whether they are a description's, and not from the database.
  bool isDescribed = false;
  /// Of the records that they were read from.
  std::vector<std::string> ids;
};

} // namespace mlir::prof

#endif // PROF_COST_CEILINGS_H
