// Calls, loops and conditionals of every source dialect.

#include "prof/Conversion/Converter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "prof/Frontend/XlaNames.h"

namespace mlir::prof {

static SmallVector<Value> getYielded(Converter &c, const CallSite::Body &body) {
  return c.get(body.block->back().getOperands());
}

/// Crosses between global shapes and one device's.
static SmallVector<Value> changeShardShapes(Converter &c, ValueRange values,
                                            TypeRange declared) {
  SmallVector<Value> changed(values);
  for (auto [value, type] : llvm::zip(changed, declared))
    if (isSupportedTensor(lowerType(type)) &&
        lowerType(type) != value.getType())
      value = ShardOp::create(c.b, lowerType(type), value);
  return changed;
}

static LogicalResult convertCall(Converter &c, const CallSite &site) {
  const CallSite::Body &body = site.bodies.front();
  bool isManual = site.op->getName().stripDialect() == "manual_computation";
  SmallVector<Value> arguments = c.get(site.op->getOperands());
  auto cross = [&](SmallVector<Value> &values, TypeRange types, bool enters) {
    FailureOr<SmallVector<Value>> crossed =
        c.options.rank && c.options.rank->holdsWholeTensors
            ? crossManualBoundary(c, site.op, values, enters)
            : changeShardShapes(c, values, types);
    values = crossed.value_or(values);
    return LogicalResult(crossed);
  };
  if (isManual &&
      failed(cross(arguments, body.block->getArgumentTypes(), /*enters=*/true)))
    return failure();
  // An asynchronous op's region may use its operands directly.
  if (site.op->getNumRegions() > 0 && body.block->getNumArguments() == 0)
    arguments.clear();
  if (failed(c.convertBody(body, arguments)))
    return failure();
  // What the callee wrote to a memref, its caller sees.
  for (auto [operand, argument] :
       llvm::zip(site.op->getOperands(), body.block->getArguments()))
    if (isa<MemRefType>(operand.getType()) &&
        c.get(operand) != c.get(argument) &&
        failed(c.store(operand, c.get(argument))))
      return c.invalid("it writes a memref from outside its loop or branch");
  if (Value attention = convertAttentionComposite(c, site))
    return c.define(site.op, attention);
  SmallVector<Value> results = getYielded(c, body);
  if (isManual &&
      failed(cross(results, site.op->getResultTypes(), /*enters=*/false)))
    return failure();
  return c.define(site.op, results);
}

using RegionFn = function_ref<FailureOr<SmallVector<Value>>(ValueRange)>;

static LogicalResult fillRegion(Converter &c, Region &region, TypeRange types,
                                RegionFn fill) {
  OpBuilder::InsertionGuard guard(c.b);
  Block *block = c.b.createBlock(
      &region, {}, types, SmallVector<Location>(types.size(), c.b.getLoc()));
  FailureOr<SmallVector<Value>> yielded = fill(block->getArguments());
  if (failed(yielded))
    return failure();
  YieldOp::create(c.b, *yielded);
  return success();
}

static FailureOr<SmallVector<Value>> convertAndYield(Converter &c,
                                                     const CallSite::Body &body,
                                                     ValueRange arguments) {
  if (failed(c.convertBody(body, arguments)))
    return failure();
  return getYielded(c, body);
}

/// Passes on a count that the user gave, with `extra` trips.
static LogicalResult setGivenTrips(Converter &c, const CallSite &site,
                                   WhileOp loop, int extra) {
  for (StringRef name : {StringRef("trip_count"), StringRef(kTripCountAttr)})
    if (Attribute given = site.op->getAttr(name)) {
      auto count = dyn_cast<IntegerAttr>(given);
      if (!count || count.getValue().isNegative())
        return c.invalid(name + " must be an integer that is not negative");
      loop.setTripCount(count.getValue().getLimitedValue(INT64_MAX - extra) +
                        extra);
    }
  return success();
}

static FailureOr<WhileOp> buildLoop(Converter &c, const CallSite &site,
                                    ValueRange inits, RegionFn condition,
                                    RegionFn body) {
  auto loop = WhileOp::create(c.b, inits.getTypes(), inits, IntegerAttr());
  if (failed(setGivenTrips(c, site, loop, /*extra=*/0)))
    return failure();
  if (failed(fillRegion(c, loop.getCondition(), inits.getTypes(), condition)) ||
      failed(fillRegion(c, loop.getBody(), inits.getTypes(), body)) ||
      failed(loop.verifyRegions()))
    return failure();
  return loop;
}

static LogicalResult convertFor(Converter &c, const CallSite &site,
                                scf::ForOp op) {
  SmallVector<Value> inits = c.get(op.getInitArgs());
  inits.insert(inits.begin(), c.get(op.getLowerBound()));
  FailureOr<WhileOp> loop = buildLoop(
      c, site, inits,
      [&](ValueRange carried) -> FailureOr<SmallVector<Value>> {
        return SmallVector<Value>{c.b.map(
            {carried[0], c.get(op.getUpperBound())},
            [&](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
              return arith::CmpIOp::create(b,
                                           op.getUnsignedCmp()
                                               ? arith::CmpIPredicate::ult
                                               : arith::CmpIPredicate::slt,
                                           x[0], x[1]);
            })};
      },
      [&](ValueRange carried) {
        auto next = convertAndYield(c, site.bodies[0], carried);
        if (succeeded(next))
          next->insert(next->begin(), c.b.add(carried[0], c.get(op.getStep())));
        return next;
      });
  return failed(loop) ? failure()
                      : c.define(op, loop->getResults().drop_front());
}

/// A value of the type, whose contents do not matter.
static Value makePlaceholder(Converter &c, Type type) {
  if (isSupportedTensor(type))
    return UndefinedOp::create(c.b, type);
  return OpaqueOp::create(c.b, type, ValueRange(), "its type is not supported",
                          /*side_effects=*/false)
      .getResult(0);
}

/// Converts an `scf.while`'s second region, to run only if the loop `proceeds`.
/// Returns the next trip's values.
static FailureOr<SmallVector<Value>>
convertGuardedBody(Converter &c, const CallSite::Body &body, Value proceeds,
                   ValueRange forwarded) {
  if (body.sites.empty())
    return convertAndYield(c, body, forwarded);
  Value index =
      c.b.map(proceeds, [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
        return arith::SelectOp::create(b, x[0],
                                       arith::ConstantIntOp::create(b, 0, 32),
                                       arith::ConstantIntOp::create(b, 1, 32));
      });
  auto draft = CaseOp::create(c.b, TypeRange(), index, 1);
  Region &taken = draft.getBranches()[0];
  SmallVector<Value> next;
  SmallVector<Type> types;
  SmallVector<size_t> positions;
  // What the region only passes on would be copied if it left through the
  // branch.
  if (failed(fillRegion(
          c, taken, {}, [&](ValueRange) -> FailureOr<SmallVector<Value>> {
            auto values = convertAndYield(c, body, forwarded);
            if (failed(values))
              return failure();
            next = *values;
            SmallVector<Value> own;
            for (auto [position, value] : llvm::enumerate(next))
              if (value.getParentRegion() == &taken) {
                positions.push_back(position);
                types.push_back(own.emplace_back(value).getType());
              }
            return own;
          })))
    return failure();
  auto choice = CaseOp::create(c.b, types, index, 2);
  choice.getBranches()[0].takeBody(taken);
  draft.erase();
  (void)fillRegion(c, choice.getBranches()[1], {}, [&](ValueRange) {
    return llvm::map_to_vector<6>(
        types, [&](Type type) { return makePlaceholder(c, type); });
  });
  for (auto [position, result] : llvm::zip(positions, choice.getResults()))
    next[position] = result;
  return next;
}

/// For an `scf.while` whose first region computes what the loop passes on, as a
/// do-while's does. That region becomes the start of the body, so that it is
/// converted and run once a trip. The loop carries whether to proceed, the
/// region's arguments, and any results that are not among those.
static LogicalResult convertRotatedWhile(Converter &c, CallSiteId id) {
  const CallSite &site = c.program.sites[id];
  c.program.facts[id].isRotated = true;
  SmallVector<Value> inits = c.get(site.op->getOperands());
  inits.insert(inits.begin(), c.b.splat({}, c.b.getI1Type(), 1));
  auto draft = WhileOp::create(c.b, TypeRange(), ValueRange(), IntegerAttr());
  SmallVector<size_t> resultPositions;
  auto fill = [&](ValueRange carried) -> FailureOr<SmallVector<Value>> {
    auto forwarded = convertAndYield(c, site.bodies[0], carried.drop_front());
    if (failed(forwarded))
      return failure();
    Value proceeds = forwarded->front();
    auto next = convertGuardedBody(c, site.bodies[1], proceeds,
                                   ValueRange(*forwarded).drop_front());
    if (failed(next))
      return failure();
    next->insert(next->begin(), proceeds);
    DenseMap<Value, size_t> positions;
    for (auto [position, value] : llvm::enumerate(*next))
      positions.try_emplace(value, position);
    for (Value value : llvm::drop_begin(*forwarded)) {
      auto [entry, isNew] = positions.try_emplace(value, next->size());
      if (isNew)
        next->push_back(value);
      resultPositions.push_back(entry->second);
    }
    return next;
  };
  if (failed(
          fillRegion(c, draft.getBody(), ValueRange(inits).getTypes(), fill)))
    return failure();
  Block &body = draft.getBody().front();
  for (Value extra : body.back().getOperands().drop_front(inits.size())) {
    body.addArgument(extra.getType(), c.b.getLoc());
    inits.push_back(makePlaceholder(c, extra.getType()));
  }
  auto loop =
      WhileOp::create(c.b, ValueRange(inits).getTypes(), inits, IntegerAttr());
  loop.getBody().takeBody(draft.getBody());
  draft.erase();
  (void)fillRegion(
      c, loop.getCondition(), ValueRange(inits).getTypes(),
      [](ValueRange carried) { return SmallVector<Value>{carried[0]}; });
  if (failed(setGivenTrips(c, site, loop, /*extra=*/1)) ||
      failed(loop.verifyRegions()))
    return failure();
  return c.define(site.op, llvm::map_to_vector(
                               resultPositions, [&](size_t position) -> Value {
                                 return loop.getResult(position);
                               }));
}

static LogicalResult convertWhile(Converter &c, CallSiteId id) {
  const CallSite &site = c.program.sites[id];
  if (site.bodies.size() != 2)
    return c.invalid("it needs a condition and a body");
  const CallSite::Body &test = site.bodies[0];
  // An scf.while's first region also says what the body and the results
  // receive.
  auto forwarder = dyn_cast<scf::ConditionOp>(test.block->back());
  if (forwarder && !llvm::all_of(forwarder.getArgs(), [&](Value value) {
        return isa<BlockArgument>(value) &&
               value.getParentBlock() == test.block;
      }))
    return convertRotatedWhile(c, id);
  auto getForwarded = [&](ValueRange carried) -> FailureOr<SmallVector<Value>> {
    if (!forwarder)
      return SmallVector<Value>(carried);
    if (failed(c.bind(test.block->getArguments(), carried)))
      return failure();
    return c.get(forwarder.getArgs());
  };
  FailureOr<WhileOp> loop = buildLoop(
      c, site, c.get(site.op->getOperands()),
      [&](ValueRange carried) -> FailureOr<SmallVector<Value>> {
        auto values = convertAndYield(c, test, carried);
        if (failed(values) || values->empty() ||
            !isSupportedTensor(values->front().getType()))
          return c.invalid("its condition must return a tensor<i1>");
        return SmallVector<Value>{c.b.reshape(values->front(), {})};
      },
      [&](ValueRange carried) {
        auto arguments = getForwarded(carried);
        return failed(arguments)
                   ? arguments
                   : convertAndYield(c, site.bodies[1], *arguments);
      });
  if (failed(loop))
    return failure();
  auto results = getForwarded(loop->getResults());
  return failed(results) ? failure() : c.define(site.op, *results);
}

/// The position of the branch to run, as a tensor<i32>.
static Value getBranchIndex(Converter &c, Operation *op) {
  Value selector = c.b.reshape(c.get(op->getOperand(0)), {});
  auto cases = dyn_cast<scf::IndexSwitchOp>(op);
  if (!cases && !getElementType(selector).isInteger(1))
    return selector;
  return c.b.map(selector, [&](ImplicitLocOpBuilder &b, ValueRange x) {
    auto number = [&](int64_t value, unsigned width) -> Value {
      return arith::ConstantIntOp::create(b, value, width);
    };
    if (!cases)
      return Value(
          arith::SelectOp::create(b, x[0], number(0, 32), number(1, 32)));
    // The default region comes first.
    Value index = number(0, 32);
    for (auto [position, value] : llvm::enumerate(cases.getCases()))
      index = arith::SelectOp::create(
          b,
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x[0],
                                number(value, 64)),
          number(static_cast<int64_t>(position) + 1, 32), index);
    return index;
  });
}

