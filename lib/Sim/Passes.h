// The steps of `compile`.

#ifndef PROF_LIB_SIM_PASSES_H
#define PROF_LIB_SIM_PASSES_H

#include "Internals.h"

#include "prof/Sim/Compiler.h"

namespace mlir::prof::sim {

/// Combines independent collectives of at most `largestBytes` each.
Program combineCollectives(Program program, const CompilerOptions &options,
                           int64_t largestBytes);

/// Moves each transfer that brings more bytes than it takes, such as an
/// all-gather, to just before its first user. That order needs the least
/// memory.
Program sinkFetches(const Program &program);

struct HidingOptions {
  /// How many transfers earlier than it must a fetch starts.
  double margin = 1;
  /// Whether all that a transfer needs is hastened, or only what nothing else
  /// needs.
  bool hastensAll = false;
  double memoryBytes = 0;
};

/// Reorders a program whose fetches are sunk, and adds the waits that hold it
/// to that order. `serial` is its serial schedule.
Program hideLatency(const Context &context, const Program &program,
                    const Schedule &serial, const HidingOptions &options);

} // namespace mlir::prof::sim

#endif // PROF_LIB_SIM_PASSES_H
