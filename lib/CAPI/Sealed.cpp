#include "prof-c/Prof.h"

#include "Values.h"
#include "prof/AutoShard/AutoShard.h"
#include "prof/Frontend/Dialects.h"
#include "prof/Frontend/InputFile.h"
#include "prof/Sharding/ShardingRule.h"
#include "prof/Support/Expected.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Nesting.h"
#include "prof/Transforms/Passes.h"
#include "prof/Transforms/Registration.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/StringSaver.h"

#include <mutex>

using namespace mlir;
using namespace mlir::prof;
using namespace mlir::prof::capi;

struct ProfModule {
  ProfModule(StringRef data, CostModelOptions given);

  Operation *getOp(intptr_t number) const;
  Candidate getCandidate(ProfShardedOp given) const {
    return makeCandidate(getOp(given.op), given);
  }
  ShapedType parseTensorType(const char *text);
  void write(ModuleOp copy, ProfFormat format, ProfOutput output,
             void *userData);

  /// The host's threads are the only ones, and this has them take turns.
  std::mutex turn;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  /// The first of the current call.
  std::string error;
  std::vector<std::string> diagnostics;
  OwningOpRef<ModuleOp> module;
  CostModelOptions options;
  std::unique_ptr<CostModel> model;
  std::vector<Operation *> ops;
  DenseMap<Operation *, intptr_t> numbers;
  llvm::BumpPtrAllocator memory;
  llvm::UniqueStringSaver texts{memory};
};

ProfModule::ProfModule(StringRef data, CostModelOptions given)
    : options(std::move(given)) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerDialects(registry);
  registerFrontendDialects(registry);
  context.appendDialectRegistry(registry);
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    std::string position = getSourcePosition(diagnostic.getLocation());
    std::string text =
        position + (position.empty() ? "" : ": ") + diagnostic.str();
    if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
      diagnostics.push_back("warning: " + text);
    else if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
      diagnostics.push_back("note: " + text);
    else if (error.empty())
      error = text;
  });
  // Resources in bytecode stay in the buffer, which they keep alive.
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(
      decodeModule(llvm::MemoryBuffer::getMemBufferCopy(data, "module")), {});
  module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module) {
    llvm::raw_string_ostream os(error += "\n");
    explainParseFailure(*sources->getMemoryBuffer(sources->getMainFileID()),
                        os);
    throw Error(StringRef(error).rtrim().str());
  }
  model =
      std::make_unique<CostModel>(require(CostModel::create(*module, options)));
  module->getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    numbers[op] = std::ssize(ops);
    ops.push_back(op);
  });
}

Operation *ProfModule::getOp(intptr_t number) const {
  if (number < 0 || number >= std::ssize(ops))
    throw Error(llvm::formatv("there is no op {0}; the module has {1}", number,
                              ops.size()));
  return ops[number];
}

ShapedType ProfModule::parseTensorType(const char *text) {
  StringRef given = text ? text : "";
  checkNesting(given);
  auto type = dyn_cast_if_present<ShapedType>(parseType(given, &context));
  if (!type)
    throw Error("'" + given.str() + "' is not a tensor's type");
  return type;
}

void ProfModule::write(ModuleOp copy, ProfFormat format, ProfOutput output,
                       void *userData) {
  if (!output)
    return;
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  if (format != ProfFormatBytecode)
    copy.print(os, OpPrintingFlags().enableDebugInfo());
  else if (failed(writeBytecodeToFile(copy, os)))
    throw Error(error);
  output(bytes.data(), bytes.size(), userData);
}

static std::string &getLastError() {
  thread_local std::string text;
  return text;
}

/// Returns whether `action` threw nothing.
static bool attempt(function_ref<void()> action) {
  // LLVM would end the process. The handlers are this library's copy's alone.
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler(
        [](void *, const char *reason, bool) { throw Error(reason); });
    llvm::install_bad_alloc_error_handler(
        [](void *, const char *, bool) { throw std::bad_alloc(); });
  });
  try {
    PlainNumbers numbers;
    action();
    return true;
  } catch (const std::exception &error) {
    getLastError() = error.what();
    return false;
  }
}

