// How often loops and branches run.

#ifndef PROF_LIB_CONVERSION_RUNCOUNTS_H
#define PROF_LIB_CONVERSION_RUNCOUNTS_H

#include "prof/Conversion/Lowering.h"
#include "prof/Dialect/IR/ConstantEvaluator.h"
#include "prof/Dialect/IR/ProfOps.h"

namespace mlir::prof {

/// Marks the constant 0 that stands for a device's number until the runs are
/// counted. Its value is "partition_id" or "replica_id".
inline constexpr StringLiteral kDeviceNumberAttr = "prof.device_number";

/// How many trips are followed one by one, for one loop or for all branches.
inline constexpr int64_t kMaxSimulatedTrips = 100'000;

/// Adds the values that the loop's scalars have in its first trip.
void assumeFirstTrip(WhileOp loop, Assumptions &assumptions);
/// Moves the values that `assumeFirstTrip` added, which must be the last, on by
/// a trip.
void assumeNextTrip(WhileOp loop, Assumptions &assumptions);

/// The number of trips that the loop makes, if constants decide it. Trips that
/// it has to follow come out of `budget`.
std::optional<int64_t> inferTripCount(WhileOp loop, Assumptions assumptions,
                                      int64_t &budget);

/// For each conditional that constants and the counters of loops decide, how
/// often each branch is taken. The loops must have their trip counts.
using BranchCounts = DenseMap<Operation *, std::vector<int64_t>>;
BranchCounts countBranches(Block &body, Assumptions assumptions,
                           int64_t &budget);

/// Gives the loops their trip counts and the conditionals their branches'. It
/// takes a simplified program, and returns whether that can be simplified
/// further.
bool countRuns(LoweredProgram &program, const LoweringOptions &options);

} // namespace mlir::prof

#endif // PROF_LIB_CONVERSION_RUNCOUNTS_H
