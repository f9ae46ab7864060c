#include "prof/Sharding/Sharding.h"

#include "prof/Dialect/IR/OpAttributes.h"
#include "prof/Support/FieldText.h"

#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::prof {

using llvm::createStringError;
using llvm::formatv;

int Mesh::find(StringRef name) const {
  const Axis *axis =
      llvm::find_if(axes, [&](const Axis &each) { return each.name == name; });
  return axis == axes.end() ? -1 : static_cast<int>(axis - axes.begin());
}

int64_t Mesh::getSize() const {
  int64_t size = 1;
  for (const Axis &axis : axes)
    size *= axis.size;
  return size;
}

int64_t Mesh::getSize(ArrayRef<int> along) const {
  int64_t size = 1;
  for (int axis : along)
    size *= axes[axis].size;
  return size;
}

std::string Mesh::describe() const {
  return llvm::join(llvm::map_range(axes,
                                    [](const Axis &axis) {
                                      return axis.name + "=" +
                                             std::to_string(axis.size);
                                    }),
                    ", ");
}

std::string Mesh::findProblem(ArrayRef<int> along) const {
  int64_t size = 1;
  for (const Axis &axis : axes) {
    if (axis.size < 1 || axis.size > kMaxDevices / size)
      return formatv("the mesh ({0}) must have from 1 to {1} devices",
                     describe(), kMaxDevices);
    size *= axis.size;
  }
  for (auto [position, axis] : llvm::enumerate(along)) {
    if (axis < 0 || axis >= std::ssize(axes))
      return formatv("the mesh ({0}) has no axis number {1}", describe(), axis);
    if (llvm::is_contained(along.take_front(position), axis))
      return formatv("axis '{0}' is used twice", axes[axis].name);
  }
  return "";
}

SmallVector<Shape, 0> Mesh::getGroups(ArrayRef<int> along) const {
  Shape sizes = llvm::map_to_vector<6>(
            axes, [](const Axis &axis) { return axis.size; }),
        strides = getStrides(sizes), joined(along.begin(), along.end());
  auto listOffsets = [&](ArrayRef<int64_t> dims) {
    Shape offsets{0};
    for (int64_t dim : dims)
      for (int64_t offset : std::exchange(offsets, {}))
        for (int64_t step = 0; step < sizes[dim]; ++step)
          offsets.push_back(offset + step * strides[dim]);
    return offsets;
  };
  SmallVector<Shape, 0> groups;
  Shape members = listOffsets(joined);
  for (int64_t first : listOffsets(getOtherDims(joined, std::ssize(sizes))))
    groups.push_back(llvm::map_to_vector<6>(
        members, [&](int64_t offset) { return first + offset; }));
  return groups;
}

llvm::Expected<Shape> Sharding::getLocalShape(ArrayRef<int64_t> shape) const {
  MeshAxes used = partial;
  for (const MeshAxes &axes : dims)
    used.append(axes);
  if (std::string problem = mesh.findProblem(used); !problem.empty())
    return createStringError(problem);
  if (dims.size() > shape.size())
    return createStringError(
        formatv("the sharding has {0} dimensions, and the tensor {1}",
                dims.size(), shape.size()));
  if (!isSupportedShape(shape))
    return createStringError("the tensor's shape is dynamic or too large");
  Shape local(shape);
  for (auto [dim, axes] : llvm::enumerate(dims)) {
    int64_t parts = mesh.getSize(axes);
    if (shape[dim] % parts != 0)
      return createStringError(formatv(
          "dimension {0} has size {1}, which {2} devices cannot share equally",
          dim, shape[dim], parts));
    local[dim] /= parts;
  }
  return local;
}

std::string Sharding::formatDims() const {
  auto quote = [&](int axis) { return '"' + mesh.axes[axis].name + '"'; };
  auto formatDim = [&](const MeshAxes &axes) {
    return "{" + llvm::join(llvm::map_range(axes, quote), ", ") + "}";
  };
  return "[" + llvm::join(llvm::map_range(dims, formatDim), ", ") + "]";
}

/// The contents of the bracketed group that starts at the first `open`, which
/// `text` then continues after.
static StringRef takeGroup(StringRef &text, char open) {
  text = text.substr(text.find(open));
  size_t length = getGroupLength(text);
  StringRef group = length < 2 ? "" : text.slice(1, length - 1);
  text = length < 2 ? "" : text.drop_front(length);
  return group;
}