static LogicalResult convertConditional(Converter &c, const CallSite &site) {
  SmallVector<Value> operands = c.get(site.op->getOperands());
  if (operands.empty() || !isSupportedTensor(operands[0].getType()))
    return c.invalid("it needs a scalar to choose by");
  Value index = getBranchIndex(c, site.op);
  auto choice = CaseOp::create(c.b, TypeRange(), index, site.bodies.size());
  for (auto [body, branch] : llvm::zip(site.bodies, choice.getBranches()))
    if (failed(fillRegion(c, branch, {}, [&](ValueRange) {
          return convertAndYield(
              c, body,
              ValueRange(operands).drop_front(
                  body.block->getNumArguments() > 0 ? 1 : operands.size()));
        })))
      return failure();
  // Only the converted branches tell the result types.
  auto typed = CaseOp::create(
      c.b, choice.getBranches()[0].front().back().getOperandTypes(), index,
      site.bodies.size());
  for (auto [to, from] : llvm::zip(typed.getBranches(), choice.getBranches()))
    to.takeBody(from);
  choice.erase();
  return failed(typed.verifyRegions()) ? failure()
                                       : c.define(site.op, typed.getResults());
}

LogicalResult convertContainer(Converter &c, CallSiteId id) {
  const CallSite &site = c.program.sites[id];
  if (site.op->getName().getStringRef() == xla::kKernelOp)
    return convertXlaKernel(c, id);
  if (site.kind == CallSite::Kind::Call)
    return convertCall(c, site);
  if (site.kind == CallSite::Kind::Conditional)
    return convertConditional(c, site);
  if (auto loop = dyn_cast<scf::ForOp>(site.op))
    return convertFor(c, site, loop);
  return convertWhile(c, id);
}

} // namespace mlir::prof
