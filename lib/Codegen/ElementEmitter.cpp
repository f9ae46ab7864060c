#include "prof/Codegen/ElementEmitter.h"

#include "prof/Codegen/Lanes.h"
#include "prof/Codegen/NumberFormats.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::prof::codegen {

using arith::CmpIPredicate;

static Value conjoin(ImplicitLocOpBuilder &b, Value lhs, Value rhs) {
  return lhs && rhs ? createOnLanes<arith::AndIOp>(b, lhs, rhs)
         : lhs      ? lhs
                    : rhs;
}

static Value clamp(ImplicitLocOpBuilder &b, Value value, int64_t limit) {
  Type type = value.getType();
  return arith::MinSIOp::create(
      b, arith::MaxSIOp::create(b, value, getIntegerLike(b, type, 0)),
      getIntegerLike(b, type, limit));
}

Value ElementEmitter::getPointer(int buffer) {
  Value &pointer = pointers[buffer];
  if (!pointer)
    pointer = pointerSource(buffer);
  return pointer;
}

/// A GPU moves up to 16 bytes at once, but only if they are aligned.
uint32_t ElementEmitter::getAlignment(Type element, const Index &offset) const {
  int64_t bytes = getElementBytes(element);
  auto [uniform, varying] = indices.splitUniform(offset);
  if (!forGpu || varying.terms.size() != 1)
    return bytes;
  return bytes * uniform.getAlignment(16 / bytes);
}

/// One pointer if the lanes are adjacent or the same, else a vector of them.
Value ElementEmitter::getAddress(Value pointer, Type element,
                                 const Index &offset) {
  auto [uniform, varying] = indices.splitUniform(offset);
  int64_t lanes = indices.getLanes(offset);
  Value first =
      LLVM::GEPOp::create(b, pointer.getType(), element, pointer,
                          ValueRange(indices.emit(uniform, /*narrow=*/true)));
  if (varying == indices.getLane(lanes))
    return first;
  return LLVM::GEPOp::create(
      b, getLaneType(pointer.getType(), lanes), element, first,
      ValueRange(indices.emit(varying, /*narrow=*/true)));
}

Value ElementEmitter::loadRaw(Value pointer, Type element, const Index &offset,
                              Value mask, bool invariant) {
  int64_t lanes = indices.getLanes(offset);
  Type type = getLaneType(element, lanes);
  Value address = getAddress(pointer, element, offset);
  bool isAdjacent = getLaneCount(address) == 1;
  uint32_t alignment = getAlignment(element, isAdjacent ? offset : 1);
  if (isAdjacent && !mask) {
    auto load = LLVM::LoadOp::create(b, type, address, alignment);
    load.setInvariant(invariant);
    return load;
  }
  if (forGpu && !mask) {
    SmallVector<Value> loads;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      auto load = LLVM::LoadOp::create(
          b, element, takeLanes(b, address, lane, 1), alignment);
      load.setInvariant(invariant);
      loads.push_back(load);
    }
    return joinLanes(b, loads);
  }
  mask = spread(b, mask ? mask : getIntegerLike(b, b.getI1Type(), 1), lanes);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  if (isAdjacent)
    return LLVM::MaskedLoadOp::create(b, type, address, mask, zero, alignment);
  return LLVM::masked_gather::create(b, type, address, mask, ValueRange(zero),
                                     alignment);
}

void ElementEmitter::storeRaw(Value pointer, const Index &offset, Value value,
                              Value mask) {
  int64_t lanes = indices.getLanes(offset);
  Type element = getElementTypeOrSelf(value);
  Value address = getAddress(pointer, element, offset);
  uint32_t alignment =
      getAlignment(element, getLaneCount(address) == 1 ? offset : 1);
  value = spread(b, value, lanes);
  if (getLaneCount(address) > 1) {
    mask = spread(b, mask ? mask : getIntegerLike(b, b.getI1Type(), 1), lanes);
    LLVM::masked_scatter::create(b, value, address, mask, alignment);
    return;
  }
  if (mask && getLaneCount(mask) > 1) {
    LLVM::MaskedStoreOp::create(b, value, address, mask, alignment);
    return;
  }
  OpBuilder::InsertionGuard guard(b);
  if (mask)
    b.setInsertionPointToStart(
        scf::IfOp::create(b, mask, /*withElseRegion=*/false).thenBlock());
  LLVM::StoreOp::create(b, value, address, alignment);
}

