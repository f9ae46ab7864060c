#include "prof/Frontend/InputFile.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Support/FileUtilities.h"
#include "prof/Frontend/Dialects.h"
#include "prof/Frontend/Hlo.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Gzip.h"
#include "prof/Support/Nesting.h"
#include "prof/Support/Terminal.h"
#include "prof/Support/TextInput.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/WithColor.h"

#include <re2/re2.h>

using llvm::MemoryBuffer;
using llvm::StringRef;

namespace mlir::prof {

/// Whether any line, apart from comments, satisfies `predicate`.
static bool anyLine(StringRef text,
                    llvm::function_ref<bool(StringRef)> predicate) {
  return llvm::any_of(llvm::split(text, '\n'), [&](StringRef line) {
    return !line.ltrim().starts_with("//") && predicate(line);
  });
}

static bool isVhlo(llvm::MemoryBufferRef module) {
  StringRef content = module.getBuffer();
  if (isBytecode(module))
    return content.take_front(64).contains("StableHLO_v");
  // A serialized `jax.export` wraps the same artifact in a FlatBuffer.
  if (content.take_front(64).contains('\0'))
    return content.contains("StableHLO_v");
  return content.contains("vhlo.func_v") &&
         anyLine(content,
                 [](StringRef line) { return line.contains("vhlo.func_v"); });
}

static bool isControl(char c) {
  return static_cast<unsigned char>(c) < ' ' && !llvm::isSpace(c);
}

/// A diagnostic quotes its line. These can stand only in a string or a comment,
/// where MLIR's escapes mean the same.
static std::string escapeControls(StringRef text) {
  std::string escaped;
  for (char c : text.rtrim('\0'))
    if (isControl(c))
      escaped += "\\" + llvm::toHex(StringRef(&c, 1));
    else
      escaped += c;
  return escaped;
}

/// As bytecode, which is the quickest to write and to read again.
static std::unique_ptr<MemoryBuffer> translateHlo(const MemoryBuffer &file) {
  DialectRegistry registry;
  registerFrontendDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  // A diagnostic quotes the line that a location names, so neither the gzip
  // data nor the bytecode may have that name.
  StringRef name = file.getBufferIdentifier();
  name.consume_back(".gz");
  OwningOpRef<ModuleOp> module = importHlo(file.getBuffer(), name, &context);
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  if (failed(writeBytecodeToFile(*module, os)))
    throw Error("it cannot be written as MLIR");
  return MemoryBuffer::getMemBufferCopy(bytes, name + ", as MLIR");
}

std::unique_ptr<MemoryBuffer> decodeModule(std::unique_ptr<MemoryBuffer> file) {
  std::string name = file->getBufferIdentifier().str();
  if (isGzip(file->getBuffer()))
    file = MemoryBuffer::getMemBufferCopy(inflateGzip(file->getBuffer(), name),
                                          name);
  if (!isBytecode(*file) && !isVhlo(*file)) {
    // A module with its weights is too large to copy for nothing.
    if (StringRef bytes = file->getBuffer();
        TextDecoder::isMarked(bytes) || llvm::any_of(bytes, isControl))
      file = MemoryBuffer::getMemBufferCopy(
          escapeControls(decodeText(bytes.str(), name)), name);
    if (isHloText(file->getBuffer()))
      return translateHlo(*file);
    checkNesting(file->getBuffer());
  }
  if (isVhlo(*file))
    throw Error(
        "it is a VHLO portable artifact, which only StableHLO's own tools can "
        "read. Save it as StableHLO text: in JAX, "
        "`jax.export.deserialize(data).mlir_module()` or "
        "`lowered.as_text(debug_info=True)`; otherwise, "
        "`stablehlo-translate --deserialize`");
  return file;
}

std::unique_ptr<MemoryBuffer> readModuleFile(StringRef path) {
  std::string text;
  protectInput(path.str());
  std::unique_ptr<MemoryBuffer> file = openInputFile(path, &text);
  if (!file) {
    llvm::WithColor::error() << text << "\n";
    return nullptr;
  }
  try {
    return decodeModule(std::move(file));
  } catch (const Error &error) {
    llvm::WithColor::error() << "cannot read '" << path
                             << "': " << makePrintable(error.what()) << "\n";
    return nullptr;
  }
}

void printRemarksAsNotes(MLIRContext &context) {
  context.getDiagEngine().registerHandler([](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Remark ||
        !isa<UnknownLoc>(diagnostic.getLocation()))
      return failure();
    printNote(diagnostic.str());
    return success();
  });
}

