#ifndef PROF_COST_DEVICEMODEL_H
#define PROF_COST_DEVICEMODEL_H

#include "prof/Cost/MatmulModel.h"

namespace mlir::prof {

/// What the keys of a device's limits start with.
inline constexpr const char *kCeilingPrefix = "ceiling:";

/// A GPU that is known from its maker's figures.
struct Datasheet {
  /// Takes "a100", "h100", "h200" or "b200". With `orAlike`, also a name such
  /// as "cuda-h100-80gb-hbm3", unless it is of a slower variant.
  static std::optional<Datasheet> find(const std::string &device, bool orAlike);
  static constexpr const char *kNames = "a100, h100, h200 and b200";

  Environment environment;
  /// Peak figures, in the form of measured ceilings.
  std::vector<CostRecord> ceilings;
};

/// Rates that no kernel on a device can beat.
struct Peaks {
  /// The datasheet's for any variant of a built-in GPU. For another device, a
  /// few times those of the fastest.
  static Peaks find(const std::string &device);

  double getArithmeticUs(const std::string &type, double flops) const;
  /// For the bytes that cannot have been in the cache.
  double getMemoryUs(double bytes) const;

  /// Such as "the h100's".
  std::string name;
  std::map<std::string, double> flopsPerUs;
  double bytesPerUs, cacheBytes;
};

/// Estimates kernels that a device has not run. See docs/predicting.md.
class DeviceModel {
public:
  struct Estimate {
    enum class Kind : uint8_t { Measured, Interpolated, Modelled };
    double timeUs;
    Kind kind;
    /// What it rests on, in a few words.
    std::string basis;
    /// The keys of the stored kernels that it used, or else the type whose
    /// stored matmuls it used.
    std::vector<std::string> usedKernels;
    std::string usedMatmulType;
  };

  /// `records` are the device's kernels and ceilings.
  DeviceModel(const std::vector<CostRecord> &records, bool isGpu);

  /// `kernel` is a record with no time. None if nothing like it is known.
  std::optional<Estimate> estimate(const CostRecord &kernel) const;

  std::optional<Estimate> estimateCopy(worker::CopyCall::Direction direction,
                                       int64_t bytes) const;

  const std::array<std::map<int64_t, double>, 2> &getTransfers() const {
    return transfers;
  }

  /// Zero if it is not known.
  int64_t getMemoryBytes() const { return memoryBytes; }

private:
  void addCeiling(const CostRecord &record);
  void inferCeilings(const std::vector<CostRecord> &records);
  void fitMatmuls(const std::vector<CostRecord> &records);
  /// The types whose figures can stand for this one's, the best first.
  std::vector<std::string> getStandIns(const std::string &type) const;
  double getUsPerFlop(const std::string &type) const;
  /// Zero if a limit that it needs is not known.
  double getPlainUs(const CostRecord &kernel) const;
  std::optional<Estimate> estimateMatmul(const MatmulShape &shape) const;

  bool isGpu;
  double usPerByte = 0, launchUs;
  int64_t memoryBytes = 0;
  std::map<std::string, double> usPerFlop;
  std::string ceilingBasis;
  /// To the device, then to the host: microseconds by size.
  std::array<std::map<int64_t, double>, 2> transfers;
  std::map<std::string, MatmulModel> matmuls;
  std::map<MatmulShape, CostRecord> imported;
  /// All but matmuls, by their class.
  std::map<std::string, std::vector<CostRecord>> kernels;
};

} // namespace mlir::prof

#endif // PROF_COST_DEVICEMODEL_H
