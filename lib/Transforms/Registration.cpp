#include "prof/Transforms/Registration.h"

#include "prof/Providers/Measure.h"
#include "prof/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

#include <mutex>

namespace mlir::prof {

void registerDialects(DialectRegistry &registry) {
  registerMeasuringDialects(registry);
}

/// Splits at the spaces that no quotes or braces hold, as MLIR does.
static SmallVector<StringRef> splitOptions(StringRef text) {
  SmallVector<StringRef> options;
  for (text = text.ltrim(); !text.empty(); text = text.ltrim()) {
    size_t end = 0;
    for (int depth = 0; end < text.size() && (depth > 0 || text[end] != ' ');
         ++end)
      if (char c = text[end]; c == '"' || c == '\'')
        end = std::min(text.find(c, end + 1), text.size());
      else
        depth += (c == '{') - (c == '}');
    options.push_back(text.take_front(end));
    text = text.substr(end);
  }
  return options;
}

/// Each option goes to all of the three passes that have it.
static LogicalResult
buildPredictPipeline(OpPassManager &passes, StringRef options,
                     function_ref<LogicalResult(const Twine &)> fail) {
  std::array<std::unique_ptr<Pass>, 3> all{createMeasureOpCost(),
                                           createFitCommCost(),
                                           createEstimateStep({.quiet = true})};
  const Pass *fit = all[1].get();
  bool fitsCollectives = false;
  StringRef fitOption;
  for (StringRef option : splitOptions(options)) {
    SmallVector<const Pass *> takers;
    for (const std::unique_ptr<Pass> &pass : all) {
      std::string problem;
      if (succeeded(pass->initializeOptions(option, [&](const Twine &text) {
            problem = text.str();
            return failure();
          })))
        takers.push_back(pass.get());
      else if (!StringRef(problem).contains("no such option"))
        return fail("prof-predict cannot take '" + option + "'. " + problem);
    }
    if (takers.empty())
      return fail("no pass of prof-predict has the option '" +
                  option.split('=').first + "'");
    if (takers.size() == 1 && takers[0] == fit && !option.ends_with("=")) {
      fitOption = option.split('=').first;
      fitsCollectives |= fitOption == "cluster" || fitOption == "sweeps";
    }
  }
  // With neither, that pass would sweep this host.
  if (!fitsCollectives && !fitOption.empty())
    return fail("prof-predict takes " + fitOption +
                "= only with cluster= or sweeps=");
  for (std::unique_ptr<Pass> &pass : all)
    if (pass.get() != fit || fitsCollectives)
      passes.addPass(std::move(pass));
  return success();
}

void registerPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerProfPasses();
    registerPassPipeline(
        "prof-predict",
        "Run --measure-op-cost, --fit-comm-cost and --estimate-step, with any "
        "of their options",
        buildPredictPipeline,
        [](function_ref<void(const mlir::detail::PassOptions &)>) {});
  });
}

} // namespace mlir::prof
