#include "prof/Transforms/Passes.h"

#include "prof/Conversion/DeviceGroups.h"
#include "prof/Dialect/IR/Shapes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof {

#define GEN_PASS_DEF_COMBINEALLREDUCES
#include "prof/Transforms/Passes.h.inc"

namespace {

/// XLA's limit.
constexpr size_t kMaxOperands = 256;

bool isCombinable(Operation *op) {
  return op->getName().getStringRef() == "stablehlo.all_reduce" &&
         op->getNumRegions() == 1 && op->getNumOperands() > 0 &&
         op->getNumOperands() == op->getNumResults() &&
         !op->hasAttr("prof.given_us") &&
         llvm::all_of(op->getOperandTypes(), [](Type type) {
           auto tensor = dyn_cast<RankedTensorType>(type);
           return tensor && tensor.hasStaticShape();
         });
}

double countBytes(Operation *op) {
  double bytes = 0;
  for (Type type : op->getOperandTypes())
    bytes += getByteSize(type);
  return bytes;
}

bool areAlike(Operation *a, Operation *b, DeviceGroups &devices) {
  return getElementTypeOrSelf(a->getOperand(0)) ==
             getElementTypeOrSelf(b->getOperand(0)) &&
         devices.find(a) == devices.find(b) &&
         OperationEquivalence::isRegionEquivalentTo(
             &a->getRegion(0), &b->getRegion(0),
             OperationEquivalence::IgnoreLocations);
}

bool usesAny(Operation *op, const DenseSet<Operation *> &producers) {
  return op
      ->walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          if (producers.contains(operand.getDefiningOp()))
            return WalkResult::interrupt();
        return WalkResult::advance();
      })
      .wasInterrupted();
}

struct Group {
  SmallVector<Operation *> members;
  /// The ops among the members that need a member's result.
  SmallVector<Operation *> users;
};

Group findGroup(Operation *first, double maxBytes, DeviceGroups &devices) {
  Group group{{first}};
  SmallVector<Operation *> users;
  DenseSet<Operation *> dependent{first};
  double bytes = countBytes(first);
  size_t operands = first->getNumOperands();
  for (Operation *op = first->getNextNode(); op; op = op->getNextNode()) {
    bool isCandidate = isCombinable(op) && areAlike(first, op, devices) &&
                       countBytes(op) <= maxBytes;
    bool isUser = usesAny(op, dependent);
    if (isCandidate) {
      bytes += countBytes(op);
      operands += op->getNumOperands();
      if (isUser || bytes > maxBytes || operands > kMaxOperands)
        break;
      group.members.push_back(op);
      llvm::append_range(group.users, std::exchange(users, {}));
    } else if (isUser) {
      users.push_back(op);
    }
    if (isCandidate || isUser)
      dependent.insert(op);
  }
  return group;
}

void merge(const Group &group) {
  Operation *first = group.members.front();
  OperationState state(first->getLoc(), first->getName());
  for (Operation *member : group.members) {
    state.addOperands(member->getOperands());
    state.addTypes(member->getResultTypes());
  }
  if (!first->isRegistered())
    state.propertiesAttr = first->getPropertiesAsAttribute();
  // Costs and shardings describe the first member alone.
  for (NamedAttribute attribute : first->getAttrDictionary())
    if (!attribute.getName().strref().contains('.'))
      state.attributes.push_back(attribute);
  state.addRegion()->takeBody(first->getRegion(0));
  Operation *merged = OpBuilder(group.members.back()).create(state);
  for (Operation *user : llvm::reverse(group.users))
    user->moveAfter(merged);
  ResultRange results = merged->getResults();
  for (Operation *member : group.members) {
    member->replaceAllUsesWith(results.take_front(member->getNumResults()));
    results = results.drop_front(member->getNumResults());
    member->erase();
  }
}

struct CombineAllReduces : impl::CombineAllReducesBase<CombineAllReduces> {
  using CombineAllReducesBase::CombineAllReducesBase;

  void runOnOperation() override {
    DeviceGroups devices;
    SmallVector<Operation *> candidates;
    getOperation().walk([&](Operation *op) {
      if (isCombinable(op) && countBytes(op) <= maxBytes && devices.find(op))
        candidates.push_back(op);
    });
    DenseSet<Operation *> taken;
    for (Operation *first : candidates) {
      if (taken.contains(first))
        continue;
      if (Group group = findGroup(first, maxBytes, devices);
          group.members.size() > 1) {
        taken.insert_range(group.members);
        merge(group);
      }
    }
  }
};

} // namespace
} // namespace mlir::prof