static bool attempt(ProfModule *module, function_ref<void()> action) {
  return attempt([&] {
    if (!module)
      throw Error("the module is null");
    std::scoped_lock lock(module->turn);
    module->error.clear();
    action();
  });
}

static ProfCost ask(ProfModule *module, function_ref<ProfCost()> query) {
  ProfCost cost{};
  return attempt(module, [&] { cost = query(); })
             ? cost
             : toC(Cost::unknown(getLastError()));
}

static int64_t count(ProfModule *module, function_ref<int64_t()> query) {
  int64_t number = -1;
  attempt(module, [&] { number = query(); });
  return number;
}

static void checkList(const void *first, intptr_t count) {
  if (count < 0 || (count > 0 && !first))
    throw Error("a list is null, or has a negative length");
}

static ProfSharding check(ProfSharding sharding) {
  checkList(sharding.mesh.sizes, sharding.mesh.numAxes);
  checkList(sharding.uses, sharding.mesh.numAxes);
  return sharding;
}

static ProfShardedOp check(ProfShardedOp op) {
  for (auto [first, count] :
       {std::pair(op.operands, op.numOperands), {op.results, op.numResults}}) {
    checkList(first, count);
    for (ProfSharding sharding : ArrayRef(first, count))
      check(sharding);
  }
  return op;
}

const char *profGetVersion() { return PROF_VERSION; }

const char *profGetLastError() { return getLastError().c_str(); }

ProfModule *profModuleCreate(const void *data, size_t size,
                             ProfCostModelOptions options) {
  ProfModule *module = nullptr;
  attempt([&] {
    checkList(data, static_cast<intptr_t>(size));
    module =
        new ProfModule({static_cast<const char *>(data), size}, fromC(options));
  });
  return module;
}

void profModuleDestroy(ProfModule *module) { delete module; }

bool profModuleGetDiagnostics(ProfModule *module, ProfOutput output,
                              void *userData) {
  return attempt(module, [&] {
    std::vector<std::string> lines = module->diagnostics;
    for (const Diagnostics::Entry &entry : module->model->getDiagnostics())
      lines.push_back((entry.severity == Diagnostics::Severity::Warning
                           ? "warning: "
                           : "note: ") +
                      entry.text);
    for (const std::string &line : lines)
      if (output)
        output(line.data(), line.size(), userData);
  });
}

intptr_t profModuleGetNumOps(ProfModule *module) {
  return count(module, [&] { return std::ssize(module->ops); });
}

ProfOp profModuleGetOp(ProfModule *module, intptr_t op) {
  ProfOp described{};
  attempt(module, [&] {
    Operation *own = module->getOp(op);
    auto save = [&](const Twine &text) {
      return module->texts.save(text).begin();
    };
    auto type = FunctionType::get(&module->context, own->getOperandTypes(),
                                  own->getResultTypes());
    std::optional<ShardingRule> rule = ShardingRule::find(own);
    described = {
        save(own->getName().getStringRef()), save(getScopeName(own->getLoc())),
        save(llvm::formatv("{0}", type)), save(rule ? rule->format() : ""),
        module->numbers.lookup_or(own->getParentOp(), -1)};
  });
  return described;
}

ProfCost profModuleGetOpCost(ProfModule *module, intptr_t op) {
  return ask(module,
             [&] { return toC(module->model->getOpCost(module->getOp(op))); });
}

ProfCost profModuleGetShardedOpCost(ProfModule *module, ProfShardedOp op) {
  return ask(module, [&] {
    return toC(module->model->getOpCost(module->getCandidate(check(op))));
  });
}

ProfCost profModuleGetCollectiveCost(ProfModule *module, const char *collective,
                                     int64_t bytes, ProfMesh mesh,
                                     intptr_t numAxes, const int *axes) {
  return ask(module, [&] {
    checkList(mesh.sizes, mesh.numAxes);
    checkList(axes, numAxes);
    return getCollectiveCost(*module->model, collective ? collective : "",
                             bytes, mesh, ArrayRef(axes, numAxes));
  });
}

