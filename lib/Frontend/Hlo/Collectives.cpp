// Collectives, with their groups written out.

#include "Importer.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::xla {

static constexpr int64_t kMaxDevices = 1 << 20;

static int64_t countDevices(Scanner &scanner, ArrayRef<int64_t> sizes) {
  int64_t count = 1;
  for (int64_t size : sizes) {
    if (size < 1 || size > kMaxDevices / count)
      throw HloError{scanner.getPosition(),
                     "groups need from 1 to 2^20 devices"};
    count *= size;
  }
  return count;
}

/// The numbers from 0, in an array of `sizes` that is transposed to `order`.
static Integers transposeIota(ArrayRef<int64_t> sizes,
                              ArrayRef<int64_t> order) {
  Integers ids{0};
  for (int64_t dim : order) {
    int64_t step = llvm::product_of(sizes.drop_front(dim + 1));
    for (int64_t outer : std::exchange(ids, {}))
      for (int64_t index = 0; index < sizes[dim]; ++index)
        ids.push_back(outer + index * step);
  }
  return ids;
}

/// Such as `[2,4]T(1,0)`.
static Integers readIota(Scanner &scanner) {
  constexpr size_t kMaxRank = 64;
  Integers sizes = scanner.readIntegers("[", "]");
  countDevices(scanner, sizes);
  auto plain = llvm::to_vector<4>(llvm::seq(std::ssize(sizes)));
  Integers order = scanner.accept("T") ? scanner.readIntegers("(", ")") : plain;
  if (sizes.size() > kMaxRank || !std::ranges::is_permutation(order, plain))
    throw HloError{scanner.getPosition(),
                   "the groups' transpose is no order of their dimensions"};
  return transposeIota(sizes, order);
}

namespace {
struct Groups {
  /// Row by row. -1 pads a shorter group.
  Integers ids;
  int64_t size = 0;
};
} // namespace

/// Such as `['x'=2,'y'=8], device_ids=([8,2]T(1,0)) {'y':(2)4,'x'}`. A group
/// has the devices that differ only along the axes in braces. `(a)b` is the
/// part of size b that follows a part of size a.
static Groups readMeshGroups(Scanner &scanner) {
  SmallVector<std::string> names;
  Integers sizes;
  for (scanner.expect("["); !scanner.accept("]"); scanner.accept(",")) {
    names.push_back(scanner.readString());
    scanner.expect("=");
    sizes.push_back(scanner.readInteger());
  }
  int64_t count = countDevices(scanner, sizes);
  auto devices = llvm::to_vector<4>(llvm::seq(count));
  if (scanner.accept(",")) {
    scanner.expect("device_ids=");
    Scanner inside = scanner;
    bool isIota = inside.accept("(") && inside.sees("[");
    devices = isIota ? readIota(inside) : scanner.readIntegers("(", ")");
    if (isIota)
      (scanner = inside).expect(")");
  }
  Integers members{0};
  auto firsts = llvm::to_vector<4>(llvm::seq(count));
  for (scanner.expect("{"); !scanner.accept("}"); scanner.accept(",")) {
    size_t axis = llvm::find(names, scanner.readString()) - names.begin();
    int64_t whole = axis < sizes.size() ? sizes[axis] : 0, before = 1,
            size = whole;
    if (scanner.accept(":")) {
      before = llvm::product_of(
          ArrayRef(scanner.readIntegers("(", ")")).take_front());
      size = scanner.readInteger();
    }
    if (whole < 1 || before < 1 || size < 1 || whole % before != 0 ||
        whole / before % size != 0)
      throw HloError{scanner.getPosition(), "the mesh has no such axis"};
    int64_t step = llvm::product_of(ArrayRef(sizes).drop_front(axis + 1)) *
                   (whole / before / size);
    llvm::erase_if(firsts, [&](int64_t first) { return first / step % size; });
    if (std::ssize(firsts) * std::ssize(members) * size != count)
      throw HloError{scanner.getPosition(), "the groups' axes overlap"};
    for (int64_t member : std::exchange(members, {}))
      for (int64_t index = 0; index < size; ++index)
        members.push_back(member + index * step);
  }
  if (firsts.back() + members.back() >= count || std::ssize(devices) != count)
    throw HloError{scanner.getPosition(), "the groups do not fit the mesh"};
  Groups groups{.size = std::ssize(members)};
  for (int64_t first : firsts)
    for (int64_t member : members)
      groups.ids.push_back(devices[first + member]);
  return groups;
}

static Groups readListedGroups(Scanner &scanner) {
  SmallVector<Integers> rows;
  Groups groups;
  for (scanner.expect("{"); !scanner.accept("}"); scanner.accept(","))
    groups.size = std::max(
        groups.size, std::ssize(rows.emplace_back(scanner.readIntegers())));
  if (groups.size > 0)
    countDevices(scanner, {std::ssize(rows), groups.size});
  for (Integers &row : rows) {
    row.resize(groups.size, -1);
    groups.ids.append(row);
  }
  return groups;
}

