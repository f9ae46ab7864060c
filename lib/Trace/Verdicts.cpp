// The verdicts, by XProf's thresholds. A column says what ran at an instant,
// and not what was waited for, so a recording's advice comes from its replay,
// and a prediction brings its own.

#include "prof/Support/Text.h"
#include "prof/Trace/Summary.h"

#include <algorithm>

namespace mlir::prof::trace {
namespace {

struct Topic {
  const char *name;
  Column column;
  /// Whether its words are host, both and device.
  bool isTransfer;
  const char *problem, *remedy;
  /// The topic of the advice that a replay gives on it.
  const char *cause;
};

} // namespace

static constexpr std::array<Topic, 6> kTopics{
    {{"input", Column::Input, true, "waits for input",
      "Load batches ahead, with more workers and prefetching, and copy them "
      "from pinned memory.",
      "input"},
     {"output", Column::Output, true, "copies results to the host",
      "Fetch losses and metrics less often, and keep the rest on the device.",
      "copy"},
     {"kernel_launch", Column::KernelLaunch, false,
      "passes while the host launches kernels",
      "Launch fewer and larger ones: compile the step, capture a CUDA graph or "
      "raise the batch size.",
      "launch"},
     {"device_collectives", Column::DeviceCollectives, false,
      "is communication that no compute hides",
      "Start collectives earlier so that they overlap, send fewer bytes, or "
      "keep groups within a host.",
      "collective"},
     {"all_other", Column::Other, false, "has no event at all",
      "Look for Python code, file access or locks between the ops, and "
      "annotate them.",
      "no_event"},
     {"compile", Column::Compile, false, "goes to compiling",
      "Record after warming up; if it recurs, pad inputs so that their shapes "
      "stay the same.",
      "compile"}}};

const Verdict &Bottlenecks::get(std::string_view topic) const {
  return *std::ranges::find(verdicts, topic, &Verdict::topic);
}

static std::string describeShare(double percent, const std::string &problem) {
  return formatFixed(percent, 1) + "% of the step " + problem + ". ";
}

std::string showAdvice(const Advice &advice) {
  bool isUnknown = std::ranges::any_of(
      std::span(kCauses).subspan(static_cast<size_t>(Cause::Peers)),
      [&](const CauseNames &cause) { return advice.topic == cause.key; });
  return advice.finding + " " + advice.change +
         (isUnknown ? " A replay without that time is "
                    : " In a replay, that saves ") +
         formatFixed(advice.savesMs, advice.savesMs < 1 ? 3 : 1) +
         " ms a step (" + formatFixed(100 * advice.savesMs / advice.stepMs, 1) +
         (isUnknown ? "%) shorter." : "%).");
}

Bottlenecks findBottlenecks(const Summary &summary, std::span<const Run> runs) {
  Bottlenecks found;
  if (summary.isIncomplete) {
    for (const Topic &topic : kTopics)
      found.verdicts.push_back({topic.name, "unknown"});
    found.nextStep =
        "The trace is incomplete: every step has lost records, so no advice "
        "can rest on it. "
        "Record fewer steps, and synchronise before the profiler stops.";
    return found;
  }
  bool isPredicted = runs.size() == 1 && !runs[0].ranks[0].verdict.empty();
  bool isReplayed = runs.size() == 1 && runs[0].graph;
  if (isReplayed)
    found.changes = advise(*runs[0].graph);
  auto getRemedy = [&](const Topic &topic) -> std::string {
    auto own = std::ranges::find_if(found.changes, [&](const Advice &advice) {
      return advice.topic == "copy" ? advice.verdict == topic.name
                                    : advice.topic == topic.cause;
    });
    return isPredicted                  ? topic.remedy
           : own != found.changes.end() ? own->change
           : isReplayed                 ? "A replay finds the cause elsewhere."
                                        : "Only a replay of one run tells why.";
  };
  double otherPercent = summary.getPercent(Column::Other);
  // A loader that leaves no event is the usual cause of empty time.
  bool suspectsInput =
      summary.getPercent(Column::Input) < 5 && otherPercent >= 3;
  for (const Topic &topic : kTopics) {
    double percent = summary.getPercent(topic.column);
    int level = topic.isTransfer ? (percent >= 5) + (percent >= 20)
                                 : (percent >= 3) + (percent >= 15);
    if (topic.column == Column::Other && suspectsInput)
      level = 0;
    found.verdicts.push_back(
        {topic.name,
         (topic.isTransfer ? std::array{"device", "both", "host"}
                           : std::array{"no", "moderate", "high"})[level],
         level > 0 ? describeShare(percent, topic.problem) + getRemedy(topic)
                   : ""});
  }
  Verdict &input = found.verdicts[0];
  if (summary.step.mean <= 0)
    input = {"input", "unknown",
             "No step was found, so nothing is known of the input."};
  else if (suspectsInput)
    input = {
        "input", "both",
        describeShare(otherPercent,
                      "has no op or annotation, so its cause is unknown") +
            "XProf's rule counts it as input, which the trace does not show."};
  else if (input.advice.empty())
    input.advice = "Input keeps up: the step waits for it " +
                   formatFixed(summary.getPercent(Column::Input), 1) +
                   "% of the time.";
  if (isPredicted)
    found.nextStep = runs[0].ranks[0].verdict;
  else if (summary.step.mean <= 0)
    found.nextStep =
        "There is no whole step. Record at least two, after warming up.";
  else if (runs.size() > 1)
    found.nextStep = "These are " + std::to_string(runs.size()) +
                     " runs, and each has its own advice.";
  else if (!isReplayed)
    found.nextStep = "This timeline cannot be replayed, so there is no advice. "
                     "Give the profiler's own trace.";
  else if (found.changes.empty())
    found.nextStep = "No one change is found to save 1% of the step. "
                     "`prof-trace critical-path` shows what it is spent on.";
  else
    found.nextStep = showAdvice(found.changes[0]);
  return found;
}

} // namespace mlir::prof::trace
