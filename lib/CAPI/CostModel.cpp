#include "prof-c/CostModel.h"

#include "prof/Analysis/CostModel.h"
#include "prof/Transforms/Registration.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"

using namespace mlir;
using namespace mlir::prof;

struct ProfCostModel : CostModel {};

static ProfCost toC(const Cost &cost) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a literal.
  const char *source = getName(cost.source).data();
  ProfCost answer{
      cost.timeUs.has_value(), cost.timeUs.value_or(NAN), source, {}};
  llvm::copy((cost ? cost.basis : StringRef(cost.reason))
                 .take_front(sizeof(answer.detail) - 1),
             answer.detail);
  return answer;
}

static Mesh fromC(ProfMesh given) {
  Mesh mesh;
  for (intptr_t axis = 0; axis < given.numAxes; ++axis)
    mesh.axes.push_back({std::to_string(axis), given.sizes[axis]});
  return mesh;
}

static Sharding fromC(ProfSharding given) {
  Sharding sharding{fromC(given.mesh)};
  // A dimension beyond any tensor's stays beyond it.
  constexpr size_t kMostDims = 1 << 10;
  for (int axis = 0; axis < given.mesh.numAxes; ++axis) {
    if (given.uses[axis] == PROF_PARTIAL)
      sharding.partial.push_back(axis);
    if (given.uses[axis] < 0)
      continue;
    size_t dim = std::min<size_t>(given.uses[axis], kMostDims);
    sharding.dims.resize(std::max(sharding.dims.size(), dim + 1));
    sharding.dims[dim].push_back(axis);
  }
  return sharding;
}

static Candidate fromC(ProfCandidate given) {
  Candidate candidate{unwrap(given.op)};
  for (ProfSharding sharding : ArrayRef(given.operands, given.numOperands))
    candidate.operands.push_back(fromC(sharding));
  for (ProfSharding sharding : ArrayRef(given.results, given.numResults))
    candidate.results.push_back(fromC(sharding));
  return candidate;
}

/// Returns whether there was no error.
static bool report(llvm::Error error, MlirStringCallback onError,
                   void *userData) {
  if (!error)
    return true;
  if (std::string message = toString(std::move(error)); onError)
    onError(wrap(StringRef(message)), userData);
  return false;
}

void profRegisterDialects(MlirDialectRegistry registry) {
  registerDialects(*unwrap(registry));
}

void profRegisterPasses() { registerPasses(); }

ProfCostModel *profCostModelCreate(MlirModule module,
                                   ProfCostModelOptions options,
                                   MlirStringCallback onError, void *userData) {
  auto text = [](const char *given) { return std::string(given ? given : ""); };
  llvm::Expected<CostModel> model = CostModel::create(
      unwrap(module),
      {text(options.device), text(options.database), text(options.worker),
       text(options.cluster), options.ranksPerHost, options.hosts});
  return report(model.takeError(), onError, userData)
             ? new ProfCostModel{std::move(*model)}
             : nullptr;
}

bool profCostModelMeasure(ProfCostModel *model, intptr_t count,
                          const ProfCandidate *candidates,
                          MlirStringCallback onError, void *userData) {
  return report(model->measure(llvm::map_to_vector<0>(
                    ArrayRef(candidates, count),
                    [](ProfCandidate each) { return fromC(each); })),
                onError, userData);
}

void profCostModelGetDiagnostics(const ProfCostModel *model,
                                 ProfDiagnosticCallback callback,
                                 void *userData) {
  for (const Diagnostics::Entry &entry : model->getDiagnostics())
    callback(entry.severity == Diagnostics::Severity::Warning,
             wrap(StringRef(entry.text)), userData);
}

void profCostModelDestroy(ProfCostModel *model) { delete model; }

ProfCost profGetOpCost(const ProfCostModel *model, MlirOperation op) {
  return toC(model->getOpCost(unwrap(op)));
}

ProfCost profGetCandidateCost(const ProfCostModel *model,
                              ProfCandidate candidate) {
  return toC(model->getOpCost(fromC(candidate)));
}

ProfCost profGetCollectiveCost(const ProfCostModel *model,
                               const char *collective, int64_t bytes,
                               ProfMesh mesh, intptr_t numAxes,
                               const int *axes) {
  std::optional<comm::Collective> kind = comm::findCollective(collective);
  return toC(kind ? model->getCollectiveCost(*kind, bytes, fromC(mesh),
                                             ArrayRef(axes, numAxes))
                  : Cost::unknown("there is no collective '" +
                                  std::string(collective) + "'"));
}

ProfCost profGetReshardCost(const ProfCostModel *model, MlirType type,
                            ProfSharding from, ProfSharding to) {
  auto tensor = dyn_cast<ShapedType>(unwrap(type));
  return toC(tensor ? model->getReshardCost(tensor, fromC(from), fromC(to))
                    : Cost::unknown("the type is not a tensor's"));
}

ProfCost profGetTransferCost(const ProfCostModel *model, ProfTransfer transfer,
                             int64_t bytes) {
  return toC(model->getTransferCost(static_cast<Transfer>(transfer), bytes));
}

ProfCost profGetPeerTransferCost(const ProfCostModel *model, int64_t fromDevice,
                                 int64_t toDevice, int64_t bytes) {
  return toC(model->getTransferCost(fromDevice, toDevice, bytes));
}

int64_t profGetBytesPerDevice(MlirType type, ProfSharding sharding) {
  auto tensor = dyn_cast<ShapedType>(unwrap(type));
  return tensor ? llvm::expectedToOptional(
                      CostModel::getBytesPerDevice(tensor, fromC(sharding)))
                      .value_or(-1)
                : -1;
}

int64_t profGetDeviceMemoryBytes(const ProfCostModel *model) {
  return model->getDeviceMemoryBytes().value_or(-1);
}

ProfStep profEstimateStep(const ProfCostModel *model, const char *overlap) {
  StepOptions options;
  for (auto policy : {sim::Overlap::None, sim::Overlap::ProgramOrder,
                      sim::Overlap::LatencyHiding})
    if (getName(policy) == overlap)
      options.overlap = policy;
  if (overlap && !options.overlap && StringRef(overlap) != "auto")
    return {toC(Cost::unknown("there is no overlap policy '" +
                              std::string(overlap) + "'"))};
  llvm::Expected<StepEstimate> step = model->estimateStep(options);
  if (!step)
    return {toC(Cost::unknown(toString(step.takeError())))};
  const auto &schedule = step->schedule;
  return {toC({schedule.timeUs, step->timesUs.empty()
                                    ? CostSource::Free
                                    : step->timesUs.rbegin()->first}),
          step->isLowerBound(), schedule.exposedCommunicationUs,
          schedule.criticalPathUs, schedule.peakBytes};
}
