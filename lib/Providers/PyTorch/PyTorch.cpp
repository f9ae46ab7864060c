// A recording's kernels, which are timed as PyTorch's own calls.

#include "../CallProvider.h"
#include "prof/Support/Error.h"

#include <nlohmann/json.hpp>

namespace mlir::prof {

using nlohmann::json;

static std::string makeCall(const char *op, const char *second, StringRef type,
                            const Shape &shape) {
  json tensor{{"type", type}, {"shape", shape}, {"strides", getStrides(shape)}};
  return json{{"op", op},
              {"overload", "default"},
              {"arguments", {{"self", "%0"}, {second, "%1"}}},
              {"tensors", {tensor, tensor}}}
      .dump();
}

namespace {

struct PyTorch : Framework {
  PyTorch() : Framework("PyTorch") {}

  void checkDevice(const MeasureOptions &options, StringRef kind,
                   int64_t computeCapability, bool,
                   Diagnostics &diagnostics) const override {
    Recording recording = options.recording.value_or(Recording());
    if (!kind.empty() && kind != recording.device)
      throw Error("the module was recorded for device=" + recording.device +
                  ", and PyTorch runs other ops on " + kind.str() +
                  "; record it again for that device");
    if (computeCapability > 0 && recording.device == "cuda" &&
        computeCapability / 10 != recording.computeCapability / 10)
      diagnostics.warn("PyTorch chose the module's kernels for sm_" +
                       std::to_string(recording.computeCapability) +
                       ", and may choose others for this sm_" +
                       std::to_string(computeCapability) +
                       "; record it again for that device");
  }

  /// Inductor's kernels, and most custom ops, exist only in the user's own
  /// process.
  bool canRun(Operation *kernel) const override {
    auto launch = dyn_cast<LaunchOp>(kernel);
    return launch && (launch.getSummary().starts_with("aten.") ||
                      launch.getSummary().starts_with("torchvision."));
  }

  std::string makeCopy(int64_t floats) const override {
    return makeCall("aten.copy_", "src", "f32", {floats});
  }
  std::string makeMatmul(StringRef type, int64_t side) const override {
    return makeCall("aten.mm", "mat2", type, {side, side});
  }
};

} // namespace

const Framework &Framework::getPyTorch() {
  static const PyTorch framework;
  return framework;
}

} // namespace mlir::prof
