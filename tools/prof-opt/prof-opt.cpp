#include "Help.h"

#include "prof/Frontend/Dialects.h"
#include "prof/Frontend/InputFile.h"
#include "prof/Support/Files.h"
#include "prof/Support/Version.h"
#include "prof/Transforms/Passes.h"
#include "prof/Transforms/Registration.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "prof/Analysis/CostUpdate.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

/// Turns one of MLIR's own flags on, unless the user has set it.
static void enableByDefault(StringRef flag) {
  llvm::cl::Option *option = llvm::cl::getRegisteredOptions().lookup(flag);
  if (option && option->getNumOccurrences() == 0)
    option->addOccurrence(0, flag, "true");
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  prof::registerDialects(registry);
  prof::registerFrontendDialects(registry);
  registerAllPasses();
  prof::registerPasses();
  if (std::optional<int> status = prof::printHelp({argv + 1, argv + argc}))
    return *status;
  llvm::cl::SetVersionPrinter([](raw_ostream &os) {
    os << "prof-opt (prof) " << prof::getVersion()
       << "\nMLIR " LLVM_VERSION_STRING "\n";
  });
  auto [inputPath, outputPath] = registerAndParseCLIOptions(
      argc, argv, "Measures the cost of MLIR ops\n", registry);
  MlirOptMainConfig given = MlirOptMainConfig::createFromCLOptions();
  if (given.shouldShowDialects() || given.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, registry));

  std::unique_ptr<llvm::MemoryBuffer> input = prof::readModuleFile(inputPath);
  if (!input)
    return 1;
  if (prof::hasLocations(*input))
    enableByDefault("mlir-print-debuginfo");

  // The pipeline is set up only for a module that parsed.
  bool parsed = false;
  int64_t exportsToStdout = 0;
  MlirOptMainConfig config = given;
  config.allowUnregisteredDialects(true).setPassPipelineSetupFn(
      [&](PassManager &passes) -> LogicalResult {
        parsed = true;
        prof::keepDiagnosticsPrintable(*passes.getContext());
        prof::printRemarksAsNotes(*passes.getContext());
        if (failed(given.setupPassPipeline(passes)))
          return failure();
        // The module was verified as it was parsed.
        if (llvm::all_of(passes.getPasses(), prof::onlyAnnotates)) {
          passes.enableVerifier(false);
          if (given.inputSplitMarker().empty())
            prof::LoweringCache::leakPrograms();
        }
        std::vector<std::string> outputs{outputPath};
        for (Pass &pass : passes.getPasses())
          if (std::optional<std::string> file = prof::getOutputFile(pass))
            exportsToStdout += outputs.emplace_back(*file) == "-";
        try {
          prof::requireDistinctOutputs(outputs);
        } catch (const std::exception &error) {
          return emitError(UnknownLoc::get(passes.getContext()), error.what());
        }
        if (exportsToStdout < 2)
          return success();
        return emitError(UnknownLoc::get(passes.getContext()),
                         "two exports would both write to standard output; "
                         "give all but one a file=");
      });

  // Held back, so that a failed run leaves an existing output file alone.
  SmallString<0> text;
  llvm::raw_svector_ostream output(text);
  if (failed(MlirOptMain(output, llvm::MemoryBuffer::getMemBuffer(*input),
                         registry, config))) {
    if (!parsed)
      prof::explainParseFailure(*input);
    return 1;
  }
  if (exportsToStdout > 0 && outputPath == "-")
    return 0;
  try {
    // What passes have printed comes first.
    llvm::outs().flush();
    prof::writeOutput(outputPath, output.str());
  } catch (const std::exception &error) {
    llvm::WithColor::error() << error.what() << "\n";
    return 1;
  }
}
