#include "Dot.h"

#include "prof/Support/Text.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace mlir::prof {

using llvm::formatv;
using Node = WorkflowGraph::Node;

static constexpr std::array kGroupColours{"#9ecae1", "#a1d99b", "#fdd49e",
                                          "#d4b9da", "#fcbba1", "#d9d9d9"};
static constexpr std::array kDeepColours{0x2b8cd6U, 0x31a354U, 0xfd9a1fU,
                                         0xa163b5U, 0xf4552dU, 0x8c8c8cU};
static constexpr std::array kHeatColours{"#fffbe6", "#fee9a8", "#fdc877",
                                         "#fb9f5a", "#f2704f"};
static constexpr const char *kCritical = "#b2182b", *kInk = "#44505c";

/// Text for an HTML-like label or a quoted string, both of which Graphviz
/// searches for entities and backslashes. A long one loses its middle.
static std::string escape(StringRef text, size_t longest = 200) {
  std::string whole = text.size() <= longest
                          ? text.str()
                          : (text.take_front(longest / 3) + "..." +
                             text.take_back(longest * 2 / 3))
                                .str();
  if (!llvm::json::isUTF8(whole))
    whole = llvm::json::fixUTF8(whole);
  std::string escaped;
  for (StringRef rest = whole; !rest.empty(); rest = rest.drop_front()) {
    auto c = static_cast<unsigned char>(rest[0]);
    // XML has no way to write these two.
    bool isBanned =
        rest.starts_with("\xef\xbf\xbe") || rest.starts_with("\xef\xbf\xbf");
    rest = rest.drop_front(isBanned ? 2 : 0);
    escaped += c < ' ' || c == 0x7f || isBanned ? " "
               : c == '\\'                      ? "\\\\"
               : c == '&'                       ? "&amp;"
               : c == '<'                       ? "&lt;"
               : c == '>'                       ? "&gt;"
               : c == '"'                       ? "&quot;"
               : c == ']'                       ? "&#93;"
                                                : std::string(1, rest[0]);
  }
  return escaped.find_first_not_of(' ') == std::string::npos ? "?" : escaped;
}

static std::string formatTime(double timeUs) {
  return timeUs >= 1e6   ? formatFixed(timeUs / 1e6, 2) + " s"
         : timeUs >= 1e3 ? formatFixed(timeUs / 1e3, 2) + " ms"
                         : formatFixed(timeUs, timeUs < 100 ? 2 : 0) + " µs";
}

static bool isCritical(const Node &node) {
  return node.criticalUs > node.timeUs / 2 && node.share >= 0.01;
}
static bool isEstimated(const Node &node) {
  return node.estimatedUs > node.timeUs / 2;
}

static std::string describeCost(const Node &node, const WorkflowGraph &graph) {
  if (node.unknownOps > 0 && node.timeUs == 0)
    return graph.hasCosts ? "unknown" : "not measured";
  if (!node.note.empty() || graph.totalUs == 0)
    return node.note.empty() ? "free" : node.note;
  return formatv("{0}{1} · {2}%",
                 node.unknownOps > 0 ? "≥ "
                 : isEstimated(node) ? "≈ "
                                     : "",
                 formatTime(node.timeUs),
                 formatFixed(100 * node.timeUs / graph.totalUs, 1));
}

/// The group's colour, from nearly white for no time to deep for a third of it.
static std::string shade(const Node &node, bool hasCosts) {
  auto group = static_cast<size_t>(node.group);
  if (!hasCosts)
    return kGroupColours[group];
  double depth = 0.05 + 0.7 * std::sqrt(std::min(3 * node.share, 1.0));
  std::string colour = "#";
  for (unsigned shift : {16, 8, 0})
    colour +=
        formatv("{0:x-2}",
                std::lround(255 - depth * (255 - (kDeepColours[group] >> shift &
                                                  255))));
  return colour;
}

