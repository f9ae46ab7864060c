#include "ManualRegions.h"

#include "prof/Dialect/IR/HloAttributes.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::autoshard {

bool needsManualRegion(Operation *op) {
  auto isGrouped = [&](StringRef name) {
    auto count = dyn_cast_if_present<IntegerAttr>(getOpAttribute(op, name));
    return count && !count.getValue().isOne();
  };
  return isGrouped("feature_group_count") || isGrouped("batch_group_count") ||
         hlo::CudnnAttention::read(op);
}

static Operation *create(ImplicitLocOpBuilder &b, StringRef name,
                         ValueRange operands, TypeRange types,
                         ArrayRef<NamedAttribute> attributes = {},
                         bool hasRegion = false) {
  OperationState state(b.getLoc(), name, operands, types, attributes);
  if (hasRegion)
    state.addRegion()->emplaceBlock();
  return b.create(state);
}

static Type stack(Type type, int64_t count) {
  Shape shape{count};
  llvm::append_range(shape, getDims(type));
  return cast<RankedTensorType>(type).clone(shape);
}

/// Along its first dimension.
static Value sum(ImplicitLocOpBuilder &b, Value terms, Type type) {
  auto scalar = cast<RankedTensorType>(type).clone(ArrayRef<int64_t>());
  Value zero = create(b, "stablehlo.constant", {}, scalar,
                      {{"value", b.getZeroAttr(scalar)}})
                   ->getResult(0);
  Operation *reduce =
      create(b, "stablehlo.reduce", {terms, zero}, type,
             {{"dimensions", b.getDenseI64ArrayAttr(0)}}, /*hasRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  Block &body = reduce->getRegion(0).front();
  body.addArguments({scalar, scalar}, {b.getLoc(), b.getLoc()});
  b.setInsertionPointToEnd(&body);
  create(b, "stablehlo.return",
         create(b, "stablehlo.add", body.getArguments(), scalar)->getResults(),
         {});
  return reduce->getResult(0);
}

/// Partial sums leave the region stacked, and XLA adds them up outside.
void makeManual(Operation *op, Choices &choices, const Choice &choice,
                StringRef mesh) {
  ArrayRef<Layout> inputs = ArrayRef(choice.layouts)
                                .take_front(op->getNumOperands()),
                   outputs = ArrayRef(choice.layouts).drop_front(inputs.size());
  SmallVector<std::string> inShardings, outShardings;
  for (Layout layout : inputs)
    inShardings.push_back(formatSharding(choices[layout], mesh));
  SmallVector<Type> types;
  auto used = llvm::filter_to_vector(
      op->getResults(), [](OpResult each) { return !each.use_empty(); });
  for (OpResult result : used) {
    Sharding sharding = choices[outputs[result.getResultNumber()]];
    types.push_back(result.getType());
    if (!sharding.partial.empty()) {
      sharding.dims.insert(sharding.dims.begin(), sharding.partial);
      types.back() =
          stack(types.back(), choices.mesh.getSize(sharding.partial));
    }
    outShardings.push_back(formatSharding(sharding, mesh));
  }
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto parseList = [&](ArrayRef<std::string> shardings) {
    return parseAttribute("#sdy.sharding_per_value<[" +
                              llvm::join(shardings, ", ") + "]>",
                          b.getContext());
  };
  std::string axes = llvm::join(llvm::map_range(choices.mesh.axes,
                                                [](const Mesh::Axis &axis) {
                                                  return '"' + axis.name + '"';
                                                }),
                                ", ");
  Operation *region =
      create(b, "sdy.manual_computation", op->getOperands(), types,
             {{"in_shardings", parseList(inShardings)},
              {"out_shardings", parseList(outShardings)},
              {"manual_axes", parseAttribute("#sdy<manual_axes{" + axes + "}>",
                                             b.getContext())}},
             /*hasRegion=*/true);
  for (auto [old, fresh] : llvm::zip(used, region->getResults()))
    old.replaceAllUsesWith(old.getType() == fresh.getType()
                               ? fresh
                               : sum(b, fresh, old.getType()));

  Block &body = region->getRegion(0).front();
  b.setInsertionPointToEnd(&body);
  for (auto [type, layout] : llvm::zip(op->getOperandTypes(), inputs))
    body.addArgument(choices.getLocalType(type, layout), op->getLoc());
  Operation *local = b.clone(*op);
  local->setOperands(body.getArguments());
  for (auto [result, layout] : llvm::zip(local->getResults(), outputs))
    result.setType(choices.getLocalType(result.getType(), layout));
  adaptToLocalTypes(local, op);
  SmallVector<Value> parts;
  for (auto [result, type] : llvm::zip(used, types)) {
    Value &part =
        parts.emplace_back(local->getResult(result.getResultNumber()));
    if (type != result.getType())
      part = create(b, "stablehlo.reshape", part, stack(part.getType(), 1))
                 ->getResult(0);
  }
  create(b, "sdy.return", parts, {});
  op->erase();
}

} // namespace mlir::prof::autoshard