void keepDiagnosticsPrintable(MLIRContext &context) {
  context.getDiagEngine().registerHandler([&context](Diagnostic &diagnostic) {
    auto isPrintable = [](StringRef text, bool hasLines = false) {
      return makePrintable(text, hasLines) == text;
    };
    bool isPlaceSafe = !diagnostic.getLocation()
                            ->walk([&](Location part) {
                              auto file = dyn_cast<FileLineColRange>(part);
                              return file && !isPrintable(file.getFilename())
                                         ? WalkResult::interrupt()
                                         : WalkResult::advance();
                            })
                            .wasInterrupted();
    if (isPlaceSafe && isPrintable(diagnostic.str()) &&
        llvm::all_of(diagnostic.getNotes(), [&](Diagnostic &note) {
          return isPrintable(note.str(), /*hasLines=*/true);
        }))
      return failure();
    context.getDiagEngine().emit(isPlaceSafe ? diagnostic.getLocation()
                                             : UnknownLoc::get(&context),
                                 diagnostic.getSeverity())
        << makePrintable(diagnostic.str());
    return success();
  });
}

bool hasLocations(llvm::MemoryBufferRef module) {
  return isBytecode(module) || anyLine(module.getBuffer(), [](StringRef line) {
           return line.contains(" loc(");
         });
}

namespace {
struct OldSyntax {
  const char *pattern;
  const char *change;
};
} // namespace

static constexpr OldSyntax kOldSyntax[] = {
    {R"(tosa\.const"?(\(\))? *<?\{value =)",
     "this is TOSA 0.x; TOSA 1.0 names tosa.const's attribute `values`"},
    {R"(tosa\.reshape.*new_shape)",
     "this is TOSA 0.x; TOSA 1.0 takes shapes as operands"},
    {R"(tensor\.expand_shape [^ ]+ \[[][0-9, ]*\] *:)",
     "tensor.expand_shape now needs `output_shape [...]`"},
    {R"(arith\.(max|min)f )",
     "arith.maxf and arith.minf are now arith.maximumf and arith.minimumf"},
    {R"(linalg\.init_tensor)", "linalg.init_tensor is now tensor.empty"},
    {R"(linalg\.(batch_)?matmul_transpose_[ab])",
     "transposed matmuls are now linalg.matmul with `indexing_maps`"},
    {R"(bufferization\.to_memref)",
     "bufferization.to_memref is now bufferization.to_buffer"},
    {R"(^ *func (private |public )?@)", "`func` is now `func.func`"},
    {R"(= mhlo\.[a-z_]+[ (])", "MHLO has been replaced by StableHLO"},
};

void explainParseFailure(llvm::MemoryBufferRef module, raw_ostream &os) {
  StringRef content = module.getBuffer();
  if (isBytecode(module)) {
    if (content.contains("stablehlo"))
      llvm::WithColor::note(os)
          << "bytecode from StableHLO's own tools has a private encoding; save "
             "the module as text\n";
    return;
  }
  for (const OldSyntax &old : kOldSyntax) {
    RE2 pattern(old.pattern, RE2::Latin1);
    if (anyLine(content, [&](StringRef line) {
          return RE2::PartialMatch(line.take_front(400).str(), pattern);
        }))
      llvm::WithColor::error(os)
          << "'" << module.getBufferIdentifier()
          << "' uses old syntax that MLIR 22 has dropped: " << old.change
          << ". Export the model again with a current version of its "
             "exporter\n";
  }
}

} // namespace mlir::prof