Index ElementEmitter::getOffset(int buffer, Value like, const Indices &index) {
  Index offset = indices.linearize(index, getShape(like));
  if (probed) {
    probed->push_back({offset, getByteSize(like.getType()), like});
    return offset;
  }
  int64_t reach =
      std::min(indices.getRange(offset).high + 1, getNumElements(like));
  int64_t &touched = buffers.touchedBytes[buffer];
  touched = std::max(touched, reach * getElementBytes(getElementType(like)));
  return offset;
}

Value ElementEmitter::load(int buffer, Value like, const Indices &index) {
  Type element = getElementType(like);
  return decode(b,
                loadRaw(getPointer(buffer), getStorageType(element),
                        getOffset(buffer, like, index)),
                element);
}

void ElementEmitter::store(int buffer, Value like, const Indices &index,
                           Value value, Value mask) {
  storeRaw(getPointer(buffer), getOffset(buffer, like, index),
           encode(b, value, getElementType(like)), mask);
}

Value ElementEmitter::getAddress(int buffer, Value like, const Indices &index) {
  return getAddress(getPointer(buffer), getStorageType(getElementType(like)),
                    getOffset(buffer, like, index));
}

/// Points the lanes that `mask` turns off at the start of the tensor, so that a
/// GPU loads with no branch and keeps its wide loads.
Index ElementEmitter::redirectMaskedLanes(const Index &offset, Value mask,
                                          int64_t count) {
  auto [moved, kept] = indices.splitUniform(offset);
  Interval range = indices.getRange(kept);
  if (getLaneCount(mask) > 1 || range.low != 0 || range.high >= count)
    std::tie(moved, kept) = std::pair(offset, Index());
  int64_t step = moved.getAlignment(16);
  Value steps =
      indices.emit(indices.divide(moved, step).first, /*narrow=*/true);
  int64_t most = std::min(indices.getRange(moved).high, count - 1) / step;
  return indices.getVariable(
             createOnLanes<arith::SelectOp>(
                 b, mask, steps, getIntegerLike(b, steps.getType(), 0)),
             {0, std::max<int64_t>(most, 0)}) *
             step +
         kept;
}

Value ElementEmitter::get(Value tensor, const Indices &index, Value mask) {
  if (Value value = pinned.lookup(tensor))
    return value;
  auto key =
      std::tuple(tensor.getAsOpaquePointer(), mask.getAsOpaquePointer(), index);
  if (auto found = known.find(key);
      found != known.end() && found->second.getParentRegion()->isAncestor(
                                  b.getInsertionBlock()->getParent()))
    return found->second;
  auto stored = buffers.positions.find(tensor);
  if (stored == buffers.positions.end()) {
    Value value = compute(tensor.getDefiningOp(), index, mask);
    return known[key] = value;
  }

  Index offset = getOffset(stored->second, tensor, index);
  Interval range = indices.getRange(offset);
  int64_t last = getNumElements(tensor) - 1;
  if (range.low >= 0 && range.high <= last) {
    mask = {};
  } else if (mask && forGpu) {
    offset = redirectMaskedLanes(offset, std::exchange(mask, {}), last + 1);
  } else if (mask && indices.getLanes(offset) == 1) {
    offset =
        indices.getVariable(clamp(b, indices.emit(offset), last), {0, last});
    mask = {};
  }
  Type element = getElementType(tensor);
  Value loaded = loadRaw(getPointer(stored->second), getStorageType(element),
                         offset, mask, /*invariant=*/true);
  if (interceptLoad)
    loaded = interceptLoad(tensor, loaded);
  return known[key] = decode(b, loaded, element);
}

Value ElementEmitter::emitAsValue(const Index &index) {
  Index simplest = indices.recombine(index);
  if (probed)
    probed->push_back({simplest, 0});
  return indices.emit(simplest, /*narrow=*/true);
}

