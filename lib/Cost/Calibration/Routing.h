// A table of experts names only how its tokens were routed.

#ifndef PROF_LIB_COST_CALIBRATION_ROUTING_H
#define PROF_LIB_COST_CALIBRATION_ROUTING_H

#include <cstdint>
#include <vector>

namespace mlir::prof {

/// The rows that each expert of the busiest of `ranks` gets, typically, when
/// the experts' loads are drawn from a power law with that exponent. With an
/// exponent of 0, the loads are even.
std::vector<int64_t> getTypicalGroupSizes(int64_t tokens,
                                          int64_t expertsPerToken,
                                          int64_t experts, int64_t ranks,
                                          double exponent);

} // namespace mlir::prof

#endif // PROF_LIB_COST_CALIBRATION_ROUTING_H
