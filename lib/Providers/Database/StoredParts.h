// A database may have the parts of a norm, a fused matmul or attention, and not
// the kernel. When nothing may run, those times are still the user's own, so
// the program is lowered with these kernels apart.

#ifndef PROF_LIB_PROVIDERS_DATABASE_STOREDPARTS_H
#define PROF_LIB_PROVIDERS_DATABASE_STOREDPARTS_H

#include "prof/Analysis/KernelTable.h"
#include "prof/Conversion/Lowering.h"

namespace mlir::prof {

/// What is known of a kernel.
enum class Known : uint8_t {
  Nothing,
  /// A table or a trace has a matmul of its type and sizes.
  ImportedMatmul,
  Record,
};

class StoredParts {
public:
  /// `table` is that of the module lowered with `options`.
  StoredParts(ModuleOp module, const LoweringOptions &options,
              const KernelTable &table)
      : module(module), options(options), table(table) {}

  /// The kernels of the program with nothing merged; empty if it is no
  /// different.
  std::vector<KernelKey> getKeys();

  /// For `LoweringOptions::unmerged`: the sites of each merged or rewritten
  /// kernel that is not known, and whose main part is.
  std::vector<int64_t>
  findUnmerged(function_ref<Known(const KernelKey &)> lookUp);

private:
  /// Null if the program has no merged kernels.
  const KernelTable *getApart();

  ModuleOp module;
  const LoweringOptions &options;
  const KernelTable &table;
  std::optional<LoweredProgram> program;
  std::optional<KernelTable> apart;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_DATABASE_STOREDPARTS_H