static void writeNode(raw_ostream &os, const WorkflowGraph &graph,
                      size_t number, const GraphOptions &options,
                      double mostUs) {
  const Node &node = graph.nodes[number];
  bool isUnknown = node.unknownOps > 0 && graph.hasCosts;
  auto heat = static_cast<size_t>(
      mostUs > 0 ? node.timeUs / mostUs * (kHeatColours.size() - 0.01) : 0);
  std::string beneath =
      escape(node.position.empty() ? "no location" : node.position, 30);
  if (node.ops > 1)
    beneath += " · " + std::to_string(node.ops) + " ops";
  // What has next to no time steps back, and what has much is large.
  bool isFaint = graph.hasCosts && !isUnknown && node.share < 0.01;
  double emphasis = std::sqrt(node.share);
  os << formatv(
      R"(  n{0} [label=<<table border="0" cellspacing="0" cellpadding="1"><tr><td><font point-size="{9}"><b>{1}{2}</b></font></td></tr>)"
      R"(<tr><td><font point-size="9">{3}</font></td></tr><tr><td><font point-size="{10}">{4}</font></td></tr></table>>, )"
      R"(fillcolor="{5}", fontcolor="{6}", tooltip="{7}: {8} us", time_us="{8}", height={11})",
      number, escape(node.name, 34),
      node.repeats > 1 ? " × " + std::to_string(node.repeats) : "", beneath,
      describeCost(node, graph),
      isUnknown && node.timeUs == 0 ? "white"
      : options.showsHeat           ? kHeatColours[heat]
                                    : shade(node, graph.hasCosts),
      isFaint ? "#77828d" : "black", escape(node.name),
      formatFixed(node.timeUs, 6), std::lround(10 + 7 * emphasis),
      std::lround(10 + 14 * emphasis), formatFixed(getHeight(node) / 72, 2));
  if (isUnknown || isEstimated(node))
    os << ", style=\"rounded,filled," << (isUnknown ? "dotted" : "dashed")
       << "\"";
  if (isCritical(node))
    os << ", color=\"" << kCritical
       << "\", penwidth=" << formatFixed(0.6 + 4 * emphasis, 1);
  else if (isFaint)
    os << ", color=\"#b8c0c8\"";
  os << "];\n";
}

static std::string writeLegend(const WorkflowGraph &graph,
                               const GraphOptions &options, double mostUs) {
  std::string cells;
  auto addSwatch = [&](StringRef colour, const Twine &text) {
    cells += formatv(R"(<td bgcolor="{0}">{1}</td>)", colour, text.str());
  };
  for (auto [step, colour] : llvm::enumerate(kHeatColours))
    if (options.showsHeat)
      addSwatch(colour,
                "to " + formatTime(mostUs * static_cast<double>(step + 1) /
                                   kHeatColours.size()));
  for (auto [group, colour] : llvm::enumerate(kGroupColours))
    if (auto own = static_cast<OpGroup>(group);
        !options.showsHeat &&
        (llvm::any_of(graph.nodes,
                      [&](const Node &node) { return node.group == own; }) ||
         (own == OpGroup::Control &&
          llvm::any_of(graph.frames,
                       [](auto &frame) { return frame.isLoop; }))))
      addSwatch(colour, getName(own));
  if (llvm::any_of(graph.nodes, isCritical))
    cells +=
        formatv(R"(<td border="2" color="{0}">critical path</td>)", kCritical);
  if (llvm::any_of(graph.nodes, isEstimated))
    cells += R"(<td border="1" style="dashed">≈ estimated</td>)";
  bool hasGaps =
      graph.hasCosts && llvm::any_of(graph.nodes, [](const Node &node) {
        return node.unknownOps > 0;
      });
  if (hasGaps)
    cells += R"(<td border="1" style="dotted">≥ has unknown ops</td>)";
  return formatv(
      R"(<table border="0"><tr><td><font point-size="16"><b>{0}</b>{1}</font></td></tr><tr><td>)"
      R"(<table border="0" cellspacing="6" cellpadding="4"><tr>{2}</tr></table></td></tr></table>)",
      escape(graph.title),
      graph.hasCosts ? (hasGaps ? ": at least " : ": ") +
                           formatTime(graph.totalUs) + " of ops a step"
                     : "",
      cells.empty() ? "<td>no ops</td>" : cells);
}

std::string writeLinks(const WorkflowGraph &graph) {
  std::string text;
  for (const WorkflowGraph::Link &link : graph.links)
    text += formatv(
        R"(  n{0} -> n{1} [xlabel="{2}", constraint=false, weight=0, color="grey60", fontcolor="grey45", )"
        R"(fontsize=8, penwidth=0.7, arrowsize=0.5, {3}];)"
        "\n",
        link.from, link.to,
        (link.sharesParameter ? "shared " : "") + escape(link.label),
        link.sharesParameter ? "style=dashed, dir=none" : "style=solid");
  return text;
}

