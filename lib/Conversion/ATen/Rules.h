// Which kernels PyTorch runs for an ATen op, and what the models need to know
// of each. A kernel's set of models is named after the code that PyTorch picks,
// such as "pytorch.strided" for a map that cannot load vectors.

#ifndef PROF_LIB_CONVERSION_ATEN_RULES_H
#define PROF_LIB_CONVERSION_ATEN_RULES_H

#include "Call.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Cost/KernelKey.h"

namespace mlir::prof::aten {

struct Kernel {
  Call call;
  KernelKey key;
  /// Why no model knows it; empty if one does.
  std::string reason;
};

/// All that one op does.
struct Plan {
  std::vector<Kernel> kernels;
  /// What the host does for it, as counts of the things that PyTorch's runtime
  /// description lists.
  std::map<std::string, double> host;
  /// The bytes that the host itself computes on or copies.
  int64_t hostBytes = 0;
  /// Whether the host waits for its stream.
  bool blocks = false;
};

/// Throws `Error` if the op is malformed.
Plan planOp(Operation *op, const Recording &recording);

/// What a rule works on.
struct Planner {
  /// Adds the call as one kernel, which moves each of its tensors once. The key
  /// is valid until the next.
  KernelKey &add(Call own, KernelKind kind, StringRef kernels = "");
  KernelKey &add(KernelKind kind, StringRef kernels = "") {
    return add(call, kind, kernels);
  }
  bool isOnGpu() const { return recording.device == "cuda"; }

  Call call;
  /// Without its namespace, and the underscore of an op that works in place.
  StringRef name;
  const Recording &recording;
  Plan plan;
};

// Each returns whether the op is one of its own.
bool planMatmul(Planner &p);
bool planConvolution(Planner &p);
bool planAttention(Planner &p);
bool planNorm(Planner &p);
bool planReduction(Planner &p);
bool planIndexing(Planner &p);
bool planCopy(Planner &p);
bool planList(Planner &p);
bool planMap(Planner &p);

/// Any op that goes once over tensors of its result's shape.
void addMap(Planner &p, Call call);
/// Any op that folds its first tensor into its result.
void addReduction(Planner &p, Call call);

/// The scalar ops that the op does for each element, and how many are slow.
std::pair<int64_t, int64_t> countScalarOps(StringRef name);

} // namespace mlir::prof::aten

#endif // PROF_LIB_CONVERSION_ATEN_RULES_H
