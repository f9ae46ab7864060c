// A cost table to and from attributes.

#include "prof/Analysis/CostTable.h"
#include "prof/Analysis/Fingerprint.h"
#include "prof/Support/Text.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::prof {

static constexpr std::array<StringLiteral, 8> kSourceNames{
    "given",    "traced", "measured", "interpolated",
    "modelled", "fused",  "free",     "unknown"};

StringRef getName(CostSource source) {
  return kSourceNames[static_cast<size_t>(source)];
}

CostSource findCostSource(StringRef name) {
  const auto *found = llvm::find(kSourceNames, name);
  if (found == kSourceNames.end())
    return CostSource::Unknown;
  return static_cast<CostSource>(found - kSourceNames.begin());
}

static std::optional<double> getNumber(Attribute attribute) {
  if (auto real = dyn_cast_if_present<FloatAttr>(attribute))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast_if_present<IntegerAttr>(attribute))
    return integer.getValue().signedRoundToDouble();
  return std::nullopt;
}

std::optional<int64_t> readInteger(Attribute attribute) {
  auto integer = dyn_cast_if_present<IntegerAttr>(attribute);
  return integer ? integer.getValue().trySExtValue() : std::nullopt;
}

std::optional<double> readTime(Attribute attribute) {
  std::optional<double> time = getNumber(attribute);
  return time && *time >= 0 && std::isfinite(*time) ? time : std::nullopt;
}

/// MLIR prints six decimals if they are exact, and otherwise seventeen digits.
static FloatAttr getShortFloat(Builder &b, double value) {
  return b.getF64FloatAttr(roundToDigits(value, 6));
}

static NamedAttrList encode(Builder &b, const OpCost &cost) {
  NamedAttrList fields;
  auto setText = [&](StringRef name, StringRef text) {
    if (!text.empty())
      fields.append(name, b.getStringAttr(text));
  };
  auto setInteger = [&](StringRef name, int64_t value) {
    fields.append(name, b.getI64IntegerAttr(value));
  };
  setText("source", getName(cost.source));
  setText("kernel", cost.kernel);
  setText("compute_type", cost.computeType);
  setText("reason", cost.reason);
  setText("context", cost.context);
  if (!cost.ownUs.empty())
    fields.append("own_us", b.getDenseF64ArrayAttr(cost.ownUs));
  if (!cost.branchCounts.empty())
    fields.append("branch_counts", b.getDenseI64ArrayAttr(cost.branchCounts));
  setInteger("executions", cost.executions.value_or(0));
  if (cost.work) {
    setInteger("flops", cost.work->flops);
    setInteger("bytes", cost.work->bytes);
  }
  if (cost.samples > 0) {
    setInteger("samples", cost.samples);
    fields.append("spread", getShortFloat(b, cost.spread));
  }
  if (cost.samples > 0 || cost.kernelWork.bytes > 0) {
    setInteger("kernel_flops", cost.kernelWork.flops);
    setInteger("kernel_bytes", cost.kernelWork.bytes);
  }
  if (cost.noisy)
    fields.append("noisy", b.getBoolAttr(true));
  if (cost.rooflineUs > 0)
    fields.append("roofline_us", getShortFloat(b, cost.rooflineUs));
  setText("basis", cost.basis);
  if (cost.highUs > 0) {
    fields.append("low_us", getShortFloat(b, cost.lowUs));
    fields.append("high_us", getShortFloat(b, cost.highUs));
  }
  if (cost.untracedUs)
    fields.append("untraced_us", getShortFloat(b, *cost.untracedUs));
  setText("timer", cost.timer);
  if (cost.launchUs > 0)
    fields.append("launch_us", getShortFloat(b, cost.launchUs));
  if (cost.throttled)
    fields.append("throttled", b.getBoolAttr(true));
  if (!cost.kernelNames.empty())
    fields.append(
        "kernel_names",
        b.getStrArrayAttr(llvm::to_vector_of<StringRef>(cost.kernelNames)));
  return fields;
}

