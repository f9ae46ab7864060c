#include "LinalgMatmuls.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::prof {

/// Whether the body is `out + a * b`, up to sign-preserving widening.
static bool isMultiplyAdd(Block &body) {
  if (body.getNumArguments() != 3)
    return false;
  Operation *sum = body.back().getOperand(0).getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(sum) ||
      !llvm::is_contained(sum->getOperands(), body.getArgument(2)))
    return false;
  Operation *product =
      sum->getOperand(sum->getOperand(0) == body.getArgument(2))
          .getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return false;
  SmallVector<Value, 2> factors(product->getOperands());
  for (Value &factor : factors)
    if (isa_and_present<arith::ExtFOp, arith::ExtSIOp>(factor.getDefiningOp()))
      factor = factor.getDefiningOp()->getOperand(0);
  return std::ranges::is_permutation(factors,
                                     body.getArguments().take_front(2));
}

/// The loop that indexes each dimension, or -1 for a compound index.
static Shape getLoops(AffineMap map) {
  Shape loops;
  for (AffineExpr expr : map.getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(expr);
    loops.push_back(dim ? static_cast<int64_t>(dim.getPosition()) : -1);
  }
  return loops;
}

static int64_t indexOf(ArrayRef<int64_t> values, int64_t value) {
  return llvm::find(values, value) - values.begin();
}

namespace {
/// A convolution's loops, by the part that they play.
struct ConvLoops {
  Shape batch, group, inputFeature, outputFeature, position, window;
  /// Per spatial dimension.
  Shape inputDims, strides, dilations;
};
} // namespace

static std::optional<ConvLoops> classifyConvLoops(ArrayRef<AffineMap> maps) {
  Shape input = getLoops(maps[0]), filter = getLoops(maps[1]),
        output = getLoops(maps[2]);
  unsigned count = maps[0].getNumDims();
  ConvLoops loops;
  for (auto [dim, expr] : llvm::enumerate(maps[0].getResults())) {
    if (input[dim] >= 0)
      continue;
    std::optional<LinearForm> form = getLinearForm(expr, count);
    if (!form || form->constant != 0)
      return std::nullopt;
    loops.inputDims.push_back(static_cast<int64_t>(dim));
    for (int64_t loop = 0; loop < count; ++loop) {
      int64_t step = form->coefficients[loop];
      if (step == 0)
        continue;
      bool isPosition = llvm::is_contained(output, loop);
      if (step < 0 || isPosition == llvm::is_contained(filter, loop))
        return std::nullopt;
      (isPosition ? loops.position : loops.window).push_back(loop);
      (isPosition ? loops.strides : loops.dilations).push_back(step);
      input.push_back(loop);
    }
    if (loops.position.size() != loops.inputDims.size() ||
        loops.window.size() != loops.inputDims.size())
      return std::nullopt;
  }
  for (int64_t loop = 0; loop < count; ++loop) {
    int64_t inInput = llvm::count(input, loop);
    bool inFilter = llvm::is_contained(filter, loop);
    bool inOutput = llvm::is_contained(output, loop);
    if (inInput > 1 || inInput + inFilter + inOutput < 2)
      return std::nullopt;
    if (llvm::is_contained(loops.position, loop) ||
        llvm::is_contained(loops.window, loop))
      continue;
    (!inFilter   ? loops.batch
     : !inInput  ? loops.outputFeature
     : !inOutput ? loops.inputFeature
                 : loops.group)
        .push_back(loop);
  }
  return loops;
}

static Value buildConv(TensorBuilder &b, Value input, Value filter,
                       ArrayRef<AffineMap> maps, const ConvLoops &loops,
                       ArrayRef<int64_t> sizes, Type elementType) {
  auto join = [](std::initializer_list<ArrayRef<int64_t>> lists) {
    Shape joined;
    for (ArrayRef<int64_t> list : lists)
      llvm::append_range(joined, list);
    return joined;
  };
  auto count = [&](ArrayRef<int64_t> list) {
    return llvm::product_of(pick(sizes, list));
  };
  auto positionsIn = [](ArrayRef<int64_t> values, ArrayRef<int64_t> wanted) {
    return llvm::to_vector_of<int64_t, 6>(llvm::map_range(
        wanted, [&](int64_t value) { return indexOf(values, value); }));
  };
  // Each tensor is brought to batch, feature, spatial order. The transposes
  // fold into the convolution, unless groups make a reshape necessary.
  int64_t groups = count(loops.group), batch = count(loops.batch);
  int64_t inputs = count(loops.inputFeature);
  int64_t outputs = groups * count(loops.outputFeature);
  Shape inputShape =
      join({{batch, groups * inputs}, pick(getShape(input), loops.inputDims)});
  input = b.reshape(
      b.transpose(input, join({positionsIn(getLoops(maps[0]),
                                           join({loops.batch, loops.group,
                                                 loops.inputFeature})),
                               loops.inputDims})),
      inputShape);
  filter = b.reshape(
      b.transpose(filter,
                  positionsIn(getLoops(maps[1]),
                              join({loops.group, loops.outputFeature,
                                    loops.inputFeature, loops.window}))),
      join({{outputs, inputs}, pick(sizes, loops.window)}));
  size_t spatial = loops.window.size();
  Shape dims = getOtherDims({}, static_cast<int64_t>(spatial) + 2);
  Value result = ConvOp::create(
      b,
      RankedTensorType::get(
          join({{batch, outputs}, pick(sizes, loops.position)}), elementType),
      input, filter, dims, dims, dims, loops.strides, Shape(spatial, 0),
      Shape(spatial, 1), loops.dilations, groups, /*batch_groups=*/1,
      /*reverse=*/false, /*precision=*/StringAttr());
  Shape order =
      join({loops.batch, loops.group, loops.outputFeature, loops.position});
  return b.transpose(b.reshape(result, pick(sizes, order)),
                     positionsIn(order, getLoops(maps[2])));
}

Value convertLinalgMatmul(Converter &c, linalg::LinalgOp op,
                          ArrayRef<int64_t> loops) {
  if (op.getNumDpsInits() != 1 || op.getNumReductionLoops() == 0 ||
      !isMultiplyAdd(*op.getBlock()))
    return {};
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<Value> operands = c.get(op->getOperands());
  if (!maps[2].isProjectedPermutation())
    return {};
  if (!maps[1].isProjectedPermutation()) {
    std::swap(maps[0], maps[1]);
    std::swap(operands[0], operands[1]);
  }
  std::optional<ConvLoops> roles = classifyConvLoops(maps);
  if (!maps[1].isProjectedPermutation() || !roles)
    return {};
  Type element = getElementType(operands[2]);
  Value product =
      roles->window.empty()
          ? c.b.contract(operands[0], operands[1], getLoops(maps[0]),
                         getLoops(maps[1]), getLoops(maps[2]), element)
          : buildConv(c.b, operands[0], operands[1], maps, *roles, loops,
                      element);
  return isZeroSplat(operands[2]) ? product : c.b.add(operands[2], product);
}

} // namespace mlir::prof
