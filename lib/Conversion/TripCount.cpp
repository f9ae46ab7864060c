#include "RunCounts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::prof {

/// The one scalar op that computes `value`, if it is a map of two operands.
template <typename OpT>
static OpT matchBinaryMap(Value value, Value &lhs, Value &rhs) {
  auto map = getStorage(value).getDefiningOp<MapOp>();
  if (!map || map.getNumOperands() != 2)
    return {};
  Block &body = map.getBody().front();
  auto op = body.back().getOperand(0).getDefiningOp<OpT>();
  if (!op || !llvm::equal(op->getOperands(), body.getArguments()))
    return {};
  lhs = getStorage(map.getOperand(0));
  rhs = getStorage(map.getOperand(1));
  return op;
}

/// Solves `for (i = start; i < limit; i += step)`, however long it runs.
static std::optional<int64_t> solveCountedLoop(WhileOp loop,
                                               const Assumptions &assumptions) {
  Value counter, bound, previous, increment;
  auto test = matchBinaryMap<arith::CmpIOp>(
      loop.getCondition().front().back().getOperand(0), counter, bound);
  auto argument = test ? dyn_cast<BlockArgument>(counter) : BlockArgument();
  if (!argument || argument.getParentRegion() != &loop.getCondition() ||
      !llvm::is_contained({arith::CmpIPredicate::slt, arith::CmpIPredicate::ult,
                           arith::CmpIPredicate::sle},
                          test.getPredicate()))
    return std::nullopt;
  unsigned position = argument.getArgNumber();
  Block &body = loop.getBody().front();
  if (!matchBinaryMap<arith::AddIOp>(body.back().getOperand(position), previous,
                                     increment) ||
      previous != body.getArgument(position))
    return std::nullopt;
  ConstantEvaluator constants(assumptions);
  auto start = constants.getIntegers(loop.getOperand(position));
  auto limit = constants.getIntegers(bound);
  auto step = constants.getIntegers(increment);
  int64_t distance = 0;
  if (!start || !limit || !step || step->front() <= 0 ||
      llvm::SubOverflow(limit->front(), start->front(), distance) ||
      (test.getPredicate() == arith::CmpIPredicate::ult &&
       std::min(start->front(), limit->front()) < 0))
    return std::nullopt;
  if (test.getPredicate() == arith::CmpIPredicate::sle)
    return distance < 0 ? 0 : distance / step->front() + 1;
  return distance <= 0 ? 0 : (distance - 1) / step->front() + 1;
}

static bool isScalar(Value value) {
  return isSupportedTensor(value.getType()) && getNumElements(value) == 1;
}

/// Takes the loop's scalars to be `values`, in both of its regions.
static void assumeScalars(WhileOp loop, ValueRange values,
                          ConstantEvaluator &constants,
                          Assumptions &assumptions) {
  for (auto [position, value] : llvm::enumerate(values))
    if (isScalar(value))
      for (Region *region : loop.getRegions())
        assumptions.emplace_back(region->getArgument(position),
                                 constants.getElement(value));
}

void assumeFirstTrip(WhileOp loop, Assumptions &assumptions) {
  ConstantEvaluator constants(assumptions);
  assumeScalars(loop, loop.getInits(), constants, assumptions);
}

void assumeNextTrip(WhileOp loop, Assumptions &assumptions) {
  ConstantEvaluator constants(assumptions);
  while (!assumptions.empty() && isa<BlockArgument>(assumptions.back().first) &&
         assumptions.back().first.getParentBlock()->getParentOp() == loop)
    assumptions.pop_back();
  assumeScalars(loop, loop.getBody().front().back().getOperands(), constants,
                assumptions);
}

std::optional<int64_t> inferTripCount(WhileOp loop, Assumptions assumptions,
                                      int64_t &budget) {
  if (std::optional<int64_t> trips = solveCountedLoop(loop, assumptions))
    return trips;
  assumeFirstTrip(loop, assumptions);
  for (int64_t trips = 0; budget >= 0; ++trips, --budget) {
    auto proceeds = dyn_cast_if_present<IntegerAttr>(
        ConstantEvaluator(assumptions)
            .getElement(loop.getCondition().front().back().getOperand(0)));
    if (!proceeds)
      break;
    if (proceeds.getValue().isZero())
      return trips;
    assumeNextTrip(loop, assumptions);
  }
  return std::nullopt;
}

} // namespace mlir::prof
