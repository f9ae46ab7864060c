// A framework's name for an op mixes what its user named with what its
// transforms added. This takes the two apart. For example,
//
//   jit(step)/transpose(jvp(gpt))/while/body/checkpoint/mlp/ab,bc->ac/dot_general
//
// is the op `dot_general` of the layer `gpt/mlp`, in the backward pass.

#ifndef PROF_TRACE_SCOPEPATH_H
#define PROF_TRACE_SCOPEPATH_H

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mlir::prof::trace {

/// `None` is for an update, and for all of a model that does not train.
enum class TrainingPass : uint8_t { None, Forward, Recompute, Backward };
/// Such as "backward"; empty for `None`.
const char *getName(TrainingPass pass);

struct ScopePath {
  static ScopePath parse(std::string_view scope);

  /// The names and the op, joined by '/'.
  std::string format() const;

  /// The user's names, outermost first.
  std::vector<std::string> names;
  /// The last part, which is the op's own.
  std::string op;
  /// Whether the scope is that part alone.
  bool isBare = false;
  TrainingPass pass = TrainingPass::None;
};

} // namespace mlir::prof::trace

#endif // PROF_TRACE_SCOPEPATH_H
