// Stages that visit each element once: maps, scans and scatters.

#include "CpuStage.h"
#include "prof/Codegen/Lanes.h"
#include "prof/Codegen/NumberFormats.h"

namespace mlir::prof::codegen {

using Carried = CpuStage::Carried;

/// Elements of the innermost loop in one work item.
static constexpr int64_t kBlock = 64 * kLanes;

void emitMapStage(CpuStage &stage, ArrayRef<std::pair<Value, int>> outputs,
                  Value whole, ArrayRef<int64_t> offset) {
  auto storeAll = [&](const Indices &index) {
    Indices placed = index;
    for (auto [coordinate, shift] : llvm::zip(placed, offset))
      coordinate = coordinate + shift;
    for (auto [tensor, buffer] : outputs)
      stage.elements.store(buffer, whole ? whole : tensor, placed,
                           stage.elements.get(tensor, index));
  };
  stage.plan(getShape(outputs[0].first), {}, storeAll);

  // If a large input runs along another loop, that loop is tiled, so that the
  // cache lines which one vector gathers from serve the next ones too.
  Loop &inner = stage.loops.back();
  Loop *tiled = nullptr;
  for (Loop &loop : llvm::drop_end(stage.loops))
    if (4 * loop.contiguousBytes >= getByteSize(outputs[0].first.getType()) &&
        loop.contiguousBytes >=
            8 * loop.size * getElementBytes(getElementType(outputs[0].first)) &&
        inner.size >= 8)
      tiled = &loop;
  std::map<Loop *, int64_t> blocks{{&inner, kBlock}};
  if (tiled)
    blocks[tiled] = kLanes;
  stage.forEachItem(blocks, [&] {
    stage.iterate(inner, kLanes, [&] {
      if (tiled)
        stage.iterate(*tiled, 1, [&] { storeAll(stage.getIndex()); });
      else
        storeAll(stage.getIndex());
    });
  });
}

/// Runs `body` for each vector of the innermost loop if that is parallel, and
/// otherwise once per work item. It gets the vector's number of lanes.
static void forEachParallelVector(CpuStage &stage,
                                  function_ref<void(int64_t)> body) {
  Loop &inner = stage.loops.back();
  if (inner.sequential)
    return stage.forEachItem({}, [&] { body(1); });
  stage.forEachItem({{&inner, 4 * kLanes}}, [&] {
    stage.iterate(inner, kLanes, [&] { body(stage.getLanes(inner)); });
  });
}

void emitScanStage(CpuStage &stage, ScanOp op, int output) {
  auto dim = static_cast<int64_t>(op.getDimension());
  ElementEmitter &elements = stage.elements;
  stage.plan(getShape(op), dim);
  forEachParallelVector(stage, [&](int64_t lanes) {
    Value init = spread(stage.b, elements.get(op.getInit(), {}), lanes);
    stage.iterateSequential(nullptr, {init}, [&](Carried sum) {
      Indices index = stage.getIndex();
      if (op.getReverse())
        index[dim] = index[dim] * -1 + (getShape(op)[dim] - 1);
      sum = emitBody(stage.b, op.getBody(),
                     {sum[0], elements.get(op.getInput(), index)});
      elements.store(output, op, index, sum[0]);
      return sum;
    });
  });
}

void emitScatterStage(CpuStage &stage, ScatterOp op, int output) {
  // Updates can collide only along dimensions that the map ignores. If there
  // are any, windows may overlap too, so only unmoved dimensions are parallel.
  ArrayRef<int64_t> shape = getShape(op.getUpdates());
  Shape ignored, moved;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (shape[dim] > 1 && !op.getMap().isFunctionOfDim(dim))
      ignored.push_back(dim);
    for (int64_t target : op.getStartDims())
      if (op.getMap().getResult(target).isFunctionOfDim(dim))
        moved.push_back(dim);
  }
  Shape sequential = ignored;
  if (!ignored.empty())
    sequential.append(moved);
  stage.plan(shape, sequential);

  ElementEmitter &elements = stage.elements;
  auto update = [&] {
    Indices index = stage.getIndex();
    auto [target, inRange] = elements.applyStarts(
        op.getInput(), op.getMap(), op.getStarts(), op.getStartDims(), index);
    Value combined = emitBody(stage.b, op.getBody(),
                              {elements.load(output, op, target),
                               elements.get(op.getUpdates(), index)})[0];
    elements.store(output, op, target, combined,
                   op.getClamp() ? Value() : inRange);
  };
  Loop &inner = stage.loops.back();
  bool vectorizes =
      inner.dims.empty() || !llvm::is_contained(ignored, inner.dims[0]);
  stage.forEachItem({{&inner, kBlock / 4}}, [&] {
    stage.iterateSequential(&inner, {}, [&](Carried none) {
      stage.iterate(inner, vectorizes ? kLanes : 1, update);
      return none;
    });
  });
}

} // namespace mlir::prof::codegen
