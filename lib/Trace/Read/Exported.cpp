#include "../Pattern.h"
#include "Formats.h"

#include <algorithm>

namespace mlir::prof::trace {

bool readExported(Timeline &timeline) {
  auto isExported = [](const Op &op) {
    return op.category.starts_with(kExportedPrefix);
  };
  if (timeline.ops.empty() || !std::ranges::all_of(timeline.ops, isExported))
    return false;
  static const Pattern kNumber(R"(^/device:\w+:(\d{1,6})$)"),
      kHardware(R"(^/device:(\w+):)");
  for (Lane &lane : timeline.lanes)
    if (std::string number = kNumber.find(lane.process); !number.empty()) {
      lane.device = std::stoi(number);
      timeline.origin.hardware = kHardware.find(lane.process);
    }
  for (Event &event : timeline.events) {
    const Op &op = timeline.getOp(event);
    std::string_view kind =
        std::string_view(op.category)
            .substr(std::string_view(kExportedPrefix).size());
    event.isWork = kind.ends_with(",work");
    event.activity = static_cast<Activity>(
        std::find(kActivityNames.begin(), kActivityNames.end() - 1,
                  kind.substr(0, kind.find(','))) -
        kActivityNames.begin());
    event.link = Event::kNoLink;
    // Work carries its scopes in its path.
    if (event.activity == Activity::Scope ||
        event.activity == Activity::FrameworkOp)
      event.activity = Activity::Label;
    if (kind == "warning")
      timeline.warnings.push_back(op.name);
    if (kind == "verdict")
      timeline.verdict = op.name;
    // The steps come first, so a cut file has lost the work of any of them.
    if (kind == "step" && !timeline.isCut) {
      timeline.steps.push_back({op.name, event.start, event.end, op.hloOp});
      timeline.stepBasis = op.hloModule;
    }
  }
  std::erase_if(timeline.events, [](const Event &event) {
    return event.activity == Activity::Ignored;
  });
  for (Event &event : timeline.events)
    if (event.step >= std::ssize(timeline.steps))
      event.step = Event::kExcluded;
  std::ranges::stable_sort(timeline.events, {}, [](const Event &event) {
    return std::pair(+event.lane, event.start);
  });
  timeline.parents.assign(timeline.events.size(), Event::kNoLink);
  return true;
}

} // namespace mlir::prof::trace
