// Ops that go once over their tensors: maps, copies, windows, and maps over
// lists.

#include "Rules.h"
#include "prof/Dialect/IR/Work.h"

namespace mlir::prof::aten {

std::pair<int64_t, int64_t> countScalarOps(StringRef name) {
  name.consume_front("_foreach_");
  int64_t passes = name.consume_back("_backward") ? 2 : 1;
  name.consume_back("_like");
  auto is = [&](std::initializer_list<StringRef> names) {
    return llvm::is_contained(names, name);
  };
  if (name.starts_with("_fused_ada"))
    return {16, 3};
  if (is({"gelu", "mish", "erf", "erfc", "erfinv", "softplus", "lgamma",
          "digamma", "log_sigmoid_forward", "log_sigmoid", "atan2"}))
    return {8 * passes, 2 * passes};
  if (is({"silu", "elu", "sin", "cos", "tan", "log", "log1p", "log2", "log10",
          "expm1", "glu", "logit", "polar"}) ||
      (passes == 1 && is({"sigmoid", "tanh"})))
    return {2 * passes, 2};
  if (is({"exp", "exp2", "sqrt", "rsqrt", "reciprocal", "div", "addcdiv",
          "remainder", "fmod", "floor_divide"}))
    return {1, 1};
  // Philox's rounds, shared among four elements.
  if (is({"rand", "randn", "randint", "uniform", "normal", "random",
          "bernoulli", "exponential", "native_dropout"}) &&
      passes == 1)
    return {24, is({"randn", "normal", "exponential"}) ? 2 : 0};
  return {is({"copy", "_to_copy", "clone"}) ? 0 : passes, 0};
}

static void countWork(KernelKey &key, StringRef name, int64_t elements) {
  auto [operations, slow] = countScalarOps(name);
  key.flops = operations > 0 ? elements : 0;
  key.shape.loops.operations = multiplySaturating(elements, operations);
  key.shape.loops.slowOperations = multiplySaturating(elements, slow);
}

/// The tensor's stride along a dimension of the result that it is broadcast to.
static int64_t getStride(const Tensor &tensor, const Tensor &result,
                         int64_t dim) {
  dim -= result.getRank() - tensor.getRank();
  return dim < 0 || dim >= tensor.getRank() || tensor.shape[dim] == 1
             ? 0
             : tensor.strides[dim];
}

void addMap(Planner &p, Call call) {
  const Tensor result = call.getOutput();
  Shape order = result.getOrder();
  // Neighbouring dimensions that every tensor walks as one need one index.
  int64_t indices = order.empty() ? 0 : 1, run = result.getElements();
  bool isStrided = false, transposes = false, casts = false;
  SmallVector<const Tensor *> tensors = call.getDeviceTensors();
  for (size_t i = 1; i < order.size(); ++i)
    indices += llvm::any_of(tensors, [&](const Tensor *tensor) {
      return getStride(*tensor, result, order[i]) !=
             multiplySaturating(getStride(*tensor, result, order[i - 1]),
                                result.shape[order[i - 1]]);
    });
  for (const Tensor *tensor : tensors) {
    int64_t stride = order.empty() ? 1 : getStride(*tensor, result, order[0]);
    isStrided |= stride != 1 || indices > 1 || tensor->offset > 0;
    if (tensor->getBytes() * 4 >= result.getElements() * tensor->elementBytes) {
      transposes |= multiplySaturating(stride, tensor->elementBytes) >= 32;
      run = std::min(run, tensor->getRun());
    }
    // Masks and comparisons have kernels of their own.
    casts |= tensor->type != result.type && tensor->type != "i1" &&
             result.type != "i1";
  }
  std::string name = StringRef(call.name).split('.').second.rtrim('_').str();
  bool isCopy = countScalarOps(name).first == 0;
  // The casts that mixed precision makes have them too.
  if (isCopy && tensors.size() == 2 && tensors[1]->type == "f32" &&
      result.elementBytes == 2)
    casts = false;
  auto count = static_cast<int64_t>(tensors.size());
  KernelKey &key = p.add(
      std::move(call), transposes ? KernelKind::Copy : KernelKind::Elementwise,
      transposes  ? ""
      : isStrided ? (casts ? "strided-cast" : "strided")
      : casts     ? "cast"
                  : "");
  countWork(key, name, result.getElements());
  LoopShape &loops = key.shape.loops;
  if (!isStrided && !casts)
    return;
  // Each thread then works out every tensor's address and type, for one element
  // at a time.
  loops.operations = addSaturating(
      loops.operations,
      multiplySaturating(result.getElements(), 16 + indices * (2 + count)));
  loops.isStrided = transposes;
  loops.length = std::max<int64_t>(run, 1);
  loops.rows = result.getElements() / loops.length;
}

/// Each element looks at `taps` others, and works out where those are.
static void addWindow(Planner &p, int64_t taps, StringRef kernels) {
  int64_t elements = p.call.getOutput().getElements();
  LoopShape &loops = p.add(KernelKind::Elementwise, kernels).shape.loops;
  loops.operations = multiplySaturating(elements, addSaturating(taps, 8));
  loops.rows = elements;
  loops.length = std::max<int64_t>(taps, 1);
}

static bool planWindow(Planner &p) {
  StringRef name = p.name.ltrim('_');
  bool isBackward = name.contains("_backward");
  if (name.contains("pool")) {
    // Only the shape of a gradient's input matters.
    if (isBackward)
      p.call.setUnread("self");
    const Tensor &input = p.call.get(isBackward ? "grad_output" : "self");
    int64_t taps = input.getElements() /
                   std::max<int64_t>(p.call.getOutput().getElements(), 1);
    if (Shape window = p.call.getIntegers("kernel_size"); !window.empty()) {
      taps = 1;
      for (int64_t dim = 2; dim < input.getRank(); ++dim)
        taps = multiplySaturating(
            taps, std::max<int64_t>(window[(dim - 2) % window.size()], 1));
    }
    addWindow(p, taps, isBackward ? "pool-backward" : "pool");
    return true;
  }
  if (name.starts_with("upsample") || name.starts_with("grid_sampler")) {
    addWindow(p,
              name.contains("nearest") ? 1
              : name.contains("cubic") ? 16
                                       : 4,
              isBackward ? "resample-backward" : "resample");
    return true;
  }
  if (name.starts_with("reflection_pad") ||
      name.starts_with("replication_pad") ||
      llvm::is_contained({"tril", "triu", "flip", "roll", "im2col", "col2im",
                          "unfold_backward", "pixel_shuffle", "pixel_unshuffle",
                          "channel_shuffle", "repeat_interleave",
                          "searchsorted", "bucketize", "linalg_cross"},
                         name)) {
    addWindow(p, 1, "resample");
    return true;
  }
  return false;
}

bool planMap(Planner &p) {
  if (planWindow(p))
    return true;
  // These have no tag that says so.
  StringRef name = p.name;
  name.consume_front("new_");
  name.consume_back("_like");
  name.consume_back("_backward");
  name.consume_back("_forward");
  if (!name.starts_with("_thnn_fused_") &&
      !llvm::is_contained({"zeros",
                           "ones",
                           "full",
                           "fill",
                           "zero",
                           "arange",
                           "linspace",
                           "eye",
                           "scalar_tensor",
                           "rand",
                           "randn",
                           "randint",
                           "uniform",
                           "normal",
                           "random",
                           "bernoulli",
                           "exponential",
                           "native_dropout",
                           "gelu",
                           "glu",
                           "elu",
                           "mish",
                           "silu",
                           "relu",
                           "leaky_relu",
                           "hardtanh",
                           "hardswish",
                           "hardsigmoid",
                           "hardshrink",
                           "softshrink",
                           "softplus",
                           "log_sigmoid",
                           "threshold",
                           "_prelu_kernel",
                           "_weight_norm_interface",
                           "masked_fill",
                           "where",
                           "floor_divide",
                           "rsub",
                           "complex",
                           "polar",
                           "isin",
                           "_amp_update_scale",
                           "lerp",
                           "_conj_physical",
                           "__and_",
                           "__or_",
                           "__xor_"},
                          name) &&
      !(p.name.ends_with("_loss_backward") && p.call.find("target")))
    return false;
  addMap(p, p.call);
  return true;
}

static bool planTransfer(Planner &p) {
  const Tensor *source = p.call.find(p.name == "copy" ? "src" : "self");
  if (!source || !p.isOnGpu())
    return false;
  bool isRead = p.name == "_local_scalar_dense";
  std::string target = isRead ? "pinned" : p.call.getOutput().place;
  if (source->place.empty() == target.empty())
    return false;
  bool isPageable = source->place == "host" || target == "host";
  int64_t bytes = isRead
                      ? source->elementBytes
                      : source->getElements() * p.call.getOutput().elementBytes;
  KernelKey &key =
      p.add(target.empty() ? KernelKind::ToDevice : KernelKind::ToHost,
            isPageable ? "pageable" : "");
  key.bytes = key.shape.traffic.writtenBytes = bytes;
  // The driver stages pageable memory, and returns at once only if it is small.
  constexpr int64_t kStagedBytes = 64 << 10;
  p.plan.blocks = p.call.getNumber("non_blocking") == 0 ||
                  (isPageable && (bytes > kStagedBytes || !target.empty()));
  return true;
}

static void addConcatenation(Planner &p) {
  constexpr int64_t kTensorsPerLaunch = 64;
  const Tensor &result = p.call.getOutput();
  bool isDense = llvm::all_of(p.call.operands, [&](const Tensor &tensor) {
    return tensor.isDense() && tensor.offset == 0;
  });
  LoopShape &loops =
      p.add(KernelKind::Elementwise, isDense ? "cat" : "strided-cat")
          .shape.loops;
  loops.operations =
      multiplySaturating(result.getElements(), 4 + result.getRank());
  loops.length = std::max<int64_t>(result.getSize(-1), 1);
  loops.rows = result.getElements() / loops.length;
  loops.moreLaunches = (std::ssize(p.call.operands) - 1) / kTensorsPerLaunch;
  p.plan.host["list_entry"] = static_cast<double>(p.call.operands.size());
}

bool planCopy(Planner &p) {
  if (llvm::is_contained({"copy", "_to_copy", "clone", "_local_scalar_dense"},
                         p.name)) {
    if (!planTransfer(p) && p.name != "_local_scalar_dense")
      addMap(p, p.call);
    return true;
  }
  if (p.name == "cat") {
    addConcatenation(p);
    return true;
  }
  if (p.name == "_chunk_cat" || p.name == "split_with_sizes_copy") {
    p.add(KernelKind::Elementwise, "chunks");
    p.plan.host["list_entry"] = static_cast<double>(p.call.operands.size());
    return true;
  }
  return false;
}

/// As `multi_tensor_apply` packs them: a launch takes so many blocks, and as
/// many tensors as its arguments have room for.
static int64_t countLaunches(ArrayRef<const Tensor *> tensors, size_t lists) {
  constexpr int64_t kBlockElements = 65536, kBlocks = 320;
  constexpr std::array<int64_t, 5> kTensors{110, 64, 48, 36, 30};
  int64_t blocks = 0;
  for (const Tensor *tensor : tensors)
    blocks += llvm::divideCeilSigned(tensor->getElements(), kBlockElements);
  return std::max(
      llvm::divideCeilSigned(blocks, kBlocks),
      llvm::divideCeilSigned(std::ssize(tensors),
                             kTensors[std::clamp<size_t>(lists, 1, 5) - 1]));
}

bool planList(Planner &p) {
  bool isOptimizer = p.name.starts_with("_fused_ada") || p.name == "_fused_sgd";
  if (!isOptimizer && !p.name.contains("_foreach_"))
    return false;
  Call call = p.call;
  // Its schema says that it writes them, which it does only to unscale them.
  if (isOptimizer && !call.find("grad_scale"))
    for (const Tensor *gradient : call.getList("grads"))
      call.operands[gradient - call.operands.data()].isWritten = false;
  SmallVector<const Tensor *> tensors = p.call.getList("self");
  if (tensors.empty())
    return true;
  int64_t elements = 0;
  for (const Tensor *tensor : tensors)
    elements = addSaturating(elements, tensor->getElements());
  size_t entries = call.operands.size() + call.results.size();
  // Otherwise each tensor gets a launch of its own.
  bool isUniform = llvm::all_of(tensors, [&](const Tensor *tensor) {
    return tensor->type == tensors[0]->type && tensor->isDense();
  });
  bool isNorm = p.name.ends_with("norm") || p.name == "_foreach_max";
  KernelKey &key = p.add(std::move(call), KernelKind::Elementwise,
                         isOptimizer ? "optimizer"
                         : isNorm    ? "list-norm"
                                     : "list");
  countWork(key, p.name, elements);
  LoopShape &loops = key.shape.loops;
  loops.rows = std::ssize(tensors);
  loops.length = elements / loops.rows;
  loops.moreLaunches = std::max<int64_t>(
      (isUniform
           ? countLaunches(tensors, isOptimizer ? 4 : entries / tensors.size())
           : loops.rows) -
          1,
      0);
  p.plan.host["list_entry"] = static_cast<double>(entries);
  p.plan.host["allocation"] = static_cast<double>(p.call.results.size());
  return true;
}

} // namespace mlir::prof::aten