static Groups readGroups(StringRef text) {
  Scanner scanner(text);
  if (scanner.isAtEnd())
    return {};
  if (scanner.accept("mesh"))
    return readMeshGroups(scanner);
  if (scanner.accept("maximal_mesh[device_id="))
    return {{scanner.readInteger()}, 1};
  if (!scanner.sees("["))
    return readListedGroups(scanner);
  Integers sizes = scanner.readIntegers("[", "]");
  scanner.expect("<=");
  Integers ids = readIota(scanner);
  if (sizes.size() != 2 || countDevices(scanner, sizes) != std::ssize(ids))
    throw HloError{text.begin(), "the groups do not hold their devices"};
  return {ids, sizes[1]};
}

/// A mesh may have its devices in any order, which `mlir_prof` notes.
static void placeDevices(Integers &ids, const HloModule &hlo,
                         const HloInstruction &instruction) {
  std::string order = Fields(hlo.attributes.get("frontend_attributes"))
                          .getString("prof.devices");
  Integers places;
  for (StringRef place : llvm::split(order, ' '))
    if (int64_t own = 0; !place.getAsInteger(10, own))
      places.push_back(own);
  int64_t count =
      std::clamp<int64_t>(
          hlo.attributes.getInteger("num_partitions", kMaxDevices), 1,
          kMaxDevices) *
      std::clamp<int64_t>(hlo.attributes.getInteger("replica_count", 1), 1,
                          kMaxDevices);
  for (int64_t &id : ids) {
    if (id >= count)
      instruction.fail("names device " + Twine(id) + ", and the module has " +
                       Twine(count));
    if (static_cast<size_t>(id) < places.size())
      id = places[id];
  }
}

Operation *Importer::importCollective(const Call &call) {
  StringRef opcode = call.opcode;
  bool isMessage = opcode == "send" || opcode == "recv",
       isRagged = opcode == "ragged-all-to-all";
  if (!isMessage && !isRagged &&
      !llvm::is_contained({"all-gather", "all-reduce", "all-to-all",
                           "collective-broadcast", "collective-permute",
                           "reduce-scatter"},
                          opcode))
    return nullptr;
  const HloInstruction &instruction = call.instruction;
  StringRef list = isMessage || opcode == "collective-permute"
                       ? "source_target_pairs"
                       : "replica_groups";
  StringRef text = isMessage ? Fields(call.get("frontend_attributes"))
                                   .get("_xla_send_recv_source_target_pairs")
                                   .trim('"')
                             : call.get(list);
  Attribute &known = groups[text];
  if (!known) {
    auto [ids, size] = readGroups(text);
    placeDevices(ids, hlo, instruction);
    known = DenseIntElementsAttr::get(
        RankedTensorType::get({size ? std::ssize(ids) / size : 0, size},
                              b.getI64Type()),
        ids);
  }
  NamedAttrList attributes;
  if (!isMessage || !text.empty())
    attributes.set(list, known);
  if (int64_t channel = instruction.attributes.getInteger("channel_id", 0))
    attributes.push_back(makeOpaque(
        "channel_handle", "channel_handle<handle = " + Twine(channel) +
                              ", type = " + Twine(isMessage) + ">"));
  if (call.get("use_global_device_ids") == "true")
    attributes.set("use_global_device_ids", b.getUnitAttr());
  if (isMessage)
    attributes.set("is_host_transfer",
                   b.getBoolAttr(call.get("is_host_transfer") == "true"));
  if (isRagged)
    attributes.set("call_target_name", b.getStringAttr("ragged_all_to_all"));

  Integers dims = instruction.attributes.getIntegers("dimensions");
  int64_t dim = dims.empty() ? 0 : dims[0];
  if (call.isScheduled && !dims.empty()) {
    Integers order = call.getOperandShape(0).getMajorToMinor();
    dim = llvm::find(order, dim) - order.begin();
  }
  if (opcode == "all-gather" || opcode == "reduce-scatter")
    attributes.push_back(makeInteger(
        opcode == "all-gather" ? "all_gather_dim" : "scatter_dimension", dim));
  if (opcode == "all-to-all")
    attributes.append(ArrayRef<NamedAttribute>{
        makeInteger("split_dimension", dim),
        makeInteger("concat_dimension", dim),
        makeInteger("split_count",
                    cast<ElementsAttr>(known).getShapedType().getDimSize(1))});

  std::string name = isRagged ? "custom_call" : opcode.str();
  llvm::replace(name, '-', '_');
  bool sums = opcode == "all-reduce" || opcode == "reduce-scatter";
  Operation *op = create(name, call, attributes.getAttrs(), sums);
  if (sums)
    importRegion(op->getRegion(0), instruction.getCallee("to_apply"),
                 /*isScheduled=*/false);
  return op;
}

} // namespace mlir::prof::xla
