// A cost table to attributes.

#include "CallPaths.h"

#include "prof/Analysis/CostTable.h"
#include "prof/Analysis/Fingerprint.h"
#include "prof/Support/Text.h"

#include "mlir/IR/Builders.h"

namespace mlir::prof {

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

} // namespace mlir::prof
