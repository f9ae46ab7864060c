#include "prof-c/CostModel.h"

#include <stdio.h>

static const char *const kModule =
    "!t = tensor<512x512xf32>\n"
    "func.func @main(%x: !t {jax.buffer_donor = true}) -> !t {\n"
    "  %0 = \"stablehlo.dot_general\"(%x, %x) {dot_dimension_numbers = "
    "#stablehlo.dot<"
    "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>} : "
    "(!t, !t) -> !t\n"
    "  %1 = \"my.op\"(%0) {prof.given_us = 7.0} : (!t) -> !t\n"
    "  return %1 : !t\n"
    "}";

static void printError(MlirStringRef text, void *unused) {
  printf("error: %.*s\n", (int)text.length, text.data);
}

static void printDiagnostic(bool isWarning, MlirStringRef text, void *unused) {
  printf("%s: %.*s\n", isWarning ? "warning" : "note", (int)text.length,
         text.data);
}

static double show(const char *name, ProfCost cost) {
  if (cost.isKnown)
    printf("%s: %.3f %s %s\n", name, cost.timeUs, cost.source, cost.detail);
  else
    printf("%s: %s %s\n", name, cost.source, cost.detail);
  return cost.timeUs;
}

static MlirOperation getFirst(MlirOperation op) {
  return mlirBlockGetFirstOperation(
      mlirRegionGetFirstBlock(mlirOperationGetRegion(op, 0)));
}

int main(int argc, char **argv) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  profRegisterDialects(registry);
  profRegisterPasses();
  MlirContext context = mlirContextCreateWithRegistry(registry, true);
  mlirContextSetAllowUnregisteredDialects(context, true);
  MlirModule module =
      mlirModuleCreateParse(context, mlirStringRefCreateFromCString(kModule));
  if (argc != 3 ||
      profCostModelCreate(module, (ProfCostModelOptions){.device = "h900"},
                          printError, NULL))
    return 1;
  ProfCostModel *model = profCostModelCreate(
      module,
      (ProfCostModelOptions){
          .device = "h100", .database = argv[2], .cluster = argv[1]},
      printError, NULL);
  profCostModelGetDiagnostics(model, printDiagnostic, NULL);
  MlirOperation matmul = getFirst(getFirst(mlirModuleGetOperation(module)));
  MlirType type = mlirValueGetType(mlirOperationGetResult(matmul, 0));

  ProfMesh mesh = {1, (int64_t[]){8}};
  ProfSharding rows = {mesh, (int[]){0}},
               thirds = {{1, (int64_t[]){3}}, (int[]){0}},
               whole = {mesh, (int[]){PROF_REPLICATED}},
               partial = {mesh, (int[]){PROF_PARTIAL}};
  ProfCandidate split = {matmul, 1, 1, &rows, &rows};
  show("given", profGetOpCost(model, mlirOperationGetNextInBlock(matmul)));
  double wholeUs = show("whole", profGetOpCost(model, matmul));
  if (show("split", profGetCandidateCost(model, split)) < wholeUs)
    puts("splitting is faster");
  show("impossible", profGetCandidateCost(
                         model, (ProfCandidate){matmul, 1, 0, &thirds, NULL}));
  show("all-reduce", profGetCollectiveCost(model, "all_reduce", 1 << 20, mesh,
                                           1, (int[]){0}));
  show("reshard", profGetReshardCost(model, type, partial, whole));
  show("to device", profGetTransferCost(model, ProfTransferToDevice, 1 << 20));
  show("peer", profGetPeerTransferCost(model, 0, 1, 1 << 20));
  printf("bytes: %lld of %lld\n", (long long)profGetBytesPerDevice(type, rows),
         (long long)profGetDeviceMemoryBytes(model));
  ProfStep step = profEstimateStep(model, "none");
  // Less the matmul's gap.
  printf("step: %.3f longer than the matmul, with %lld bytes\n",
         step.cost.timeUs - wholeUs - 0.2, (long long)step.peakMemoryBytes);
  bool measured = profCostModelMeasure(model, 1, &split, printError, NULL);

  profCostModelDestroy(model);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return measured;
}
