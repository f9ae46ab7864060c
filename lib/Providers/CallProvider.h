// Times the kernels of a framework's own program, in a worker that has that
// framework.

#ifndef PROF_LIB_PROVIDERS_CALLPROVIDER_H
#define PROF_LIB_PROVIDERS_CALLPROVIDER_H

#include "Database/TimedKernel.h"
#include "prof/Cost/CostDB.h"
#include "prof/Providers/CostProvider.h"
#include "prof/Worker/Client.h"

namespace mlir::prof {

/// What differs between PyTorch's programs and XLA's.
class Framework {
public:
  /// Null unless the module is a framework's own program.
  static const Framework *find(const MeasureOptions &options);
  static const Framework &getPyTorch();
  static const Framework &getXla();

  explicit Framework(StringRef name) : name(name) {}
  virtual ~Framework() = default;

  /// Throws `Error` if an option does not apply to such a program.
  void checkOptions(const MeasureOptions &options) const;
  /// Throws `Error` if the program is not for the device. Its kind and its
  /// compute capability are each empty if they are not known.
  virtual void checkDevice(const MeasureOptions &options, StringRef kind,
                           int64_t computeCapability, bool isDescribed,
                           Diagnostics &diagnostics) const = 0;
  /// Whether its worker can run the kernel.
  virtual bool canRun(Operation *kernel) const = 0;
  /// The calls that find a device's ceilings.
  virtual std::string makeCopy(int64_t floats) const = 0;
  virtual std::string makeMatmul(StringRef type, int64_t side) const = 0;

  const StringRef name;
};

/// Stores each time as soon as it is taken, and measures the device's ceilings
/// if the database lacks them.
class CallProvider : public CostProvider {
public:
  CallProvider(const Framework &framework, worker::Client &client,
               CostDB &database, const Environment &environment,
               const MeasureOptions &options)
      : CostProvider(Precedence::Measured), framework(framework),
        client(client), database(database), environment(environment),
        options(options) {}

  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

private:
  worker::JobResult time(std::string call, std::string cache);
  void measureCeilings();

  const Framework &framework;
  worker::Client &client;
  CostDB &database;
  const Environment &environment;
  const MeasureOptions &options;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_CALLPROVIDER_H
