#include "TraceMatcher.h"

#include "prof/Dialect/IR/Shapes.h"

#include "llvm/ADT/StringSet.h"

namespace mlir::prof {

using trace::Event;
using trace::Nanoseconds;

TraceMatcher::TraceMatcher(const CostUpdate &update) : update(update) {
  const CallSiteTree &sites = update.program.sites;
  for (CallSiteId id = 0; id < sites.size(); ++id)
    if (sites[id].kind == CallSite::Kind::Leaf && update.program.facts[id].live)
      if (std::string scope = getScope(sites, id); !scope.empty())
        sitesByScope[scope].push_back(id);
}

/// A framework puts these around an op, under that op's name.
static bool onlyPreparesOperands(Operation *op) {
  static const llvm::StringSet<> kNames{"constant",
                                        "broadcast_in_dim",
                                        "broadcast",
                                        "reshape",
                                        "transpose",
                                        "convert",
                                        "empty",
                                        "expand_shape",
                                        "collapse_shape",
                                        "fill",
                                        "const",
                                        "const_shape",
                                        "sharding_constraint"};
  return kNames.contains(op->getName().stripDialect());
}

void TraceMatcher::narrow(SmallVector<CallSiteId> &candidates,
                          const trace::HloInstruction *instruction,
                          const trace::Place &place) const {
  auto keep = [&](auto fits) {
    auto kept = llvm::filter_to_vector(candidates, [&](CallSiteId id) {
      return fits(update.program.sites[id].op);
    });
    if (!kept.empty())
      candidates = kept;
  };
  if (instruction && !instruction->position.empty())
    keep([&](Operation *op) {
      return StringRef(getSourcePosition(op->getLoc()) + ":")
          .starts_with(instruction->position + ":");
    });
  // XLA folds a transpose into the matmul before it, and keeps the wrong name.
  for (CallSiteId &id : candidates)
    if (ArrayRef<CallSiteId> producers = update.program.facts[id].producers;
        instruction && instruction->multiplies && producers.size() == 1 &&
        update.program.sites[id].op->getName().stripDialect() == "transpose" &&
        update.program.sites[producers[0]].op->getName().stripDialect() ==
            "dot_general")
      id = producers[0];
  keep([](Operation *op) { return !onlyPreparesOperands(op); });
  keep([&](Operation *op) {
    return isCollective(op) == (place.kind == "collective");
  });
  keep([&](Operation *op) {
    return op->getName().stripDialect() ==
           StringRef(place.path).rsplit('/').second;
  });
  // What XLA adds around a matmul has that matmul's name, but not its size.
  if (instruction &&
      !llvm::is_contained({"copy", "transpose"}, instruction->opcode))
    keep([&](Operation *op) {
      auto type = op->getNumResults() > 0
                      ? dyn_cast<ShapedType>(op->getResult(0).getType())
                      : ShapedType();
      return type && type.hasStaticShape() &&
             isSupportedShape(type.getShape()) &&
             type.getNumElements() == instruction->elements;
    });
  if (instruction)
    keep([&](Operation *op) {
      return llvm::any_of(op->getOperands(), [&](Value operand) {
        auto argument = dyn_cast<BlockArgument>(operand);
        return argument &&
               argument.getOwner() == update.program.sites[0].bodies[0].block &&
               llvm::is_contained(instruction->parameters,
                                  argument.getArgNumber());
      });
    });
}

TraceMatcher::Match TraceMatcher::match(const trace::Timeline &timeline,
                                        const Event &event,
                                        const trace::Place &place) {
  const trace::Op &op = timeline.getOp(event);
  const trace::HloInstruction *instruction = timeline.findInstruction(op);
  if (instruction)
    for (const std::string &member : instruction->fusedPaths)
      kernelsByMember.try_emplace(member, op.name);
  // The most specific name first.
  SmallVector<std::string> names{place.path, op.hloOp, op.name};
  std::string joined;
  for (const trace::Place::Scope &scope : place.scopes)
    if (scope.isAnnotation) {
      joined += (joined.empty() ? "" : "/") + scope.name;
      names.insert(names.begin() + 3, {joined, scope.name});
    }
  for (const std::string &name : names) {
    SmallVector<CallSiteId> candidates = sitesByScope.lookup(name);
    if (candidates.empty())
      continue;
    narrow(candidates, instruction, place);
    if (candidates.size() == 1) {
      std::vector<std::string> &kernels = samples[candidates[0]].kernelNames;
      if (!llvm::is_contained(kernels, op.name))
        kernels.push_back(op.name);
      return {candidates[0]};
    }
    doubtful.insert(candidates.begin(), candidates.end());
    if (ambiguousName.empty())
      ambiguousName = name;
    return {std::nullopt, true};
  }
  return {};
}

/// From the first start to the last end, less the gaps in which other ops ran.
/// `own` are positions in `launches`.
template <typename Launch>
static double getSpanUs(ArrayRef<Launch> launches, ArrayRef<size_t> own) {
  if (launches[own[0]].sharedUs)
    return llvm::sum_of(llvm::map_range(own, [&](size_t position) {
      return launches[position].sharedUs.value_or(0);
    }));
  Nanoseconds time = 0, reached = launches[own[0]].event->start;
  for (auto [number, position] : llvm::enumerate(own)) {
    const Event &event = *launches[position].event;
    if (number > 0 && own[number - 1] + 1 != position)
      reached = std::max(reached, event.start);
    time += std::max<Nanoseconds>(event.end - reached, 0);
    reached = std::max(reached, event.end);
  }
  return trace::toUs(time);
}

void TraceMatcher::addStep(
    ArrayRef<Launch> launches,
    std::map<CallSiteId, std::vector<double>> &times) const {
  auto getExecutions = [&](CallSiteId id) {
    return static_cast<size_t>(
        std::max<int64_t>(update.table.costs[id].executions.value_or(1), 1));
  };
  std::map<CallSiteId, SmallVector<size_t>> bySite;
  std::map<CallSiteId, std::map<uint32_t, size_t>> counts;
  for (auto [position, launch] : llvm::enumerate(launches))
    if (launch.site) {
      bySite[*launch.site].push_back(position);
      ++counts[*launch.site][launch.event->op];
    }
  // A step may run the module several times, which most ops then agree on.
  std::map<size_t, int> votes{{1, 0}};
  std::map<CallSiteId, size_t> fewest;
  for (const auto &[site, kernels] : counts) {
    fewest[site] = *llvm::min_element(llvm::make_second_range(kernels));
    if (fewest[site] % getExecutions(site) == 0)
      ++votes[fewest[site] / getExecutions(site)];
  }
  size_t runs = llvm::max_element(votes, llvm::less_second())->first;
  for (const auto &[site, own] : bySite) {
    size_t executions = runs * getExecutions(site);
    // The trace knows better than the module how often such an op ran.
    for (CallSiteId outer = update.program.sites[site].parent; outer != 0;
         outer = update.program.sites[outer].parent)
      if (CallSite::Kind kind = update.program.sites[outer].kind;
          kind == CallSite::Kind::Conditional ||
          (kind == CallSite::Kind::Loop && !update.table.trips[outer]))
        executions = fewest[site];
    size_t size =
        own.size() % executions == 0 ? own.size() / executions : own.size();
    double totalUs = 0;
    for (size_t first = 0; first < own.size(); first += size)
      totalUs += getSpanUs(launches, ArrayRef(own).slice(first, size));
    times[site].push_back(totalUs / static_cast<double>(executions));
  }
}

void TraceMatcher::add(const trace::Timeline &timeline) {
  trace::PlaceFinder finder(timeline);
  std::vector<Match> matches;
  std::unordered_map<uint32_t, double> shares = trace::shareHostTime(timeline);
  bool allAreFlagged = llvm::none_of(
      timeline.steps, [](auto &step) { return step.flag.empty(); });
  std::map<std::pair<int, int32_t>, std::vector<Launch>> byDeviceAndStep;
  for (auto [position, event] : llvm::enumerate(timeline.events)) {
    if (!event.isWork || event.step < 0 ||
        (!allAreFlagged && !timeline.steps[event.step].flag.empty()))
      continue;
    uint32_t place = finder.find(position);
    if (place == matches.size())
      matches.push_back(match(timeline, event, finder.places[place]));
    auto share = shares.find(position);
    double timeUs = trace::toUs(event.getDuration());
    totalUs += timeUs;
    matchedUs += matches[place].site ? timeUs : 0;
    ambiguousUs += matches[place].isAmbiguous ? timeUs : 0;
    byDeviceAndStep[{timeline.getDevice(event), event.step}].push_back(
        {&event, matches[place].site,
         share == shares.end() ? std::nullopt
                               : std::optional(share->second / 1e3)});
  }
  std::map<int, std::map<CallSiteId, std::vector<double>>> byDevice;
  for (auto &[key, launches] : byDeviceAndStep) {
    std::ranges::sort(launches, {}, [](const Launch &launch) {
      return std::pair(launch.event->start, launch.event);
    });
    addStep(launches, byDevice[key.first]);
  }
  for (auto &[device, times] : byDevice)
    for (auto &[site, own] : times)
      samples[site].timesUs.push_back(std::move(own));
}

std::map<CallSiteId, std::string> TraceMatcher::getFusedSites() const {
  std::map<CallSiteId, std::string> fused;
  for (const auto &[path, kernel] : kernelsByMember)
    for (CallSiteId id : sitesByScope.lookup(path))
      if (!samples.contains(id) && !doubtful.contains(id))
        fused[id] = kernel;
  return fused;
}

} // namespace mlir::prof
