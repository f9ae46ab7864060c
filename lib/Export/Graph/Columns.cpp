// Cuts the chain of boxes into columns, so that the picture has a screen's
// shape.

#include "Dot.h"

#include <cmath>

namespace mlir::prof {

double getHeight(const WorkflowGraph::Node &node) {
  return 46 + 170 * node.share;
}

std::vector<bool> breakColumns(const WorkflowGraph &graph,
                               const GraphOptions &options) {
  constexpr double kArrowHeight = 26, kFrameHeight = 22, kColumnWidth = 220,
                   kAspect = 1.9, kLeastHeight = 560;
  size_t count = graph.nodes.size();
  std::vector<double> heights, penalties(count + 1);
  heights.reserve(count);
  for (const WorkflowGraph::Node &node : graph.nodes)
    heights.push_back(getHeight(node) + kArrowHeight);
  // A frame may go on in the next column, but reads better whole.
  for (const WorkflowGraph::Frame &frame : graph.frames) {
    heights[frame.first] += kFrameHeight * (frame.isLoop ? 2 : 1);
    for (size_t number = frame.first + 1; number <= frame.last; ++number)
      penalties[number] += frame.isLoop ? 0.1 : 0.03;
  }
  double total = 0;
  for (double height : heights)
    total += height;
  std::vector<bool> breaks(count);
  if (options.engine != "dot" || total <= 1.25 * kLeastHeight)
    return breaks;
  double goal =
      std::max(std::sqrt(total * kColumnWidth / kAspect), kLeastHeight);

  // For the first so many nodes: the least cost, and their last column's top.
  std::vector<std::pair<double, size_t>> best(count + 1, {INFINITY, 0});
  best[0].first = 0;
  for (size_t end = 1; end <= count; ++end) {
    double height = 0;
    for (size_t top = end; top-- > 0 && height < 1.5 * goal;) {
      height += heights[top];
      double miss = (height - goal) / goal;
      best[end] = std::min(best[end], {best[top].first + penalties[top] +
                                           miss * miss * (miss > 0 ? 3 : 1),
                                       top});
    }
  }
  for (size_t top = best[count].second; top > 0; top = best[top].second)
    breaks[top] = true;
  return breaks;
}

} // namespace mlir::prof
