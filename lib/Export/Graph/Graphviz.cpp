#include "Dot.h"

#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Json.h"
#include "prof/Support/Text.h"
#include "prof/Support/TextInput.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

namespace mlir::prof {

static std::string runGraphviz(StringRef dot, StringRef format,
                               unsigned timeoutSeconds) {
  auto program = llvm::sys::findProgramByName("dot");
  if (!program)
    throw Error("Graphviz's `dot` is not on PATH; install the package "
                "graphviz, or export a .dot file");
  std::array<SmallString<128>, 3> paths;
  std::array<llvm::FileRemover, 3> removers;
  for (auto [path, remover] : llvm::zip(paths, removers)) {
    if (std::error_code error =
            llvm::sys::fs::createTemporaryFile("prof-graph", "", path))
      throw Error("cannot create a temporary file: " + error.message());
    remover.setFile(path);
  }
  writeOutput(paths[0].c_str(), dot);
  std::string problem, flag = "-T" + format.str();
  int status = llvm::sys::ExecuteAndWait(
      *program, {*program, flag}, std::nullopt,
      {paths[0].str(), paths[1].str(), paths[2].str()}, timeoutSeconds, 0,
      &problem);
  auto output = llvm::MemoryBuffer::getFile(paths[1]);
  if (status != 0 || !output || (*output)->getBufferSize() == 0)
    throw Error("Graphviz failed: " + problem +
                StringRef(readTextFile(paths[2].c_str(), 1 << 30))
                    .take_front(400)
                    .trim()
                    .str());
  return (*output)->getBuffer().str();
}

namespace {
/// In points.
struct Box {
  double left = 0, right = 0, y = 0;
};
} // namespace

/// From the output of `dot -Tjson`, in which node `number` is called "nNUMBER".
static std::vector<Box> readBoxes(const std::string &layout, size_t count) {
  constexpr double kPointsPerInch = 72;
  std::vector<Box> boxes(count);
  for (const nlohmann::json &object :
       parseJson(layout).value("objects", nlohmann::json::array())) {
    std::string name = object.value("name", ""),
                position = object.value("pos", "");
    size_t number = 0;
    if (StringRef digits = name; !digits.consume_front("n") ||
                                 digits.getAsInteger(10, number) ||
                                 number >= count)
      continue;
    auto [x, y] = StringRef(position).split(',');
    double middle = 0, inches = 0;
    Box &box = boxes[number];
    if (x.getAsDouble(middle) || y.getAsDouble(box.y) ||
        StringRef(object.value("width", "")).getAsDouble(inches))
      throw Error("Graphviz gave no place for a node");
    box.left = middle - kPointsPerInch * inches / 2;
    box.right = middle + kPointsPerInch * inches / 2;
  }
  return boxes;
}

/// Out to the right, along the vertical at `x`, and in to `endX`, with round
/// corners.
static std::string routeElbow(double startX, double startY, double x,
                              double endX, double endY) {
  constexpr double kArrow = 8;
  double up = std::clamp((endY - startY) / 2, -8.0, 8.0),
         side = endX > x ? 1 : -1,
         bend = std::min(8.0, std::abs(endX - x) - kArrow);
  std::string text;
  auto add = [&](double atX, double atY, int times = 1) {
    for (int i = 0; i < times; ++i)
      text += " " + formatFixed(atX, 1) + "," + formatFixed(atY, 1);
  };
  add(endX, endY);
  add(startX, startY, 2);
  add(x - 8, startY, 2);
  add(x, startY, 2);
  add(x, startY + up, 2);
  add(x, endY - up, 2);
  add(x, endY, 2);
  add(x + side * bend, endY, 2);
  add(endX - side * kArrow, endY, 2);
  return "e," + text.substr(1);
}

/// Reopens a graph that has been laid out, so that edges can be added and its
/// nodes stay where they are.
static std::string pinNodes(const std::string &placed) {
  return placed.substr(0, placed.rfind('}')) +
         "  graph [layout=nop2, splines=true, esep=\"+4\", "
         "notranslate=true];\n";
}

std::string drawGraph(const WorkflowGraph &graph, const GraphOptions &options,
                      StringRef format,
                      function_ref<void(const std::string &)> warn) {
  constexpr unsigned kLayoutSeconds = 120, kLinkSeconds = 20;
  // Edges that go upwards or across are routed once the nodes have their
  // places.
  std::string placed =
      runGraphviz(writeColumns(graph, options) + "}\n", "dot", kLayoutSeconds);
  std::vector<Box> boxes =
      readBoxes(runGraphviz(pinNodes(placed) + "}\n", "json", kLayoutSeconds),
                graph.nodes.size());
  std::vector<bool> breaks = breakColumns(graph, options);
  auto route = [&](size_t from, size_t to, bool isLoop) {
    double right = boxes[from].right, left = boxes[to].left;
    for (size_t above = from; isLoop ? above > to : above > 0 && !breaks[above];
         --above)
      right = std::max(right, boxes[above - 1].right);
    for (size_t below = to + 1; below < boxes.size() && !breaks[below]; ++below)
      left = std::min(left, boxes[below].left);
    return isLoop ? routeElbow(boxes[from].right, boxes[from].y - 10,
                               right + 17, boxes[to].right, boxes[to].y + 10)
                  : routeElbow(boxes[from].right, boxes[from].y,
                               (right + left) / 2, boxes[to].left, boxes[to].y);
  };
  placed = pinNodes(placed) +
           writeDetours(graph, options,
                        options.engine == "dot" ? Router(route) : nullptr);
  try {
    if (!graph.links.empty())
      return runGraphviz(placed + writeLinks(graph) + "}\n", format,
                         kLinkSeconds);
  } catch (const Error &error) {
    warn(std::string("the data links are left out. ") + error.what());
  }
  return runGraphviz(placed + "}\n", format, kLayoutSeconds);
}

} // namespace mlir::prof