static OpCost decode(DictionaryAttr fields, Attribute time) {
  auto getText = [&](StringRef name) {
    auto text = fields.getAs<StringAttr>(name);
    return text ? text.str() : "";
  };
  auto getCount = [&](StringRef name) {
    return readInteger(fields.get(name)).value_or(0);
  };
  OpCost cost;
  if (CostSource source = findCostSource(getText("source"));
      source != CostSource::Unknown && readTime(time)) {
    cost.source = source;
    cost.timeUs = readTime(time);
  }
  cost.executions = readInteger(fields.get("executions"));
  if (fields.contains("flops"))
    cost.work = {getCount("flops"), getCount("bytes")};
  cost.kernel = getText("kernel");
  cost.kernelWork = {getCount("kernel_flops"), getCount("kernel_bytes")};
  cost.samples = getCount("samples");
  cost.spread = getNumber(fields.get("spread")).value_or(0);
  cost.noisy = fields.contains("noisy");
  cost.computeType = getText("compute_type");
  cost.reason = getText("reason");
  cost.context = getText("context");
  if (auto own = fields.getAs<DenseF64ArrayAttr>("own_us"))
    for (double timeUs : own.asArrayRef())
      cost.ownUs.push_back(timeUs >= 0 && std::isfinite(timeUs) ? timeUs : 0);
  if (auto counts = fields.getAs<DenseI64ArrayAttr>("branch_counts"))
    for (int64_t count : counts.asArrayRef())
      cost.branchCounts.push_back(std::max<int64_t>(count, 0));
  cost.rooflineUs = readTime(fields.get("roofline_us")).value_or(0);
  cost.basis = getText("basis");
  cost.lowUs = readTime(fields.get("low_us")).value_or(0);
  cost.highUs = readTime(fields.get("high_us")).value_or(0);
  cost.untracedUs = readTime(fields.get("untraced_us"));
  cost.timer = getText("timer");
  cost.launchUs = readTime(fields.get("launch_us")).value_or(0);
  cost.throttled = fields.contains("throttled");
  if (auto names = fields.getAs<ArrayAttr>("kernel_names"))
    for (Attribute name : names)
      if (auto text = dyn_cast<StringAttr>(name))
        cost.kernelNames.push_back(text.str());
  return cost;
}

using Paths = llvm::MapVector<Operation *, SmallVector<CallSiteId, 1>>;

static Paths groupByOp(const CallSiteTree &sites) {
  Paths paths;
  paths.reserve(sites.size());
  for (CallSiteId id = 0; id < sites.size(); ++id)
    paths[sites[id].op].push_back(id);
  return paths;
}

/// By the fields and the time.
using DecodedCosts = DenseMap<std::pair<Attribute, Attribute>, OpCost>;

/// The cost that `op` holds for one of its `count` call paths. With no
/// `fingerprints`, the op is known not to have changed.
static OpCost readCost(Operation *op, size_t path, size_t count,
                       Fingerprinter *fingerprints, DecodedCosts &decoded) {
  OpCost cost;
  Attribute time = op->getDiscardableAttr(kRunTimeAttr);
  auto fields =
      dyn_cast_if_present<DictionaryAttr>(op->getDiscardableAttr(kCostAttr));
  if (!fields) {
    cost.reason = "it has not been measured";
    // A collective's time may come from a tool that writes nothing else.
    if (isCollective(op) && readTime(time))
      cost = {CostSource::Given, readTime(time)};
    return cost;
  }
  auto paths = fields.getAs<ArrayAttr>("paths");
  auto own = paths && path < paths.size()
                 ? dyn_cast<DictionaryAttr>(paths[path])
                 : DictionaryAttr();
  if (own)
    time = own.get("run_time_us");
  auto [entry, isNew] = decoded.try_emplace({own ? own : fields, time});
  if (isNew)
    entry->second = decode(own ? own : fields, time);
  cost = entry->second;
  auto stored = fields.getAs<StringAttr>("fingerprint");
  bool samePaths = (paths ? paths.size() : 1) == count;
  if (!samePaths ||
      (stored && fingerprints && stored != fingerprints->get(op))) {
    cost = {
        CostSource::Unknown, {}, samePaths ? cost.executions : std::nullopt};
    cost.reason = "stale: the op or its callers changed after it was measured";
  }
  return cost;
}

