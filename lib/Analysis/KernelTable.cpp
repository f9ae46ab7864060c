#include "prof/Analysis/KernelTable.h"

#include <cmath>

namespace mlir::prof {

using worker::CacheState;

static std::optional<CallSiteId> getLeaf(const LoweredProgram &program,
                                         Operation *op) {
  std::optional<CallSiteId> id = getOrigin(op);
  if (id && program.sites[*id].kind == CallSite::Kind::Leaf)
    return id;
  return std::nullopt;
}

static KernelCost getUnknownCost(Operation *op) {
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return {.reason = opaque.getReason().str()};
  return {.reason = isa<CollectiveOp>(op) ? "collectives are not run" : ""};
}

void KernelTable::addLaunch(Launch launch) {
  positions[launch.op] = launches.size();
  entries[launch.entry].launches.push_back(launches.size());
  launches.push_back(std::move(launch));
}

KernelTable::KernelTable(const LoweredProgram &program)
    : rewritten(program.rewritten) {
  program.body->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<OpaqueOp, CollectiveOp>(op)) {
      entries.push_back({.op = op, .cost = getUnknownCost(op)});
      addLaunch({op, static_cast<unsigned>(entries.size() - 1),
                 getLeaf(program, op)});
    }
    return isa<WhileOp, CaseOp>(op) ? WalkResult::advance()
                                    : WalkResult::skip();
  });
}

/// Hot or cold if most of the runs find the buffer so, and otherwise warm.
static CacheState getTypicalState(const KernelTable &table,
                                  const KernelTable::Entry &entry,
                                  const BufferPlan &plan, size_t buffer) {
  double hot = 0, cold = 0;
  for (unsigned number : entry.launches) {
    const BufferPlan::Launch &launch =
        plan.launches[table.launches[number].planned];
    hot += launch.cache[buffer] == CacheState::Hot ? launch.executions : 0;
    cold += launch.cache[buffer] == CacheState::Cold ? launch.executions : 0;
  }
  if (hot > entry.executions / 2)
    return CacheState::Hot;
  return cold > entry.executions / 2 ? CacheState::Cold : CacheState::Warm;
}

KernelTable::KernelTable(const LoweredProgram &program, const BufferPlan &plan)
    : KernelTable(program) {
  size_t firstKernel = entries.size();
  launches.reserve(launches.size() + plan.launches.size());
  positions.reserve(launches.capacity());
  llvm::StringMap<unsigned> byId;
  for (auto [number, planned] : llvm::enumerate(plan.launches)) {
    if (planned.isFolded)
      continue;
    auto [found, isNew] = byId.try_emplace(planned.key, entries.size());
    if (isNew) {
      entries.push_back({planned.kernel, describeKernel(planned.kernel)});
      entries.back().key->id = planned.key;
      entries.back().cache.resize(planned.cache.size());
    }
    entries[found->second].executions += planned.executions;
    Launch launch{.op = planned.kernel,
                  .entry = found->second,
                  .site = getLeaf(program, planned.kernel),
                  .planned = number};
    if (std::optional<OwnKernel> own =
            OwnKernel::find(program, planned.kernel)) {
      launch.site = own->site;
      launch.place = own->place;
    }
    addLaunch(std::move(launch));
  }
  for (Entry &entry : llvm::drop_begin(entries, firstKernel)) {
    for (auto [buffer, state] : llvm::enumerate(entry.cache))
      state = getTypicalState(*this, entry, plan, buffer);
    entry.describeCaches(entry.cache);
  }
}

void KernelTable::Entry::describeCaches(ArrayRef<CacheState> states) {
  std::array<double, 3> bytes{};
  for (auto [tensor, state] : llvm::zip(
           llvm::concat<Value>(op->getOperands(), op->getResults().drop_front(
                                                      getInPlaceCount(op))),
           states))
    bytes[static_cast<size_t>(state)] +=
        static_cast<double>(getByteSize(tensor.getType()));
  // It may touch only a part of each.
  double share =
      static_cast<double>(key->bytes) / std::max(llvm::sum_of(bytes), 1.0);
  key->shape.traffic.setCached(std::llround(share * bytes[0]),
                               std::llround(share * bytes[1]));
}

const KernelTable::Launch *KernelTable::find(Operation *op) const {
  auto found = positions.find(op);
  return found == positions.end() ? nullptr : &launches[found->second];
}

void KernelTable::explainUnknownKernels(const std::string &reason) {
  for (Entry &entry : entries)
    if (!entry.cost.isKnown() && entry.cost.reason.empty())
      entry.cost.reason = reason;
}

void KernelTable::clearCosts() {
  for (Entry &entry : entries)
    entry.cost = getUnknownCost(entry.op);
  for (Launch &launch : launches) {
    launch.inGraph.reset();
    launch.opTime.reset();
  }
  addedTimes.clear();
}

} // namespace mlir::prof
