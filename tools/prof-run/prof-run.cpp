#include "Launcher.h"
#include "Npy.h"
#include "PipelineRank.h"

#include "prof/Frontend/InputFile.h"
#include "prof/Providers/CommCosts.h"
#include "prof/Providers/Measure.h"
#include "prof/Providers/Native/WholeProgram.h"
#include "prof/Providers/Native/Workers.h"
#include "prof/Support/CommandLine.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Text.h"
#include "prof/Targets/Registry.h"
#include "prof/Worker/Channel.h"
#include "prof/Worker/Steps.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

#include <nlohmann/json.hpp>

using namespace mlir;
using namespace mlir::prof;

namespace {
struct Options {
  std::string model, device = "auto", inputs, outputs, worker, writeJob,
                     gpuArch, entry, fusion = "default";
  bool time = false, avoidsLibraries = false;
  int runIters = 8;
  double timeout = 600;
  int64_t batchSize = 0, tripCount = -1;
  std::vector<std::string> argShapes;
};
} // namespace

/// The lowered types, with the signedness that the source gave them.
static SmallVector<RankedTensorType> getFileTypes(TypeRange declared,
                                                  TypeRange lowered) {
  SmallVector<Type> leaves;
  if (!declared.empty())
    TupleType::get(declared[0].getContext(), declared)
        .getFlattenedTypes(leaves);
  SmallVector<RankedTensorType> types;
  for (auto [position, type] : llvm::enumerate(lowered)) {
    if (!isSupportedTensor(type))
      throw Error(llvm::formatv("type {0} is not supported", type));
    types.push_back(cast<RankedTensorType>(type));
    if (position < leaves.size() &&
        getElementTypeOrSelf(leaves[position]).isUnsignedInteger())
      types.back() = types.back().clone(getElementTypeOrSelf(leaves[position]));
  }
  return types;
}