LogicalResult CostTable::readAttributes(StringRef hash) {
  ModuleOp module = getCostedModule(sites[0].op);
  if (auto fields =
          module ? module->getAttrOfType<DictionaryAttr>(kMeasurementAttr)
                 : DictionaryAttr())
    if (auto stored = fields.getAs<StringAttr>("program"))
      program = stored == (hash.empty() ? Fingerprinter::getForModule(module)
                                        : hash.str())
                    ? Program::Same
                    : Program::Edited;
  Fingerprinter fingerprints;
  DecodedCosts decoded;
  llvm::StringSet<> rooted;
  for (auto &[op, ids] : groupByOp(sites))
    for (auto [path, id] : llvm::enumerate(ids)) {
      if (sites[id].kind != CallSite::Kind::Leaf) {
        Attribute count = op->getDiscardableAttr(kTripsAttr);
        if (auto list = dyn_cast_if_present<ArrayAttr>(count))
          count = list.size() == ids.size() ? list[path] : Attribute();
        trips[id] = readInteger(count);
        // A count that the user gave after measuring is not in the executions.
        if (Attribute given = op->getDiscardableAttr(kTripCountAttr);
            given && readInteger(given) != trips[id])
          trips[id].reset();
        if (op->getDiscardableAttr(kCostAttr))
          costs[id] = readCost(op, path, ids.size(), nullptr, decoded);
        if (costs[id].source < CostSource::Fused)
          rooted.insert(costs[id].kernel);
        continue;
      }
      OpCost &cost = costs[id] =
          readCost(op, path, ids.size(),
                   program == Program::Same ? nullptr : &fingerprints, decoded);
      cost.ownUs.clear();
      if (cost.source < CostSource::Fused || cost.isFusedInTrace())
        rooted.insert(cost.kernel);
      Attribute given = op->getDiscardableAttr(kGivenAttr);
      if (given && !readTime(given))
        return emitError(op->getLoc())
               << kGivenAttr
               << " must be a number of microseconds that is not negative";
      if (given)
        cost = {CostSource::Given, readTime(given), cost.executions, cost.work};
    }
  for (OpCost &cost : costs)
    if (cost.source == CostSource::Fused && !cost.kernel.empty() &&
        !rooted.contains(cost.kernel)) {
      cost = {CostSource::Unknown, {}, cost.executions, cost.work};
      cost.reason = "stale: the op that held its kernel's time has changed";
    }
  applyHardware();
  sumOwnTimes();
  return success();
}

FailureOr<CostTable> CostTable::read(const CallSiteTree &sites) {
  CostTable table(sites);
  if (failed(table.readAttributes(/*hash=*/"")))
    return failure();
  return table;
}

/// The mean over call paths, weighted by executions if there are any.
static double getMean(ArrayRef<CallSiteId> ids, ArrayRef<OpCost> costs,
                      function_ref<double(CallSiteId)> get) {
  double weighted = 0, weights = 0, largest = 0;
  for (CallSiteId id : ids) {
    auto weight = static_cast<double>(costs[id].executions.value_or(0));
    weighted += weight * get(id);
    weights += weight;
    largest = std::max(largest, get(id));
  }
  return weights > 0 && ids.size() > 1 ? weighted / weights : largest;
}

