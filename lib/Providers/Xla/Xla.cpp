#include "Xla.h"

#include "prof/Analysis/SyntheticInputs.h"
#include "prof/Dialect/IR/Shapes.h"
#include "prof/Providers/Native/Workers.h"
#include "prof/Support/Error.h"
#include "prof/Trace/Readers.h"
#include "prof/Worker/Process.h"

#include "prof/Support/Text.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"

namespace mlir::prof {

static void checkOptions(const MeasureOptions &options) {
  for (auto [isSet, name] :
       {std::pair(options.execute == ExecuteMode::Never, "execute=never"),
        {options.lowering.fusion == FusionMode::None, "fusion=none"},
        {!options.lowering.results.empty(), "results"},
        {static_cast<bool>(options.lowering.elementType), "element-type"},
        {!options.jobFile.empty(), "job-file"},
        {!options.libraries, "libraries=false"},
        {options.cache != CacheMode::Program, "cache"}})
    if (isSet)
      throw Error(
          std::string(
              "with device=xla, XLA compiles and runs the whole module, so ") +
          name + " does not apply");
}

static worker::ModuleJob makeJob(const LoweredProgram &program,
                                 const MeasureOptions &options) {
  worker::ModuleJob job{.samples = options.runIters, .seed = options.seed};
  SyntheticInputs inputs(program.body->getParentOp());
  TypeRange types = program.sites[0].bodies[0].block->getArgumentTypes();
  if (!llvm::all_of(types, llvm::IsaPred<RankedTensorType>) ||
      types.size() != program.body->getNumArguments())
    throw Error(
        "device=xla takes only tensors as the entry function's arguments");
  for (Value argument : program.body->getArguments())
    job.arguments.push_back(
        {cast<ShapedType>(argument.getType()).getShape().vec(),
         inputs.getFill(argument)});
  return job;
}

static std::string getCommand(const MeasureOptions &options) {
  if (!options.worker.empty())
    return options.worker;
  std::string path = findProgram("prof-worker-xla");
  if (path.empty())
    throw Error("prof-worker-xla is neither beside this program nor on PATH; "
                "give its command with worker=");
  return "exec " + quoteForShell(path);
}

static trace::Timeline readProfile(StringRef bytes) {
  SmallString<128> path;
  std::error_code error =
      llvm::sys::fs::createTemporaryFile("prof", "xplane.pb", path);
  llvm::FileRemover remover(path);
  if (!error) {
    llvm::raw_fd_ostream file(path, error);
    (file << bytes).flush();
    error = error ? error : file.error();
    file.clear_error();
  }
  if (error)
    throw Error("cannot write XLA's profile to the temporary folder: " +
                error.message());
  return std::move(trace::readTrace(path.str().str(), {})[0]);
}

XlaTimes timeWithXla(const LoweredProgram &program,
                     const MeasureOptions &options, CostTable &table) {
  checkOptions(options);
  std::string text = printWithCallSiteNames(program.sites), profile;
  worker::ModuleJob job = makeJob(program, options);
  worker::Client client(getCommand(options), options.timeoutSeconds);
  XlaTimes times{getEnvironment(client.getDevice())};
  worker::JobResult result = client.profile(job, text, profile);
  if (result.status == worker::JobResult::Status::OutOfMemory)
    throw Error("the module is too large for device=xla: " + result.message +
                ". device=cpu and device=cuda:0 take one kernel at a time");
  if (result.status != worker::JobResult::Status::Ok)
    throw Error("XLA cannot run the module: " + result.message);
  times.step.wallUs = result.timings[0].medianUs;
  attributeProfile(readProfile(profile), program, options.lowering.tripCount,
                   table, times.step);
  return times;
}

} // namespace mlir::prof
