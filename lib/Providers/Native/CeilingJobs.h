#ifndef PROF_LIB_PROVIDERS_NATIVE_CEILINGJOBS_H
#define PROF_LIB_PROVIDERS_NATIVE_CEILINGJOBS_H

#include "prof/Codegen/Codegen.h"
#include "prof/Cost/CostDB.h"

namespace mlir::prof {

/// A job that finds one of a device's limits. It is stored like a kernel.
struct CeilingJob {
  /// Without its timing.
  CostRecord record;
  worker::Job job;
};

/// Those that the database lacks for the environment, or with `refresh`, all.
std::vector<CeilingJob> getMissingCeilings(CostDB &database,
                                           const Environment &environment,
                                           const Target &target, bool refresh);

/// A device's measured limits, or if no worker has seen it, its datasheet's.
class Ceilings {
public:
  Ceilings() = default;
  Ceilings(CostDB &database, const Environment &environment);

  /// The least time for the record's bytes and, if `kernel` is a matmul, its
  /// FLOPs. Zero if a limit that it needs was not measured.
  double getRooflineUs(Operation *kernel, const CostRecord &record) const;

  /// Null if there are none.
  DictionaryAttr getAttr(MLIRContext *context) const;

  std::map<std::string, CostRecord> records;
};

} // namespace mlir::prof

#endif // PROF_LIB_PROVIDERS_NATIVE_CEILINGJOBS_H
