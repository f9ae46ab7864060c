#include "prof/Codegen/LoopStage.h"

#include "prof/Codegen/Lanes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::prof::codegen {

LoopStage::LoopStage(Block *entry, KernelBuffers &buffers, double fraction,
                     ElementEmitter::PointerSource pointers, bool forGpu)
    : b(entry->getParentOp()->getLoc(), entry, entry->begin()),
      elements(b, std::move(pointers), buffers, fraction, forGpu),
      buffers(buffers), entry(entry), fraction(fraction) {}

int64_t LoopStage::getStride(const Index &position, int64_t dim) const {
  return position.getCoefficient(symbols[dim].terms.begin()->first);
}

void LoopStage::plan(ArrayRef<int64_t> fullShape,
                     ArrayRef<int64_t> sequentialDims,
                     function_ref<void(const Indices &)> body) {
  shape.assign(fullShape);
  loops.clear();
  counters.clear();
  iterations = 1;
  scale = 1;
  IndexContext &indices = elements.indices;
  symbols.clear();
  accesses.clear();
  Value placeholder = indices.emit(0);
  for (int64_t size : shape)
    symbols.push_back(indices.getVariable(placeholder, {0, size - 1}));
  if (body)
    accesses = elements.probe([&] { body(symbols); });
  auto walksAsOne = [&](int64_t outer, int64_t inner) {
    bool together = true;
    for (const ElementEmitter::Access &access : accesses)
      indices.visit(access.position, [&](const Index &part) {
        together &=
            getStride(part, outer) == getStride(part, inner) * shape[inner];
      });
    return together;
  };

  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (shape[dim] == 1)
      continue;
    bool sequential = llvm::is_contained(sequentialDims, dim);
    if (!body || loops.empty() || loops.back().sequential != sequential ||
        !walksAsOne(loops.back().dims.back(), dim))
      loops.push_back({{}, 1, sequential});
    Loop &loop = loops.back();
    loop.dims.push_back(dim);
    loop.size *= shape[dim];
    loop.contiguousBytes = 0;
    // Behind a reshape, the loop walks a tensor's rows one after another.
    unsigned atom = symbols[dim].terms.begin()->first;
    for (const ElementEmitter::Access &access : accesses)
      if (indices.getSlope(access.position, atom) == 1)
        loop.contiguousBytes += access.bytes;
  }
  if (loops.empty())
    loops.emplace_back();

  // A slice shortens the loop that is outermost in each large tensor, which
  // keeps the access pattern and shrinks the memory that it reaches.
  auto shorten = [&](Loop &loop, double share) {
    auto full = static_cast<double>(loop.size);
    loop.size = static_cast<int64_t>(std::min(std::ceil(full * share), full));
    scale *= full / static_cast<double>(loop.size);
  };
  int64_t largest = 1;
  for (const ElementEmitter::Access &access : accesses)
    largest = std::max(largest, access.bytes);
  SetVector<Loop *> outermost;
  for (const ElementEmitter::Access &access : accesses)
    if (fraction < 1 && 4 * access.bytes >= largest && !loops[0].dims.empty())
      outermost.insert(
          llvm::max_element(loops, [&](const Loop &a, const Loop &c) {
            return std::abs(getStride(access.position, a.dims[0])) <
                   std::abs(getStride(access.position, c.dims[0]));
          }));
  for (Loop *loop : outermost)
    shorten(*loop,
            std::pow(fraction, 1.0 / static_cast<double>(outermost.size())));
  for (Loop &loop : loops) {
    shorten(loop, fraction * scale);
    iterations *= loop.size;
  }
}

Indices LoopStage::getIndex() {
  Indices index(shape.size());
  for (const Loop &loop : loops)
    for (auto [dim, coordinate] :
         llvm::zip(loop.dims, elements.indices.delinearize(
                                  counters[&loop], pick(shape, loop.dims))))
      index[dim] = coordinate;
  return index;
}

LoopStage::Carried
LoopStage::emitFor(Value begin, Value end, Interval range, Carried carried,
                   function_ref<Carried(const Index &, Carried)> body) {
  auto loop =
      scf::ForOp::create(b, begin, end, getIntegerLike(b, begin.getType(), 1),
                         carried, [](auto &&...) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Carried next =
      body(elements.indices.getVariable(loop.getInductionVar(), range),
           Carried(loop.getRegionIterArgs()));
  for (auto [value, previous] : llvm::zip(next, carried))
    value = spread(b, value, getLaneCount(previous));
  scf::YieldOp::create(b, next);
  return loop.getResults();
}

} // namespace mlir::prof::codegen
