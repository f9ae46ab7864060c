#ifndef PROF_LIB_SIM_ORDERS_H
#define PROF_LIB_SIM_ORDERS_H

#include "prof/Sim/Simulator.h"

namespace mlir::prof::sim {

/// Orders of the tasks that may hide communication, each of which respects the
/// dependencies. `timesUs` has each task's length.
std::vector<std::vector<int>> proposeOrders(const Graph &graph,
                                            const std::vector<double> &timesUs);

/// Fills in the schedule's bytes from its times. `order` breaks ties.
void trackMemory(const Graph &graph, std::vector<int> order,
                 Schedule &schedule);

} // namespace mlir::prof::sim

#endif // PROF_LIB_SIM_ORDERS_H