static DictionaryAttr encodeLeaf(Builder &b, const OpCost &cost,
                                 StringRef fingerprint,
                                 ArrayRef<Attribute> paths = {}) {
  NamedAttrList fields = encode(b, cost);
  if (!fingerprint.empty())
    fields.append("fingerprint", b.getStringAttr(fingerprint));
  if (!paths.empty())
    fields.append("paths", b.getArrayAttr(paths));
  return fields.getDictionary(b.getContext());
}

namespace {

class LeafWriter {
public:
  LeafWriter(MLIRContext *context, ArrayRef<OpCost> costs)
      : b(context), costs(costs), costName(b.getStringAttr(kCostAttr)),
        timeName(b.getStringAttr(kRunTimeAttr)) {}

  /// A container's total is written apart, and an edit inside it leaves its own
  /// cost alone.
  void writeOwnCost(Operation *op, ArrayRef<CallSiteId> ids) {
    const OpCost &shown = getShown(ids);
    op->setDiscardableAttr(costName, ids.size() == 1
                                         ? encodeLeaf(b, shown, "")
                                         : encodePaths(shown, ids, ""));
  }

  void write(Operation *op, ArrayRef<CallSiteId> ids) {
    const OpCost &shown = getShown(ids);
    std::string fingerprint = fingerprints.get(op);
    op->setDiscardableAttr(
        costName, ids.size() == 1 ? encodeOnePath(shown, fingerprint)
                                  : encodePaths(shown, ids, fingerprint));
    if (!shown.timeUs) {
      op->removeDiscardableAttr(timeName);
      return;
    }
    op->setDiscardableAttr(
        timeName, b.getF64FloatAttr(getMean(ids, costs, [&](CallSiteId id) {
          return costs[id].timeUs.value_or(0);
        })));
  }

private:
  /// An op shows its least certain path that has a time of its own.
  const OpCost &getShown(ArrayRef<CallSiteId> ids) const {
    return costs[*llvm::max_element(ids, [&](CallSiteId a, CallSiteId c) {
      return getLessCertain(costs[a].source, costs[c].source) !=
             costs[a].source;
    })];
  }

  /// Layers repeat, and comparing costs is far quicker than encoding one.
  DictionaryAttr encodeOnePath(const OpCost &cost, StringRef fingerprint) {
    auto &[last, fields] = encoded[(fingerprint + cost.kernel + cost.context +
                                    getName(cost.source))
                                       .str()];
    if (!last || *last != cost)
      fields = encodeLeaf(b, cost, fingerprint);
    last = &cost;
    return fields;
  }

  DictionaryAttr encodePaths(OpCost summary, ArrayRef<CallSiteId> ids,
                             StringRef fingerprint) {
    SmallVector<Attribute> paths;
    uint64_t executions = 0;
    for (CallSiteId id : ids) {
      executions = llvm::SaturatingAdd<uint64_t>(
          executions, costs[id].executions.value_or(0));
      NamedAttrList fields = encode(b, costs[id]);
      if (std::optional<double> time = costs[id].timeUs)
        fields.append("run_time_us", b.getF64FloatAttr(*time));
      paths.push_back(fields.getDictionary(b.getContext()));
    }
    summary.executions = std::min<uint64_t>(executions, INT64_MAX);
    return encodeLeaf(b, summary, fingerprint, paths);
  }

  Builder b;
  ArrayRef<OpCost> costs;
  StringAttr costName, timeName;
  Fingerprinter fingerprints;
  llvm::StringMap<std::pair<const OpCost *, DictionaryAttr>> encoded;
};

} // namespace

