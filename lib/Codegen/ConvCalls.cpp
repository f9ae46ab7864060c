// A `prof.conv` is a forward convolution or, as autodiff writes them, one of
// the two gradients. Libraries have a separate, much faster kernel for each.

#include "prof/Codegen/LibraryCalls.h"
#include "prof/Codegen/TargetBackend.h"

namespace mlir::prof::codegen {

using worker::ConvCall;
using Direction = ConvCall::Direction;

static bool allOnes(ArrayRef<int64_t> values) {
  return llvm::count(values, 1) == std::ssize(values);
}

/// The tensor with its dimensions in the order of `roles`.
static ConvCall::Tensor describe(Value tensor, ArrayRef<int64_t> roles) {
  Shape sizes = pick(getShape(tensor), roles),
        strides = pick(getStrides(getShape(tensor)), roles);
  return {{sizes.begin(), sizes.end()}, {strides.begin(), strides.end()}};
}

static ConvCall::Tensor swapFirstTwo(ConvCall::Tensor tensor) {
  std::swap(tensor.sizes[0], tensor.sizes[1]);
  std::swap(tensor.strides[0], tensor.strides[1]);
  return tensor;
}

/// Splits `groups` off dimension `dim`, and puts them first.
static ConvCall::Tensor splitGroups(ConvCall::Tensor tensor, size_t dim,
                                    int64_t groups) {
  tensor.sizes[dim] /= groups;
  tensor.strides.insert(tensor.strides.begin(),
                        tensor.sizes[dim] * tensor.strides[dim]);
  tensor.sizes.insert(tensor.sizes.begin(), groups);
  return tensor;
}

/// None if the padding or dilation needs a step of its own first.
static std::optional<ConvCall> describeCall(ConvOp op, const Target &target) {
  ConvCall::Tensor input = describe(op.getInput(), op.getInputDims());
  ConvCall::Tensor filter = describe(op.getFilter(), op.getFilterDims());
  ConvCall::Tensor result = describe(op, op.getResultDims());
  auto groups =
      static_cast<int64_t>(op.getFeatureGroups() * op.getBatchGroups());
  bool isDilated = !allOnes(op.getInputDilations());
  bool featuresLead = op.getInputDims()[1] < op.getInputDims()[0];
  // A pointwise convolution is also the data gradient of its transposed filter,
  // and cuDNN takes only filters whose output features lead.
  bool isTransposed = target.isGpu() && groups == 1 &&
                      filter.strides[0] < filter.strides[1] &&
                      allOnes(ArrayRef(filter.sizes).drop_front(2));
  ConvCall call{"",
                Direction::Forward,
                input,
                splitGroups(filter, 0, groups),
                result,
                op.getStrides().vec(),
                op.getFilterDilations().vec(),
                op.getLow().vec()};
  if (!isDilated &&
      (op.getBatchGroups() > 1 || (groups == 1 && featuresLead))) {
    call.direction = Direction::BackwardWeights;
    call.source = swapFirstTwo(input);
    call.destination = swapFirstTwo(filter);
    call.weights = splitGroups(swapFirstTwo(result), 0, groups);
    std::swap(call.strides, call.dilations);
  } else if ((isDilated || op.getReverse() || isTransposed) &&
             allOnes(op.getStrides()) && op.getBatchGroups() == 1) {
    call.direction = Direction::BackwardData;
    std::swap(call.source, call.destination);
    call.weights = splitGroups(swapFirstTwo(filter), 1, groups);
    call.strides = op.getInputDilations().vec();
  } else if (isDilated) {
    return std::nullopt;
  }

  for (auto [i, low] : llvm::enumerate(call.padLow)) {
    int64_t extent = (call.weights.sizes[i + 3] - 1) * call.dilations[i] + 1;
    if (call.direction == Direction::BackwardData)
      low = extent - 1 - low;
    int64_t high = (call.destination.sizes[i + 2] - 1) * call.strides[i] +
                   extent - call.source.sizes[i + 2] - low;
    if (low < 0 || high <= -call.strides[i] || std::max(low, high) >= extent)
      return std::nullopt;
    call.padHigh.push_back(std::max<int64_t>(high, 0));
  }
  return call;
}

/// Pads, dilates and crops the input to exactly what the windows cover.
static void makePaddingExplicit(TensorBuilder &b, ConvOp op) {
  int64_t rank = getRank(op);
  Shape low(rank, 0), high(rank, 0), gaps(rank, 0);
  for (int64_t i = 0; i < rank - 2; ++i) {
    int64_t dim = op.getInputDims()[i + 2];
    int64_t covered =
        (getShape(op)[op.getResultDims()[i + 2]] - 1) * op.getStrides()[i] +
        (getShape(op.getFilter())[op.getFilterDims()[i + 2]] - 1) *
            op.getFilterDilations()[i];
    low[dim] = op.getLow()[i];
    gaps[dim] = op.getInputDilations()[i] - 1;
    high[dim] = covered - low[dim] -
                (getShape(op.getInput())[dim] - 1) * (gaps[dim] + 1);
  }
  op.getInputMutable().assign(
      b.pad(op.getInput(), b.splat({}, getElementType(op.getInput()), 0), low,
            high, gaps));
  op.setLow(Shape(rank - 2, 0));
  op.setInputDilations(Shape(rank - 2, 1));
}

static void flipFilter(TensorBuilder &b, ConvOp op) {
  Shape dims = llvm::filter_to_vector<6>(
      op.getFilterDims().drop_front(2),
      [&](int64_t dim) { return getShape(op.getFilter())[dim] > 1; });
  op.getFilterMutable().assign(b.reverse(op.getFilter(), dims));
  op.setReverse(!op.getReverse());
}

/// Gathers each window into a row, which makes the convolution a matmul.
Value LibraryLowering::lowerByPatches(ConvOp op) {
  makePaddingExplicit(b, op);
  if (op.getReverse())
    flipFilter(b, op);
  Shape filter = pick(getShape(op.getFilter()), op.getFilterDims());
  Shape result = pick(getShape(op), op.getResultDims());
  auto groups =
      static_cast<int64_t>(op.getFeatureGroups() * op.getBatchGroups());
  size_t spatial = filter.size() - 2;

  // Patches are group, batch, positions, input feature, window.
  Shape shape{groups, result[0]};
  llvm::append_range(shape, llvm::drop_begin(result, 2));
  llvm::append_range(shape, llvm::drop_begin(filter));
  auto dim = [&](size_t position) { return b.getAffineDimExpr(position); };
  SmallVector<AffineExpr> index(filter.size());
  index[op.getInputDims()[0]] =
      dim(1) + dim(0) * (op.getBatchGroups() > 1 ? result[0] : 0);
  index[op.getInputDims()[1]] =
      dim(spatial + 2) + dim(0) * (op.getFeatureGroups() > 1 ? filter[1] : 0);
  for (size_t i = 0; i < spatial; ++i)
    index[op.getInputDims()[i + 2]] =
        dim(i + 2) * op.getStrides()[i] +
        dim(spatial + 3 + i) * op.getFilterDilations()[i];
  int64_t depth = llvm::product_of(llvm::drop_begin(filter));
  Value windows = b.view(op.getInput(), shape, index);
  // Where patches are the usual way, they follow the input's order in memory.
  bool followsMemory = !target.backend->hasConvolutionLibrary ||
                       (target.isGpu() && !useLibraries);
  ArrayRef<int64_t> inputDims = op.getInputDims();
  int64_t rank = getRank(op), positions = getNumElements(op) / result[1],
          features = filter[0] / groups;
  Shape patchOrder = getOtherDims({}, std::ssize(shape)),
        filterOrder(op.getFilterDims());
  Shape patchSizes{groups, positions, depth}, patchLabels{0, 1, 3},
      weightSizes{groups, features, depth}, weightLabels{0, 2, 3};
  Shape resultOrder(op.getResultDims());
  std::rotate(resultOrder.begin() + 1, resultOrder.begin() + 2,
              resultOrder.end());
  if (followsMemory && inputDims[1] == rank - 1) {
    // The features go after the window.
    std::rotate(patchOrder.end() - rank + 1, patchOrder.end() - rank + 2,
                patchOrder.end());
    std::rotate(filterOrder.begin() + 1, filterOrder.begin() + 2,
                filterOrder.end());
  } else if (followsMemory && inputDims[0] == rank - 1) {
    // A weight gradient: the examples go after the positions, and both last.
    std::rotate(patchOrder.begin() + 1, patchOrder.begin() + 2,
                patchOrder.begin() + rank);
    std::rotate(patchOrder.begin() + 1, patchOrder.begin() + rank,
                patchOrder.end());
    std::rotate(resultOrder.begin(), resultOrder.begin() + 1,
                resultOrder.end() - 1);
    std::swap(patchSizes[1], patchSizes[2]);
    std::swap(patchLabels[1], patchLabels[2]);
  }
  if (followsMemory && groups == 1 && filterOrder[0] == rank - 1) {
    std::rotate(filterOrder.begin(), filterOrder.begin() + 1,
                filterOrder.end());
    std::swap(weightSizes[1], weightSizes[2]);
    std::swap(weightLabels[1], weightLabels[2]);
  }
  Value patches = b.reshape(b.transpose(windows, patchOrder), patchSizes);
  Value weights =
      b.reshape(b.transpose(op.getFilter(), filterOrder), weightSizes);
  auto matmul = b.contract(patches, weights, patchLabels, weightLabels,
                           {1, 0, 2}, getElementType(op), op.getPrecisionAttr())
                    .getDefiningOp<ContractOp>();
  Value lowered = lower(matmul);
  matmul.erase();

  SmallVector<AffineExpr> placement = llvm::map_to_vector(resultOrder, dim);
  return b.view(b.reshape(lowered, pick(getShape(op), resultOrder)),
                getShape(op), placement);
}

/// The source, weights and destination.
static std::array<Value, 3> orderAsForward(Direction direction, Value input,
                                           Value filter, Value result) {
  if (direction == Direction::BackwardData)
    return {result, filter, input};
  if (direction == Direction::BackwardWeights)
    return {input, result, filter};
  return {input, filter, result};
}

/// The tensor's dimensions from outermost to innermost in memory.
static Shape getMemoryOrder(const ConvCall::Tensor &tensor) {
  Shape order = getOtherDims({}, std::ssize(tensor.sizes));
  llvm::sort(order, [&](int64_t a, int64_t b) {
    return tensor.strides[a] > tensor.strides[b];
  });
  return order;
}

/// Moves `value`, which `from` describes, into the layout of `to`.
static Value relayout(TensorBuilder &b, Value value,
                      const ConvCall::Tensor &from,
                      const ConvCall::Tensor &to) {
  auto getOrder = [](const ConvCall::Tensor &tensor) {
    return llvm::filter_to_vector<6>(getMemoryOrder(tensor), [&](int64_t dim) {
      return tensor.sizes[dim] > 1;
    });
  };
  Shape before = getOrder(from), permutation;
  for (int64_t dim : getOrder(to))
    permutation.push_back(llvm::find(before, dim) - before.begin());
  if (llvm::is_sorted(permutation))
    return value;
  return b.transpose(b.reshape(value, pick(from.sizes, before)), permutation);
}

/// The dense layout in which `channel` is last, or else where it is.
static ConvCall::Tensor pack(ConvCall::Tensor tensor, int64_t channel,
                             bool channelsLast) {
  Shape order = getOtherDims({}, std::ssize(tensor.sizes));
  if (channelsLast)
    std::rotate(order.begin() + channel, order.begin() + channel + 1,
                order.end());
  for (auto [dim, stride] :
       llvm::zip(order, getStrides(pick(tensor.sizes, order))))
    tensor.strides[dim] = stride;
  return tensor;
}

/// cuDNN wants the three tensors in one layout, and is fastest with the
/// channels last. A filter in another is transposed first, as XLA does.
Value LibraryLowering::callCudnn(ConvOp op, ConvCall call, Value input,
                                 Value filter) {
  auto hasChannelsFirst = [](const ConvCall::Tensor &tensor) {
    ConvCall::Tensor packed = pack(tensor, 1, /*channelsLast=*/false);
    return llvm::all_of(llvm::seq(tensor.sizes.size()), [&](size_t dim) {
      return tensor.sizes[dim] == 1 ||
             tensor.strides[dim] == packed.strides[dim];
    });
  };
  bool channelsLast =
      !hasChannelsFirst(call.source) || !hasChannelsFirst(call.destination);
  Operation *conv = b.clone(*op);
  Value result = conv->getResult(0);
  result.setType(op.getType().clone(getElementType(input)));
  std::array tensors = orderAsForward(call.direction, input, filter, result);
  std::array layouts{&call.source, &call.weights, &call.destination};
  Value restored;
  for (auto [tensor, layout] : llvm::zip(tensors, layouts)) {
    ConvCall::Tensor given = *layout;
    *layout = pack(given, layout == &call.weights ? 2 : 1, channelsLast);
    if (tensor == result)
      restored = b.reshape(relayout(b, result, *layout, given), getShape(op));
    else
      tensor = relayout(b, tensor, given, *layout);
  }
  conv->setOperands({input, filter});
  calls[conv] = {{call}, llvm::to_vector<4>(tensors)};
  return restored;
}

Value LibraryLowering::lower(ConvOp op) {
  int64_t depth = getNumElements(op.getFilter()) /
                  getShape(op.getFilter())[op.getFilterDims()[0]];
  std::optional<LibraryTypes> types =
      target.backend->chooseLibraryTypes(op, target, depth, 1);
  int64_t spatial = getRank(op) - 2;
  // cuDNN 9.19 gave a wrong weight gradient for groups in f64.
  bool isGrouped = op.getFeatureGroups() * op.getBatchGroups() > 1;
  if (!useLibraries || !types || !target.backend->hasConvolutionLibrary ||
      (types->result.isF64() && (!target.isGpu() || isGrouped)) ||
      spatial < 1 || spatial > 3)
    return lowerByPatches(op);

  std::optional<ConvCall> call = describeCall(op, target);
  if (!call) {
    makePaddingExplicit(b, op);
    if (op.getReverse())
      flipFilter(b, op);
    call = describeCall(op, target);
  }
  if (!call)
    return lowerByPatches(op);
  if (op.getReverse() != (call->direction == Direction::BackwardData))
    flipFilter(b, op);
  call->type = types->getName(types->lhs);
  substitute = types->substitute;

  Value input = b.convert(op.getInput(), types->lhs),
        filter = b.convert(op.getFilter(), types->rhs);
  if (target.isGpu())
    return b.convert(callCudnn(op, std::move(*call), input, filter),
                     getElementType(op));
  Operation *conv = b.clone(*op);
  conv->setOperands({input, filter});
  Value result = conv->getResult(0);
  result.setType(op.getType().clone(types->result));
  calls[conv] = {{*call},
                 llvm::to_vector<4>(
                     orderAsForward(call->direction, input, filter, result))};
  return b.convert(result, getElementType(op));
}

} // namespace mlir::prof::codegen
