// Runs all of a program at once, for `prof-run` and `execute=in-graph`.

#ifndef PROF_PROVIDERS_NATIVE_WHOLEPROGRAM_H
#define PROF_PROVIDERS_NATIVE_WHOLEPROGRAM_H

#include "prof/Analysis/BufferPlan.h"
#include "prof/Codegen/Codegen.h"
#include "prof/Support/Diagnostics.h"
#include "prof/Worker/Client.h"

namespace mlir::prof {

/// A job that runs a whole program, on the kernels that measuring times.
class WholeProgram {
public:
  /// Arguments, elided weights and the results of ops that are not run are made
  /// up. Throws `Error` if a kernel cannot be generated.
  WholeProgram(Block &body, const BufferPlan &plan, const Target &target,
               bool useLibraries = true,
               KernelInputs contents = KernelInputs::Synthetic);

  /// Kernels that a library refuses are generated instead.
  worker::JobResult run(worker::Client &client, Diagnostics &diagnostics,
                        std::string *outputs = nullptr);

  /// The type that stands in, in that launch, for one that the device lacks.
  const std::string &getComputeType(size_t launch) const {
    return computeTypes[kernelOfLaunch[launch]];
  }

  /// Whether that launch has run as generated code, since a library refused it.
  bool isRefused(size_t launch) const {
    return refused.contains(kernelOfLaunch[launch]);
  }

  /// Starts `buffer` with `bytes`, repeated if they are fewer than it holds.
  void setContents(int buffer, StringRef bytes);

  /// Calls `callback` on every loop step.
  void forEachLoop(function_ref<void(worker::Step &)> callback);

  worker::Job job;
  std::string payload;
  /// How many constants had no data.
  int elidedConstants = 0;

private:
  void generate(int kernel, bool useLibraries);

  Target target;
  KernelInputs contents;
  /// For each of the job's kernels.
  std::vector<Operation *> sources;
  std::vector<std::string> computeTypes;
  std::vector<int> kernelOfLaunch;
  DenseSet<int> refused;
};

} // namespace mlir::prof

#endif // PROF_PROVIDERS_NATIVE_WHOLEPROGRAM_H
