#include "StepGraph.h"

namespace mlir::prof {

using sim::Task;

std::string StepGraph::getName(const Task &task) const {
  const Work &own = get(task);
  return own.name.empty()
             ? program.sites[own.site].op->getName().getStringRef().str()
             : own.name;
}

ShapedType StepGraph::getType(int buffer) const {
  Value value = tensors[getMain().buffers[buffer].label].value;
  return value ? dyn_cast<ShapedType>(value.getType()) : ShapedType();
}

int64_t countElements(Value value) {
  auto type = value ? dyn_cast<ShapedType>(value.getType()) : ShapedType();
  return type && type.hasStaticShape() ? type.getNumElements() : 0;
}

int64_t StepGraph::countElements(int buffer) const {
  return prof::countElements(tensors[getMain().buffers[buffer].label].value);
}

SmallVector<int64_t> StepGraph::getSizes(int buffer) const {
  SmallVector<int64_t> sizes;
  if (countElements(buffer) > 1)
    sizes = llvm::to_vector(getType(buffer).getShape());
  llvm::sort(sizes);
  return sizes;
}

double StepGraph::getSerialUs(const Task &task) const {
  double timeUs = task.timeUs;
  for (int body : task.bodies)
    for (const Task &inner : programs[body].tasks)
      timeUs += getSerialUs(inner) * static_cast<double>(programs[body].trips);
  return timeUs;
}

} // namespace mlir::prof
