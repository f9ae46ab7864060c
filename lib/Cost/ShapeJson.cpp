#include "ShapeJson.h"
#include "prof/Support/Json.h"

namespace mlir::prof {

using nlohmann::json;

static void forEachField(Traffic &traffic, auto visit) {
  visit("written_bytes", traffic.writtenBytes);
  visit("hot_bytes", traffic.hotBytes);
  visit("warm_bytes", traffic.warmBytes);
}

static void forEachField(LoopShape &loops, auto visit) {
  visit("operations", loops.operations);
  visit("slow_operations", loops.slowOperations);
  visit("rows", loops.rows);
  visit("length", loops.length);
  visit("element_bytes", loops.elementBytes);
  visit("strided", loops.isStrided);
  visit("atomic", loops.isAtomic);
  visit("row_sums", loops.rowSums);
  visit("column_sums", loops.columnSums);
  visit("more_launches", loops.moreLaunches);
}

static void forEachField(Conversions &conversions, auto visit) {
  visit("compute_type", conversions.computeType);
  visit("passes", conversions.passes);
  visit("stored_bytes", conversions.storedBytes);
  visit("converted_bytes", conversions.convertedBytes);
  visit("block_scaled", conversions.isBlockScaled);
  visit("rhs_transposed", conversions.isRhsTransposed);
}

static void forEachField(AttentionShape &attention, auto visit) {
  visit("batch", attention.batch);
  visit("heads", attention.heads);
  visit("kv_heads", attention.kvHeads);
  visit("queries", attention.queries);
  visit("keys", attention.keys);
  visit("head_dim", attention.headDim);
  visit("value_dim", attention.valueDim);
  visit("pairs", attention.pairs);
  visit("causal", attention.causal);
  visit("windowed", attention.windowed);
  visit("backward", attention.backward);
}

static void forEachField(GroupedShape &groups, auto visit) {
  visit("rows", groups.rows);
  visit("n", groups.n);
  visit("k", groups.k);
  visit("groups", groups.groups);
  visit("used_rows", groups.usedRows);
  visit("used_groups", groups.usedGroups);
  visit("largest_group", groups.largestGroup);
  visit("tiles_of_16", groups.tiles[0]);
  visit("tiles_of_64", groups.tiles[1]);
  visit("tiles_of_128", groups.tiles[2]);
  visit("sums_rows", groups.sumsRows);
}

static void forEachField(ConvShape &conv, auto visit) {
  visit("groups", conv.groups);
  visit("positions", conv.positions);
  visit("outputs", conv.outputs);
  visit("inputs", conv.inputs);
  visit("taps", conv.taps);
  visit("transposed", conv.isTransposed);
}

static void forEachPart(KernelShape &shape, auto visit) {
  visit("traffic", shape.traffic);
  visit("loops", shape.loops);
  visit("conversions", shape.conversions);
  visit("attention", shape.attention);
  visit("groups", shape.groups);
  visit("conv", shape.conv);
}

/// Null if all fields have their defaults.
template <typename Part>
static json writePart(Part part) {
  json fields;
  forEachField(part, [&](const char *name, auto &own) { fields[name] = own; });
  Part usual;
  forEachField(usual, [&](const char *name, auto &value) {
    if (fields[name] == value)
      fields.erase(name);
  });
  return fields.empty() ? json() : fields;
}

template <typename Part>
static json writePart(std::optional<Part> part) {
  json fields = part ? writePart(*part) : json();
  return part && fields.is_null() ? json::object() : fields;
}

json writeShape(const KernelShape &shape) {
  json parts = json::object();
  KernelShape copy = shape;
  forEachPart(copy, [&](const char *name, const auto &part) {
    if (json fields = writePart(part); !fields.is_null())
      parts[name] = fields;
  });
  if (!shape.kernels.empty())
    parts["kernels"] = shape.kernels;
  return parts;
}

template <typename Part>
static void readPart(const json &fields, Part &part) {
  forEachField(part, [&](const char *name, auto &field) {
    if (!fields.contains(name))
      return;
    readJson(fields[name], field);
    if (fields[name].is_number() && fields[name] < 0)
      throw Error(std::string(name) + " is negative");
  });
}

template <typename Part>
static void readPart(const json &fields, std::optional<Part> &part) {
  readPart(fields, part.emplace());
}

KernelShape readShape(const json &fields) {
  KernelShape shape;
  forEachPart(shape, [&](const char *name, auto &part) {
    if (fields.contains(name))
      readPart(fields[name], part);
  });
  shape.kernels = fields.value("kernels", "");
  return shape;
}

} // namespace mlir::prof
