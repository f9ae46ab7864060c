#ifndef PROF_LIB_PROVIDERS_DATABASE_DATABASEPROVIDER_H
#define PROF_LIB_PROVIDERS_DATABASE_DATABASEPROVIDER_H

#include "TimedKernel.h"
#include "prof/Providers/CostProvider.h"

namespace mlir::prof {

/// Answers with times that the environment has stored.
class DatabaseProvider : public CostProvider {
public:
  using Lookup = std::function<std::vector<CostRecord>(const KernelKey &)>;
  /// Whether a record that would do is timed again all the same.
  using Filter = std::function<bool(const CostRecord &)>;

  DatabaseProvider(Lookup lookUp, const Environment &environment,
                   const MeasureOptions &options, Filter isTimedAgain = nullptr)
      : CostProvider(Precedence::Stored), lookUp(std::move(lookUp)),
        environment(environment), options(options),
        isTimedAgain(std::move(isTimedAgain)) {}

  std::optional<CostRecord> findRecord(const TimedKernel &kernel) const {
    std::optional<CostRecord> record =
        kernel.chooseRecord(lookUp(*kernel.entry.key), environment);
    if (record && isTimedAgain && isTimedAgain(*record))
      return std::nullopt;
    return record;
  }

  void provide(KernelTable &, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override {
    for (const TimedKernel &kernel :
         getTimedKernels(open, options, environment.isGpu()))
      if (std::optional<CostRecord> record = findRecord(kernel))
        kernel.answer(*record, diagnostics);
  }

private:
  Lookup lookUp;
  const Environment &environment;
  const MeasureOptions &options;
  Filter isTimedAgain;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_DATABASE_DATABASEPROVIDER_H
