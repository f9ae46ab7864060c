// Every dialect's collectives become `prof.collective`, with their groups as
// device numbers. It has none where they cannot be told.

#include "prof/Conversion/Converter.h"

namespace mlir::prof {

LogicalResult convertCollective(Converter &c, Operation *op) {
  if (!DeviceGroups::isWellFormed(op))
    return c.invalid("its groups must be i64, in rows");
  if (c.deviceGroups.exceedsLimit(op))
    return c.invalid("its mesh has more devices than the limit of 2^20");
  DenseIntElementsAttr devices = c.deviceGroups.find(op);
  if (c.options.rank)
    return convertToExchanges(c, op, devices);
  SmallVector<Value> inputs = c.get(op->getOperands());
  SmallVector<Type> types = lowerResultTypes(op);
  CollectiveKind kind = *getCollectiveKind(op);
  // The declared shapes may be dynamic. A sum may have wider elements than its
  // operand.
  if (inputs.size() == types.size() &&
      llvm::is_contained({CollectiveKind::AllReduce,
                          CollectiveKind::CollectivePermute,
                          CollectiveKind::CollectiveBroadcast},
                         kind))
    for (auto [type, input] : llvm::zip(types, inputs))
      if (auto tensor = dyn_cast<RankedTensorType>(input.getType());
          tensor && isa<TensorType>(type))
        type = tensor.clone(getElementTypeOrSelf(type));
  return c.define(op, CollectiveOp::create(c.b, types, inputs, kind, devices,
                                           /*bytes=*/nullptr)
                          .getResults());
}

} // namespace mlir::prof
