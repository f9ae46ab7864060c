// From the kernels in XLA's profile to the costs of the user's ops.

#include "Xla.h"

#include "prof/Support/Error.h"
#include "prof/Support/Text.h"

namespace mlir::prof {

using trace::Event;
using trace::HloInstruction;

/// Each event's microseconds, where those that run at once share the time.
static std::vector<double> shareOverlaps(ArrayRef<const Event *> events) {
  std::map<trace::Nanoseconds, int> changes;
  for (const Event *event : events) {
    ++changes[event->start];
    --changes[event->end];
  }
  // What an event that ran from the beginning would have been given by then.
  std::map<trace::Nanoseconds, double> given;
  trace::Nanoseconds last = 0;
  int running = 0;
  double sumUs = 0;
  for (auto [time, change] : changes) {
    sumUs += running > 0 ? trace::toUs(time - last) / running : 0;
    given[last = time] = sumUs;
    running += change;
  }
  std::vector<double> shares;
  for (const Event *event : events)
    shares.push_back(given[event->end] - given[event->start]);
  return shares;
}

static bool multiplies(Operation *op) {
  return llvm::is_contained(
      {"dot", "dot_general", "convolution", "dynamic_conv"},
      op->getName().stripDialect());
}

namespace {

class Attributor {
public:
  Attributor(const LoweredProgram &program, int64_t assumedTrips,
             CostTable &table)
      : program(program), sites(program.sites), assumedTrips(assumedTrips),
        table(table) {}

  void addStep(const trace::Timeline &timeline, ArrayRef<const Event *> events);
  void finish(XlaStep &step);

private:
  struct Owner {
    /// For each step.
    std::vector<double> timesUs;
    /// Over all steps.
    std::map<std::string, int64_t> launches;
    /// In a typical step without the profiler.
    double fittedUs = 0;
  };
  void fit(XlaStep &step);
  std::optional<CallSiteId> findLeaf(StringRef path) const;
  std::optional<CallSiteId> findOwner(const HloInstruction &instruction) const;
  bool isCounted(CallSiteId id) const;
  bool hasRun(CallSiteId id) const;
  OpCost summarize(CallSiteId id, Owner owner) const;
  double getTypicalUs(std::vector<double> timesUs) const;

