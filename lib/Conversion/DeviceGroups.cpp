#include "prof/Conversion/DeviceGroups.h"

#include "StableHLO/HloOp.h"
#include "prof/Conversion/Converter.h"
#include "prof/Sharding/Sharding.h"
#include "prof/Support/FieldText.h"

#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "mlir/IR/SymbolTable.h"
#include "prof/Conversion/Lowering.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof {

using Groups = SmallVector<Shape, 0>;

static constexpr int64_t kMaxDevices = Mesh::kMaxDevices;

DeviceCounts DeviceCounts::read(ModuleOp module) {
  DeviceCounts counts;
  if (std::optional<Recording> recording = Recording::read(module))
    return {recording->worldSize, 1, /*isStated=*/true};
  for (auto [name, count] : {std::pair("mhlo.num_replicas", &counts.replicas),
                             {"mhlo.num_partitions", &counts.partitions}})
    if (auto stated = module->getAttrOfType<IntegerAttr>(name)) {
      counts.isStated = true;
      if (stated.getValue().isStrictlyPositive())
        *count =
            static_cast<int64_t>(stated.getValue().getLimitedValue(INT32_MAX));
    }
  return counts;
}

static Groups groupAlong(ArrayRef<int64_t> sizes, ArrayRef<int64_t> along) {
  Mesh mesh;
  for (int64_t size : sizes)
    mesh.axes.push_back({"", size});
  MeshAxes axes(along.begin(), along.end());
  return mesh.findProblem(axes).empty() ? mesh.getGroups(axes) : Groups();
}

static shard::GridOp findGrid(Operation *op, SymbolTableCollection &symbols) {
  auto name =
      dyn_cast_if_present<FlatSymbolRefAttr>(getOpAttribute(op, "grid"));
  return name ? symbols.lookupNearestSymbolFrom<shard::GridOp>(op, name)
              : shard::GridOp();
}

static Groups getShardGroups(Operation *op, shard::GridOp grid) {
  if (!grid || isa<shard::UpdateHaloOp>(op))
    return {};
  auto shift = dyn_cast<shard::ShiftOp>(op);
  if (!shift) {
    auto axes =
        dyn_cast_if_present<DenseI16ArrayAttr>(getOpAttribute(op, "grid_axes"));
    return groupAlong(grid.getShape(),
                      axes ? llvm::to_vector_of<int64_t>(axes.asArrayRef())
                           : Shape());
  }
  Groups pairs;
  for (const Shape &line :
       groupAlong(grid.getShape(), shift.getShiftAxis().getSExtValue()))
    for (int64_t from = 0; from < std::ssize(line); ++from) {
      auto offset = static_cast<int64_t>(shift.getOffset());
      int64_t to =
          llvm::mod(from + offset % std::ssize(line), std::ssize(line));
      // A device with nobody to send to is paired with itself.
      pairs.push_back(
          {line[from],
           line[shift.getRotate() || to - from == offset ? to : from]});
    }
  return pairs;
}

/// An axis, or the part `(before)size` of one, as a step between devices and a
/// size. `text` starts with its name.
static std::optional<std::pair<int64_t, int64_t>> parseAxis(const Mesh &mesh,
                                                            StringRef text) {
  int axis = mesh.find(text.split('"').first);
  if (axis < 0)
    return std::nullopt;
  int64_t whole = mesh.axes[axis].size, before = 1, size = whole;
  if (StringRef part = text.split("sub_axis_info").second.ltrim(" =(");
      !part.empty())
    if (part.consumeInteger(10, before) || !part.consume_front(")") ||
        part.consumeInteger(10, size) || before < 1 || size < 1 ||
        whole % before != 0 || whole / before % size != 0)
      return std::nullopt;
  int64_t step = whole / before / size;
  for (const Mesh::Axis &minor : llvm::drop_begin(mesh.axes, axis + 1))
    step *= minor.size;
  return std::pair(step, size);
}

/// A mesh that is written in place, as StableHLO spells it.
static std::optional<Mesh> parseInlineMesh(StringRef text) {
  Mesh mesh;
  for (StringRef axis : llvm::drop_begin(llvm::split(text, "name = \""))) {
    auto size = parseIntegers(getField(axis, "size"));
    if (!size || size->size() != 1)
      return std::nullopt;
    mesh.axes.push_back({axis.split('"').first.str(), size->front()});
  }
  return mesh;
}

/// For groups written as axes of a mesh, which is named or stands in place.
static Groups getMeshGroups(Operation *op, StringRef text) {
  std::string description;
  if (StringRef name = getField(text, "mesh"); name.consume_front("@")) {
    Operation *mesh = SymbolTable::lookupNearestSymbolFrom(
        op, StringAttr::get(op->getContext(), name));
    description = mesh ? getAttributeText(mesh, "mesh") : "";
  } else {
    text = text.split("mesh =").second;
    text = text.substr(text.find('<'));
    description = text.take_front(getGroupLength(text));
    text = text.drop_front(description.size());
  }
  if (description.empty())
    return {};
  auto [axes, order] = StringRef(description).split("device_ids");
  std::optional<Mesh> layout =
      axes.contains("name = ") ? parseInlineMesh(axes)
                               : llvm::expectedToOptional(parseSdyMesh(axes));
  if (!layout || !layout->findProblem({}).empty())
    return {};
  Shape members{0}, firsts = getOtherDims({}, layout->getSize());
  for (StringRef part : llvm::drop_begin(llvm::split(text, "name = \""))) {
    auto axis = parseAxis(*layout, part);
    if (!axis)
      return {};
    auto [step, size] = *axis;
    llvm::erase_if(firsts, [&](int64_t first) { return first / step % size; });
    // Axes that overlap would put a device in a group twice.
    if (std::ssize(firsts) * std::ssize(members) * size != layout->getSize())
      return {};
    for (int64_t member : std::exchange(members, {}))
      for (int64_t position = 0; position < size; ++position)
        members.push_back(member + position * step);
  }
  order = order.substr(order.find('['));
  auto ids = parseIntegers(order.take_front(getGroupLength(order)));
  if (!ids || (!ids->empty() && std::ssize(*ids) != layout->getSize()) ||
      firsts.back() + members.back() >= layout->getSize())
    return {};
  Groups groups;
  for (int64_t first : firsts)
    groups.push_back(llvm::map_to_vector<6>(members, [&](int64_t member) {
      return ids->empty() ? first + member : (*ids)[first + member];
    }));
  return groups;
}

