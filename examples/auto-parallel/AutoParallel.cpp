// An mlir-opt with one pass, which shards each function's chain of matmuls.

#include "Planner.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Shard/IR/ShardDialect.h"
#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

static Value annotate(OpBuilder &b, Value value, const prof::Sharding &sharding,
                      shard::GridOp grid, bool isUse) {
  SmallVector<shard::GridAxesAttr> dims;
  for (size_t dim = 0; dim < 2; ++dim)
    dims.push_back(b.getDenseI16ArrayAttr(
        llvm::to_vector_of<int16_t>(sharding.getAxes(dim))));
  Value layout = shard::ShardingOp::create(b, value.getLoc(),
                                           FlatSymbolRefAttr::get(grid), dims);
  return shard::ShardOp::create(b, value.getLoc(), value, layout, isUse);
}

/// `shard` has no partial sums: its partitioner reduces them after the matmul.
static void annotate(Operation *layer, const Strategy &strategy,
                     shard::GridOp grid) {
  OpBuilder b(layer);
  layer->setDiscardableAttr("strategy", b.getStringAttr(strategy.name));
  for (auto [operand, sharding] :
       llvm::zip(layer->getOpOperands(),
                 std::array{strategy.input, strategy.weights, strategy.output}))
    operand.set(annotate(b, operand.get(), sharding, grid, /*isUse=*/true));
  b.setInsertionPointAfter(layer);
  Value result =
      annotate(b, layer->getResult(0), strategy.output, grid, /*isUse=*/false);
  layer->getResult(0).replaceAllUsesExcept(result, result.getDefiningOp());
}

namespace {

struct AutoParallel : PassWrapper<AutoParallel, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AutoParallel)

  AutoParallel() = default;
  AutoParallel(const AutoParallel &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "auto-parallel"; }
  StringRef getDescription() const override {
    return "Choose data, column or row parallelism for each matmul";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    prof::CostModel::registerDialects(registry);
    registry.insert<shard::ShardDialect>();
  }

  LogicalResult shardChain(FunctionOpInterface function,
                           const prof::CostModel &costs,
                           shard::GridOp grid) const {
    SmallVector<Operation *> chain;
    for (linalg::MatmulOp layer :
         function.getFunctionBody().getOps<linalg::MatmulOp>()) {
      if (!layer.hasPureTensorSemantics() ||
          (!chain.empty() &&
           layer->getOperand(0) != chain.back()->getResult(0)))
        return layer.emitError(
            "each matmul must take the tensor that the one before it gives");
      chain.push_back(layer);
    }
    int64_t limit = memoryMiB > 0
                        ? memoryMiB << 20
                        : costs.getDeviceMemoryBytes().value_or(INT64_MAX);
    llvm::Expected<Plan> plan = choosePlan(costs, chain, devices, limit);
    if (!plan)
      return emitError(function.getLoc(), toString(plan.takeError()));
    for (auto [layer, strategy] : llvm::zip(chain, plan->layers))
      annotate(layer, strategy, grid);
    Builder b(function);
    function->setAttr("plan.time_us", b.getF64FloatAttr(plan->timeUs));
    function->setAttr("plan.bytes", b.getI64IntegerAttr(plan->bytes));
    return success();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::Expected<prof::CostModel> costs = prof::CostModel::create(
        module, {.device = device, .database = database, .cluster = cluster});
    if (!costs) {
      emitError(module.getLoc(), toString(costs.takeError()));
      return signalPassFailure();
    }
    auto b = OpBuilder::atBlockBegin(module.getBody());
    auto grid = shard::GridOp::create(b, module.getLoc(), "grid",
                                      ArrayRef<int64_t>(devices.getValue()));
    for (FunctionOpInterface function : module.getOps<FunctionOpInterface>())
      if (failed(shardChain(function, *costs, grid)))
        return signalPassFailure();
  }

  Option<std::string> device{*this, "device",
                             llvm::cl::desc("A built-in or stored device"),
                             llvm::cl::init("h100")};
  Option<std::string> database{*this, "db",
                               llvm::cl::desc("The cost database")};
  Option<std::string> cluster{*this, "cluster",
                              llvm::cl::desc("A file from prof-comm fit")};
  Option<int64_t> devices{*this, "devices", llvm::cl::desc("How many devices"),
                          llvm::cl::init(8)};
  Option<int64_t> memoryMiB{
      *this, "memory-mib",
      llvm::cl::desc("The limit for each (default: the device's memory)")};
};

} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerAllDialects(registry);
  PassRegistration<AutoParallel>();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "Shards a chain of matmuls\n", registry));
}
