// What the views call an op, and which colour they give it.

#ifndef PROF_EXPORT_OPGROUP_H
#define PROF_EXPORT_OPGROUP_H

#include "prof/Analysis/CostTable.h"

namespace mlir::prof {

enum class OpGroup : uint8_t {
  Contraction,
  Convolution,
  LoopKernel,
  Communication,
  Transfer,
  Control
};

OpGroup getGroup(const CostTable &table, CallSiteId id);
StringRef getName(OpGroup group);

/// The op's name, or for a custom call, its target after an '@'.
std::string getShownName(Operation *op);

} // namespace mlir::prof

#endif // PROF_EXPORT_OPGROUP_H
