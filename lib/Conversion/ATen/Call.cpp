#include "Call.h"
#include "prof/Dialect/IR/Work.h"
#include "prof/Support/Error.h"
#include "prof/Support/Json.h"

namespace mlir::prof::aten {

using nlohmann::json;

std::optional<Tensor> Tensor::of(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  Tensor tensor;
  if (!memref || !isSupportedShape(memref.getShape()) ||
      failed(memref.getStridesAndOffset(tensor.strides, tensor.offset)))
    return std::nullopt;
  auto isValid = [](int64_t step) { return step >= 0 && step <= kMaxElements; };
  if (!llvm::all_of(tensor.strides, isValid) || !isValid(tensor.offset)) {
    // MLIR gives a dimension no stride if one after it is empty.
    if (memref.getNumElements() > 0)
      return std::nullopt;
    tensor.strides = getStrides(memref.getShape());
    tensor.offset = 0;
  }
  tensor.type = getTypeName(memref.getElementType());
  tensor.elementBytes =
      getByteSize(RankedTensorType::get({}, memref.getElementType()));
  tensor.shape = Shape(memref.getShape());
  if (auto place = dyn_cast_if_present<StringAttr>(memref.getMemorySpace()))
    tensor.place = place.str();
  return tensor.elementBytes > 0 ? std::optional(tensor) : std::nullopt;
}

int64_t Tensor::getSize(int64_t dim) const {
  dim += dim < 0 ? getRank() : 0;
  return dim >= 0 && dim < getRank() ? shape[dim] : 1;
}

int64_t Tensor::getElements() const { return llvm::product_of(shape); }

int64_t Tensor::getBytes() const {
  int64_t distinct = 1, span = 1;
  for (auto [size, stride] : llvm::zip(shape, strides)) {
    distinct *= stride == 0 ? std::min<int64_t>(size, 1) : size;
    span = addSaturating(
        span, multiplySaturating(std::max<int64_t>(size - 1, 0), stride));
  }
  return std::min(distinct, span) * elementBytes;
}

Shape Tensor::getOrder() const {
  Shape dims;
  for (int64_t dim = 0; dim < getRank(); ++dim)
    if (shape[dim] > 1)
      dims.push_back(dim);
  std::ranges::sort(dims, {}, [&](int64_t dim) {
    return std::tuple(strides[dim] == 0, strides[dim], -dim);
  });
  return dims;
}

int64_t Tensor::getRun() const {
  int64_t run = 1;
  for (int64_t dim : getOrder()) {
    if (strides[dim] != run)
      break;
    run *= shape[dim];
  }
  return std::min(run, getElements());
}

bool Tensor::isChannelsLast() const {
  Shape order = getOrder();
  return getRank() > 3 && getElements() > getSize(0) * getSize(1) &&
         order[0] == 1;
}

Tensor Tensor::makeDense() const {
  return {type, elementBytes, shape, getStrides(shape)};
}

static json toJson(Attribute attribute) {
  if (auto flag = dyn_cast<BoolAttr>(attribute))
    return flag.getValue();
  if (auto integer = dyn_cast<IntegerAttr>(attribute))
    return integer.getValue().trySExtValue().value_or(0);
  if (auto number = dyn_cast<FloatAttr>(attribute)) {
    double value = number.getValueAsDouble();
    // JSON has no other floats.
    if (std::isfinite(value))
      return value;
    return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
  }
  if (auto text = dyn_cast<StringAttr>(attribute))
    return text.str();
  json parts;
  if (auto list = dyn_cast<ArrayAttr>(attribute)) {
    parts = json::array();
    for (Attribute each : list)
      parts.push_back(toJson(each));
  }
  return parts;
}

static Shape toIntegers(const json &value, StringRef name) {
  Shape integers;
  for (const json &each : value) {
    if (!each.is_number_integer() && !each.is_boolean())
      throw Error("its '" + name.str() + "' must be integers");
    integers.push_back(each.is_boolean() ? each.get<bool>()
                                         : each.get<int64_t>());
  }
  return integers;
}

Shape readIntegers(Operation *op, StringRef name) {
  Attribute attribute = op->getAttr(name);
  if (auto dense = dyn_cast_if_present<DenseI64ArrayAttr>(attribute))
    return Shape(dense.asArrayRef());
  return attribute ? toIntegers(toJson(attribute), name) : Shape();
}

static Tensor readTensor(Value value, unsigned position) {
  std::optional<Tensor> tensor = Tensor::of(value.getType());
  if (!tensor)
    throw Error("it needs memrefs with static sizes and strides");
  tensor->position = position;
  return *tensor;
}

Call Call::read(Operation *op) {
  Call call{.name = op->getName().stripDialect().str(),
            .allowsTf32 = op->hasAttr("tf32")};
  if (auto known = op->getAttrOfType<DictionaryAttr>("known"))
    for (NamedAttribute values : known)
      call.known[values.getName().str()] =
          toIntegers(toJson(values.getValue()), values.getName());
  if (auto overload = op->getAttrOfType<StringAttr>("overload"))
    call.overload = overload.str();
  if (auto arguments = op->getAttrOfType<DictionaryAttr>("arguments"))
    for (NamedAttribute argument : arguments)
      call.arguments[argument.getName().str()] = toJson(argument.getValue());
  // A tensor that is given twice is one tensor.
  DenseMap<Value, unsigned> positions;
  for (auto [position, operand] : llvm::enumerate(op->getOperands()))
    call.operands.push_back(readTensor(
        operand, positions.try_emplace(operand, position).first->second));
  Shape writes = readIntegers(op, "writes");
  for (int64_t position : writes) {
    if (position < 0 || position >= op->getNumOperands() ||
        writes.size() > op->getNumResults())
      throw Error("it needs an operand and a result for each of its writes");
    call.operands[position].isWritten = true;
  }
  for (OpResult result : op->getResults().drop_front(writes.size())) {
    Tensor &made = call.results.emplace_back(
        readTensor(result, op->getNumOperands() + result.getResultNumber()));
    made.isRead = false;
    made.isWritten = true;
  }
  return call;
}

static std::optional<size_t> findOperand(const json &value, size_t count) {
  size_t position = 0;
  StringRef text =
      value.is_string() ? value.get_ref<const std::string &>() : StringRef();
  if (text.consume_front("%") && !text.getAsInteger(10, position) &&
      position < count)
    return position;
  return std::nullopt;
}

SmallVector<const Tensor *> Call::getList(const char *argument) const {
  SmallVector<const Tensor *> tensors;
  if (auto found = arguments.find(argument); found != arguments.end())
    for (const json &each : *found)
      if (std::optional<size_t> position = findOperand(each, operands.size()))
        tensors.push_back(&operands[*position]);
  return tensors;
}

const Tensor *Call::find(const char *argument) const {
  SmallVector<const Tensor *> tensors = getList(argument);
  return tensors.empty() ? nullptr : tensors[0];
}

const Tensor &Call::get(const char *argument) const {
  if (const Tensor *tensor = find(argument))
    return *tensor;
  throw Error(std::string("its argument '") + argument + "' must be a tensor");
}

Shape Call::getIntegers(const char *argument) const {
  return toIntegers(arguments.value(argument, json()), argument);
}

double Call::getNumber(const char *argument, double otherwise) const {
  json value = arguments.value(argument, json());
  if (value.is_boolean())
    return value.get<bool>();
  return value.is_number() ? value.get<double>() : otherwise;
}

const Tensor &Call::getOutput() const {
  for (const Tensor &tensor : llvm::concat<const Tensor>(results, operands))
    if (tensor.isWritten)
      return tensor;
  throw Error("it needs a result");
}

SmallVector<const Tensor *> Call::getDeviceTensors() const {
  SmallVector<const Tensor *> tensors;
  DenseSet<unsigned> seen;
  for (bool isWritten : {true, false})
    for (const Tensor &tensor : llvm::concat<const Tensor>(results, operands))
      if (tensor.isWritten == isWritten && (isWritten || tensor.isRead) &&
          tensor.place.empty() &&
          (!tensor.position || seen.insert(*tensor.position).second))
        tensors.push_back(&tensor);
  return tensors;
}

std::string Call::addOperand(Tensor tensor) {
  operands.push_back(std::move(tensor));
  return "%" + std::to_string(operands.size() - 1);
}

void Call::setUnread(const char *argument) {
  for (const Tensor *tensor : getList(argument))
    operands[tensor - operands.data()].isRead = false;
}

std::string Call::format() const {
  DenseMap<unsigned, size_t> buffers;
  for (const Tensor *tensor : getDeviceTensors())
    if (tensor->position)
      buffers.try_emplace(*tensor->position, buffers.size());
  json tensors = json::array();
  for (const Tensor &tensor : operands) {
    json &own = tensors.emplace_back(json{{"type", tensor.type},
                                          {"shape", tensor.shape},
                                          {"strides", tensor.strides}});
    if (tensor.offset > 0)
      own["offset"] = tensor.offset;
    if (!tensor.place.empty())
      own["place"] = tensor.place;
    if (tensor.position && buffers.contains(*tensor.position))
      own["buffer"] = buffers[*tensor.position];
  }
  json call{{"op", name},
            {"overload", overload},
            {"arguments", arguments},
            {"tensors", tensors}};
  // A factory's type may be the default one, which is no argument.
  if (operands.empty() && !results.empty())
    call["type"] = results[0].type;
  if (allowsTf32)
    call["tf32"] = true;
  if (!known.empty())
    call["known"] = known;
  return formatJsonLine(call);
}

std::string Call::summarize() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  auto list = [&](ArrayRef<Tensor> tensors) {
    constexpr size_t kMostListed = 4;
    llvm::interleaveComma(tensors.take_front(kMostListed), os,
                          [&](const Tensor &tensor) {
                            for (int64_t size : tensor.shape)
                              os << size << "x";
                            os << tensor.type;
                          });
    if (tensors.size() > kMostListed)
      os << " and " << tensors.size() - kMostListed << " more";
  };
  os << name << " ";
  list(operands);
  os << (results.empty() ? "" : " -> ");
  list(results);
  return text;
}

} // namespace mlir::prof::aten
