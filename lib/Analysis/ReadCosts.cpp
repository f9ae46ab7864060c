// A cost table from attributes.

#include "CallPaths.h"

#include "prof/Analysis/CostTable.h"
#include "prof/Analysis/Fingerprint.h"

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

std::string readText(Attribute attribute) {
  auto text = dyn_cast_if_present<StringAttr>(attribute);
  return text ? text.str() : "";
}

std::vector<std::string> readTexts(Attribute attribute) {
  std::vector<std::string> texts;
  if (auto list = dyn_cast_if_present<ArrayAttr>(attribute))
    for (Attribute each : list)
      if (auto text = dyn_cast<StringAttr>(each))
        texts.push_back(text.str());
  return texts;
}

static OpCost decode(DictionaryAttr fields, Attribute time) {
  auto getCount = [&](StringRef name) {
    return readInteger(fields.get(name)).value_or(0);
  };
  OpCost cost;
  if (CostSource source = findCostSource(readText(fields.get("source")));
      source != CostSource::Unknown && readTime(time)) {
    cost.source = source;
    cost.timeUs = readTime(time);
  }
  cost.executions = readInteger(fields.get("executions"));
  if (fields.contains("flops"))
    cost.work = {getCount("flops"), getCount("bytes")};
  cost.kernel = readText(fields.get("kernel"));
  cost.kernelWork = {getCount("kernel_flops"), getCount("kernel_bytes")};
  cost.samples = getCount("samples");
  cost.spread = getNumber(fields.get("spread")).value_or(0);
  cost.noisy = fields.contains("noisy");
  cost.computeType = readText(fields.get("compute_type"));
  cost.reason = readText(fields.get("reason"));
  cost.context = readText(fields.get("context"));
  if (auto own = fields.getAs<DenseF64ArrayAttr>("own_us"))
    for (double timeUs : own.asArrayRef())
      cost.ownUs.push_back(timeUs >= 0 && std::isfinite(timeUs) ? timeUs : 0);
  if (auto counts = fields.getAs<DenseI64ArrayAttr>("branch_counts"))
    for (int64_t count : counts.asArrayRef())
      cost.branchCounts.push_back(std::max<int64_t>(count, 0));
  cost.rooflineUs = readTime(fields.get("roofline_us")).value_or(0);
  cost.basis = readText(fields.get("basis"));
  cost.lowUs = readTime(fields.get("low_us")).value_or(0);
  cost.highUs = readTime(fields.get("high_us")).value_or(0);
  cost.untracedUs = readTime(fields.get("untraced_us"));
  cost.timer = readText(fields.get("timer"));
  cost.launchUs = readTime(fields.get("launch_us")).value_or(0);
  cost.throttled = fields.contains("throttled");
  cost.kernelNames = readTexts(fields.get("kernel_names"));
  return cost;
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
  if (auto kernels =
          module ? module->getAttrOfType<ArrayAttr>(kKernelsAttr) : ArrayAttr())
    for (Attribute kernel : kernels)
      if (auto fields = dyn_cast<DictionaryAttr>(kernel))
        kernelKinds[readText(fields.get("id"))] =
            findKernelKind(readText(fields.get("kind")));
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

ModuleOp getCostedModule(Operation *op) {
  for (Operation *outer = op; outer; outer = outer->getParentOp())
    if (isa<ModuleOp>(outer) && outer->hasAttr(kMeasurementAttr))
      return cast<ModuleOp>(outer);
  return op->getParentOfType<ModuleOp>();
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
