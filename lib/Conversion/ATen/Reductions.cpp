// Ops that go along rows: sums, norms, scans and sorts.

#include "Rules.h"
#include "prof/Dialect/IR/Work.h"

namespace mlir::prof::aten {

static void setRows(KernelKey &key, int64_t elements, int64_t length,
                    int64_t operations) {
  LoopShape &loops = key.shape.loops;
  loops.length = std::max<int64_t>(length, 1);
  loops.rows = elements / loops.length;
  loops.operations = multiplySaturating(elements, operations);
  key.flops = elements;
}

/// Whether the elements of a row along these dimensions are apart in memory.
static bool isAcross(const Tensor &tensor, ArrayRef<int64_t> dims) {
  Shape order = tensor.getOrder();
  return !order.empty() && !dims.empty() &&
         !llvm::is_contained(dims, order[0]) &&
         !llvm::is_contained(dims, order[0] - tensor.getRank());
}

void addReduction(Planner &p, Call call) {
  const Tensor input = call.get("self");
  int64_t results = call.results.empty() && !call.find("out")
                        ? 1
                        : std::max<int64_t>(call.getOutput().getElements(), 1);
  bool isStrided = isAcross(input, call.getIntegers("dim"));
  KernelKey &key =
      p.add(std::move(call), KernelKind::Reduce, isStrided ? "columns" : "");
  setRows(key, input.getElements(), input.getElements() / results, 1);
  key.shape.loops.isStrided = isStrided;
}

static void addSoftmax(Planner &p) {
  bool isBackward = p.name.contains("backward");
  const Tensor &input = p.call.get(isBackward ? "output" : "self");
  Shape dim = p.call.getIntegers("dim");
  int64_t length = input.getSize(dim.empty() ? -1 : dim[0]);
  // A warp keeps a short row in its registers. A longer one gets a whole block.
  bool isShort = length <= (isBackward ? 1024 : 2048) &&
                 length * input.elementBytes <= (isBackward ? 4096 : 8192);
  // From here on, a block's registers no longer hold it.
  constexpr int64_t kMostHeld = 9 << 10;
  std::string kernels = isAcross(input, dim) ? "spatial-softmax"
                        : isShort            ? "softmax"
                        : length > kMostHeld ? "long-softmax"
                        : isBackward || length * input.elementBytes % 16 == 0
                            ? "block-softmax"
                            : "unaligned-softmax";
  KernelKey &key =
      p.add(KernelKind::Norm, kernels + (isBackward ? "-backward" : ""));
  setRows(key, input.getElements(), length, 4);
  key.shape.loops.rowSums = isBackward ? 1 : 2;
  key.shape.loops.slowOperations = isBackward ? 0 : 2 * input.getElements();
  // A warp's loops run over the next power of two.
  if (isShort)
    key.shape.loops.operations = multiplySaturating(
        key.shape.loops.rows,
        4 * static_cast<int64_t>(llvm::PowerOf2Ceil(length)));
}

static void addBatchNorm(Planner &p) {
  const Tensor &input = p.call.get("input");
  bool isBackward = p.name.contains("backward");
  bool trains = p.call.getNumber("training", 1) != 0 &&
                !p.name.contains("no_training") &&
                !p.name.contains("no_update");
  std::string kernels =
      p.name.starts_with("cudnn") ? "cudnn-batch-norm" : "batch-norm";
  kernels += input.isChannelsLast() || input.getRank() == 2 ? "-nhwc" : "";
  kernels += isBackward ? "-backward" : trains ? "" : "-inference";
  KernelKey &key = p.add(KernelKind::Elementwise, kernels);
  setRows(key, input.getElements(),
          input.getElements() / std::max<int64_t>(input.getSize(1), 1),
          isBackward ? 8 : 4);
  if (!isBackward && !trains)
    return;
  // The statistics take a pass of their own.
  key.shape.loops.moreLaunches = 1;
  if (!p.name.contains("stats") && !p.name.contains("elemt") &&
      !p.name.contains("reduce"))
    key.bytes =
        addSaturating(key.bytes, (isBackward ? 2 : 1) * input.getBytes());
}

bool planNorm(Planner &p) {
  if (p.name.contains("softmax") && !p.name.contains("masked")) {
    addSoftmax(p);
    return true;
  }
  // It only combines the ranks' statistics.
  if (p.name.starts_with("batch_norm_gather_stats")) {
    p.call.setUnread("input");
    addMap(p, p.call);
    return true;
  }
  if (p.name.contains("batch_norm") && p.call.find("input")) {
    addBatchNorm(p);
    return true;
  }
  StringRef name = p.name;
  bool isBackward = name.consume_back("_backward");
  bool isGroup = name == "native_group_norm";
  if (name != "native_layer_norm" && name != "_fused_rms_norm" && !isGroup)
    return false;
  const Tensor &input = p.call.get("input");
  int64_t length = 1;
  for (int64_t size : p.call.getIntegers("normalized_shape"))
    length = multiplySaturating(length, std::max<int64_t>(size, 1));
  if (Shape groups = p.call.getIntegers("group"); !groups.empty())
    length = input.getElements() / std::max<int64_t>(input.getSize(0), 1) /
             std::max<int64_t>(groups[0], 1);
  bool isCentred = name != "_fused_rms_norm";
  std::string kernels = isGroup     ? "group-norm"
                        : isCentred ? "layer-norm"
                                    : "rms-norm";
  KernelKey &key =
      p.add(KernelKind::Norm, kernels + (isBackward ? "-backward" : ""));
  setRows(key, input.getElements(), length,
          (isBackward ? 9 : 4) + 3 * isCentred);
  LoopShape &loops = key.shape.loops;
  loops.rowSums = isCentred ? 2 : 1;
  loops.columnSums = isBackward && p.call.results.size() > 1;
  return true;
}

bool planReduction(Planner &p) {
  auto is = [&](std::initializer_list<StringRef> names) {
    return llvm::is_contained(names, p.name);
  };
  const Tensor *input = p.call.find("self");
  if (!input)
    return false;
  if (is({"sum",
          "nansum",
          "mean",
          "prod",
          "amax",
          "amin",
          "aminmax",
          "argmax",
          "argmin",
          "any",
          "all",
          "var",
          "std",
          "var_mean",
          "std_mean",
          "norm",
          "linalg_vector_norm",
          "count_nonzero",
          "equal",
          "trace",
          "mse_loss",
          "smooth_l1_loss",
          "huber_loss",
          "binary_cross_entropy",
          "_is_all_true",
          "_is_any_true"}) ||
      (is({"max", "min"}) && !p.call.find("other"))) {
    addReduction(p, p.call);
    p.plan.blocks = p.name == "equal";
    return true;
  }
  bool isScan = is({"cumsum", "cumprod", "cummax", "cummin", "logcumsumexp",
                    "_logcumsumexp", "nonzero", "nonzero_static"});
  if (!isScan && !is({"sort", "argsort", "topk", "kthvalue", "median", "mode",
                      "multinomial", "_unique", "_unique2", "unique_dim",
                      "unique_consecutive"}))
    return false;
  Shape dim = p.call.getIntegers("dim");
  int64_t length = dim.empty() ? input->getElements() : input->getSize(dim[0]);
  KernelKey &key = p.add(isScan ? KernelKind::Scan : KernelKind::Sort,
                         p.name == "topk" ? "top-k" : "");
  setRows(key, input->getElements(), length, 1);
  key.shape.loops.isStrided = isAcross(*input, dim);
  // The host needs the size of the result.
  p.plan.blocks = p.name == "nonzero" || p.name.contains("unique");
  return true;
}

} // namespace mlir::prof::aten
