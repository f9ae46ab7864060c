// Times a recording's kernels as PyTorch's own calls, in a worker that has
// PyTorch.

#ifndef PROF_LIB_PROVIDERS_PYTORCH_PYTORCHPROVIDER_H
#define PROF_LIB_PROVIDERS_PYTORCH_PYTORCHPROVIDER_H

#include "../Database/TimedKernel.h"
#include "prof/Cost/CostDB.h"
#include "prof/Providers/CostProvider.h"
#include "prof/Worker/Client.h"

namespace mlir::prof {

/// Throws `Error` if an option or the kind of device does not fit the
/// recording. Each of the last two is
/// empty if it is not known.
void checkRecording(const MeasureOptions &options, StringRef kind,
                    int64_t computeCapability, Diagnostics &diagnostics);

/// Whether a worker can run it. Inductor's kernels, and most custom ops, exist
/// only in the user's own process.
bool isPyTorchsOwn(Operation *kernel);

/// Stores each time as soon as it is taken, and measures the device's ceilings
/// if the database lacks them.
class PyTorchProvider : public CostProvider {
public:
  PyTorchProvider(worker::Client &client, CostDB &database,
                  const Environment &environment, const MeasureOptions &options)
      : CostProvider(Precedence::Measured), client(client), database(database),
        environment(environment), options(options) {}

  void provide(KernelTable &table, ArrayRef<KernelTable::Entry *> open,
               Diagnostics &diagnostics) override;

private:
  worker::JobResult time(std::string call, std::string cache);
  void measureCeilings();

  worker::Client &client;
  CostDB &database;
  const Environment &environment;
  const MeasureOptions &options;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_PYTORCH_PYTORCHPROVIDER_H
