#include "prof/Trace/Places.h"

#include "Read/Names.h"

#include <algorithm>
#include <charconv>
#include <span>

namespace mlir::prof::trace {

void Place::addPath(std::string_view text, bool hasDepths) {
  int depth = 0, open = 0;
  for (size_t start = 0, i = 0; i <= text.size(); ++i) {
    if (i < text.size() && (text[i] != '/' || open > 0)) {
      open += (text[i] == '(') - (text[i] == ')');
      continue;
    }
    if (i > start)
      scopes.push_back({std::string(text.substr(start, i - start)),
                        hasDepths ? depth++ : -1});
    start = i + 1;
  }
  // JAX ends a path with the primitive's name.
  if (types.empty() && text.find('/') != std::string::npos && !scopes.empty())
    types.push_back(scopes.back().name.substr(0, scopes.back().name.find('[')));
}

PlaceFinder::PlaceFinder(const Timeline &timeline)
    : timeline(timeline), runsAutograd(timeline.lanes.size()),
      chains(timeline.events.size()) {
  const std::vector<Event> &events = timeline.events;
  int64_t bestScore = 0;
  for (uint32_t first = 0, end = 0; first < events.size(); first = end) {
    int64_t score = 0;
    for (; end < events.size() && events[end].lane == events[first].lane;
         ++end) {
      score += events[end].activity == Activity::Marker       ? int64_t{1} << 32
               : events[end].activity == Activity::Annotation ? 1
                                                              : 0;
      if (timeline.parents[end] == Event::kNoLink &&
          timeline.getOp(events[end]).name.find("autograd::") !=
              std::string::npos)
        runsAutograd[events[end].lane] = true;
    }
    if (events[first].activity == Activity::Scope ||
        events[first].activity == Activity::FrameworkOp)
      scopeLanes[timeline.getDevice(events[first])].push_back({first, end});
    if (score > bestScore && !runsAutograd[events[first].lane]) {
      bestScore = score;
      mainLane = {first, end};
    }
  }
}

uint32_t PlaceFinder::findHolder(LaneRange lane, Nanoseconds start,
                                 Nanoseconds end) const {
  constexpr Nanoseconds kSlack = 100;
  auto events =
      std::span(timeline.events).subspan(lane.first, lane.end - lane.first);
  auto next = std::ranges::upper_bound(
      events, start + std::min(kSlack, (end - start + 1) / 2), {},
      &Event::start);
  uint32_t holder =
      next == events.begin()
          ? Event::kNoLink
          : lane.first + static_cast<uint32_t>(next - events.begin()) - 1;
  while (holder != Event::kNoLink && timeline.events[holder].end + kSlack < end)
    holder = timeline.parents[holder];
  return holder;
}

uint32_t PlaceFinder::getChain(uint32_t position) {
  std::vector<uint32_t> pending;
  for (; position != Event::kNoLink && chains[position] == 0;
       position = timeline.parents[position])
    pending.push_back(position);
  uint32_t chain = position == Event::kNoLink ? 0 : chains[position];
  for (auto inner = pending.rbegin(); inner != pending.rend(); ++inner) {
    const Event &event = timeline.events[*inner];
    // Each step's marker has a name of its own.
    uint32_t op =
        event.activity == Activity::Marker ? Event::kNoLink : event.op;
    chain = chains[*inner] =
        chainNumbers
            .try_emplace(uint64_t{chain} << 32 | op, chainNumbers.size() + 1)
            .first->second;
  }
  return chain;
}

void PlaceFinder::addChain(Place &place, uint32_t position,
                           bool annotationsOnly) const {
  // No program nests deeper, and a file that does must not cost its square.
  constexpr size_t kMostScopes = 256;
  std::vector<const Event *> chain;
  for (; position != Event::kNoLink && chain.size() < kMostScopes;
       position = timeline.parents[position])
    chain.push_back(&timeline.events[position]);
  bool isPyTorch = isKineto(timeline.origin.producer);
  int depth = 0;
  for (auto event = chain.rbegin(); event != chain.rend(); ++event) {
    const Op &op = timeline.getOp(**event);
    Activity activity = (*event)->activity;
    bool isNamed = activity == Activity::Annotation ||
                   activity == Activity::InputWait ||
                   activity == Activity::Label;
    bool isOp = isPyTorch && !annotationsOnly && activity == Activity::Host;
    if (activity == Activity::FrameworkOp) {
      place.types.push_back(op.type.empty() ? op.name : op.type);
      if (place.path.empty())
        place.path = op.path;
    } else if ((isNamed && !op.name.starts_with('$')) || isOp ||
               activity == Activity::Scope) {
      Place::Scope &scope =
          place.scopes.emplace_back(op.name, depth++, isNamed);
      std::from_chars(op.level.data(), op.level.data() + op.level.size(),
                      scope.depth);
      if (isOp)
        place.types.push_back(op.name);
    }
  }
}

Place PlaceFinder::makePlace(const Event &event,
                             const std::vector<uint32_t> &holders) const {
  const Op &op = timeline.getOp(event);
  Activity activity = event.activity;
  bool isCopy =
      activity == Activity::ToHost || activity == Activity::ToDevice ||
      activity == Activity::OnDevice || activity == Activity::InputWait;
  Place place{
      .name = op.name,
      .hloCategory = op.hloCategory,
      .kind = activity == Activity::Collective ||
                      op.name.starts_with("gloo:") ||
                      (activity == Activity::HostKernel && isHostCollective(op))
                  ? "collective"
              : isCopy ? "copy"
                       : "compute",
      .path = op.path};
  if (!op.type.empty())
    place.types.push_back(op.type);
  addChain(place, holders[0], /*annotationsOnly=*/true);
  addChain(place, holders[1], /*annotationsOnly=*/false);
  size_t launchScopes = place.scopes.size();
  for (uint32_t holder : std::span(holders).subspan(2))
    addChain(place, holder, /*annotationsOnly=*/false);
  // Where a lane gives depths, they are the ones that count.
  place.addPath(place.path, /*hasDepths=*/place.scopes.size() == launchScopes);
  if (place.path.empty() && !place.types.empty())
    place.path = place.types.back();
  if (const HloInstruction *instruction = timeline.findInstruction(op);
      instruction && place.path.empty())
    place.addPath(instruction->nearPath, /*hasDepths=*/true);
  return place;
}

uint32_t PlaceFinder::find(uint32_t position) {
  const Event &event = timeline.events[position];
  uint32_t launch = event.link != Event::kNoLink    ? event.link
                    : timeline.getDevice(event) < 0 ? position
                                                    : Event::kNoLink;
  std::vector<uint32_t> holders{Event::kNoLink, launch};
  if (launch != Event::kNoLink && mainLane &&
      runsAutograd[timeline.events[launch].lane])
    holders[0] = findHolder(*mainLane, timeline.events[launch].start,
                            timeline.events[launch].start);
  // A GPU's streams overlap, so there a path is surer than a lane.
  if (auto lanes = scopeLanes.find(timeline.getDevice(event));
      lanes != scopeLanes.end() &&
      (timeline.origin.hardware == "TPU" ||
       timeline.getOp(event).path.find('/') == std::string::npos))
    for (LaneRange lane : lanes->second)
      holders.push_back(findHolder(lane, event.start, event.end));

  std::vector<uint32_t> key{event.op, static_cast<uint32_t>(event.activity)};
  for (uint32_t holder : holders)
    key.push_back(getChain(holder));
  auto [entry, isNew] = placeNumbers.try_emplace(std::move(key), places.size());
  if (isNew)
    places.push_back(makePlace(event, holders));
  return entry->second;
}

} // namespace mlir::prof::trace