llvm::Expected<Mesh> parseSdyMesh(StringRef text) {
  StringRef rest = text, list = takeGroup(rest, '[');
  Mesh mesh;
  while (list.contains('"')) {
    auto [name, after] = list.split('"').second.split('"');
    list = after.ltrim(" =");
    if (Mesh::Axis &axis = mesh.axes.emplace_back(Mesh::Axis{name.str()});
        list.consumeInteger(10, axis.size))
      return createStringError("cannot read the mesh " + text);
  }
  if (!mesh.axes.empty() && rest.contains("device_ids"))
    return createStringError(
        "a mesh with its own order of devices is not supported");
  if (std::string problem = mesh.findProblem({}); !problem.empty())
    return createStringError(problem);
  return mesh;
}

static llvm::Error readAxes(StringRef list, const Mesh &mesh, MeshAxes &axes) {
  while (list.contains('"')) {
    auto [name, after] = list.split('"').second.split('"');
    if (after.starts_with(":"))
      return createStringError("sub-axes, as of '" + name +
                               "', are not supported");
    if (axes.emplace_back(mesh.find(name)) < 0)
      return createStringError("the mesh (" + mesh.describe() +
                               ") has no axis '" + name + "'");
    list = after;
  }
  return llvm::Error::success();
}

llvm::Expected<Sharding> Sharding::fromSdy(Attribute attribute, Operation *near,
                                           size_t position, OpenDims *open) {
  std::string printed = attribute ? formatv("{0}", attribute).str() : "";
  StringRef rest = printed, text = takeGroup(rest, '<');
  if (text.starts_with("[")) {
    rest = text.drop_front();
    for (size_t skipped = 0; skipped <= position; ++skipped)
      text = takeGroup(rest, '<');
  }
  if (text.empty())
    return createStringError(
        formatv("'{0}' has no sdy sharding number {1}", printed, position));
  std::string layout;
  if (text.consume_front("@")) {
    StringRef name = text.split(',').first.trim(" \"");
    Operation *symbol = SymbolTable::lookupNearestSymbolFrom(
        near, StringAttr::get(near->getContext(), name));
    if (!symbol)
      return createStringError("there is no mesh @" + name);
    layout = getAttributeText(symbol, "mesh");
  } else {
    layout = takeGroup(text, '<');
  }
  Sharding sharding;
  if (llvm::Error error = parseSdyMesh(layout).moveInto(sharding.mesh))
    return error;
  OpenDims own;
  for (StringRef dims = takeGroup(text, '['); dims.contains('{');) {
    StringRef list = takeGroup(dims, '{');
    own.isOpen.push_back(list.rtrim().ends_with("?"));
    if (llvm::Error error =
            readAxes(list, sharding.mesh, sharding.dims.emplace_back()))
      return error;
  }
  if (StringRef rest = text.substr(text.find("replicated")); open) {
    if (llvm::Error error =
            readAxes(takeGroup(rest, '{'), sharding.mesh, own.replicated))
      return error;
    *open = std::move(own);
  }
  text = text.substr(text.find("unreduced"));
  if (llvm::Error error =
          readAxes(takeGroup(text, '{'), sharding.mesh, sharding.partial))
    return error;
  return sharding;
}

llvm::Expected<Sharding> Sharding::fromShard(Operation *op) {
  auto source = dyn_cast_if_present<shard::ShardingOp>(op);
  auto grid = source ? SymbolTable::lookupNearestSymbolFrom<shard::GridOp>(
                           op, source.getGridAttr())
                     : shard::GridOp();
  if (!grid)
    return createStringError("it is not a shard.sharding on a known grid");
  if (!source.getStaticHaloSizes().empty() ||
      !source.getStaticShardedDimsOffsets().empty())
    return createStringError("halos and uneven shards are not supported");
  Sharding sharding;
  for (auto [position, size] : llvm::enumerate(grid.getShape()))
    sharding.mesh.axes.push_back({std::to_string(position), size});
  if (std::string problem = sharding.mesh.findProblem({}); !problem.empty())
    return createStringError(problem);
  for (shard::GridAxesAttr axes : source.getSplitAxes().getAxes())
    sharding.dims.emplace_back(axes.asArrayRef().begin(),
                               axes.asArrayRef().end());
  return sharding;
}

} // namespace mlir::prof
