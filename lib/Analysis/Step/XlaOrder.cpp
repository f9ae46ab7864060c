#include "XlaOrder.h"

namespace mlir::prof {

using sim::Task;

/// Another stream starts an op when the compute stream has reached it. Messages
/// between pairs of devices have a stream of their own.
static void holdBackStarts(const StepGraph &graph, sim::Program &program) {
  int lastCompute = Task::kNone;
  for (auto [number, task] : llvm::enumerate(program.tasks)) {
    if (task.stream == kComputeStream) {
      lastCompute = static_cast<int>(number);
      continue;
    }
    if (lastCompute != Task::kNone)
      task.waits.push_back(lastCompute);
    if (auto op = dyn_cast_if_present<CollectiveOp>(graph.get(task).op);
        op && llvm::is_contained({CollectiveKind::CollectivePermute,
                                  CollectiveKind::Send, CollectiveKind::Recv},
                                 op.getKind()))
      task.stream = kNetworkStream;
  }
}

/// An all-reduce works in place. A loop fusion may write over an operand of its
/// result's size that nothing else needs.
static void shareBuffers(const StepInputs &inputs, const StepGraph &graph,
                         sim::Program &program) {
  for (Task &task : program.tasks) {
    Operation *op = graph.get(task).op;
    const KernelTable::Launch *launch = op ? inputs.kernels.find(op) : nullptr;
    if (!launch)
      continue;
    const std::optional<KernelKey> &key =
        inputs.kernels.entries[launch->entry].key;
    auto collective = dyn_cast<CollectiveOp>(op);
    if (collective ? collective.getKind() != CollectiveKind::AllReduce
                   : !key || key->kind != KernelKind::Elementwise)
      continue;
    task.overwrites.clear();
    for (int created : task.creates)
      for (int read : task.reads)
        if (program.buffers[read].bytes == program.buffers[created].bytes)
          task.overwrites.emplace_back(read, created);
  }
}

void followXlaOrder(const StepInputs &inputs, StepGraph &graph) {
  for (sim::Program &program : graph.programs) {
    holdBackStarts(graph, program);
    shareBuffers(inputs, graph, program);
    // Buffers are assigned by the order of the instructions, not by their
    // times.
    program.allocatesOnHost = true;
  }
}

} // namespace mlir::prof
