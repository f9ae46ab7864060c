#ifndef PROF_LIB_EXPORT_GRAPH_DOT_H
#define PROF_LIB_EXPORT_GRAPH_DOT_H

#include "prof/Export/WorkflowGraph.h"

namespace mlir::prof {

/// In points. It grows with the node's share.
double getHeight(const WorkflowGraph::Node &node);

/// Whether each node starts a column. One tall chain would fit no page.
std::vector<bool> breakColumns(const WorkflowGraph &graph,
                               const GraphOptions &options);

// The parts of `writeDot`, less the closing brace.

/// What decides the layout: the nodes, and the edges down each column.
std::string writeColumns(const WorkflowGraph &graph,
                         const GraphOptions &options);
/// The edges to the next column, and those back to a loop's start. `route` may
/// be null, and gives each one's `pos`.
using Router = function_ref<std::string(size_t from, size_t to, bool isLoop)>;
std::string writeDetours(const WorkflowGraph &graph,
                         const GraphOptions &options, Router route);
std::string writeLinks(const WorkflowGraph &graph);

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_GRAPH_DOT_H
