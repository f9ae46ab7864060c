#include "prof/Dialect/IR/ProfOps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::prof {

Value AttentionOp::getTensor(StringRef role) {
  for (auto [name, tensor] :
       llvm::zip(getRoles().getAsValueRange<StringAttr>(),
                 llvm::concat<Value>(getInputs(), getResults())))
    if (name == role)
      return tensor;
  return {};
}

std::pair<Shape, Shape> AttentionOp::getLayout(StringRef role) {
  Shape sizes(getShape(getTensor(role)));
  if (role == "stats")
    sizes.push_back(1);
  Shape order{0, 1, 2, 3};
  if (getPositionsFirst() && role != "stats" && !role.ends_with("bias"))
    order = {0, 2, 1, 3};
  return {pick(sizes, order), pick(getStrides(sizes), order)};
}

LogicalResult AttentionOp::verify() {
  auto roles = llvm::to_vector(getRoles().getAsValueRange<StringAttr>());
  if (roles.size() != getNumOperands() + getNumResults())
    return emitOpError("needs a role for each operand and result");
  roles.insert(roles.begin() + getNumOperands(), "->");
  std::string signature = llvm::join(roles, " ");
  if (!llvm::is_contained({"q k v -> o", "q k v -> o stats", "q k v bias -> o",
                           "q k v bias -> o stats",
                           "q k v stats do o -> dq dk dv",
                           "q k v stats do bias o -> dq dk dv",
                           "q k v stats do bias o -> dq dk dv dbias"},
                          StringRef(signature)))
    return emitOpError("does not know the roles ") << signature;
  llvm::erase(roles, "->");

  Type element = getElementType(getOperand(0));
  for (StringRef role : roles) {
    Value tensor = getTensor(role);
    if (role == "stats"
            ? getRank(tensor) != 3 || !getElementType(tensor).isF32()
            : getRank(tensor) != 4 || getElementType(tensor) != element ||
                  (!element.isF16() && !element.isBF16()))
      return emitOpError("has the wrong rank or type for ") << role;
  }
  Shape q = getLayout("q").first, k = getLayout("k").first;
  int64_t features = getLayout("v").first[3];
  Shape v{q[0], k[1], k[2], features}, o{q[0], q[1], q[2], features};
  k = {q[0], k[1], k[2], q[3]};
  llvm::StringMap<Shape> expected{
      {"q", q},  {"dq", q}, {"k", k},
      {"dk", k}, {"v", v},  {"dv", v},
      {"o", o},  {"do", o}, {"stats", {q[0], q[1], q[2], 1}}};
  for (StringRef role : roles)
    if (!role.ends_with("bias") && getLayout(role).first != expected[role])
      return emitOpError("has the wrong shape for ") << role;
  return success();
}

} // namespace mlir::prof