/// Returns how many collectives the run leaves out.
static FailureOr<int> checkRunnable(Block &body, bool hasInputs,
                                    bool needsOutputs) {
  int collectives = 0;
  WalkResult walk = body.walk([&](Operation *op) -> WalkResult {
    collectives += isa<CollectiveOp>(op);
    if (isa<HostOp>(op))
      return emitError(op->getLoc(),
                       "a recording of PyTorch cannot be run as a whole; time "
                       "its ops with --measure-op-cost");
    if (auto launch = dyn_cast<LaunchOp>(op))
      return emitError(op->getLoc(),
                       "cannot run this op: prof has no code for ")
             << launch.getSummary();
    if (auto opaque = dyn_cast<OpaqueOp>(op))
      return emitError(op->getLoc(), "cannot run this op: ")
             << opaque.getReason();
    if (isa<CollectiveOp, ShardOp>(op) && needsOutputs)
      return emitError(op->getLoc(),
                       "this op needs other devices, so the outputs would be "
                       "wrong; start one rank for each with mpirun");
    if (auto loop = dyn_cast<WhileOp>(op);
        loop && !loop.getTripCount() && !hasInputs)
      return emitError(op->getLoc(), "this loop's trip count depends on data; "
                                     "give --inputs or --trip-count");
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  if (collectives > 0)
    llvm::WithColor::warning()
        << collectives
        << " collectives are not run; their results are synthetic\n";
  return collectives;
}

static std::string getNpyPath(StringRef folder, size_t position) {
  return llvm::formatv("{0}/{1}.npy", folder, position);
}

static void writeRequest(const WholeProgram &program, const std::string &path) {
  writeOutput(path, worker::formatMessage({{"job", program.job}},
                                          program.payload.size()) +
                        program.payload);
}

namespace {
/// Runs a module for its outputs, its time, or both.
class Runner {
public:
  Runner(ModuleOp module, const Options &options)
      : module(module), options(options), launch(LaunchedRank::detect()) {}

  /// Reports what is wrong with the module, and throws `Error` for the rest.
  LogicalResult run();

private:
  FailureOr<LoweredProgram> lower(bool needsOutputs) const;
  LogicalResult runOnce(bool needsOutputs, bool needsTime);
  void setInputs(WholeProgram &program, const LoweredProgram &lowered) const;
  void writeOutputs(const std::string &folder) const;

  ModuleOp module;
  const Options &options;
  std::optional<LaunchedRank> launch;
  std::unique_ptr<worker::Client> client;
  SmallVector<RankedTensorType> resultTypes;
  std::string outputs;
};
} // namespace

void Runner::setInputs(WholeProgram &program,
                       const LoweredProgram &lowered) const {
  std::string folder = options.inputs;
  if (launch && llvm::sys::fs::is_directory(getOwnFolder(*launch, folder)))
    folder = getOwnFolder(*launch, folder);
  auto entry = cast<FunctionOpInterface>(lowered.sites[0].op);
  // The arguments have the first buffers.
  for (auto [position, type] : llvm::enumerate(getFileTypes(
           entry.getArgumentTypes(), lowered.body->getArgumentTypes())))
    program.setContents(static_cast<int>(position),
                        readNpy(getNpyPath(folder, position), type));
  program.forEachLoop([](worker::Step &loop) { loop.trips = -1; });
}

void Runner::writeOutputs(const std::string &folder) const {
  if (std::error_code error = llvm::sys::fs::create_directories(folder))
    throw Error("cannot create '" + folder + "': " + error.message());
  StringRef rest = outputs;
  for (auto [position, type] : llvm::enumerate(resultTypes)) {
    size_t bytes = getByteSize(type);
    if (rest.size() < bytes)
      throw Error("the worker returned too little data");
    writeNpy(getNpyPath(folder, position), type, rest.take_front(bytes));
    rest = rest.drop_front(bytes);
  }
}

static void printTime(const worker::Timing &timing, int64_t bytes,
                      int skippedCollectives, int ranks) {
  llvm::outs()
      << nlohmann::ordered_json{{"median_us",
                                 roundToDigits(timing.medianUs, 9)},
                                {"spread", roundToDigits(timing.spread, 4)},
                                {"samples", timing.samples},
                                {"noisy", timing.noisy},
                                {"skipped_collectives", skippedCollectives},
                                {"timer", timing.timer},
                                {"throttled", timing.throttled},
                                {"buffer_bytes", bytes},
                                {"ranks", ranks}}
             .dump()
      << "\n";
}

FailureOr<LoweredProgram> Runner::lower(bool needsOutputs) const {
  std::optional<Rank> rank;
  if (launch)
    rank = {launch->number, launch->count, needsOutputs};
  if (StepOptions step = StepOptions::recall(module); step.isPipelined())
    return lowerPipelineRank(module, step, rank.value_or(Rank()), needsOutputs);
  return lowerToProf(module, {options.fusion == "none" ? FusionMode::None
                                                       : FusionMode::Default,
                              options.entry,
                              {},
                              options.batchSize,
                              options.argShapes,
                              options.tripCount,
                              /*skipGivenOps=*/false,
                              rank});
}

LogicalResult Runner::runOnce(bool needsOutputs, bool needsTime) {
  FailureOr<LoweredProgram> lowered = lower(needsOutputs);
  if (failed(lowered))
    return failure();
  Block &body = *lowered->body;
  bool hasInputs = !options.inputs.empty() && !lowered->hasLocalSignature;
  if (needsOutputs && lowered->hasLocalSignature)
    throw Error("the module needs other devices, so the outputs would be "
                "wrong; start one rank for each with mpirun");
  if (!options.inputs.empty() && !hasInputs && (!launch || launch->number == 0))
    llvm::errs()
        << "note: the time is taken on synthetic parts of the sharded inputs\n";
  FailureOr<int> skipped = checkRunnable(body, hasInputs, needsOutputs);
  if (failed(skipped))
    return failure();
  Diagnostics diagnostics = Diagnostics::toStandardError();
  WorkerChoice choice = launch
                            ? chooseWorker(*launch, options.device, diagnostics)
                            : WorkerChoice(options.device, options.worker);
  if (options.writeJob.empty() && !client)
    client = choice.start(options.timeout, diagnostics);
  BufferPlan plan(*lowered);
  WholeProgram program(
      body, plan,
      client ? getTarget(client->getDevice())
             : getPortableTarget(choice.kind.empty() ? "cpu" : choice.kind,
                                 options.gpuArch),
      !options.avoidsLibraries,
      hasInputs || needsOutputs ? KernelInputs::Real : KernelInputs::Synthetic);
  if (hasInputs)
    setInputs(program, *lowered);
  if (needsOutputs) {
    if (program.elidedConstants > 0)
      llvm::WithColor::warning() << program.elidedConstants
                                 << " constants are elided, so the outputs "
                                    "come from synthetic weights\n";
    resultTypes = getFileTypes(
        cast<FunctionOpInterface>(lowered->sites[0].op).getResultTypes(),
        body.back().getOperandTypes());
    program.job.outputs = plan.results;
  }
  program.job.timing =
      needsTime ? worker::Job::Timing::WholeProgram : worker::Job::Timing::None;
  program.job.samples = options.runIters;
  if (!client) {
    writeRequest(program, options.writeJob);
    return success();
  }
  worker::JobResult result =
      program.run(*client, diagnostics, needsOutputs ? &outputs : nullptr);
  if (result.status != worker::JobResult::Status::Ok)
    throw Error(result.message);
  if (needsTime && (!launch || launch->number == 0))
    printTime(result.timings[0], worker::getSharedBytes(program.job), *skipped,
              launch ? launch->count : 1);
  return success();
}

LogicalResult Runner::run() {
  bool needsOutputs = !options.outputs.empty();
  if (!launch) {
    if (failed(runOnce(needsOutputs, options.time)))
      return failure();
    if (needsOutputs && client)
      writeOutputs(options.outputs);
    return success();
  }
  if (!options.worker.empty() || !options.writeJob.empty())
    throw Error("--worker and --write-job do not apply under a launcher");
  int64_t devices = countDevices(module);
  if (devices > 1 && devices != launch->count)
    throw Error(llvm::formatv(
        "the module is for {0} devices, and {1} ranks were started", devices,
        launch->count));
  if (isUnpartitioned(module))
    throw Error("the module is unpartitioned, so it is no rank's program (see "
                "docs/models.md)");
  // Cutting the inputs and gathering the outputs is no part of the step.
  if ((needsOutputs &&
       failed(runOnce(/*needsOutputs=*/true, /*needsTime=*/false))) ||
      ((options.time || !needsOutputs) &&
       failed(runOnce(/*needsOutputs=*/false, options.time))))
    return failure();
  bool ownsFolder = client->leave(options.outputs);
  if (needsOutputs)
    writeOutputs(getOwnFolder(*launch, options.outputs));
  if (needsOutputs && ownsFolder)
    writeOutputs(options.outputs);
  return success();
}

static int run(const Options &options) {
  if (options.runIters < 1 || !(options.timeout > 0))
    throw Error("--run-iters and --timeout must be above 0");
  DialectRegistry needed;
  registerMeasuringDialects(needed);
  ParsedModule parsed(options.model, needed);
  return !parsed.module || failed(Runner(*parsed.module, options).run());
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  CommandLine line("prof-run",
                   "Runs a model on the kernels that prof-opt times.");
  Options options;
  line.add_option("model", options.model)->required();
  line.add_option("--device", options.device,
                  "auto, or one of " + listTargets() +
                      "; a GPU may have its number, as in cuda:1");
  line.add_option("--inputs", options.inputs,
                  "Folder of 0.npy, 1.npy, ... (default: synthetic)");
  line.add_option("--outputs", options.outputs, "Folder for the results");
  line.add_flag("--time", options.time,
                "Print the program's median time as JSON");
  line.add_option("--run-iters", options.runIters, "Samples for --time");
  line.add_option("--worker", options.worker,
                  "Shell command that starts the worker");
  line.add_option(
      "--write-job", options.writeJob,
      "Run nothing, and write the request for a worker to this file");
  line.add_option("--gpu-arch", options.gpuArch,
                  "The GPU that --write-job is for (default: sm_80)");
  line.add_option("--timeout", options.timeout,
                  "Seconds that one kernel may take");
  line.add_option("--entry", options.entry, "The function to run");
  line.add_option("--batch-size", options.batchSize,
                  "Size of dynamic leading dimensions");
  line.add_option("--trip-count", options.tripCount,
                  "With synthetic inputs, trips of uncounted loops");
  line.add_option("--arg-shapes", options.argShapes, "Such as 0:8x128,2:8")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->take_all();
  line.add_flag("--no-libraries", options.avoidsLibraries,
                "Generate every kernel, as libraries=false does");
  line.add_option("--fusion", options.fusion,
                  "As a compiler, or as an eager runtime")
      ->check(CLI::IsMember({"default", "none"}));
  return line.run(argc, argv, [&] { return run(options); });
}