Value ElementEmitter::computePad(PadOp op, const Indices &index, Value mask) {
  Indices source;
  Value inside;
  auto require = [&](CmpIPredicate predicate, const Index &position,
                     int64_t bound) {
    Value value = emitAsValue(position);
    inside = conjoin(b, inside,
                     compareOnLanes(b, predicate, value,
                                    getIntegerLike(b, value.getType(), bound)));
  };
  for (auto [position, low, gap, size] : llvm::zip(
           index, op.getLow(), op.getInterior(), getShape(op.getInput()))) {
    auto [element, between] = indices.divide(position + -low, gap + 1);
    Interval range = indices.getRange(element);
    if (range.low < 0)
      require(CmpIPredicate::sge, element, 0);
    if (range.high >= size)
      require(CmpIPredicate::slt, element, size);
    if (between != 0)
      require(CmpIPredicate::eq, between, 0);
    source.push_back(element);
  }
  Value value = get(op.getInput(), source, conjoin(b, mask, inside));
  if (!inside)
    return value;
  return createOnLanes<arith::SelectOp>(b, inside, value,
                                        get(op.getPadding(), {}));
}

ElementEmitter::MovedIndex
ElementEmitter::applyStarts(Value input, AffineMap map, ValueRange starts,
                            ArrayRef<int64_t> startDims, const Indices &index,
                            Value mask) {
  MovedIndex moved;
  for (AffineExpr expr : map.getResults())
    moved.index.push_back(indices.evaluate(expr, index));
  if (starts.empty())
    return moved;
  Shape limits =
      getStartLimits(getShape(input), map, getShape(starts[0]), startDims);
  for (auto [start, dim, limit] : llvm::zip(starts, startDims, limits)) {
    Value wanted = get(start, index, mask);
    moved.inRange =
        conjoin(b, moved.inRange,
                compareOnLanes(b, CmpIPredicate::ule, wanted,
                               getIntegerLike(b, wanted.getType(), limit)));
    auto reach = static_cast<int64_t>(static_cast<double>(limit) * fraction);
    // Clamping to a slice would send most indices to its last element.
    Value place = clamp(b, wanted, limit);
    if (reach < limit)
      place = arith::RemUIOp::create(
          b, place, getIntegerLike(b, place.getType(), reach + 1));
    moved.index[dim] =
        moved.index[dim] + indices.getVariable(place, {0, reach});
  }
  return moved;
}

Value ElementEmitter::compute(Operation *op, const Indices &index, Value mask) {
  if (auto map = dyn_cast<MapOp>(op)) {
    SmallVector<Value> arguments;
    for (Value input : map.getInputs())
      arguments.push_back(get(input, index, mask));
    return emitBody(b, map.getBody(), arguments)[0];
  }
  if (auto view = dyn_cast<ViewOp>(op))
    return get(view.getInput(),
               applyStarts(view.getInput(), view.getMap(), {}, {}, index).index,
               mask);
  if (auto gather = dyn_cast<GatherOp>(op))
    return get(gather.getInput(),
               applyStarts(gather.getInput(), gather.getMap(),
                           gather.getStarts(), gather.getStartDims(), index,
                           mask)
                   .index,
               mask);
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return get(reshape.getInput(),
               indices.delinearize(indices.linearize(index, getShape(reshape)),
                                   getShape(reshape.getInput())),
               mask);
  if (auto pad = dyn_cast<PadOp>(op))
    return computePad(pad, index, mask);
  if (auto iota = dyn_cast<IotaOp>(op))
    return castInteger(b, emitAsValue(index[iota.getDimension()]),
                       b.getI64Type());
  if (auto constant = dyn_cast<ConstantOp>(op))
    return emitConstant(
        b, cast<TypedAttr>(cast<DenseElementsAttr>(constant.getValue())
                               .getSplatValue<Attribute>()));
  return emitConstant(b, b.getZeroAttr(getElementType(cast<UndefinedOp>(op))));
}

std::vector<ElementEmitter::Access>
ElementEmitter::probe(function_ref<void()> emitCode) {
  std::vector<Access> accesses;
  llvm::SaveAndRestore recording(probed, &accesses);
  auto scratch = scf::ExecuteRegionOp::create(b, TypeRange());
  {
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&scratch.getRegion());
    emitCode();
  }
  known.clear();
  scratch.erase();
  return accesses;
}

} // namespace mlir::prof::codegen
