// Tries a change for each thing on the critical path, and ranks the changes by
// what a replay with each saves.

#include "../Pattern.h"
#include "../Views/Cells.h"
#include "Changes.h"
#include "prof/Trace/CriticalPath.h"

namespace mlir::prof::trace {
namespace {

class Adviser {
public:
  explicit Adviser(const Graph &graph)
      : graph(graph), path(graph), stepMs(playInOnePass(graph, {graph, {}})),
        isCpu(graph.ranks[0].hardware == "CPU") {}

  std::vector<Advice> run();

private:
  using Rows = std::vector<std::pair<Naming, double>>;

  /// No change saves more than its time on the path.
  bool matters(double timeMs) const { return timeMs >= stepMs / 100; }
  std::string showShare(double timeMs) const {
    return formatPercent(timeMs, path.stepMs) + " of the critical path";
  }
  Rows listNames(std::initializer_list<Cause> causes) const;
  /// Such as "a (3.1 ms), b (2.0 ms)".
  std::string showTop(const Rows &rows) const;
  /// The call that was blocked longest on this cause, or on any.
  std::string findBlockedCall(std::optional<Cause> cause) const;
  /// Whether the host's time under this name could go without other time, and
  /// without kernels that the step needs.
  bool standsAlone(uint32_t name, double timeMs) const;
  /// Returns what it saves.
  double add(Advice advice, double leastShare = 0.01);
  double addWithout(Cause cause, const std::string &finding,
                    const std::string &change);

  void adviseOnHost();
  void adviseOnSyncs();
  void adviseOnCommunication();
  void adviseOnWork();
  void adviseOnUnexplained();

