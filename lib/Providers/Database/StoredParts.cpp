#include "StoredParts.h"
#include "prof/Analysis/BufferPlan.h"
#include "prof/Dialect/IR/Fusions.h"

namespace mlir::prof {

static ArrayRef<CallSiteId> getMergedSites(Operation *op) {
  auto origin = dyn_cast<OriginAttr>(op->getLoc());
  return origin ? origin.getMerged() : ArrayRef<CallSiteId>();
}

/// Attention from a composite lists the ops that it stands for.
static bool isMerged(const KernelTable::Entry &entry) {
  return isCompound(entry.op) ||
         (isa<AttentionOp>(entry.op) && !getMergedSites(entry.op).empty());
}

const KernelTable *StoredParts::getApart() {
  if (!apart &&
      (!table.rewritten.empty() || llvm::any_of(table.entries, isMerged))) {
    // The first lowering has said all that there is to say.
    ScopedDiagnosticHandler silence(module.getContext(),
                                    [](Diagnostic &) { return success(); });
    LoweringOptions plain = options;
    plain.merges = false;
    program = lowerToProf(module, plain);
    if (program)
      apart.emplace(*program, BufferPlan(*program));
  }
  return apart ? &*apart : nullptr;
}

std::vector<KernelKey> StoredParts::getKeys() {
  std::vector<KernelKey> keys;
  if (const KernelTable *parts = getApart())
    for (const KernelTable::Entry &entry : parts->entries)
      if (isKernel(entry.op))
        keys.push_back(*entry.key);
  return keys;
}

std::vector<int64_t>
StoredParts::findUnmerged(function_ref<Known(const KernelKey &)> lookUp) {
  std::vector<const KernelTable::Entry *> missing;
  std::vector<int64_t> sites;
  for (const KernelTable::Entry &entry : table.entries) {
    if (!isKernel(entry.op) || (!isMerged(entry) && table.rewritten.empty()) ||
        lookUp(*entry.key) == Known::Record)
      continue;
    if (isMerged(entry))
      missing.push_back(&entry);
    for (unsigned number : entry.launches)
      table.launches[number].op->walk([&](Operation *part) {
        if (std::optional<CallSiteId> site = getOrigin(part);
            site && table.rewritten.contains(*site))
          sites.push_back(*site);
      });
  }
  if ((missing.empty() && sites.empty()) || !getApart())
    return {};

  // A merged kernel has the site of its main part, which is the site's largest.
  // A loop goes by the largest kernel in it.
  DenseMap<CallSiteId, std::pair<std::pair<bool, int64_t>, Known>> bySite;
  for (const KernelTable::Entry &entry : apart->entries) {
    if (!isKernel(entry.op))
      continue;
    std::pair part(std::pair(entry.key->matmul.has_value(), entry.key->bytes),
                   lookUp(*entry.key));
    for (unsigned number : entry.launches) {
      const KernelTable::Launch &launch = apart->launches[number];
      for (std::optional<CallSiteId> site :
           {launch.site, getOrigin(launch.op->getParentOp())})
        if (site)
          bySite[*site] = std::max(bySite[*site], part);
    }
  }

  llvm::erase_if(sites, [&](int64_t site) {
    return bySite.lookup(site).second != Known::Record;
  });
  for (const KernelTable::Entry *entry : missing) {
    // A row of a table is only the matmul. Apart, it would need a copy of each
    // operand that it can read in place, and attention would be spelled out.
    auto fused = dyn_cast<FusedMatmulOp>(entry->op);
    bool takesRows = fused && llvm::none_of(MatmulParts(fused).prologues,
                                            [](const auto &each) {
                                              return each.has_value();
                                            });
    for (unsigned number : entry->launches) {
      const KernelTable::Launch &launch = table.launches[number];
      Known known =
          launch.site ? bySite.lookup(*launch.site).second : Known::Nothing;
      if (known == Known::Nothing ||
          (known == Known::ImportedMatmul && !takesRows))
        continue;
      sites.push_back(*launch.site);
      llvm::append_range(sites, getMergedSites(launch.op));
      if (isCompound(launch.op))
        for (KernelOpInterface part :
             launch.op->getRegion(0).getOps<KernelOpInterface>())
          sites.push_back(getOrigin(part).value_or(0));
    }
  }
  llvm::sort(sites);
  sites.erase(llvm::unique(sites), sites.end());
  return sites;
}

} // namespace mlir::prof
