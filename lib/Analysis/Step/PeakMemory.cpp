// Says what each tensor is to a training step, and so explains the peak.

#include "Phases.h"

#include "prof/Dialect/IR/ProfOps.h"

#include "llvm/Support/FormatVariadic.h"

#include <deque>

namespace mlir::prof {

using sim::Task;

StringRef getName(TensorRole role) {
  constexpr std::array kNames{"parameters",  "gradients",    "optimizer_state",
                              "activations", "inputs",       "communication",
                              "workspaces",  "fragmentation"};
  return kNames[static_cast<size_t>(role)];
}

/// A batch's reshape into microbatches is fused into the loop's kernels.
static bool splitsIntoTrips(Operation *op, Type type) {
  auto loop = dyn_cast<WhileOp>(op);
  bool splits = false;
  op->walk([&](ReshapeOp reshape) {
    auto stack = cast<ShapedType>(reshape.getType());
    splits |= loop && reshape->getOperand(0).getType() == type &&
              stack.getRank() > 1 &&
              loop.getTripCount() == static_cast<uint64_t>(stack.getDimSize(0));
  });
  return splits;
}

/// Whether the forward pass takes the buffer as it would a weight: as a
/// matmul's second operand or its only loose one, a loop's stack, or a table to
/// look up.
static bool isUsedAsWeight(const StepGraph &graph, const StepPhases &step,
                           int buffer) {
  auto isLoose = [&](int other) {
    return step.creators[other] == Task::kNone ||
           step.isLoose[step.creators[other]];
  };
  return llvm::any_of(step.readers[buffer], [&](int reader) {
    const Task &task = graph.getMain().tasks[reader];
    const StepGraph::Work &work = graph.get(task);
    if (step.accumulates[reader])
      return !llvm::is_contained(work.carried, buffer) &&
             !llvm::is_contained(work.stacked, buffer) &&
             !splitsIntoTrips(work.op, graph.getType(buffer));
    if (step.phases[reader] != Phase::Forward)
      return false;
    if (step.isLoose[reader])
      return llvm::any_of(task.creates, [&](int made) {
        return isUsedAsWeight(graph, step, made);
      });
    if (!task.bodies.empty())
      return !llvm::is_contained(work.carried, buffer);
    if (work.multiplies)
      return work.rhs == buffer || work.rhs == Task::kNone ||
             !isLoose(work.rhs);
    return llvm::all_of(task.reads, isLoose) &&
           llvm::any_of(task.reads, [&](int other) {
             return other != buffer && graph.countElements(other) > 1 &&
                    graph.getType(other).getElementType().isInteger();
           });
  });
}

static TensorRole findArgumentRole(const StepGraph &graph,
                                   const StepPhases &step, int buffer) {
  auto isReadIn = [&](bool update) {
    return llvm::any_of(step.readers[buffer], [&](int reader) {
      return (step.phases[reader] == Phase::Update) == update;
    });
  };
  ShapedType type = graph.getType(buffer);
  if (!type || !type.hasRank())
    return TensorRole::Inputs;
  if (isReadIn(/*update=*/true))
    return isReadIn(/*update=*/false) ? TensorRole::Parameters
                                      : TensorRole::OptimizerState;
  // Wider integers are indices, and not quantised weights.
  if (Type element = type.getElementType();
      element.isInteger() && element.getIntOrFloatBitWidth() > 8)
    return TensorRole::Inputs;
  return type.getRank() == 1 || isUsedAsWeight(graph, step, buffer)
             ? TensorRole::Parameters
             : TensorRole::Inputs;
}

std::vector<TensorRole> StepPhases::findRoles(const StepGraph &graph) const {
  const sim::Program &main = graph.getMain();
  std::vector<TensorRole> roles;
  // A step returns its new state in the order in which it took the old.
  DenseMap<Type, std::deque<TensorRole>> state;
  for (int buffer = 0; buffer < std::ssize(main.buffers); ++buffer) {
    TensorRole &role =
        roles.emplace_back(graph.tensors[main.buffers[buffer].label].role);
    if (role == TensorRole::Inputs) {
      role = findArgumentRole(graph, *this, buffer);
      if (role != TensorRole::Inputs)
        state[graph.getType(buffer)].push_back(role);
    }
    if (role != TensorRole::Activations && role != TensorRole::Communication)
      continue;
    auto isIn = [&](Phase phase) {
      return [&, phase](int task) { return phases[task] == phase; };
    };
    int creator = creators[buffer];
    if (creator != Task::kNone && isLoose[creator] &&
        arguments[creator] != Task::kNone && role == TensorRole::Activations) {
      // Such as a weight's copy in a narrower type.
      if (roles[arguments[creator]] != TensorRole::Inputs)
        role = roles[arguments[creator]];
    } else if ((trains || accumulates.any()) &&
               (creator == Task::kNone || phases[creator] != Phase::Forward ||
                isLoose[creator]) &&
               (main.buffers[buffer].isKept ||
                llvm::any_of(readers[buffer], isIn(Phase::Update)))) {
      role = TensorRole::Gradients;
    }
  }
  DenseMap<Value, int> buffers;
  for (auto [buffer, own] : llvm::enumerate(main.buffers))
    buffers[graph.tensors[own.label].value] = static_cast<int>(buffer);
  for (Value result : graph.program.body->back().getOperands()) {
    auto found = buffers.find(result);
    std::deque<TensorRole> &alike = state[result.getType()];
    if (found == buffers.end() || alike.empty())
      continue;
    // Without an update, it returns the gradients themselves.
    if (int creator = creators[found->second];
        creator != Task::kNone && phases[creator] == Phase::Update &&
        !main.tasks[creator].communicates())
      roles[found->second] = alike.front();
    alike.pop_front();
  }
  return roles;
}

static std::string findScope(const StepGraph &graph,
                             const StepGraph::Tensor &tensor) {
  const CallSiteTree &sites = graph.program.sites;
  auto argument = dyn_cast_if_present<BlockArgument>(tensor.value);
  if (!argument)
    return getScope(sites, tensor.site);
  unsigned position = argument.getArgNumber();
  if (auto entry = cast<FunctionOpInterface>(sites[0].op);
      entry.getNumArguments() == graph.program.body->getNumArguments())
    if (auto name = dyn_cast<NameLoc>(entry.getArgument(position).getLoc()))
      return name.getName().str();
  return "argument " + std::to_string(position);
}

PeakMemory StepEstimate::explainPeak() const {
  std::vector<TensorRole> roles;
  for (const StepGraph::Tensor &tensor : graph->tensors)
    roles.push_back(tensor.role);
  // An eager program says what its storages are.
  if (!isEagerProgram(*graph->program.body))
    for (auto [buffer, role] : llvm::zip(graph->getMain().buffers,
                                         StepPhases(*graph).findRoles(*graph)))
      roles[buffer.label] = role;

  // A stage holds the same tensors for many microbatches.
  std::map<std::pair<unsigned, int64_t>, int64_t> counts;
  for (const sim::Buffer &buffer : listPeakBuffers(job, outcome, fullestRank))
    ++counts[{buffer.label, buffer.bytes}];
  PeakMemory peak;
  std::map<std::tuple<TensorRole, std::string, std::string>, size_t> places;
  auto add = [&](unsigned label, int64_t bytes, int64_t count) {
    const StepGraph::Tensor &tensor = graph->tensors[label];
    PeakMemory::Tensors own{
        roles[label], findScope(*graph, tensor),
        tensor.value ? llvm::formatv("{0}", tensor.value.getType()).str() : ""};
    auto [place, isNew] = places.try_emplace({own.role, own.scope, own.type},
                                             peak.largest.size());
    if (isNew)
      peak.largest.push_back(std::move(own));
    peak.largest[place->second].count += count;
    for (int64_t *sum :
         {&peak.largest[place->second].bytes, &peak.bytesByRole[roles[label]]})
      *sum = static_cast<int64_t>(std::min<uint64_t>(
          llvm::SaturatingMultiplyAdd<uint64_t>(bytes, count, *sum),
          INT64_MAX));
  };
  for (auto [buffer, count] : counts) {
    const std::vector<sim::Buffer> &parts = graph->tensors[buffer.first].parts;
    if (parts.empty())
      add(buffer.first, buffer.second, count);
    for (const sim::Buffer &part : parts)
      add(part.label, part.bytes, count);
  }
  if (schedule.peakBytes > livePeakBytes)
    peak.bytesByRole[TensorRole::Fragmentation] =
        schedule.peakBytes - livePeakBytes;
  llvm::sort(peak.largest, [](const auto &a, const auto &b) {
    return std::tie(b.bytes, a.scope, a.type, a.role) <
           std::tie(a.bytes, b.scope, b.type, b.role);
  });
  return peak;
}

} // namespace mlir::prof
