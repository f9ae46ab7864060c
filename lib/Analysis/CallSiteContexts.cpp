#include "prof/Analysis/CallSiteContexts.h"

#include "prof/Analysis/Fingerprint.h"

#include "llvm/Support/xxhash.h"

namespace mlir::prof {

static void mix(uint64_t &hash, uint64_t word) {
  hash = hashWords({hash, word});
}

CallSiteContexts::CallSiteContexts(const LoweredProgram &program,
                                   const BufferPlan &plan)
    : contexts(program.sites.size()) {
  for (auto [id, facts] : llvm::enumerate(program.facts))
    contexts[id].kernels =
        hashWords({facts.live, program.sites[id].op->hasAttr(kGivenAttr),
                   static_cast<uint64_t>(facts.work.flops),
                   static_cast<uint64_t>(facts.work.bytes)});
  for (const BufferPlan::Launch &launch : plan.launches) {
    std::optional<OwnKernel> own = OwnKernel::find(program, launch.kernel);
    CallSiteId root = getOrigin(launch.kernel).value_or(0);
    if (launch.isFolded)
      continue;
    uint64_t key = llvm::xxh3_64bits(launch.key);
    if (own || program.sites[root].kind == CallSite::Kind::Leaf) {
      Context &context = contexts[root];
      context.hasOwnKernels = own.has_value();
      mix(context.kernels, key + (own ? own->place : 0));
      for (worker::CacheState state : launch.cache)
        context.caches = 3 * context.caches + static_cast<uint64_t>(state) + 1;
    }
    forEachMember(launch.kernel, [&](Operation *member) {
      if (CallSiteId id = getOrigin(member).value_or(0);
          id != root && program.sites[id].kind == CallSite::Kind::Leaf &&
          isLoopOp(member))
        mix(contexts[id].kernels, key);
    });
  }
  Fingerprinter fingerprints;
  DenseMap<Attribute, uint64_t> groupHashes;
  program.body->walk([&](Operation *op) {
    if (!isa<OpaqueOp, CollectiveOp>(op))
      return;
    uint64_t &hash = contexts[getOrigin(op).value_or(0)].kernels;
    mix(hash, llvm::xxh3_64bits(fingerprints.get(op)));
    // A fingerprint leaves out large attributes.
    if (auto groups = op->getAttrOfType<DenseIntElementsAttr>("groups")) {
      auto [entry, isNew] = groupHashes.try_emplace(groups);
      if (ArrayRef<char> bytes = groups.getRawData(); isNew)
        entry->second =
            llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
      mix(hash, entry->second);
    }
  });
}

std::string CallSiteContexts::format(CallSiteId id, CostSource source) const {
  const Context &context = contexts[id];
  return formatHash(context.kernels +
                    (source == CostSource::Measured ? context.caches : 0));
}

void CallSiteContexts::stamp(CostTable &table) const {
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (table.hasRow(id))
      cost.context = format(id, cost.source);
}

void CallSiteContexts::dropStaleCosts(CostTable &table,
                                      const LoweredProgram &program) const {
  // XLA's kernels depend on all of the program, and are not prof's.
  bool isFromXla = llvm::any_of(
      table.costs, [](const OpCost &cost) { return cost.timer == "xla"; });
  for (auto [id, cost] : llvm::enumerate(table.costs)) {
    const CallSite &site = table.sites[id];
    bool isLeaf = site.kind == CallSite::Kind::Leaf;
    // Another tool's time for a collective has no context.
    bool isGiven = site.op->hasAttr(kGivenAttr) ||
                   (cost.source == CostSource::Given && cost.context.empty());
    if (isGiven || (isLeaf && !cost.timeUs) ||
        (cost.context == format(id, cost.source) &&
         (!isFromXla || isCollective(site.op))))
      continue;
    if (!program.facts[id].live || (!isLeaf && !contexts[id].hasOwnKernels)) {
      cost = {CostSource::Free, 0.0, cost.executions};
      continue;
    }
    cost = {.executions = cost.executions,
            .reason = "stale: the program changed after it was measured"};
    cost.ownUs.resize(isLeaf ? 0 : site.bodies.size() + 1);
  }
}

} // namespace mlir::prof
