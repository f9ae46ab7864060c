#include "prof/Analysis/StoredKernels.h"

#include "prof/Analysis/CostTable.h"
#include "prof/Support/Text.h"

namespace mlir::prof {

std::string formatCacheStates(ArrayRef<worker::CacheState> states) {
  std::string letters;
  for (worker::CacheState state : states)
    letters += "hwc"[static_cast<int>(state)];
  return letters;
}

static DictionaryAttr encode(Builder &b, const KernelTable &table,
                             const KernelTable::Entry &entry) {
  const KernelCost &cost = entry.cost;
  const Timing &timing = cost.timing;
  NamedAttrList fields;
  auto setText = [&](StringRef name, StringRef text) {
    if (!text.empty())
      fields.append(name, b.getStringAttr(text));
  };
  auto setNumber = [&](StringRef name, double value) {
    if (value > 0)
      fields.append(name, b.getF64FloatAttr(roundToDigits(value, 6)));
  };
  setText("id", entry.key->id);
  setText("kind", getInfo(entry.key->kind).name);
  setText("cache", formatCacheStates(entry.cache));
  setText("from", getName(cost.source));
  fields.append("median_us", b.getF64FloatAttr(timing.medianUs));
  setText("basis", cost.basis);
  setText("computed_in", cost.computeType);
  setNumber("likely_low_us", cost.lowUs);
  setNumber("likely_high_us", cost.highUs);
  setNumber("least_us", cost.rooflineUs);
  setNumber("queue_us", timing.launchUs);
  if (timing.samples > 0) {
    NamedAttrList sampling;
    sampling.append("count", b.getI64IntegerAttr(timing.samples));
    sampling.append("iqr", b.getF64FloatAttr(timing.spread));
    sampling.append("clock", b.getStringAttr(timing.timer));
    if (timing.noisy)
      sampling.append("disturbed", b.getUnitAttr());
    if (timing.throttled)
      sampling.append("slowed", b.getUnitAttr());
    fields.append("sampling", sampling.getDictionary(b.getContext()));
  }
  if (!timing.kernelNames.empty())
    fields.append("names", b.getStrArrayAttr(llvm::to_vector_of<StringRef>(
                               timing.kernelNames)));
  if (llvm::any_of(entry.launches, [&](unsigned number) {
        return table.launches[number].inGraph != nullptr;
      }))
    fields.append("in_graph_us",
                  b.getDenseF64ArrayAttr(
                      llvm::map_to_vector(entry.launches, [&](unsigned number) {
                        return table.getTiming(table.launches[number]).medianUs;
                      })));
  return fields.getDictionary(b.getContext());
}

void StoredKernels::write(ModuleOp module, const KernelTable &table) {
  Builder b(module);
  SmallVector<Attribute> kernels;
  for (const KernelTable::Entry &entry : table.entries)
    if (isKernel(entry.op) && entry.cost.isKnown())
      kernels.push_back(encode(b, table, entry));
  if (!kernels.empty())
    module->setAttr(kKernelsAttr, b.getArrayAttr(kernels));
}

static KernelCost decode(DictionaryAttr fields) {
  std::optional<double> timeUs = readTime(fields.get("median_us"));
  CostSource source = findCostSource(readText(fields.get("from")));
  if (!timeUs || source >= CostSource::Fused)
    return {};
  KernelCost cost{
      .source = source,
      .timing = {.medianUs = *timeUs,
                 .launchUs = readTime(fields.get("queue_us")).value_or(0)},
      .lowUs = readTime(fields.get("likely_low_us")).value_or(0),
      .highUs = readTime(fields.get("likely_high_us")).value_or(0),
      .basis = readText(fields.get("basis")),
      .computeType = readText(fields.get("computed_in")),
      .rooflineUs = readTime(fields.get("least_us")).value_or(0)};
  Timing &timing = cost.timing;
  if (auto sampling = fields.getAs<DictionaryAttr>("sampling")) {
    timing.samples = static_cast<int>(std::clamp<int64_t>(
        readInteger(sampling.get("count")).value_or(0), 0, INT_MAX));
    timing.spread = readTime(sampling.get("iqr")).value_or(0);
    timing.timer = readText(sampling.get("clock"));
    timing.noisy = sampling.contains("disturbed");
    timing.throttled = sampling.contains("slowed");
  }
  timing.kernelNames = readTexts(fields.get("names"));
  return cost;
}

StoredKernels::StoredKernels(ModuleOp module) {
  auto list = module->getAttrOfType<ArrayAttr>(kKernelsAttr);
  for (Attribute each : list ? list.getValue() : ArrayRef<Attribute>()) {
    auto fields = dyn_cast<DictionaryAttr>(each);
    if (!fields)
      continue;
    Kernel kernel{decode(fields), readText(fields.get("cache"))};
    if (auto times = fields.getAs<DenseF64ArrayAttr>("in_graph_us"))
      kernel.inGraphUs = times.asArrayRef().vec();
    if (kernel.cost.isKnown() &&
        llvm::all_of(kernel.inGraphUs, [](double timeUs) {
          return timeUs >= 0 && std::isfinite(timeUs);
        }))
      kernels[readText(fields.get("id"))] = std::move(kernel);
  }
}

bool StoredKernels::hasInGraphTimes() const {
  return llvm::any_of(kernels, [](const auto &kernel) {
    return !kernel.second.inGraphUs.empty();
  });
}

const StoredKernels::Kernel *
StoredKernels::find(const KernelTable::Entry &entry) const {
  auto found = isKernel(entry.op) ? kernels.find(entry.key->id) : kernels.end();
  if (found == kernels.end())
    return nullptr;
  const Kernel &kernel = found->second;
  bool fitsLaunches = kernel.inGraphUs.empty() ||
                      kernel.inGraphUs.size() == entry.launches.size();
  return fitsLaunches && kernel.cache == formatCacheStates(entry.cache)
             ? &kernel
             : nullptr;
}

void StoredKernels::answer(KernelTable &table,
                           KernelTable::Entry &entry) const {
  const Kernel *kernel = find(entry);
  if (!kernel)
    return;
  entry.cost = kernel->cost;
  for (auto [number, timeUs] : llvm::zip(entry.launches, kernel->inGraphUs)) {
    Timing own = kernel->cost.timing;
    own.medianUs = timeUs;
    table.launches[number].inGraph = std::make_shared<Timing>(std::move(own));
  }
}

std::vector<double>
StoredKernels::getTimesUs(const KernelTable::Entry &entry) const {
  const Kernel *kernel = find(entry);
  if (!kernel)
    return {};
  if (!kernel->inGraphUs.empty())
    return kernel->inGraphUs;
  return std::vector<double>(entry.launches.size(),
                             kernel->cost.timing.medianUs);
}

} // namespace mlir::prof
