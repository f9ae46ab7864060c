#include "Targets.h"

#include "../../lib/Targets/OpenCL/Architecture.h"
#include "../../tools/prof-run/Npy.h"
#include "prof/AutoShard/AutoShard.h"
#include "prof/Comm/Cluster.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Cost/Calibration.h"
#include "prof/Cost/CostDB.h"
#include "prof/Cost/MatmulTable.h"
#include "prof/Export/Breakdowns.h"
#include "prof/Export/OpCosts.h"
#include "prof/Export/WorkflowGraph.h"
#include "prof/Frontend/Dialects.h"
#include "prof/Frontend/Hlo.h"
#include "prof/Frontend/InputFile.h"
#include "prof/Support/Error.h"
#include "prof/Support/TextInput.h"
#include "prof/Trace/ScopePath.h"
#include "prof/Trace/Views.h"
#include "prof/Transforms/Registration.h"
#include "prof/Worker/Channel.h"
#include "prof/Worker/JobFile.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/ScopeExit.h"

#include <fcntl.h>
#include <sstream>
#include <unistd.h>

namespace mlir::prof {

static void ignore(const std::string &) {}

static MLIRContext &getContext() {
  // Loading the dialects is slow, but a context never frees an attribute.
  constexpr int kUses = 2000;
  static std::unique_ptr<MLIRContext> context;
  static int uses = 0;
  if (uses++ % kUses == 0) {
    DialectRegistry registry;
    registerFrontendDialects(registry);
    registerDialects(registry);
    context = std::make_unique<MLIRContext>(registry,
                                            MLIRContext::Threading::DISABLED);
    context->allowUnregisteredDialects();
    context->loadAllAvailableDialects();
    context->getDiagEngine().registerHandler([](Diagnostic &) {});
  }
  return *context;
}

static OwningOpRef<ModuleOp> parseModule(const std::string &path) {
  std::unique_ptr<llvm::MemoryBuffer> file = readModuleFile(path);
  // Bytecode is upstream's to read.
  if (!file || file->getBuffer().starts_with("ML"))
    return {};
  return parseSourceString<ModuleOp>(file->getBuffer(), &getContext());
}

static void printModule(const std::string &path) {
  OwningOpRef<ModuleOp> module = parseModule(path);
  if (!module)
    return;
  module->print(llvm::nulls());
  module->walk([](Operation *op) {
    for (NamedAttribute named : op->getAttrs())
      llvm::consumeError(Sharding::fromSdy(named.getValue(), op).takeError());
  });
}

static void lowerModule(const std::string &path) {
  if (OwningOpRef<ModuleOp> module = parseModule(path))
    (void)lowerToProf(*module, {});
}

static void lowerHlo(const std::string &path) {
  OwningOpRef<ModuleOp> module =
      importHlo(readTextFile(path, /*maxBytes=*/1 << 20), path, &getContext());
  if (succeeded(verify(*module)))
    (void)lowerToProf(*module, {});
}

static void breakDown(const std::string &path) {
  static const trace::PhaseRules rules;
  std::vector<trace::Run> runs = trace::readRuns(
      {path}, {.keepsShapes = true, .listsIdleGaps = true}, &rules, ignore);
  for (trace::Format format : {trace::Format::Text, trace::Format::Json}) {
    trace::showSteps(runs, format);
    trace::showPhases(runs, format);
    trace::showOps(runs, format, /*top=*/0, "h100");
  }
  if (!runs[0].graph)
    return;
  trace::showCriticalPath(runs, trace::Format::Text, /*top=*/0);
  trace::showCollectives(runs, "dgx-h100", trace::Format::Text, /*top=*/0);
  trace::showReplay(
      runs,
      {.without = {"input", "stragglers"},
       .device = runs[0].ranks[0].origin.hardware == "GPU" ? "h100" : "",
       .recordedDevice = "a100"},
      trace::Format::Text, ignore);
}

static void applyRules(const std::string &path) {
  trace::Place place{"fusion.1", "loop fusion", "compute", "a/b", {"MatMul"}};
  place.addPath("jit(step)/transpose(jvp(layer))/dense", /*hasDepths=*/true);
  trace::PhaseRules(path).assign({place}, {});
}

static void useCluster(comm::Cluster cluster) {
  cluster.link = cluster.link.value_or(comm::Link{5, 1e10});
  std::ostringstream out;
  cluster.print(out);
  cluster.plot(out, {});
  for (comm::GroupShape shape : {comm::GroupShape{1, 2}, {1, 8}, {3, 8}})
    for (int64_t bytes : {int64_t{1}, int64_t{1} << 20, int64_t{1} << 40})
      for (auto kind :
           {comm::Collective::AllReduce, comm::Collective::SendRecv})
        if (double timeUs = cluster.query(kind, bytes, shape).timeUs;
            !std::isfinite(timeUs) || timeUs < 0)
          throw std::logic_error("a time of " + std::to_string(timeUs));
}

static void fitSweep(const std::string &path) {
  useCluster(comm::Cluster::fit(comm::readSweeps(path, {}, ignore), ignore));
}

static void receiveReplies(const std::string &path) {
  int file = open(path.c_str(), O_RDONLY);
  llvm::scope_exit closing([&] { close(file); });
  worker::Channel channel(file, -1);
  std::string payload;
  // The client, too, takes any exception for a bad reply.
  try {
    channel.receive(payload).at("device").get<worker::DeviceInfo>();
    while (true)
      for (const worker::Timing &timing : channel.receive(payload)
                                              .at("result")
                                              .get<worker::JobResult>()
                                              .timings)
        CostRecord().setTiming(timing);
  } catch (const std::exception &error) {
    throw Error(error.what());
  }
}

static void exportCosts(const std::string &path) {
  std::ostringstream out;
  CostDB(path, CostDB::Access::Existing).exportText(out);
}

static void useDescription(const std::string &path) {
  DeviceDescription device =
      DeviceDescription::parse(readTextFile(path, /*maxBytes=*/1 << 20), path);
  device.findRelatives();
  device.format();
  for (int64_t size : {1, 100, 1 << 16})
    if (std::optional<KernelEstimate> estimate =
            device.estimate(KernelKey::ofMatmul({"f32", 1, size, size, size}));
        estimate &&
        !(estimate->lowUs >= 0 && estimate->lowUs <= estimate->highUs))
      throw std::logic_error("a time of " + std::to_string(estimate->timeUs));
}

static void readKernels(const std::string &path) {
  Diagnostics diagnostics;
  readKernelTable(path, "h100", *DeviceDescription::open("h100"), diagnostics);
}

/// Of a module with stored costs.
static void showViews(const std::string &path) {
  static const trace::PhaseRules rules;
  OwningOpRef<ModuleOp> module = parseModule(path);
  if (!module)
    return;
  (void)exportOpCosts(*module, TableFormat::Text, /*top=*/0, llvm::nulls());
  (void)exportLayerCosts(*module, TableFormat::Json, /*depth=*/0,
                         /*mergesRepeats=*/true, /*top=*/0, llvm::nulls());
  (void)getRuns(*module, TimelineSource::Predicted, &rules);
  if (FailureOr<WorkflowGraph> graph = WorkflowGraph::build(*module, {});
      succeeded(graph))
    writeDot(*graph, {});
}

/// The parsers of a word or a line all take the same text, and need not agree
/// that it is valid.
static void parsePhrase(const std::string &path) {
  registerPasses();
  std::string text = readTextFile(path, /*maxBytes=*/1 << 20);
  std::function<void()> parsers[]{
      [&] { trace::ScopePath::parse(text).format(); },
      [&] { trace::WhatIf::Scale::parse(text); },
      [&] { KernelKey::parse(text); },
      [&] { ModelName::parse(text); },
      [&] { opencl::Architecture::parse(text); },
      [&] { llvm::consumeError(parseMesh(text).takeError()); },
      [&] { llvm::consumeError(parseSdyMesh(text).takeError()); },
      [&] {
        OpPassManager passes("builtin.module");
        (void)PassPipelineInfo::lookup("prof-predict")
            ->addToPipeline(passes, text,
                            [](const Twine &) { return failure(); });
      }};
  for (const std::function<void()> &parse : parsers)
    try {
      parse();
    } catch (const Error &) {
      continue;
    }
}

static void readArray(const std::string &path) {
  readNpy(path, RankedTensorType::get({2, 3}, Float32Type::get(&getContext())));
}

const std::map<std::string, FuzzTarget> &getFuzzTargets() {
  using Path = const std::string &;
  static const std::map<std::string, FuzzTarget> targets{
      {"syntax", printModule},
      {"lowering", lowerModule},
      {"views", showViews},
      {"phrases", parsePhrase},
      {"npy", readArray},
      {"hlo", lowerHlo},
      {"trace", breakDown},
      {"nsight", breakDown},
      {"xplane", breakDown},
      {"rules", applyRules},
      {"sweep", fitSweep},
      {"cluster", [](Path path) { useCluster(comm::Cluster::read(path)); }},
      {"jobs", [](Path path) { worker::JobFile::read(path); }},
      {"replies", receiveReplies},
      {"costs", exportCosts},
      {"device", useDescription},
      {"kernels", readKernels},
      {"table", [](Path path) { readMatmulTable(path, "h100"); }}};
  return targets;
}

} // namespace mlir::prof
