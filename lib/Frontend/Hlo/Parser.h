// An HLO module as it is written. Its texts point into the module's own, and an
// attribute is read only by whoever needs it.

#ifndef PROF_LIB_FRONTEND_HLO_PARSER_H
#define PROF_LIB_FRONTEND_HLO_PARSER_H

#include "Scanner.h"

#include "llvm/ADT/StringMap.h"

#include <deque>
#include <map>

namespace mlir::prof::xla {

struct HloComputation;

struct HloInstruction {
  /// Throws `HloError`.
  [[noreturn]] void fail(const Twine &problem) const;
  /// The computation that an attribute such as `to_apply` names. It fails if
  /// there is none.
  const HloComputation &getCallee(StringRef attribute) const;
  /// Its `op_name`. Of instructions that were merged, the first gives it.
  std::string getOpName() const;
  /// What it was called when XLA scheduled it.
  std::string getScheduledName() const;
  /// A custom call's; else empty.
  std::string getTarget() const {
    return attributes.getString("custom_call_target");
  }

  StringRef name, opcode;
  HloShape shape;
  SmallVector<const HloInstruction *, 2> operands;
  /// What a constant or a parameter has in place of operands.
  StringRef literal;
  Fields attributes;
  /// Each with the attribute that names it.
  SmallVector<std::pair<StringRef, const HloComputation *>, 0> callees;
  /// Its position in its computation, and in the file.
  unsigned index = 0, line = 0;
};

struct HloComputation {
  StringRef name;
  /// In a scheduled module, this is the order in which they run.
  std::deque<HloInstruction> instructions;
  /// By number.
  std::vector<const HloInstruction *> parameters;
  const HloInstruction *root = nullptr;
};

struct SourcePosition {
  std::string file;
  unsigned line = 0, column = 0;
};

struct HloModule {
  /// Throws `HloError`.
  explicit HloModule(StringRef text);

  StringRef name;
  Fields attributes;
  /// Each comes after those that it calls.
  std::deque<HloComputation> computations;
  const HloComputation *entry = nullptr;
  /// By `stack_frame_id`.
  std::map<int64_t, SourcePosition> frames;
};

} // namespace mlir::prof::xla

#endif // PROF_LIB_FRONTEND_HLO_PARSER_H
