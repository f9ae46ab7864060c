#include "EagerFlow.h"

namespace mlir::prof {

/// The uses of each task that has any, in order.
static std::vector<ArrayRef<StorageUse>>
groupByTask(ArrayRef<StorageUse> uses) {
  std::vector<ArrayRef<StorageUse>> groups;
  while (!uses.empty()) {
    groups.push_back(uses.take_while(
        [&](const StorageUse &use) { return use.task == uses[0].task; }));
    uses = uses.drop_front(groups.back().size());
  }
  return groups;
}

std::vector<bool> findActivations(const StepGraph &graph,
                                  const sim::Program &program,
                                  const StorageUses &uses, TaskSpan backward) {
  size_t count = program.buffers.size();
  auto getRole = [&](size_t buffer) {
    return graph.tensors[program.buffers[buffer].label].role;
  };
  enum Source : uint8_t { Nothing, Weights, Data };
  std::vector<Source> sources(count);
  std::vector<bool> isEarly(count);
  for (auto [number, buffer] : llvm::enumerate(program.buffers))
    if (buffer.isInitial) {
      sources[number] =
          getRole(number) == TensorRole::Parameters ? Weights : Data;
      isEarly[number] = true;
    }
  std::vector<ArrayRef<StorageUse>> tasks = groupByTask(uses);
  for (ArrayRef<StorageUse> task : tasks) {
    Source source = Nothing;
    for (const StorageUse &use : task)
      source = std::max(source, sources[use.buffer]);
    for (const StorageUse &use : task)
      if (use.isWritten) {
        sources[use.buffer] = source == Nothing ? Data : source;
        isEarly[use.buffer] = isEarly[use.buffer] || use.task < backward.first;
      }
  }

  // An activation's gradient goes on to meet a weight or a saved activation. A
  // weight's is only copied and summed.
  std::vector<bool> goesOn(count);
  for (ArrayRef<StorageUse> task : llvm::reverse(tasks)) {
    auto carriesOn = [&](const StorageUse &use) -> bool {
      return use.isWritten ? goesOn[use.buffer]
                           : sources[use.buffer] == Weights ||
                                 (isEarly[use.buffer] &&
                                  getRole(use.buffer) != TensorRole::Gradients);
    };
    if (backward.contains(task[0].task) && llvm::any_of(task, carriesOn))
      for (const StorageUse &use : task)
        goesOn[use.buffer] = goesOn[use.buffer] || !use.isWritten;
  }

  std::vector<bool> found(count);
  for (size_t buffer = 0; buffer < count; ++buffer)
    found[buffer] =
        sources[buffer] != Weights && (isEarly[buffer] || goesOn[buffer]);
  return found;
}

} // namespace mlir::prof