/// StableHLO's groups count replicas, partitions or devices, by the op and its
/// channel. A device's number is replica · partitions + partition.
static Groups getHloGroups(Operation *op, DenseIntElementsAttr listed) {
  auto [replicas, partitions, isSized] =
      DeviceCounts::read(op->getParentOfType<ModuleOp>());
  std::string channel = getAttributeText(op, "channel_handle");
  bool hasChannel = !channel.empty() &&
                    !llvm::is_contained({"", "0"}, getField(channel, "handle"));
  bool isGlobal =
      static_cast<bool>(getOpAttribute(op, "use_global_device_ids"));
  bool spansPartitions =
      hasChannel &&
      llvm::is_contained({"all_reduce", "all_gather", "reduce_scatter"},
                         op->getName().stripDialect());
  int64_t idCount = isGlobal                         ? replicas * partitions
                    : hasChannel && !spansPartitions ? partitions
                                                     : replicas;
  if (replicas * partitions > kMaxDevices)
    return {};

  Groups ids;
  if (listed.empty() && op->getName().stripDialect() == "collective_permute")
    return {{0, 0}};
  if (listed.empty() && isSized)
    ids.push_back(getOtherDims({}, idCount));
  for (auto [position, id] : llvm::enumerate(listed.getValues<int64_t>())) {
    if (position % listed.getType().getShape().back() == 0)
      ids.emplace_back();
    ids.back().push_back(id);
    // Exporters that leave the counts out list devices.
    isGlobal |= id >= idCount;
  }
  if (isGlobal)
    return ids;

  Groups groups;
  for (const Shape &group : ids) {
    size_t first = groups.size();
    for (int64_t other = 0; other < replicas * partitions / idCount; ++other) {
      if (!spansPartitions || groups.size() == first)
        groups.emplace_back();
      for (int64_t id : group)
        groups.back().push_back(id < 0 ? -1
                                : hasChannel && !spansPartitions
                                    ? other * partitions + id
                                    : id * partitions + other);
    }
  }
  return groups;
}

static DenseIntElementsAttr getListedGroups(Operation *op) {
  Attribute given = getOpAttribute(op, "replica_groups");
  // A collective that is a custom call has them among its settings.
  for (StringRef name : {"backend_config", "mhlo.backend_config"})
    if (auto settings =
            dyn_cast_if_present<DictionaryAttr>(getOpAttribute(op, name));
        settings && !given)
      given = settings.get("replica_groups");
  return dyn_cast_if_present<DenseIntElementsAttr>(
      given ? given : getOpAttribute(op, "source_target_pairs"));
}

bool DeviceGroups::isWellFormed(Operation *op) {
  DenseIntElementsAttr listed = getListedGroups(op);
  return !listed || (listed.getElementType().isSignlessInteger(64) &&
                     (listed.empty() || listed.getType().getRank() == 2));
}

bool DeviceGroups::exceedsLimit(Operation *op) {
  double devices = 1;
  if (shard::GridOp grid = findGrid(op, symbols))
    for (int64_t size : grid.getShape())
      devices *= static_cast<double>(std::max<int64_t>(size, 1));
  return devices > kMaxDevices ||
         DeviceCounts::read(op->getParentOfType<ModuleOp>()).getTotal() >
             kMaxDevices;
}

DenseIntElementsAttr DeviceGroups::find(Operation *op) {
  if (!isWellFormed(op))
    return {};
  DenseIntElementsAttr listed = getListedGroups(op);
  auto key = llvm::hash_combine(
      op->getName(), listed,
      llvm::is_contained(
          {"", "0"},
          getField(getAttributeText(op, "channel_handle"), "handle")));
  for (StringRef name :
       {"replica_groups", "source_target_pairs", "use_global_device_ids",
        "grid", "grid_axes", "shift_axis", "offset", "rotate"})
    key = llvm::hash_combine(key, getOpAttribute(op, name));
  auto [entry, isNew] = known.try_emplace(key);
  if (!isNew)
    return entry->second;
  Groups groups =
      op->getName().getDialectNamespace() == "shard"
          ? getShardGroups(op, findGrid(op, symbols))
      : listed ? getHloGroups(op, listed)
               : getMeshGroups(op, getAttributeText(op, "replica_groups"));
  if (groups.empty())
    return {};
  Shape flat;
  for (const Shape &group : groups)
    flat.append(group);
  return entry->second = DenseIntElementsAttr::get(
             RankedTensorType::get({std::ssize(groups), std::ssize(groups[0])},
                                   IntegerType::get(op->getContext(), 64)),
             flat);
}

} // namespace mlir::prof
