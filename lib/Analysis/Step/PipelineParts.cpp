#include "PipelineParts.h"

#include "StepJob.h"
#include "mlir/IR/Builders.h"

namespace mlir::prof {

using sim::Pipeline;
using sim::Task;

sim::Buffer PipelineParts::bundle(std::vector<sim::Buffer> parts) {
  double bytes = 0;
  for (const sim::Buffer &part : parts)
    bytes += static_cast<double>(part.bytes);
  return {.bytes = std::llround(std::min(bytes, 4e18)),
          .label = graph.add(StepGraph::Tensor{.parts = std::move(parts)})};
}

Task PipelineParts::call(int program, const std::string &name) {
  return {.bodies = {program},
          .label = graph.add(StepGraph::Work{.name = name})};
}

Pipeline::Message PipelineParts::makeMessage(std::vector<sim::Buffer> parts,
                                             int from, int to) {
  Pipeline::Message message{
      {.label = graph.add(StepGraph::Work{.name = "send"})},
      bundle(std::move(parts))};
  if (from == to || message.buffer.bytes == 0)
    return message;
  if (!inputs.network) {
    ++step.unknownSends;
    return message;
  }
  int64_t devices = inputs.hardware.devices;
  SmallVector<int64_t> ids;
  for (int64_t device = 0; device < devices; ++device)
    ids.append({from * devices + device, to * devices + device});
  auto pairs = DenseIntElementsAttr::get(
      RankedTensorType::get({devices, 2},
                            Builder(inputs.program.module.get()).getI64Type()),
      ArrayRef(ids));
  auto price = [&](int64_t bytes) {
    return inputs.network->price(CollectiveKind::CollectivePermute, pairs,
                                 bytes);
  };
  Task &task = message.task;
  setCost(task, price(message.buffer.bytes));
  if (task.timeUs > 0)
    task.linkShare = static_cast<float>(
        std::max(1 - price(1).timing.medianUs / task.timeUs, 0.0));
  if (inputs.network->leavesHost(pairs))
    task.timeUs *=
        std::max(getLinkSlowdown(inputs, from), getLinkSlowdown(inputs, to));
  return message;
}

} // namespace mlir::prof
