#include "prof/Trace/Timeline.h"

#include <algorithm>
#include <array>

namespace mlir::prof::trace {

const char *getName(Producer producer) {
  return std::array{"pytorch",     "jax",    "tensorflow",
                    "tensorflow1", "nsight", "prof"}[static_cast<size_t>(
      producer)];
}

StepChoice::StepChoice(const std::vector<Step> &steps)
    : areAllFlagged(
          !steps.empty() &&
          std::ranges::none_of(
              steps, [](const Step &step) { return step.flag.empty(); })),
      areAllIncomplete(std::ranges::all_of(steps, &Step::isIncomplete)) {}

const HloModule *Timeline::findModule(const Op &op) const {
  auto module = hloModules.find(op.hloModule + "(" + op.programId + ")");
  if (module == hloModules.end() && op.programId.empty()) {
    // With no program id, the module's name has to be unique.
    std::string prefix = op.hloModule + "(";
    auto fits = [&](auto entry) {
      return entry != hloModules.end() && entry->first.starts_with(prefix);
    };
    if (auto first = hloModules.lower_bound(prefix);
        fits(first) && !fits(std::next(first)))
      module = first;
  }
  return module == hloModules.end() ? nullptr : &module->second;
}

const HloInstruction *Timeline::findInstruction(const Op &op) const {
  const HloModule *module = op.hloOp.empty() ? nullptr : findModule(op);
  if (!module)
    return nullptr;
  auto found = module->instructions.find(op.hloOp);
  return found == module->instructions.end() ? nullptr : &found->second;
}

std::unordered_map<uint32_t, double> shareHostTime(const Timeline &timeline) {
  std::vector<std::tuple<Nanoseconds, bool, uint32_t>> edges;
  for (uint32_t i = 0; i < timeline.events.size(); ++i)
    if (const Event &event = timeline.events[i];
        event.isWork && timeline.getDevice(event) < 0) {
      edges.emplace_back(event.start, false, i);
      edges.emplace_back(event.end, true, i);
    }
  std::ranges::sort(edges);
  std::unordered_map<uint32_t, double> shares;
  double clock = 0;
  Nanoseconds previous = 0;
  int running = 0;
  for (auto [time, isEnd, position] : edges) {
    clock += running > 0 ? static_cast<double>(time - previous) / running : 0;
    shares[position] += isEnd ? clock : -clock;
    running += isEnd ? -1 : 1;
    previous = time;
  }
  return shares;
}

} // namespace mlir::prof::trace