/// The edge into a node from the one that runs before it.
static std::string writeOrder(const WorkflowGraph &graph, size_t number,
                              StringRef layout) {
  bool standsOut =
      isCritical(graph.nodes[number - 1]) && isCritical(graph.nodes[number]);
  return formatv("  n{0} -> n{1} [style=bold, color=\"{2}\", {3}];\n",
                 number - 1, number, standsOut ? kCritical : kInk, layout);
}

std::string writeColumns(const WorkflowGraph &graph,
                         const GraphOptions &options) {
  double mostUs = 0;
  for (const Node &node : graph.nodes)
    mostUs = std::max(mostUs, node.timeUs);
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "digraph workflow {\n"
     << formatv(
            R"(  graph [bgcolor="{0}", layout="{1}", fontname="Arial", fontsize=11, labelloc=t, pad=0.2, )"
            R"(nodesep=0.4, ranksep=0.24, newrank=true, outputorder=nodesfirst, total_us="{2}", label=<{3}>];)"
            "\n",
            options.background, options.engine, formatFixed(graph.totalUs, 6),
            writeLegend(graph, options, mostUs))
     << formatv(
            R"(  node [shape=box, style="rounded,filled", fontname="Arial", fontsize=11, color="{0}", )"
            R"(width=2.1, margin="0.1,0.03"];)"
            "\n"
            R"(  edge [color="{0}", fontname="Arial", fontsize=10, arrowsize=0.7];)"
            "\n",
            kInk);
  std::vector<bool> breaks = breakColumns(graph, options);
  std::vector<const WorkflowGraph::Frame *> open;
  size_t clusters = 0;
  auto startFrame = [&](const WorkflowGraph::Frame &frame, StringRef prefix) {
    os << formatv(
        R"(  subgraph cluster{0} {{ label=<{1}{2}>; labeljust=l; style="rounded,filled"; color="#b8c0c8"; fillcolor="{3}"; margin={4};)"
        "\n",
        clusters++, prefix, escape(frame.label, 40),
        frame.isLoop ? "#e8e8e8" : "#f5f7f9", frame.isLoop ? 20 : 6);
  };
  auto frame = graph.frames.begin();
  for (size_t number = 0; number < graph.nodes.size(); ++number) {
    // A cluster cannot span columns, so each column has its own.
    if (breaks[number]) {
      for (size_t i = 0; i < open.size(); ++i)
        os << "  }\n";
      for (const WorkflowGraph::Frame *own : open)
        startFrame(*own, "… ");
    }
    for (; frame != graph.frames.end() && frame->first == number; ++frame)
      startFrame(*open.emplace_back(&*frame), "");
    writeNode(os, graph, number, options, mostUs);
    for (; !open.empty() && open.back()->last == number; open.pop_back())
      os << "  }\n";
  }
  for (size_t number = 1, top = 0; number < graph.nodes.size(); ++number)
    if (breaks[number])
      os << formatv("  {{ rank=same; n{0} -> n{1} [style=invis, minlen=2]; }\n",
                    std::exchange(top, number), number);
    else
      os << writeOrder(graph, number, "weight=100");
  return text;
}

std::string writeDetours(const WorkflowGraph &graph,
                         const GraphOptions &options, Router route) {
  auto getLayout = [&](size_t from, size_t to, bool isLoop) {
    return std::string("constraint=false, tailport=e, headport=") +
           (isLoop ? "e" : "w") +
           (route ? ", pos=\"" + route(from, to, isLoop) + "\"" : "");
  };
  std::string text;
  std::vector<bool> breaks = breakColumns(graph, options);
  for (size_t number = 0; number < breaks.size(); ++number)
    if (breaks[number])
      text += writeOrder(graph, number,
                         getLayout(number - 1, number, /*isLoop=*/false));
  for (const WorkflowGraph::Frame &loop : graph.frames)
    // In a picture, an arrow back to an earlier column would cross the boxes.
    if (loop.isLoop &&
        (!route || llvm::none_of(llvm::seq_inclusive(loop.first, loop.last),
                                 [&](size_t number) {
                                   return number > loop.first && breaks[number];
                                 })))
      text += formatv("  n{0} -> n{1} [style=bold, {2}, tooltip=\"{3}\"];\n",
                      loop.last, loop.first,
                      getLayout(loop.last, loop.first, /*isLoop=*/true),
                      escape(loop.label));
  return text;
}

std::string writeDot(const WorkflowGraph &graph, const GraphOptions &options) {
  return writeColumns(graph, options) + writeDetours(graph, options, nullptr) +
         writeLinks(graph) + "}\n";
}

} // namespace mlir::prof
