#include "prof/Frontend/Dialects.h"
#include "prof/Frontend/InputFile.h"

#include "mlir/InitAllDialects.h"
#include "mlir/Parser/Parser.h"

namespace mlir::prof {

ParsedModule::ParsedModule(StringRef path, const DialectRegistry &needed) {
  std::unique_ptr<llvm::MemoryBuffer> input = readModuleFile(path);
  if (!input)
    return;
  DialectRegistry registry;
  registerAllDialects(registry);
  registerFrontendDialects(registry);
  needed.appendTo(registry);
  context.appendDialectRegistry(registry);
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  keepDiagnosticsPrintable(context);
  for (StringRef name : needed.getDialectNames())
    context.getOrLoadDialect(name);
  const llvm::MemoryBuffer &text = *input;
  sources.AddNewSourceBuffer(std::move(input), {});
  module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    explainParseFailure(text);
}

} // namespace mlir::prof
