#include "prof/Conversion/Lowering.h"
#include "prof/Sharding/Sharding.h"

#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof {

static bool isSplit(Attribute sharding) {
  if (!sharding)
    return false;
  if (auto text = dyn_cast<StringAttr>(sharding))
    return text.getValue().contains("devices=");
  // In sdy's text, a dimension is split when it lists a quoted axis. Lists of
  // replicated and unreduced axes follow an equals sign.
  std::string text;
  llvm::raw_string_ostream(text) << sharding;
  llvm::erase_if(text, llvm::isSpace);
  return StringRef(text).contains("[{\"") || StringRef(text).contains(",{\"");
}

static bool hasSplitSharding(function_ref<Attribute(StringRef)> get) {
  return isSplit(get("mhlo.sharding")) || isSplit(get("sdy.sharding"));
}

/// Whether the value only crosses into manual regions, where shapes are local.
static bool onlyEntersManualRegions(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    auto target = dyn_cast_if_present<StringAttr>(
        getOpAttribute(user, "call_target_name"));
    if (target && target == "Sharding")
      return llvm::all_of(user->getResults(), onlyEntersManualRegions);
    return (target && target.getValue().starts_with("SPMD")) ||
           user->getName().stripDialect() == "manual_computation" ||
           user->hasTrait<OpTrait::IsTerminator>();
  });
}

/// Without the count that JAX writes, the meshes tell. One may also stand
/// inside a sharding.
static bool mayBeForSeveralDevices(ModuleOp module) {
  if (auto partitions =
          module->getAttrOfType<IntegerAttr>("mhlo.num_partitions"))
    return partitions.getValue().sgt(1);
  bool hasMesh = false;
  for (Operation &op : module.getOps()) {
    if (op.getName().getStringRef() != "sdy.mesh")
      continue;
    hasMesh = true;
    std::string text;
    llvm::raw_string_ostream(text) << getOpAttribute(&op, "mesh");
    if (auto mesh = llvm::expectedToOptional(
            parseSdyMesh(StringRef(text).split("device_ids").first));
        !mesh || mesh->getSize() > 1)
      return true;
  }
  return !hasMesh;
}

/// An annotation of MLIR's own that `--shard-partition` has not applied yet.
static bool isShardAnnotation(Operation *op) {
  auto annotation = dyn_cast<shard::ShardOp>(op);
  auto sharding =
      annotation ? annotation.getSharding().getDefiningOp<shard::ShardingOp>()
                 : shard::ShardingOp();
  return sharding && llvm::any_of(sharding.getSplitAxes().getAxes(),
                                  [](auto axes) { return !axes.empty(); });
}

/// Whether it has collectives that no manual region explains. The partitioner
/// leaves those, and may leave the arguments' shardings too.
static bool isPartitionersOutput(ModuleOp module) {
  bool hasCollectives = false;
  WalkResult result = module.walk([&](Operation *op) {
    hasCollectives |= getOpAttribute(op, "use_global_device_ids") != nullptr;
    auto target =
        dyn_cast_if_present<StringAttr>(getOpAttribute(op, "call_target_name"));
    return op->getName().stripDialect() == "manual_computation" ||
                   (target && target.getValue().starts_with("SPMD"))
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return hasCollectives && !result.wasInterrupted();
}

bool isUnpartitioned(ModuleOp module) {
  if (!mayBeForSeveralDevices(module))
    return false;
  auto isGlobal = [](Value value) { return !onlyEntersManualRegions(value); };
  return module
             .walk<WalkOrder::PreOrder>([&](Operation *op) {
               if (op->getName().stripDialect() == "manual_computation")
                 return WalkResult::skip();
               bool found = (hasSplitSharding([&](StringRef name) {
                               return op->getAttr(name);
                             }) ||
                             (op->getName().getDialectNamespace() == "sdy" &&
                              (isSplit(getOpAttribute(op, "sharding")) ||
                               isSplit(getOpAttribute(op, "out_sharding"))))) &&
                            llvm::any_of(op->getResults(), isGlobal);
               found |= isShardAnnotation(op);
               if (auto function = dyn_cast<FunctionOpInterface>(op);
                   function && !function.isExternal()) {
                 for (BlockArgument argument : function.getArguments())
                   found |= hasSplitSharding([&](StringRef name) {
                              return function.getArgAttr(
                                  argument.getArgNumber(), name);
                            }) &&
                            isGlobal(argument);
                 for (OpOperand &result :
                      function.front().back().getOpOperands()) {
                   Operation *producer = result.get().getDefiningOp();
                   found |=
                       result.getOperandNumber() < function.getNumResults() &&
                       hasSplitSharding([&](StringRef name) {
                         return function.getResultAttr(
                             result.getOperandNumber(), name);
                       }) &&
                       producer &&
                       !llvm::is_contained(
                           {"manual_computation", "custom_call"},
                           producer->getName().stripDialect());
                 }
               }
               return found ? WalkResult::interrupt() : WalkResult::advance();
             })
             .wasInterrupted() &&
         !isPartitionersOutput(module);
}

} // namespace mlir::prof
