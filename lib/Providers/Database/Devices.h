#ifndef PROF_LIB_PROVIDERS_DATABASE_DEVICES_H
#define PROF_LIB_PROVIDERS_DATABASE_DEVICES_H

#include "prof/Cost/CostDB.h"
#include "prof/Cost/DeviceModel.h"
#include "prof/Providers/Measure.h"
#include "prof/Providers/Native/Workers.h"

namespace mlir::prof {

/// A description's stored times are under the name that it gives itself.
WorkerChoice chooseDevice(const MeasureOptions &options,
                          const DeviceDescription *description);

/// What this side adds to a worker's libraries.
std::map<std::string, std::string> describeCodegen(const Target &target);

/// The same for a job file, whose code must suit any such device.
std::map<std::string, std::string>
describePortableCodegen(const Target &target);

/// What the worker was when it last ran, if nothing has changed since. This is
/// what lets a warm database answer with no worker.
std::optional<Environment> recallEnvironment(CostDB &database,
                                             const WorkerChoice &choice);

/// Remembers what the worker is.
Environment identifyWorker(CostDB &database, const worker::DeviceInfo &device,
                           const WorkerChoice &choice);

/// The stored environment of the chosen device that knows the most of
/// `kernels`, among those that `isUsable`. Its device is empty if there is
/// none.
Environment chooseStoredEnvironment(
    CostDB &database, ArrayRef<KernelKey> kernels, const WorkerChoice &choice,
    function_ref<bool(const Environment &)> isUsable = nullptr);

/// The same, or else the description's, which may be null. Throws `Error` if
/// there is neither, unless nothing was named and nothing is stored.
Environment chooseKnownDevice(CostDB &database, ArrayRef<KernelKey> kernels,
                              const WorkerChoice &choice,
                              const std::string &asked,
                              const DeviceDescription *description);

/// The path to open for a database that is only read, which is that of an empty
/// one if there is no file. Throws `Error` if one was named and `mustExist`.
std::string findDatabaseToRead(const std::string &named, bool mustExist);

/// The environment itself, and its device's tables and traces.
std::vector<Environment>
getConsultedEnvironments(CostDB &database, const Environment &environment);

/// The device's measured limits, or if no worker has seen it, its
/// description's. Without `description`, that of a built-in GPU of its name
/// serves.
Ceilings loadCeilings(CostDB &database, const Environment &environment,
                      DeviceDescription::Pointer description);

/// From the environment's records, the device's tables and traces, and its
/// description. Throws `Error` if that has no such set of `kernels`.
std::shared_ptr<const DeviceModel>
loadDeviceModel(CostDB &database, const Environment &environment,
                DeviceDescription::Pointer description,
                const std::string &kernels);

/// Such as "the database has cpu-a, cuda-b".
std::string listDevices(CostDB &database);

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_DATABASE_DEVICES_H