static void writeTotal(Operation *op, ArrayRef<CallSiteId> ids,
                       ArrayRef<OpCost> costs,
                       ArrayRef<CostTable::Total> totals) {
  Builder b(op);
  double timeUs =
      getMean(ids, costs, [&](CallSiteId id) { return totals[id].timeUs; });
  int64_t unknownOps = 0, uncountedLoops = 0;
  for (CallSiteId id : ids) {
    unknownOps = std::max(unknownOps, totals[id].unknownOps);
    uncountedLoops = std::max(uncountedLoops, totals[id].uncountedLoops);
  }
  op->removeDiscardableAttr(kLowerBoundAttr);
  if (timeUs > 0 || unknownOps == 0)
    op->setDiscardableAttr(kRunTimeAttr, b.getF64FloatAttr(timeUs));
  if (unknownOps + uncountedLoops > 0)
    op->setDiscardableAttr(
        kLowerBoundAttr,
        b.getDictionaryAttr(
            {b.getNamedAttr("unknown_ops", b.getI64IntegerAttr(unknownOps)),
             b.getNamedAttr("uncounted_loops",
                            b.getI64IntegerAttr(uncountedLoops))}));
}

void CostTable::write() {
  applyHardware();
  std::vector<Total> totals = getTotals();
  // The step was simulated with the costs that these replace.
  for (StringRef name : {kStepAttr, kStepTimeAttr, kPeakMemoryAttr})
    sites[0].op->removeDiscardableAttr(name);
  LeafWriter leaves(sites[0].op->getContext(), costs);
  Paths callees;
  for (auto &[op, ids] : groupByOp(sites)) {
    const CallSite &site = sites[ids[0]];
    if (site.kind == CallSite::Kind::Leaf) {
      if (costs[ids[0]].executions)
        leaves.write(op, ids);
      continue;
    }
    writeTotal(op, ids, costs, totals);
    if (site.kind != CallSite::Kind::Call &&
        llvm::any_of(ids, [&](CallSiteId id) {
          return hasRow(id) || !costs[id].branchCounts.empty();
        }))
      leaves.writeOwnCost(op, ids);
    else if (op->getDiscardableAttr(kCostAttr))
      op->removeDiscardableAttr(kCostAttr);
    if (Operation *callee = site.bodies[0].block->getParentOp(); callee != op)
      callees[callee].append(ids);
    if (site.kind != CallSite::Kind::Loop)
      continue;
    Builder b(op);
    auto counts = llvm::map_to_vector(ids, [&](CallSiteId id) {
      std::optional<int64_t> count = trips[id];
      return count ? Attribute(b.getI64IntegerAttr(*count))
                   : b.getStringAttr("unknown");
    });
    op->setDiscardableAttr(kTripsAttr, llvm::all_equal(counts)
                                           ? counts[0]
                                           : b.getArrayAttr(counts));
  }
  for (auto &[function, ids] : callees)
    writeTotal(function, ids, costs, totals);
}

ModuleOp getCostedModule(Operation *op) {
  for (Operation *outer = op; outer; outer = outer->getParentOp())
    if (isa<ModuleOp>(outer) && outer->hasAttr(kMeasurementAttr))
      return cast<ModuleOp>(outer);
  return op->getParentOfType<ModuleOp>();
}

void stripCosts(ModuleOp module) {
  module->walk([](Operation *op) {
    if (op->getDiscardableAttrDictionary().empty())
      return;
    for (StringRef name :
         {kRunTimeAttr, kCostAttr, kTripsAttr, kLowerBoundAttr, kDeviceAttr,
          kKernelsAttr, kClusterAttr, kTracesAttr, kMeasurementAttr, kStepAttr,
          kStepTimeAttr, kPeakMemoryAttr})
      if (op->getDiscardableAttr(name))
        op->removeDiscardableAttr(name);
  });
}

FailureOr<StringRef> getMeasuredEntry(ModuleOp module) {
  auto fields = module->getAttrOfType<DictionaryAttr>(kMeasurementAttr);
  if (!fields)
    return StringRef();
  if (int64_t version = readInteger(fields.get("version")).value_or(0);
      version > kAttributeVersion)
    return emitError(module.getLoc())
           << "the module's costs have format version " << version
           << ", and this release reads version " << kAttributeVersion
           << "; upgrade prof, or remove them with --strip-op-cost";
  auto entry = fields.getAs<StringAttr>("entry");
  return entry ? entry.getValue() : StringRef();
}

} // namespace mlir::prof
