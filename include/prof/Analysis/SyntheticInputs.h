// A model comes without data, so kernels are timed on synthetic inputs. Their
// values matter: an index must be in range, and a logarithm's operand positive.
// This finds what each input is used for.

#ifndef PROF_ANALYSIS_SYNTHETICINPUTS_H
#define PROF_ANALYSIS_SYNTHETICINPUTS_H

#include "mlir/IR/Operation.h"
#include "prof/Worker/Protocol.h"

namespace mlir::prof {

/// Chooses contents for tensors that have no producer, from how they are used.
class SyntheticInputs {
public:
  /// `scope` is one kernel, or a whole function.
  explicit SyntheticInputs(Operation *scope);

  worker::Fill getFill(Value tensor) const;

  /// Whether any integers are generated as a sort's keys.
  bool hasIntegerKeys = false;

private:
  struct Use {
    /// The largest valid value, for a tensor that indices are computed from.
    std::optional<int64_t> indexLimit;
    /// Whether a root, logarithm or power takes it.
    bool wantsPositive = false;
  };
  void visit(Operation *op);
  void add(Value value, Use use);

  DenseMap<Value, Use> uses;
  bool isWholeProgram;
};

std::string describeFill(const worker::Fill &fill);

} // namespace mlir::prof

#endif // PROF_ANALYSIS_SYNTHETICINPUTS_H
