// Stable hashes of ops. They name kernels in the database, and show that an op
// has changed since it was costed.

#ifndef PROF_ANALYSIS_FINGERPRINT_H
#define PROF_ANALYSIS_FINGERPRINT_H

#include "mlir/IR/Operation.h"

namespace mlir::prof {

/// Hashes what an op computes: its name, types, attributes and regions, but not
/// its location, its costs, or which values it takes. The hash is the same in
/// every process, and is stored, so it must not change between releases.
class Fingerprinter {
public:
  /// 16 hexadecimal digits.
  std::string get(Operation *op);

  /// Hashes all that a module's costs could depend on. Unlike an op's hash, it
  /// covers which values ops take, large tables of integers such as replica
  /// groups, and the times and trip counts that the user gave.
  static std::string getForModule(Operation *module);

private:
  void add(Operation *op);
  template <typename T>
  void addPrinted(T entity);

  SmallVector<uint64_t> words;
  DenseMap<Value, uint64_t> numbers;
  DenseMap<const void *, uint64_t> printed;
  bool isForModule = false;
};

/// The same in every process.
uint64_t hashWords(ArrayRef<uint64_t> words);
std::string formatHash(uint64_t hash);

} // namespace mlir::prof

#endif // PROF_ANALYSIS_FINGERPRINT_H
