// The steps of `compile`.

#ifndef PROF_LIB_SIM_PASSES_H
#define PROF_LIB_SIM_PASSES_H

#include "Internals.h"

#include "prof/Sim/Compiler.h"

#include <optional>

namespace mlir::prof::sim {

/// Lists enough of a loop's trips to show how they overlap.
Program listTrips(const Program &body);

/// Combines independent collectives of at most `largestBytes` each. None if
/// there are no two such.
std::optional<Program> combineCollectives(const Program &program,
                                          const CompilerOptions &options,
                                          int64_t largestBytes);

/// Whether it is a transfer that brings more bytes than it takes, as an
/// all-gather does.
bool isFetch(const Program &program, const Task &task);

/// Moves each fetch to just before its first user, which needs the least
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
