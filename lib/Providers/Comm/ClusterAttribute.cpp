// `prof.cluster`, to and from a cluster.

#include "prof/Providers/CommCosts.h"

#include "prof/Analysis/CostTable.h"
#include "prof/Support/Error.h"
#include "prof/Support/Text.h"

#include "mlir/IR/Builders.h"

namespace mlir::prof {

DictionaryAttr describeCluster(MLIRContext *context,
                               const comm::Cluster &cluster,
                               const DevicePlacement &placement) {
  Builder b(context);
  auto real = [&](double value) {
    return b.getF64FloatAttr(roundToDigits(value, 6));
  };
  SmallVector<Attribute> curves;
  for (const comm::Curve &curve : cluster.curves) {
    NamedAttrList fields;
    fields.set("collective", b.getStringAttr(getName(curve.collective)));
    fields.set("hosts", b.getI64IntegerAttr(curve.shape.hosts));
    fields.set("ranks_per_host", b.getI64IntegerAttr(curve.shape.ranksPerHost));
    fields.set("concurrent", b.getBoolAttr(curve.isConcurrent));
    fields.set("method", b.getStringAttr(curve.method));
    fields.set("bytes", b.getDenseI64ArrayAttr(llvm::map_to_vector(
                            curve.points,
                            [](comm::Point point) { return point.bytes; })));
    fields.set("times_us", b.getDenseF64ArrayAttr(llvm::map_to_vector(
                               curve.points, [](comm::Point point) {
                                 return roundToDigits(point.timeUs, 6);
                               })));
    for (auto [name, line] : {std::pair("small", curve.classic.small),
                              {"large", curve.classic.large}})
      if (line)
        fields.set(name, b.getDictionaryAttr(
                             {{"intercept_us", real(line->interceptUs)},
                              {"slope_us_per_byte", real(line->usPerByte)}}));
    curves.push_back(fields.getDictionary(b.getContext()));
  }
  NamedAttrList fields;
  fields.set("kind", b.getStringAttr(cluster.kind));
  fields.set("device", b.getStringAttr(cluster.device));
  fields.set("ranks_per_host", b.getI64IntegerAttr(placement.ranksPerHost));
  fields.set("curves", b.getArrayAttr(curves));
  if (cluster.base)
    fields.set("base", b.getStringAttr(cluster.base->name));
  if (!placement.deviceMap.empty())
    fields.set("device_map", b.getDenseI32ArrayAttr(placement.deviceMap));
  if (cluster.link)
    fields.set("link",
               b.getDictionaryAttr(
                   {{"latency_us", real(cluster.link->latencyUs)},
                    {"bytes_per_s", real(cluster.link->bytesPerSecond)}}));
  return fields.getDictionary(b.getContext());
}

template <typename Kind>
static Kind getField(Attribute fields, StringRef name) {
  auto dictionary = dyn_cast<DictionaryAttr>(fields);
  Kind value = dictionary ? dictionary.getAs<Kind>(name) : Kind();
  if (!value)
    throw Error("prof.cluster has no valid '" + name.str() +
                "'; run --fit-comm-cost again");
  return value;
}

static int getCount(Attribute fields, StringRef name) {
  return static_cast<int>(std::max<uint64_t>(
      getField<IntegerAttr>(fields, name).getValue().getLimitedValue(1 << 20),
      1));
}

std::optional<comm::Cluster> readCluster(ModuleOp module,
                                         DevicePlacement &placement) {
  auto fields = module->getAttrOfType<DictionaryAttr>(kClusterAttr);
  if (!fields)
    return std::nullopt;
  comm::Cluster cluster{getField<StringAttr>(fields, "kind").str(),
                        getField<StringAttr>(fields, "device").str(),
                        getCount(fields, "ranks_per_host")};
  for (Attribute own : getField<ArrayAttr>(fields, "curves")) {
    comm::Curve &curve = cluster.curves.emplace_back();
    curve.collective =
        comm::parseCollective(getField<StringAttr>(own, "collective").str());
    curve.shape = {getCount(own, "hosts"), getCount(own, "ranks_per_host")};
    curve.isConcurrent = getField<BoolAttr>(own, "concurrent").getValue();
    for (auto [bytes, timeUs] :
         llvm::zip(getField<DenseI64ArrayAttr>(own, "bytes").asArrayRef(),
                   getField<DenseF64ArrayAttr>(own, "times_us").asArrayRef()))
      if (timeUs > 0 &&
          bytes > (curve.points.empty() ? 0 : curve.points.back().bytes))
        curve.points.push_back({bytes, timeUs});
    if (curve.points.size() < 2 || curve.shape.getRanks() < 2)
      cluster.curves.pop_back();
  }
  cluster.base = comm::Fabric::find(readText(fields.get("base")));
  if (cluster.curves.empty() && !cluster.base)
    throw Error("prof.cluster has no curves; run --fit-comm-cost again");
  if (Attribute link = fields.get("link"))
    cluster.link = {
        getField<FloatAttr>(link, "latency_us").getValueAsDouble(),
        getField<FloatAttr>(link, "bytes_per_s").getValueAsDouble()};
  if (auto hosts = fields.getAs<DenseI32ArrayAttr>("device_map");
      hosts && placement.deviceMap.empty())
    placement.deviceMap = hosts.asArrayRef().vec();
  return cluster;
}

} // namespace mlir::prof