ProfCost profModuleGetReshardCost(ProfModule *module, const char *type,
                                  ProfSharding from, ProfSharding to) {
  return ask(module, [&] {
    return toC(module->model->getReshardCost(
        module->parseTensorType(type), fromC(check(from)), fromC(check(to))));
  });
}

ProfCost profModuleGetTransferCost(ProfModule *module, ProfTransfer transfer,
                                   int64_t bytes) {
  return ask(module, [&] {
    if (static_cast<unsigned>(transfer) > ProfTransferToHost)
      throw Error("there is no such kind of transfer");
    return toC(
        module->model->getTransferCost(static_cast<Transfer>(transfer), bytes));
  });
}

ProfCost profModuleGetPeerTransferCost(ProfModule *module, int64_t fromDevice,
                                       int64_t toDevice, int64_t bytes) {
  return ask(module, [&] {
    return toC(module->model->getTransferCost(fromDevice, toDevice, bytes));
  });
}

int64_t profModuleGetBytesPerDevice(ProfModule *module, const char *type,
                                    ProfSharding sharding) {
  return count(module, [&] {
    return require(CostModel::getBytesPerDevice(module->parseTensorType(type),
                                                fromC(check(sharding))));
  });
}

int64_t profModuleGetDeviceMemoryBytes(ProfModule *module) {
  return count(module, [&] {
    std::optional<int64_t> bytes = module->model->getDeviceMemoryBytes();
    if (!bytes)
      throw Error("the device's memory is not known");
    return *bytes;
  });
}

ProfStep profModuleEstimateStep(ProfModule *module, const char *overlap) {
  ProfStep step{};
  step.cost = ask(module, [&] {
    step = estimateStep(*module->model, overlap);
    return step.cost;
  });
  return step;
}

bool profModuleMeasure(ProfModule *module, intptr_t count,
                       const ProfShardedOp *ops) {
  return attempt(module, [&] {
    checkList(ops, count);
    std::vector<Candidate> candidates;
    for (ProfShardedOp op : ArrayRef(ops, count))
      candidates.push_back(module->getCandidate(check(op)));
    if (llvm::Error error = module->model->measure(candidates))
      throw Error(toString(std::move(error)));
  });
}

bool profModuleAnnotate(ProfModule *module, bool measures, ProfFormat format,
                        ProfOutput output, void *userData) {
  return attempt(module, [&] {
    const CostModelOptions &options = module->options;
    OwningOpRef<ModuleOp> copy = module->module->clone();
    PassManager passes(&module->context);
    passes.enableVerifier(false);
    if (measures || !options.device.empty() ||
        !copy.get()->hasAttr(kDeviceAttr))
      passes.addPass(createMeasureOpCost(
          {.device = options.device.empty() ? "auto" : options.device,
           .execute = measures ? "isolated" : "never",
           .db = options.database,
           .worker = options.worker}));
    if (!options.cluster.empty())
      passes.addPass(createFitCommCost(
          {.cluster = options.cluster, .ranksPerHost = options.ranksPerHost}));
    passes.addPass(createEstimateStep({.quiet = true}));
    if (failed(passes.run(*copy)))
      throw Error(module->error);
    module->write(*copy, format, output, userData);
  });
}

bool profModuleAutoShard(ProfModule *module, ProfSearchOptions options,
                         ProfFormat format, ProfOutput output,
                         ProfOutput report, void *userData) {
  return attempt(module, [&] {
    OwningOpRef<ModuleOp> copy = module->module->clone();
    AutoShardResult result = require(autoShard(
        *copy, {module->options,
                options.mesh ? require(parseMesh(options.mesh)) : Mesh(),
                options.devices, options.memoryBytes}));
    for (const std::string &warning : result.warnings)
      module->diagnostics.push_back("warning: " + warning);
    module->write(*copy, format, output, userData);
    if (std::string text = showPlans(result, /*asJson=*/true); report)
      report(text.data(), text.size(), userData);
  });
}
