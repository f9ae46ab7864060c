#ifndef PROF_LIB_EXPORT_GRAPH_DATALINKS_H
#define PROF_LIB_EXPORT_GRAPH_DATALINKS_H

#include "prof/Export/WorkflowGraph.h"

namespace mlir::prof {

/// The largest tensors that pass between nodes, and the parameters that they
/// share. A site that is in no node has a negative number.
std::vector<WorkflowGraph::Link> findDataLinks(const CallSiteTree &sites,
                                               ArrayRef<int> nodeOfSite,
                                               size_t nodes);

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_GRAPH_DATALINKS_H
