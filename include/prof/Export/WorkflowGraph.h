// The step as a picture. Scopes are folded until the graph is small enough to
// read.

#ifndef PROF_EXPORT_WORKFLOWGRAPH_H
#define PROF_EXPORT_WORKFLOWGRAPH_H

#include "prof/Export/OpGroup.h"

namespace mlir::prof {

/// The options of `--export-workflow-graph`, which documents them.
struct GraphOptions {
  unsigned maxNodes = 40;
  std::string focus;
  bool showsHeat = false, linksData = false;
  std::string background = "transparent", engine = "dot";
};

/// A model at the level of detail that fits a picture.
struct WorkflowGraph {
  /// Reports an error if the module cannot be read, or `focus` fits no scope.
  static FailureOr<WorkflowGraph> build(ModuleOp module,
                                        const GraphOptions &options);

  /// An op, or all of a scope's.
  struct Node {
    std::string name, position;
    OpGroup group = OpGroup::LoopKernel;
    /// In a step, and of that, what is estimated and what is on the critical
    /// path.
    double timeUs = 0, estimatedUs = 0, criticalUs = 0;
    /// Of the time that is drawn.
    double share = 0;
    int64_t ops = 0, unknownOps = 0;
    /// How many layers it stands for.
    int64_t repeats = 1;
    /// For one op with no time of its own: "fused" or "free".
    std::string note;
  };
  /// An opened scope or a loop, which holds the nodes from `first` to `last`.
  struct Frame {
    std::string label;
    size_t first, last;
    bool isLoop = false;
  };
  struct Link {
    size_t from, to;
    std::string label;
    bool sharesParameter = false;
  };

  std::string title;
  /// In the order in which they run.
  std::vector<Node> nodes;
  /// Each comes before those that it holds.
  std::vector<Frame> frames;
  std::vector<Link> links;
  /// Of the whole step, also under a focus.
  double totalUs = 0;
  bool hasCosts = false;
};

std::string writeDot(const WorkflowGraph &graph, const GraphOptions &options);

/// Has Graphviz make "svg", "png" or "pdf". Throws `Error`.
std::string drawGraph(const WorkflowGraph &graph, const GraphOptions &options,
                      StringRef format,
                      function_ref<void(const std::string &)> warn);

} // namespace mlir::prof

#endif // PROF_EXPORT_WORKFLOWGRAPH_H