  const Graph &graph;
  CriticalPath path;
  double stepMs;
  bool isCpu;
  std::vector<Advice> all;
};

} // namespace

static constexpr size_t kLongestName = 70;

static std::string showMs(double timeMs) {
  return formatFixed(timeMs, timeMs < 1 ? 3 : 1) + " ms";
}

static WhatIf::Scale makeScale(const std::string &name, double factor) {
  std::string pattern = "^";
  for (char c : name)
    pattern +=
        (std::string_view(R"(\.+*?()|[]{}^$)").find(c) != std::string::npos
             ? "\\"
             : "") +
        std::string(1, c);
  return {pattern + "$", factor};
}

Adviser::Rows Adviser::listNames(std::initializer_list<Cause> causes) const {
  return path.sum([&](Naming own) -> std::optional<Naming> {
    if (std::ranges::count(causes, own.cause) == 0)
      return std::nullopt;
    // A launch's latency is named after its kernel.
    if (own.cause == Cause::Launch && own.op != 0)
      own.name = own.op;
    return Naming{*causes.begin(), own.name};
  });
}

std::string Adviser::showTop(const Rows &rows) const {
  std::string text;
  for (auto [naming, timeMs] :
       std::span(rows).first(std::min<size_t>(rows.size(), 3)))
    if (text.empty() || matters(timeMs))
      text += (text.empty() ? "" : ", ") +
              shorten(showName(graph, naming), kLongestName) + " (" +
              showMs(timeMs) + ")";
  return text;
}

std::string Adviser::findBlockedCall(std::optional<Cause> cause) const {
  std::map<uint32_t, double> times;
  for (const Graph::Wait &wait : graph.waits)
    if (!cause)
      times[wait.label] += static_cast<double>(wait.end - wait.start);
    else if (matters(toMs(wait.end - wait.start)))
      walkBack(graph, wait.node, wait.start, wait.end,
               [&](uint32_t label, double start, double end) {
                 if (graph.labels[label].cause == cause)
                   times[wait.label] += end - start;
               });
  if (times.empty())
    return "";
  return showCall(graph, path.namings,
                  std::ranges::max_element(times, {}, [](auto entry) {
                    return entry.second;
                  })->first);
}

bool Adviser::standsAlone(uint32_t name, double timeMs) const {
  std::vector<bool> isInside;
  double insideMs = 0;
  for (const Label &label : graph.labels) {
    bool own = label.name == name || label.source == name ||
               (label.parent != Label::kNone && isInside[label.parent]);
    if (own && !isCpu && label.role == Label::Role::Work)
      return false;
    insideMs += own ? path.byLabel[isInside.size()] : 0;
    isInside.push_back(own);
  }
  return name != 0 && insideMs <= 1.5 * timeMs;
}

double Adviser::add(Advice advice, double leastShare) {
  advice.stepMs = stepMs;
  double savesMs = advice.savesMs =
      stepMs - playInOnePass(graph, {graph, advice.whatIf});
  if (savesMs >= leastShare * stepMs)
    all.push_back(std::move(advice));
  return savesMs;
}

double Adviser::addWithout(Cause cause, const std::string &finding,
                           const std::string &change) {
  std::string key = getNames(cause).key;
  return add({key,
              showShare(path.get(cause)) + " " + finding + ".",
              change,
              {.without = {key}}});
}

void Adviser::adviseOnHost() {
  double bestMs = 0;
  if (matters(path.get(Cause::Input)))
    bestMs =
        addWithout(Cause::Input,
                   "waits for input, in " + showTop(listNames({Cause::Input})),
                   "Load batches ahead, with more workers and prefetching.");
  if (matters(path.get(Cause::Compile)))
    addWithout(
        Cause::Compile, "goes to compiling",
        "Record after warming up; if it recurs, pad inputs so that their "
        "shapes stay the same.");
  if (matters(path.get(Cause::Launch)))
    bestMs = std::max(
        bestMs,
        addWithout(Cause::Launch,
                   "goes to launching kernels, led by " +
                       showTop(listNames({Cause::Launch})),
                   "Launch fewer and larger ones: compile the step, capture "
                   "a CUDA graph or raise the batch size."));
  Rows rows = listNames({Cause::Host});
  for (auto [naming, timeMs] : rows) {
    if (timeMs < stepMs / 20)
      break;
    if (!standsAlone(naming.name, timeMs))
      continue;
    bestMs = std::max(
        bestMs,
        add({"host",
             showShare(timeMs) + " is the host's time in " +
                 showTop({{naming, timeMs}}) + ".",
             "Do that less often, or outside the step.",
             {.hostScales = {makeScale(graph.texts[naming.name], 0)}}}));
  }
  double hostMs = path.get(Cause::Host) + path.get(Cause::Launch);
  size_t count = all.size();
  if (matters(hostMs) &&
      add({"host",
           showShare(hostMs) +
               (isCpu
                    ? " is code between the ops"
                    : " is host code and launches that the device waits for") +
               ", led by " + showTop(listNames({Cause::Host, Cause::Launch})) +
               ".",
           !isKineto(graph.ranks[0].producer)
               ? "Call fewer and larger compiled functions, with arguments "
                 "that are on the device already."
           : isCpu
               ? "Compile the step."
               : "Compile the step or capture a CUDA graph, so that the host "
                 "runs ahead.",
           {.without = {"host"}}}) < 1.5 * bestMs)
    // A smaller change saves most of that.
    all.resize(count);
}

void Adviser::adviseOnSyncs() {
  if (graph.waits.empty() || !matters(path.stepMs - path.get(Cause::Kernel) -
                                      path.get(Cause::KernelGap)))
    return;
  add({"syncs",
       "The device runs dry after each synchronisation, of which the longest "
       "is " +
           findBlockedCall(std::nullopt) + ".",
       "Read results later or less often, so that the next work is queued "
       "meanwhile.",
       {.without = {"syncs"}}});
}

void Adviser::adviseOnCommunication() {
  if (std::optional<LateRank> late = LateRank::find(graph)) {
    std::vector<double> factors(graph.labels.size(), 1);
    const Naming &slowest = path.namings[late->catchUp(graph, factors)];
    std::string name =
        "rank " + std::to_string(graph.ranks[late->rank].rank.value_or(0));
    bool lacksRanks =
        std::ssize(graph.ranks) < graph.ranks[0].worldSize.value_or(0);
    // Ranks always differ a little.
    add({"stragglers",
         (lacksRanks ? "Of the ranks that have a trace, the latest is "
                     : "The others wait for ") +
             name + ", which loses most in " +
             shorten(showName(graph, slowest), kLongestName) + ".",
         "Make it as fast as they are; `prof-trace diff` compares its trace "
         "with another's.",
         {.without = {"stragglers"}}},
        /*leastShare=*/0.03);
  }
  if (matters(path.get(Cause::Collective)))
    addWithout(Cause::Collective,
               std::ranges::all_of(graph.meetings, &Graph::Meeting::isWhole)
                   ? "is communication"
                   : "is communication, or a steady wait "
                     "in it for ranks with no trace here",
               "Start collectives earlier so that they overlap, send fewer "
               "bytes, or keep groups within a host; `prof-trace collectives` "
               "lists them.");
  if (matters(path.get(Cause::Peers)))
    addWithout(Cause::Peers,
               "is collectives that wait for ranks with no trace here",
               "Give every rank's trace, to see which is late and why.");
}

void Adviser::adviseOnWork() {
  Rows copies = listNames({Cause::Copy});
  if (!copies.empty() && matters(copies[0].second)) {
    const std::string &name = graph.texts[copies[0].first.name];
    static const Pattern kToDevice("(?i)H(to|2)D"), kToHost("(?i)D(to|2)H");
    bool isIn = kToDevice.matchesPart(name), isOut = kToHost.matchesPart(name);
    add({"copy",
         showShare(copies[0].second) + " is " + shorten(name, kLongestName) +
             ".",
         isIn ? "Copy ahead, from pinned memory and on another stream, or keep "
                "the data on the device."
         : isOut ? "Fetch less, or into pinned memory on another stream."
                 : "Donate buffers, and update them in place.",
         {.kernelScales = {makeScale(name, 0)}},
         0,
         0,
         isIn    ? "input"
         : isOut ? "output"
                 : ""});
  }
  // One op's kernels differ by shape, and are one thing to change. A stall can
  // go entirely and a kernel cannot, so a modest gain is set against the
  // stalls.
  Rows ops = path.sum([](Naming own) -> std::optional<Naming> {
    if (own.cause != Cause::Kernel)
      return std::nullopt;
    return Naming{own.cause, own.op != 0 ? own.op : own.name};
  });
  for (auto [naming, timeMs] :
       std::span(ops).first(std::min<size_t>(ops.size(), 3)))
    if (matters(timeMs / 2) && naming.name != 0)
      add({"kernel",
           showShare(timeMs) + " is spent computing " +
               shorten(graph.texts[naming.name], kLongestName) + ".",
           "Take a tenth off that, with a narrower type, other shapes or a "
           "fused kernel.",
           {.kernelScales = {makeScale(graph.texts[naming.name], 0.9)}}},
          /*leastShare=*/0.002);
}

void Adviser::adviseOnUnexplained() {
  auto showBlocked = [&](Cause cause) {
    std::string call = findBlockedCall(cause);
    return call.empty() ? call : ", while " + call + " blocks";
  };
  if (matters(path.get(Cause::Queued)))
    addWithout(Cause::Queued,
               "passes with work queued that does not start" +
                   showBlocked(Cause::Queued) +
                   ". The trace does not show what the device does meanwhile",
               isCpu ? "Look for more busy threads than cores."
                     : "Look for kernels that the profiler missed, as it can "
                       "in CUDA graphs, "
                       "or for another process on the device; Nsight Systems "
                       "shows both.");
  if (matters(path.get(Cause::EarlierWork)))
    addWithout(
        Cause::EarlierWork,
        "passes before the device starts the first work queued for it" +
            showBlocked(Cause::EarlierWork) +
            ". The trace does not show why; most likely the device was "
            "still busy with work from before the recording",
        "Synchronise before the profiler starts, or record several steps.");
  if (matters(path.get(Cause::Blocked)))
    addWithout(Cause::Blocked,
               "waits for something that is not in the trace, in " +
                   showTop(listNames({Cause::Blocked})),
               "Look at what the other threads and processes do meanwhile.");
  if (matters(path.get(Cause::NoEvent)))
    addWithout(Cause::NoEvent, "has no event at all, so its cause is unknown",
               "Record Python's stacks, or annotate the code between the ops, "
               "and record again.");
}

std::vector<Advice> Adviser::run() {
  // Events that contradict each other do not replay to their own step.
  if (stepMs <= 0 || std::abs(stepMs - path.stepMs) > path.stepMs / 50)
    return {};
  adviseOnCommunication();
  adviseOnSyncs();
  adviseOnHost();
  adviseOnWork();
  adviseOnUnexplained();
  std::ranges::stable_sort(all, std::greater(), [](const Advice &advice) {
    return roundMs(advice.savesMs);
  });
  return std::move(all);
}

std::vector<Advice> advise(const Graph &graph) { return Adviser(graph).run(); }

} // namespace mlir::prof::trace