  const LoweredProgram &program;
  const CallSiteTree &sites;
  int64_t assumedTrips;
  CostTable &table;
  std::map<CallSiteId, Owner> owners;
  std::map<CallSiteId, CallSiteId> hosts;
  std::map<std::string, Owner> unattributed;
  Owner standIns;
  /// Each step's total and number.
  std::vector<std::pair<double, size_t>> totalsUs;
};

} // namespace

std::optional<CallSiteId> Attributor::findLeaf(StringRef path) const {
  std::optional<CallSiteId> id = parseCallSiteName(path, sites);
  return id && sites[*id].kind == CallSite::Kind::Leaf &&
                 table.costs[*id].executions > 0
             ? id
             : std::nullopt;
}

std::optional<CallSiteId>
Attributor::findOwner(const HloInstruction &instruction) const {
  SmallVector<CallSiteId> members;
  for (const std::string &path : llvm::concat<const std::string>(
           ArrayRef(instruction.path), llvm::reverse(instruction.fusedPaths)))
    if (std::optional<CallSiteId> id = findLeaf(path))
      members.push_back(*id);
  if (members.empty())
    return findLeaf(instruction.nearPath);
  if (!instruction.multiplies)
    return members[0];
  for (CallSiteId id : members)
    if (multiplies(sites[id].op))
      return id;
  // XLA folds a transpose or a bias into the matmul before it, and keeps that
  // one's name.
  for (CallSiteId id : members)
    for (CallSiteId producer : program.facts[id].producers)
      if (multiplies(sites[producer].op) &&
          sites[id].op->getName().stripDialect() != "custom_call")
        return producer;
  return members[0];
}

void Attributor::addStep(const trace::Timeline &timeline,
                         ArrayRef<const Event *> events) {
  size_t steps = totalsUs.size() + 1;
  totalsUs.emplace_back(0, steps - 1);
  for (auto [event, timeUs] : llvm::zip(events, shareOverlaps(events))) {
    const trace::Op &op = timeline.getOp(*event);
    const HloInstruction *instruction = timeline.findInstruction(op);
    bool standsIn = instruction && isStandIn(instruction->nearPath);
    totalsUs.back().first += timeUs;
    std::optional<CallSiteId> id = standsIn      ? std::nullopt
                                   : instruction ? findOwner(*instruction)
                                                 : findLeaf(op.path);
    Owner &owner = id         ? owners[*id]
                   : standsIn ? standIns
                              : unattributed[op.name];
    owner.timesUs.resize(steps);
    owner.timesUs.back() += timeUs;
    if (owner.launches[op.name]++ > 0 || !instruction || !id)
      continue;
    for (const std::string &path : llvm::concat<const std::string>(
             ArrayRef(instruction->path), instruction->fusedPaths))
      if (std::optional<CallSiteId> member = findLeaf(path))
        hosts.try_emplace(*member, *id);
  }
}

/// Whether the site ran as often as the table says.
bool Attributor::isCounted(CallSiteId id) const {
  for (; id != 0; id = sites[id].parent)
    if (sites[id].kind == CallSite::Kind::Conditional ||
        (sites[id].kind == CallSite::Kind::Loop &&
         (table.trips[id].value_or(assumedTrips) == assumedTrips ||
          sites[id].op->hasAttr(kTripCountAttr))))
      return false;
  return true;
}

/// False in a branch or a loop's body that the synthetic inputs never entered.
bool Attributor::hasRun(CallSiteId id) const {
  for (CallSiteId inner = id; inner != 0; inner = sites[inner].parent) {
    const CallSite &outer = sites[sites[inner].parent];
    if (outer.kind == CallSite::Kind::Call || isCounted(inner))
      continue;
    for (const CallSite::Body &body : outer.bodies) {
      if (!llvm::is_contained(body.sites, inner))
        continue;
      CallSiteId last = body.sites.back();
      while (!sites[last].bodies.empty() &&
             !sites[last].bodies.back().sites.empty())
        last = sites[last].bodies.back().sites.back();
      return owners.lower_bound(body.sites[0]) != owners.upper_bound(last);
    }
  }
  return true;
}

static std::string getKernelKey(CallSiteId id) {
  return "xla-" + std::to_string(id);
}

/// The mean over the middle half of the steps. Every step has some slow
/// kernels, so each kernel's own median would add up to less than any step.
double Attributor::getTypicalUs(std::vector<double> timesUs) const {
  timesUs.resize(totalsUs.size());
  size_t trimmed = (totalsUs.size() + 1) / 4;
  auto middle = ArrayRef(totalsUs).drop_front(trimmed).drop_back(trimmed);
  double sumUs = 0;
  for (size_t number : llvm::make_second_range(middle))
    sumUs += timesUs[number];
  return sumUs / static_cast<double>(middle.size());
}

OpCost Attributor::summarize(CallSiteId id, Owner owner) const {
  const OpCost &before = table.costs[id];
  std::vector<double> &times = owner.timesUs;
  size_t steps = totalsUs.size();
  times.resize(steps);
  double executions = isCounted(id)
                          ? static_cast<double>(before.executions.value_or(1))
                          : static_cast<double>(*llvm::min_element(
                                llvm::make_second_range(owner.launches))) /
                                static_cast<double>(steps);
  double timeUs = getTypicalUs(times);
  llvm::sort(times);
  OpCost cost{CostSource::Measured,
              roundToDigits(owner.fittedUs / executions, 7), before.executions,
              before.work, getKernelKey(id)};
  cost.samples = std::ssize(times);
  cost.spread =
      timeUs > 0 ? (times[steps * 3 / 4] - times[steps / 4]) / timeUs : 0;
  cost.timer = "xla";
  if (owner.fittedUs < 0.9 * timeUs) {
    cost.source = CostSource::Interpolated;
    cost.basis = "its " + formatFixed(timeUs / executions, 3) +
                 " us under the profiler, fitted to the step without it";
  }
  // Of other kernels, the root's own work is too small a part to give a rate.
  if (multiplies(sites[id].op))
    cost.kernelWork = before.work.value_or(Work());
  llvm::append_range(cost.kernelNames, llvm::make_first_range(owner.launches));
  return cost;
}

void Attributor::fit(XlaStep &step) {
  SmallVector<Owner *> all;
  if (!standIns.launches.empty())
    all.push_back(&standIns);
  for (Owner &owner :
       llvm::concat<Owner>(llvm::make_second_range(owners),
                           llvm::make_second_range(unattributed)))
    all.push_back(&owner);
  SmallVector<ProfiledKernel> kernels;
  for (Owner *owner : all) {
    int64_t launches = llvm::sum_of(llvm::make_second_range(owner->launches));
    kernels.push_back(
        {getTypicalUs(owner->timesUs),
         static_cast<double>(launches) / static_cast<double>(totalsUs.size())});
    step.profiledUs += kernels.back().timeUs;
  }
  step.dispatchUs = fitToStep(kernels, step.wallUs);
  for (auto [owner, kernel] : llvm::zip(all, kernels))
    owner->fittedUs = kernel.timeUs;
  for (const auto &[name, owner] : unattributed)
    step.unattributedUs[name] = owner.fittedUs;
}

void Attributor::finish(XlaStep &step) {
  llvm::sort(totalsUs);
  fit(step);
  for (CallSiteId id = 0; id < sites.size(); ++id) {
    OpCost &cost = table.costs[id];
    if (sites[id].kind != CallSite::Kind::Leaf || !program.facts[id].live)
      continue;
    if (!program.facts[id].isUnderstood)
      cost.work.reset();
    if (auto owner = owners.find(id); owner != owners.end()) {
      cost = summarize(id, owner->second);
    } else if (auto host = hosts.find(id); host != hosts.end()) {
      cost.source = CostSource::Fused;
      cost.kernel = getKernelKey(host->second);
    } else if (cost.work && cost.work->flops == 0 &&
               !isCollective(sites[id].op)) {
      continue;
    } else if (isCollective(sites[id].op) || !hasRun(id)) {
      cost = {CostSource::Unknown, {}, cost.executions, cost.work};
      cost.reason = isCollective(sites[id].op)
                        ? "collectives are not run"
                        : "the synthetic inputs did not lead to it";
    } else {
      // XLA merged it with an equal op, folded it, or rewrote it under another
      // name.
      cost.source = CostSource::Fused;
    }
  }
}

void attributeProfile(const trace::Timeline &timeline,
                      const LoweredProgram &program, int64_t assumedTrips,
                      CostTable &table, XlaStep &step) {
  std::map<int32_t, std::vector<const Event *>> steps;
  for (const Event &event : timeline.events)
    // Other modules' kernels renew the donated arguments.
    if (StringRef module = timeline.getOp(event).hloModule;
        event.isWork && event.step >= 0 &&
        (module.starts_with("prof_step") ||
         (module.empty() && event.activity != trace::Activity::ToDevice)))
      steps[event.step].push_back(&event);
  if (steps.empty() && llvm::any_of(table.costs, [](const OpCost &cost) {
        return cost.executions > 0 && cost.work && cost.work->flops > 1 << 20;
      }))
    throw Error("XLA's profile has no kernel of the module; on a GPU, its "
                "profiler needs CUPTI");
  Attributor attributor(program, assumedTrips, table);
  for (const auto &[number, events] : steps)
    attributor.addStep(timeline, events);
  attributor.finish(step);
}

} // namespace mlir::prof
