#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/IR/Work.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <map>

namespace mlir::prof {

using Role = AttentionRole;

static bool isBias(Role role) {
  return role == Role::Bias || role == Role::Dbias;
}

SmallVector<Role> AttentionOp::getRoleList() {
  return llvm::map_to_vector(
      getRoles().getAsValueRange<StringAttr>(),
      [](StringRef name) { return *symbolizeAttentionRole(name); });
}

Value AttentionOp::getTensor(Role role) {
  for (auto [own, tensor] :
       llvm::zip(getRoleList(), llvm::concat<Value>(getInputs(), getResults())))
    if (own == role)
      return tensor;
  return {};
}

std::pair<Shape, Shape> AttentionOp::getLayout(Role role) {
  Shape sizes(getShape(getTensor(role)));
  if (role == Role::Stats)
    sizes.push_back(1);
  Shape order{0, 1, 2, 3};
  if (getPositionsFirst() && role != Role::Stats && !isBias(role))
    order = {0, 2, 1, 3};
  return {pick(sizes, order), pick(getStrides(sizes), order)};
}

void AttentionOp::describeKernel(KernelKey &key) {
  key.kind = KernelKind::Attention;
}

/// Only the pairs of a query and a key that the mask keeps count. The gradients
/// take five matmuls, the first of which recomputes the scores.
int64_t AttentionOp::getFlops() {
  Shape q = getLayout(Role::Q).first, v = getLayout(Role::V).first;
  auto window = static_cast<int64_t>(getWindow());
  int64_t reach = window > 0 ? std::min(window, v[2]) : v[2],
          pairs = multiplySaturating(q[2], reach);
  if (int64_t ramp = std::min(q[2], reach); getCausal())
    pairs -= multiplySaturating(ramp, reach) -
             multiplySaturating(ramp, ramp + 1) / 2;
  int64_t depth = isBackward() ? 3 * q[3] + 2 * v[3] : q[3] + v[3];
  return multiplySaturating(2 * q[0] * q[1] * depth, pairs);
}

LogicalResult AttentionOp::verify() {
  auto names = llvm::to_vector(getRoles().getAsValueRange<StringAttr>());
  if (names.size() != getNumOperands() + getNumResults())
    return emitOpError("needs a role for each operand and result");
  names.insert(names.begin() + getNumOperands(), "->");
  std::string signature = llvm::join(names, " ");
  if (!llvm::is_contained({"q k v -> o", "q k v -> o stats", "q k v bias -> o",
                           "q k v bias -> o stats",
                           "q k v stats do o -> dq dk dv",
                           "q k v stats do bias o -> dq dk dv",
                           "q k v stats do bias o -> dq dk dv dbias"},
                          StringRef(signature)))
    return emitOpError("does not know the roles ") << signature;

  Type element = getElementType(getOperand(0));
  for (Role role : getRoleList()) {
    Value tensor = getTensor(role);
    if (role == Role::Stats
            ? getRank(tensor) != 3 || !getElementType(tensor).isF32()
            : getRank(tensor) != 4 || getElementType(tensor) != element ||
                  (!element.isF16() && !element.isBF16()))
      return emitOpError("has the wrong rank or type for ")
             << stringifyEnum(role);
  }
  Shape q = getLayout(Role::Q).first, k = getLayout(Role::K).first;
  int64_t features = getLayout(Role::V).first[3];
  Shape v{q[0], k[1], k[2], features}, o{q[0], q[1], q[2], features};
  k = {q[0], k[1], k[2], q[3]};
  std::map<Role, Shape> expected{
      {Role::Q, q},  {Role::Dq, q}, {Role::K, k},
      {Role::Dk, k}, {Role::V, v},  {Role::Dv, v},
      {Role::O, o},  {Role::Do, o}, {Role::Stats, {q[0], q[1], q[2], 1}}};
  for (Role role : getRoleList())
    if (!isBias(role) && getLayout(role).first != expected[role])
      return emitOpError("has the wrong shape for ") << stringifyEnum(role);
  return success();
}

} // namespace mlir::prof
