// A scheduled HLO module's kernels, which XLA's worker times one by one.

#include "../CallProvider.h"
#include "prof/Support/Error.h"

#include "llvm/Support/FormatVariadic.h"

#include <nlohmann/json.hpp>

namespace mlir::prof {

/// `op` takes `%x` and `%y`, and all three tensors are of one type.
static std::string makeCall(StringRef op, const std::string &tensor) {
  std::string type =
      llvm::formatv("(tensor<{0}>, tensor<{0}>) -> tensor<{0}>", tensor);
  return nlohmann::json{
      {"type", type},
      {"aliases", nlohmann::json::array()},
      {"stablehlo",
       llvm::formatv(
           "func.func @main(%x: tensor<{0}>, %y: tensor<{0}>) -> "
           "tensor<{0}> {{\n%r = {1} : {2}\nreturn %r : tensor<{0}>\n}",
           tensor, op, op.contains("%y") ? type : "tensor<" + tensor + ">")
           .str()}}
      .dump();
}

namespace {

struct Xla : Framework {
  Xla() : Framework("XLA") {}

  void checkDevice(const MeasureOptions &options, StringRef kind, int64_t,
                   bool isDescribed, Diagnostics &diagnostics) const override {
    const std::string &platform = options.schedule->platform;
    if (platform.empty() || kind.empty() || kind == platform)
      return;
    std::string problem = "XLA compiled the module for device=" + platform +
                          ", and makes other kernels for " + kind.str();
    if (!isDescribed)
      throw Error(problem + "; name a device of that kind" +
                  (platform == "cuda" ? ", such as h100" : ""));
    diagnostics.warn(problem + "; compile it for that device");
  }

  bool canRun(Operation *kernel) const override {
    return isa<LaunchOp>(kernel);
  }

  std::string makeCopy(int64_t floats) const override {
    return makeCall("stablehlo.negate %x", llvm::formatv("{0}xf32", floats));
  }
  std::string makeMatmul(StringRef type, int64_t side) const override {
    return makeCall(
        "stablehlo.dot_general %x, %y, contracting_dims = [1] x [0], "
        "precision = [HIGHEST, HIGHEST]",
        llvm::formatv("{0}x{0}x{1}", side, type));
  }
};

} // namespace

const Framework &Framework::getXla() {
  static const Xla framework;
  return framework;
}

} // namespace mlir::prof
