#include "prof/Analysis/CostUpdate.h"

#include "prof/Analysis/Attribution.h"
#include "prof/Analysis/ErrorCatcher.h"
#include "prof/Analysis/Fingerprint.h"
#include "prof/Analysis/StoredKernels.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/BuryPointer.h"

#include <atomic>

namespace mlir::prof {

void describeLowering(ModuleOp module, StringRef hash,
                      const LoweredProgram &program,
                      const LoweringOptions &options) {
  Builder b(module);
  NamedAttrList fields(module->getAttrOfType<DictionaryAttr>(kMeasurementAttr));
  fields.set("version", b.getI64IntegerAttr(kAttributeVersion));
  fields.set("entry",
             cast<FunctionOpInterface>(program.sites[0].op).getNameAttr());
  fields.set(
      "fusion",
      b.getStringAttr(options.fusion == FusionMode::None ? "none" : "default"));
  if (readText(fields.get("program")) != hash)
    fields.erase("notes");
  fields.set("program", b.getStringAttr(hash));
  fields.erase("unpartitioned");
  if (isUnpartitioned(module))
    fields.set("unpartitioned", b.getBoolAttr(true));
  fields.erase("unmerged");
  if (options.merges)
    fields.set("unmerged", b.getDenseI64ArrayAttr(options.unmerged));
  if (options.routingSkew > 0)
    fields.set("routing_skew", b.getF64FloatAttr(options.routingSkew));
  if (options.elementType)
    fields.set("element_type", TypeAttr::get(options.elementType));
  if (options.batchSize > 0)
    fields.set("batch_size", b.getI64IntegerAttr(options.batchSize));
  if (options.tripCount >= 0)
    fields.set("trip_count", b.getI64IntegerAttr(options.tripCount));
  if (!options.results.empty())
    fields.set("results", b.getDenseI64ArrayAttr(
                              llvm::to_vector_of<int64_t>(options.results)));
  if (!options.argShapes.empty())
    fields.set("arg_shapes", b.getStrArrayAttr(llvm::to_vector_of<StringRef>(
                                 options.argShapes)));
  module->setAttr(kMeasurementAttr, fields.getDictionary(b.getContext()));
}

static LoweringOptions recallLowering(DictionaryAttr fields) {
  LoweringOptions options;
  if (auto fusion = fields.getAs<StringAttr>("fusion");
      fusion && fusion == "none")
    options.fusion = FusionMode::None;
  if (auto type = fields.getAs<TypeAttr>("element_type"))
    options.elementType = dyn_cast<FloatType>(type.getValue());
  options.batchSize =
      std::max<int64_t>(readInteger(fields.get("batch_size")).value_or(0), 0);
  options.tripCount = readInteger(fields.get("trip_count")).value_or(-1);
  if (auto results = fields.getAs<DenseI64ArrayAttr>("results"))
    options.results.assign(results.asArrayRef().begin(),
                           results.asArrayRef().end());
  options.argShapes = readTexts(fields.get("arg_shapes"));
  options.routingSkew = readTime(fields.get("routing_skew")).value_or(0);
  // Without the list, the costs are for kernels that were all apart.
  auto unmerged = fields.getAs<DenseI64ArrayAttr>("unmerged");
  options.merges = static_cast<bool>(unmerged);
  if (unmerged)
    options.unmerged = unmerged.asArrayRef().vec();
  llvm::sort(options.unmerged);
  return options;
}

bool hasSameShapes(ModuleOp module, const LoweredProgram &program,
                   const LoweringOptions &options) {
  auto fields = module->getAttrOfType<DictionaryAttr>(kMeasurementAttr);
  if (!fields)
    return true;
  LoweringOptions stored = recallLowering(fields);
  return fields.get("entry") ==
             cast<FunctionOpInterface>(program.sites[0].op).getNameAttr() &&
         std::tie(stored.batchSize, stored.argShapes, stored.elementType) ==
             std::tie(options.batchSize, options.argShapes,
                      options.elementType);
}

/// Takes the stored options. Returns the name of one that was given otherwise,
/// and for which the stored costs would be wrong.
static StringRef adopt(const LoweringOptions &stored,
                       LoweringOptions &options) {
  StringRef conflict;
  auto take = [&](auto field, StringRef name) {
    if (options.*field != LoweringOptions().*field &&
        options.*field != stored.*field)
      conflict = name;
    options.*field = stored.*field;
  };
  take(&LoweringOptions::fusion, "fusion");
  take(&LoweringOptions::elementType, "element-type");
  take(&LoweringOptions::batchSize, "batch-size");
  take(&LoweringOptions::argShapes, "arg-shapes");
  take(&LoweringOptions::results, "results");
  take(&LoweringOptions::routingSkew, "routing-skew");
  options.merges = stored.merges;
  options.unmerged = stored.unmerged;
  // A count that was not known changes no op's time.
  if (stored.tripCount >= 0)
    take(&LoweringOptions::tripCount, "trip-count");
  return conflict;
}

FailureOr<LoweringCache::Lowered>
LoweringCache::take(LoweringCache *cache, ModuleOp module,
                    const LoweringOptions &options) {
  auto tie = [](const LoweringOptions &each) {
    return std::tie(each.fusion, each.elementType, each.batchSize,
                    each.argShapes, each.results, each.tripCount,
                    each.routingSkew, each.merges, each.unmerged);
  };
  std::optional<Lowered> kept =
      cache ? std::exchange(cache->kept, std::nullopt) : std::nullopt;
  if (kept && tie(kept->options) == tie(options) &&
      cast<FunctionOpInterface>(kept->program.sites[0].op).getName() ==
          options.entry) {
    kept->options = options;
    return std::move(*kept);
  }
  FailureOr<LoweredProgram> program = lowerToProf(module, options);
  if (failed(program))
    return failure();
  return Lowered{std::move(*program), options, nullptr,
                 Fingerprinter::getForModule(module)};
}

static std::atomic<bool> leaksPrograms = false;

void LoweringCache::leakPrograms() { leaksPrograms = true; }

LoweringCache::~LoweringCache() {
  if (kept && leaksPrograms)
    llvm::BuryPointer(std::make_unique<Lowered>(std::move(*kept)));
}

CostUpdate::~CostUpdate() {
  if (cache)
    cache->keep(
        {std::move(program), std::move(options), std::move(kernels), hash});
}

KernelTable &CostUpdate::getEmptyKernels() {
  if (kernels)
    kernels->clearCosts();
  else
    kernels = std::make_unique<KernelTable>(program, BufferPlan(program));
  return *kernels;
}

std::unique_ptr<CostUpdate> CostUpdate::begin(ModuleOp module,
                                              LoweringOptions options,
                                              LoweringCache *cache) {
  FailureOr<StringRef> entry = getMeasuredEntry(module);
  if (failed(entry))
    return nullptr;
  if (!options.entry.empty() && !entry->empty() && options.entry != *entry) {
    emitError(module.getLoc()) << "the module's costs are for '" << *entry
                               << "'; remove them with --strip-op-cost";
    return nullptr;
  }
  if (!entry->empty()) {
    options.entry = *entry;
    if (StringRef name =
            adopt(recallLowering(
                      module->getAttrOfType<DictionaryAttr>(kMeasurementAttr)),
                  options);
        !name.empty()) {
      emitError(UnknownLoc::get(module.getContext()))
          << "the module's costs are for another " << name
          << "; give it to --measure-op-cost, and measure again";
      return nullptr;
    }
  }
  FailureOr<LoweringCache::Lowered> lowered =
      LoweringCache::take(cache, module, options);
  if (failed(lowered))
    return nullptr;
  std::unique_ptr<CostUpdate> update(
      new CostUpdate(module, std::move(*lowered)));
  if (failed(update->table.readAttributes(update->hash)))
    return nullptr;
  update->checkCosts();
  update->cache = cache;
  return update;
}

/// Costs of format version 1 may have no contexts. Two kinds of staleness show
/// all the same: a dead op that now runs, and other trips for a loop whose
/// copies were then spread over its ops.
static bool dropVisiblyStaleCosts(CostTable &table,
                                  const LoweredProgram &program) {
  std::vector<bool> isStale(table.costs.size());
  program.body->walk([&](Operation *op) {
    if (!isKernel(op))
      return;
    CallSiteId id = getOrigin(op).value_or(0);
    const OpCost &cost = table.costs[id];
    if (program.sites[id].kind == CallSite::Kind::Leaf &&
        !program.folded.contains(op))
      isStale[id] = isStale[id] ||
                    (cost.source == CostSource::Free && cost.executions == 0);
    if (program.sites[id].kind == CallSite::Kind::Loop &&
        OwnKernel::find(program, op) &&
        table.trips[id] != program.facts[id].trips)
      for (CallSiteId inner : program.sites[id].bodies.back().sites)
        isStale[inner] = table.costs[inner].source > CostSource::Traced &&
                         table.costs[inner].source < CostSource::Fused;
  });
  for (auto [cost, stale] : llvm::zip(table.costs, isStale))
    if (stale)
      cost = {.executions = cost.executions,
              .reason = "stale: the program changed after it was measured"};
  return llvm::is_contained(isStale, true);
}

/// An edit leaves most kernels as they were, and may add more of the same.
void CostUpdate::refillFromStoredKernels() {
  StoredKernels stored(module);
  // A trace's times, and those taken in place, depend on the whole program.
  if (stored.isEmpty() || stored.hasInGraphTimes() ||
      module->hasAttr(kTracesAttr))
    return;
  KernelTable &known = getEmptyKernels();
  for (KernelTable::Entry &entry : known.entries)
    stored.answer(known, entry);
  known.explainUnknownKernels("it is not in the module's table");
  CostTable fresh = attributeCosts(program, known);
  for (auto [id, cost] : llvm::enumerate(fresh.costs))
    if (fresh.hasRow(id) && cost.timeUs && !table.costs[id].timeUs)
      table.costs[id] = std::move(cost);
}

/// Brings the costs that were read in line with the lowered program.
void CostUpdate::checkCosts() {
  for (const OpCost &cost : table.costs)
    wasAnalysed.push_back(cost.executions.has_value());
  bool wasCosted = module->hasAttr(kMeasurementAttr);
  isOutOfDate = !wasCosted || table.program == CostTable::Program::Edited;
  if (table.program == CostTable::Program::Edited) {
    CallSiteContexts(program, BufferPlan(program))
        .dropStaleCosts(table, program);
    refillFromStoredKernels();
  } else if (wasCosted && table.program == CostTable::Program::NotRecorded) {
    isOutOfDate = dropVisiblyStaleCosts(table, program);
  }
  for (auto [id, facts] : llvm::enumerate(program.facts)) {
    // Another tool may have written a count that lowering cannot find.
    if (facts.live && (wasCosted || !table.trips[id]))
      isOutOfDate |= std::exchange(table.trips[id], facts.trips) != facts.trips;
    table.costs[id].branchCounts = facts.branchCounts;
  }
}

std::unique_ptr<StoredCosts> StoredCosts::read(ModuleOp module) {
  FailureOr<StringRef> name = getMeasuredEntry(module);
  FunctionOpInterface entry =
      failed(name) ? FunctionOpInterface() : findEntryFunction(module, *name);
  if (!entry)
    return nullptr;
  FailureOr<CallSiteTree> sites = CallSiteTree::build(entry);
  if (failed(sites))
    return nullptr;
  std::unique_ptr<StoredCosts> stored(new StoredCosts{std::move(*sites)});
  FailureOr<CostTable> table = CostTable::read(stored->sites);
  if (failed(table))
    return nullptr;
  // Unless the module is the one that was costed, only lowering tells what runs
  // and how often.
  if (table->program != CostTable::Program::Same &&
      llvm::any_of(table->costs,
                   [](const OpCost &cost) { return cost.timeUs; })) {
    std::optional<ErrorCatcher> ignored;
    if (table->program == CostTable::Program::NotRecorded)
      ignored.emplace(module.getContext());
    std::unique_ptr<CostUpdate> counted = CostUpdate::begin(module, {});
    if (!counted && !ignored)
      return nullptr;
    if (counted && counted->isOutOfDate) {
      counted->recount();
      table->costs = std::move(counted->table.costs);
      table->trips = std::move(counted->table.trips);
    }
  }
  stored->table.program = table->program;
  stored->table.costs = std::move(table->costs);
  stored->table.trips = std::move(table->trips);
  return stored;
}

void CostUpdate::recount() {
  std::vector<bool> isLive;
  for (auto [cost, facts] : llvm::zip(table.costs, program.facts))
    isLive.push_back(facts.live &&
                     (isOutOfDate || !(cost.source == CostSource::Free &&
                                       cost.executions == 0)));
  table.countExecutions([&](CallSiteId id) { return isLive[id]; },
                        /*costliestBranchOnly=*/true);
}

void CostUpdate::commit() {
  recount();
  // Ops that no pass has looked at stay bare.
  for (auto [id, cost] : llvm::enumerate(table.costs))
    if (table.sites[id].kind == CallSite::Kind::Leaf && !wasAnalysed[id] &&
        !cost.timeUs && !isCollective(table.sites[id].op))
      cost.executions.reset();
  if (llvm::any_of(llvm::seq(table.sites.size()), [&](CallSiteId id) {
        return table.hasRow(id) && table.costs[id].timeUs &&
               table.costs[id].context.empty();
      }))
    CallSiteContexts(program, BufferPlan(program)).stamp(table);
  describeLowering(module, hash, program, options);
  table.write();
}

} // namespace mlir::prof
