#include "prof-c/CostModel.h"

#include "Values.h"
#include "prof/Transforms/Registration.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"

using namespace mlir;
using namespace mlir::prof;
using namespace mlir::prof::capi;

struct ProfCostModel : CostModel {};

static Candidate toCandidate(ProfCandidate given) {
  return makeCandidate(unwrap(given.op), given);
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
  llvm::Expected<CostModel> model =
      CostModel::create(unwrap(module), fromC(options));
  return report(model.takeError(), onError, userData)
             ? new ProfCostModel{std::move(*model)}
             : nullptr;
}

bool profCostModelMeasure(ProfCostModel *model, intptr_t count,
                          const ProfCandidate *candidates,
                          MlirStringCallback onError, void *userData) {
  return report(model->measure(llvm::map_to_vector<0>(
                    ArrayRef(candidates, count),
                    [](ProfCandidate each) { return toCandidate(each); })),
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
  return toC(model->getOpCost(toCandidate(candidate)));
}

ProfCost profGetCollectiveCost(const ProfCostModel *model,
                               const char *collective, int64_t bytes,
                               ProfMesh mesh, intptr_t numAxes,
                               const int *axes) {
  return getCollectiveCost(*model, collective, bytes, mesh,
                           ArrayRef(axes, numAxes));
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
  return estimateStep(*model, overlap);
}
