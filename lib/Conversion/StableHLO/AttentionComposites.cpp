// A composite is how an exporter keeps an op whole. Exporters agree on little
// but the word in its name, so its attributes say what it does, and its body
// must bear that out. Any other composite is converted as a call.

#include "Attention.h"
#include "prof/Dialect/IR/OpAttributes.h"
#include "prof/Dialect/IR/Origin.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringMap.h"

#include <cmath>

namespace mlir::prof {

using Role = AttentionRole;

namespace {
/// The ops under a composite, on all of its call paths.
struct Decomposition {
  Decomposition(const CallSiteTree &sites, const CallSite &site) {
    add(sites, site);
  }
  void add(const CallSiteTree &sites, const CallSite &site);
  /// Whether its constants can make that scale.
  bool hasScale(double scale) const;

  SmallVector<CallSiteId> leaves;
  llvm::StringMap<SmallVector<Operation *, 2>> byName;
  CallSiteId lastMatmul = 0;
  bool isPlain = true;
};
} // namespace

void Decomposition::add(const CallSiteTree &sites, const CallSite &site) {
  for (CallSiteId id : site.bodies.front().sites) {
    Operation *op = sites[id].op;
    StringRef name = op->getName().stripDialect();
    if (sites[id].kind == CallSite::Kind::Call) {
      add(sites, sites[id]);
      continue;
    }
    isPlain &= !op->hasAttr(kGivenAttr) &&
               llvm::is_contained(
                   {"add", "and", "broadcast_in_dim", "compare", "constant",
                    "convert", "divide", "dot_general", "exponential", "iota",
                    "maximum", "multiply", "reduce", "reshape", "rsqrt",
                    "select", "sqrt", "subtract", "transpose"},
                   name);
    leaves.push_back(id);
    byName[name].push_back(op);
    if (name == "dot_general")
      lastMatmul = id;
  }
}

bool Decomposition::hasScale(double scale) const {
  bool takesRoots = byName.contains("sqrt") || byName.contains("rsqrt");
  bool scalesTwice = byName.lookup("multiply").size() > 1;
  if (scale == 1 && !byName.contains("multiply") &&
      byName.lookup("divide").size() == 1)
    return true;
  return llvm::any_of(byName.lookup("constant"), [&](Operation *op) {
    auto splat =
        dyn_cast_if_present<SplatElementsAttr>(getOpAttribute(op, "value"));
    auto value = splat ? dyn_cast<FloatAttr>(splat.getSplatValue<Attribute>())
                       : FloatAttr();
    // Both operands may be scaled by its root.
    std::array powers{1.0, -1.0, scalesTwice ? 2.0 : 1.0,
                      takesRoots ? -0.5 : 1.0};
    return value && llvm::any_of(powers, [&](double power) {
             return std::abs(std::pow(value.getValueAsDouble(), power) / scale -
                             1) < 0.01;
           });
  });
}

/// The first of the attributes that is there, as a number.
static std::optional<double> findNumber(DictionaryAttr attributes,
                                        ArrayRef<StringRef> names) {
  for (StringRef name : names) {
    Attribute value = attributes ? attributes.get(name) : Attribute();
    if (auto splat = dyn_cast_if_present<SplatElementsAttr>(value))
      value = splat.getSplatValue<Attribute>();
    if (auto real = dyn_cast_if_present<FloatAttr>(value))
      return real.getValueAsDouble();
    if (auto integer = dyn_cast_if_present<IntegerAttr>(value))
      return static_cast<double>(
          integer.getValue().getLimitedValue(kMaxElements));
  }
  return std::nullopt;
}

/// Whether the scores show that positions come before heads; none if they show
/// neither or both.
static std::optional<bool> hasPositionsFirst(Value scores, ArrayRef<int64_t> q,
                                             ArrayRef<int64_t> k) {
  auto type = dyn_cast<RankedTensorType>(scores.getType());
  auto fits = [&](int position) {
    return type && type.hasStaticShape() && type.getRank() > 1 &&
           type.getShape().back() == k[position] &&
           type.getNumElements() == q[0] * q[1] * q[2] * k[position];
  };
  return fits(1) == fits(2) ? std::nullopt : std::optional(fits(1));
}

/// A mask of booleans becomes a bias.
static Value makeBias(TensorBuilder &b, Value mask, Type element) {
  Shape shape(getShape(mask));
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return b.map(
      b.reshape(mask, shape),
      [&](ImplicitLocOpBuilder &s, ValueRange x) -> Value {
        if (!x[0].getType().isInteger(1))
          return convertScalar(s, x[0], element);
        // The lowest that f16 holds.
        return arith::SelectOp::create(
            s, x[0], arith::ConstantOp::create(s, getScalarAttr(element, 0)),
            arith::ConstantOp::create(s, getScalarAttr(element, -65504)));
      });
}

Value convertAttentionComposite(Converter &c, const CallSite &site) {
  Operation *op = site.op;
  auto name = dyn_cast_if_present<StringAttr>(getOpAttribute(op, "name"));
  if (op->getName().stripDialect() != "composite" || !name ||
      (!name.getValue().contains_insensitive("attention") &&
       !name.getValue().contains_insensitive("sdpa")))
    return {};
  SmallVector<Value> operands = c.get(op->getOperands());
  Decomposition body(c.program.sites, site);
  if (!body.isPlain || body.byName["dot_general"].size() != 2 ||
      body.byName["exponential"].size() != 1 ||
      !c.options.mayMerge(body.lastMatmul) || op->getNumResults() != 1 ||
      operands.size() < 3 || operands.size() > 4 ||
      !llvm::all_of(llvm::enumerate(operands), [](auto operand) {
        return isSupportedTensor(operand.value().getType()) &&
               (operand.index() < 3 ? getRank(operand.value()) == 4
                                    : getRank(operand.value()) <= 4);
      }))
    return {};

  Shape q(getShape(operands[0]));
  auto attributes = dyn_cast_if_present<DictionaryAttr>(
      getOpAttribute(op, "composite_attributes"));
  std::optional<bool> positionsFirst = hasPositionsFirst(
      body.byName["exponential"][0]->getResult(0), q, getShape(operands[1]));
  hlo::AttentionBuilder builder;
  builder.scale = findNumber(attributes, {"scale", "softmax_scale", "sm_scale"})
                      .value_or(1 / std::sqrt(static_cast<double>(q[3])));
  builder.causal =
      findNumber(attributes, {"is_causal", "causal"}).value_or(0) != 0;
  builder.window = std::llround(
      std::clamp(findNumber(attributes, {"window", "sliding_window",
                                         "sliding_window_length"})
                     .value_or(0),
                 0.0, 0x1p48));
  builder.positionsFirst = positionsFirst.value_or(false);
  // A mask that the body makes for itself must be one that the attributes name.
  size_t masks = body.byName["compare"].size(),
         named = (builder.causal ? 1 : 0) + (builder.window > 0 ? 1 : 0);
  if (!positionsFirst || !body.hasScale(builder.scale) || masks > named ||
      (named == 0 && operands.size() == 3 && !body.byName["select"].empty()))
    return {};

  // Its time goes to the second matmul, and the other ops are fused into that.
  llvm::erase(body.leaves, body.lastMatmul);
  TensorBuilder b = c.b;
  b.setLoc(OriginAttr::get(op->getContext(), body.lastMatmul,
                           c.program.sites[body.lastMatmul].op->getLoc(),
                           body.leaves));
  for (auto [role, tensor] :
       llvm::zip(std::array{Role::Q, Role::K, Role::V}, operands))
    builder.addOperand(role, tensor);
  if (operands.size() == 4)
    builder.addOperand(Role::Bias,
                       makeBias(b, operands[3], getElementType(operands[0])));
  q.back() = getShape(operands[2]).back();
  Type result = getTensorType(operands[0]).clone(q);
  if (c.get(site.bodies.front().block->back().getOperand(0)).getType() !=
      result)
    return {};
  AttentionOp attention = builder.build(b, /*backward=*/false, result);
  return attention ? attention.getResult(0) : Value();
}

} // namespace mlir::prof
