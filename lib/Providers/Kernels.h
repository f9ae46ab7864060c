#ifndef PROF_LIB_PROVIDERS_KERNELS_H
#define PROF_LIB_PROVIDERS_KERNELS_H

#include "Native/CeilingJobs.h"
#include "prof/Analysis/BufferPlan.h"
#include "prof/Analysis/CostTable.h"
#include "prof/Cost/DeviceModel.h"
#include "prof/Providers/Measure.h"
#include "prof/Providers/Native/Workers.h"

namespace mlir::prof {

/// Ends the summary of a matmul that ran as generated code.
inline constexpr StringLiteral kRefusedMark = " (refused by the library)";

/// Ends the key of one that does so because libraries are off.
inline constexpr StringLiteral kGeneratedSuffix = "-generated";

/// A kernel, however many times the program launches it.
struct DistinctKernel {
  Operation *op;
  std::string key;
  /// Positions in the plan's launches.
  SmallVector<size_t> launches;
  double executions = 0;
  /// The state of each buffer that is typical of those launches.
  std::vector<worker::CacheState> cache;
  /// What else its time depends on, such as " keys=random". It is part of the
  /// settings, so that a time taken another way is not reused.
  std::string method;

  std::optional<CostRecord> record;
  /// The stored record that it is timed again for.
  std::optional<CostRecord> noisyRecord;
  /// Set unless the record is of this kernel as it runs here.
  std::optional<DeviceModel::Estimate> estimate;
  /// Why there is no record.
  std::string failure;

  bool mayUseLibraries() const {
    return !StringRef(key).ends_with(kGeneratedSuffix);
  }
  /// What an isolated record for it is stored under, when `sliced` or not.
  std::string getSettings(const MeasureOptions &options, bool sliced) const;
  CostRecord makeRecord(std::string settings, std::string computeType) const;
  /// Gives it the best stored record that will do. When nothing may run, any
  /// will.
  void chooseRecord(ArrayRef<CostRecord> stored, const Environment &environment,
                    const MeasureOptions &options);
  /// Gives it a record from the model, if that can answer.
  void estimateFrom(const DeviceModel &model, bool isGpu);
};

struct KernelTimes {
  /// Its device is empty if nothing is known of it.
  Environment environment;
  Ceilings ceilings;
  std::vector<DistinctKernel> kernels;
  /// Null unless something may have to be estimated.
  std::shared_ptr<const DeviceModel> model;
  /// For launches that were timed in place.
  DenseMap<size_t, worker::Timing> inGraph;
};

std::vector<DistinctKernel> findDistinctKernels(const BufferPlan &plan,
                                                const MeasureOptions &options);

/// Finds each kernel's time in the database, or has the worker measure it.
/// Throws `Error`.
KernelTimes timeKernels(Block &body, const BufferPlan &plan,
                        const MeasureOptions &options);

/// Times each of `kernels` alone, and calls `done` after each. A kernel that
/// fails gets a `failure`.
void timeInIsolation(ArrayRef<DistinctKernel *> kernels, worker::Client &client,
                     const MeasureOptions &options,
                     function_ref<void(DistinctKernel &)> done);

/// Writes jobs for `kernels` and `ceilings`, and gives each kernel a `failure`.
void writeJobFile(ArrayRef<DistinctKernel *> kernels,
                  ArrayRef<CeilingJob> ceilings, const Target &target,
                  std::map<std::string, std::string> libraries,
                  const MeasureOptions &options);

/// Has each site's work and executions, every branch's too, and no time yet.
CostTable makeFreeTable(const LoweredProgram &program);

/// Puts back the costs that outrank a measurement, and settles the branches.
void keepEarlierCosts(CostTable &table, const LoweredProgram &program,
                      const CostTable &earlier);

/// Gives each site its share of the kernels' times. `earlier` has the costs
/// that the module came with.
CostTable attributeCosts(const LoweredProgram &program, const BufferPlan &plan,
                         const KernelTimes &times, const CostTable &earlier);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_KERNELS_H
