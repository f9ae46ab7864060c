#include "prof/Dialect/IR/ProfOps.h"
#include "prof/Dialect/IR/Work.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <cmath>
#include <map>

namespace mlir::prof {

using Role = AttentionRole;

static bool isBias(Role role) {
  return role == Role::Bias || role == Role::Dbias;
}

/// Whether the tensor holds lengths or pages, and no features.
static bool isTable(Role role) { return role >= Role::QueryLengths; }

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
  if (role == Role::KeyPages || role == Role::ValuePages)
    sizes = {sizes[0], 1, sizes[1], 1};
  sizes.resize(4, 1);
  Shape order{0, 1, 2, 3};
  if (getPositionsFirst() && role != Role::Stats && !isBias(role) &&
      !isTable(role))
    order = {0, 2, 1, 3};
  return {pick(sizes, order), pick(getStrides(sizes), order)};
}

int64_t AttentionOp::getKeyCount() {
  Value pages = getTensor(Role::KeyPages);
  return getLayout(Role::K).first[2] * (pages ? getShape(pages)[1] : 1);
}

AttentionShape AttentionOp::getAttentionShape() {
  Shape q = getLayout(Role::Q).first, v = getLayout(Role::V).first;
  auto window = static_cast<int64_t>(getWindow());
  int64_t allKeys = getKeyCount();
  ArrayRef<int64_t> queries = getQueryLengths().value_or(ArrayRef(q[2])),
                    keys = getKeyLengths().value_or(ArrayRef(allKeys));
  auto getMean = [](ArrayRef<int64_t> lengths) {
    return std::max<int64_t>(
        llvm::divideCeilSigned(llvm::sum_of(lengths), std::ssize(lengths)), 1);
  };
  AttentionShape shape{q[0], q[1], v[1], getMean(queries), getMean(keys), q[3],
                       v[3], /*pairs=*/0,
                       // A lone query at the end sees every key.
                       getCausal() && !(getBottomRight() && q[2] == 1),
                       window > 0, isBackward()};
  size_t count = std::max(queries.size(), keys.size());
  for (size_t i = 0; i < count; ++i) {
    int64_t own = queries[i % queries.size()], theirs = keys[i % keys.size()];
    shape.pairs += AttentionShape::countPairs(
        own, theirs, getCausal(), getBottomRight() ? theirs - own : 0, window);
  }
  shape.pairs /= static_cast<double>(count);
  return shape;
}

void AttentionOp::describeKernel(KernelKey &key) {
  key.kind = KernelKind::Attention;
  key.shape.attention = getAttentionShape();
}

int64_t AttentionOp::getFlops() {
  double flops = getAttentionShape().getFlops();
  return flops < 0x1p63 ? std::llround(flops) : INT64_MAX;
}

/// Padding is not read, nor are other examples' pages, or keys that no query's
/// window reaches.
std::optional<int64_t> AttentionOp::findBytes() {
  AttentionShape shape = getAttentionShape();
  int64_t keys =
      shape.windowed && getCausal()
          ? std::min(shape.keys,
                     shape.queries - 1 + static_cast<int64_t>(getWindow()))
          : shape.keys;
  int64_t bytes = 0;
  for (Role role : getRoleList()) {
    Value tensor = getTensor(role);
    bytes = addSaturating(
        bytes,
        role == Role::K || role == Role::V
            ? multiplySaturating(shape.batch * shape.kvHeads *
                                     getElementBytes(getElementType(tensor)),
                                 keys * getShape(tensor).back())
            : getByteSize(tensor.getType()));
  }
  return bytes;
}

LogicalResult AttentionOp::verify() {
  auto names = llvm::to_vector(getRoles().getAsValueRange<StringAttr>());
  if (names.size() != getNumOperands() + getNumResults())
    return emitOpError("needs a role for each operand and result");
  names.insert(names.begin() + getNumOperands(), "->");
  std::string signature = llvm::join(names, " ");
  // Lengths, and then pages, may end the operands of any of these.
  for (StringRef tables : {" q_lengths kv_lengths k_pages v_pages -> o",
                           " q_lengths kv_lengths ->"})
    if (size_t at = signature.find(tables); at != std::string::npos)
      signature.erase(at, tables.find(" ->"));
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
    if (getNumElements(tensor) == 0)
      return emitOpError("has an empty ") << stringifyEnum(role);
    if (isTable(role) ? getRank(tensor) != (role >= Role::KeyPages ? 2 : 1) ||
                            !getElementType(tensor).isInteger(32)
        : role == Role::Stats
            ? getRank(tensor) != 3 || !getElementType(tensor).isF32()
            : getRank(tensor) != 4 || getElementType(tensor) != element ||
                  (!element.isF16() && !element.isBF16()))
      return emitOpError("has the wrong rank or type for ")
             << stringifyEnum(role);
  }
  Shape q = getLayout(Role::Q).first, k = getLayout(Role::K).first;
  int64_t features = getLayout(Role::V).first[3];
  Value pages = getTensor(Role::KeyPages);
  int64_t pool = pages ? k[0] : q[0];
  Shape v{pool, k[1], k[2], features}, o{q[0], q[1], q[2], features},
      lengths{q[0], 1, 1, 1}, table{q[0], 1, pages ? getShape(pages)[1] : 1, 1};
  k = {pool, k[1], k[2], q[3]};
  std::map<Role, Shape> expected{{Role::Q, q},
                                 {Role::Dq, q},
                                 {Role::K, k},
                                 {Role::Dk, k},
                                 {Role::V, v},
                                 {Role::Dv, v},
                                 {Role::O, o},
                                 {Role::Do, o},
                                 {Role::Stats, {q[0], q[1], q[2], 1}},
                                 {Role::QueryLengths, lengths},
                                 {Role::KeyLengths, lengths},
                                 {Role::KeyPages, table},
                                 {Role::ValuePages, table}};
  Shape scores{q[0], q[1], q[2], getKeyCount()};
  for (Role role : getRoleList()) {
    Shape own = getLayout(role).first;
    // A bias may be the same along any dimension.
    if (isBias(role) ? llvm::any_of(llvm::seq(4),
                                    [&](int dim) {
                                      return own[dim] != 1 &&
                                             own[dim] != scores[dim];
                                    })
                     : own != expected[role])
      return emitOpError("has the wrong shape for ") << stringifyEnum(role);
  }
  if (q[1] % k[1] != 0)
    return emitOpError("needs a whole number of query heads for each key head");
  for (auto [assumed, most] :
       {std::pair(getQueryLengths(), q[2]), {getKeyLengths(), scores[3]}})
    if (assumed && (std::ssize(*assumed) != q[0] ||
                    llvm::any_of(*assumed, [&](int64_t length) {
                      return length < 0 || length > most;
                    })))
      return emitOpError("needs a length for each example, within its tensors");
  return success();
}

} // namespace mlir::prof
