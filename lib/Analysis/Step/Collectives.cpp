#include "Collectives.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::prof {

/// Whether the value is one number, however many elements it has.
static bool isUniform(Value value) {
  Operation *op = value.getDefiningOp();
  DenseElementsAttr constant;
  return countElements(value) == 1 ||
         (matchPattern(value, m_Constant(&constant)) && constant.isSplat()) ||
         (op && op->getName().stripDialect().starts_with("broadcast") &&
          isUniform(op->getOperand(0)));
}

/// Whether the source program keeps no more of the value than one of so many
/// parts. A compiler moves a slice up through views, casts and scaling.
static bool isOnlySliced(Value value, int64_t parts) {
  while (value.hasOneUse()) {
    Operation *user = *value.user_begin();
    StringRef name = user->getName().stripDialect();
    if (user->getNumResults() != 1)
      return false;
    Value result = user->getResult(0);
    if (name == "dynamic_slice" || name == "slice" || name == "extract_slice" ||
        name == "all_slice")
      return user->getOperand(0) == value && countElements(result) > 0 &&
             countElements(result) <= countElements(value) / parts;
    if (!llvm::is_contained(
            {"convert", "reshape", "transpose", "multiply", "divide"}, name) ||
        !llvm::all_of(user->getOperands(), [&](Value operand) {
          return operand == value || isUniform(operand);
        }))
      return false;
    value = result;
  }
  return false;
}

/// What each device puts in. A sum travels in the type that it is taken in.
static int64_t countBytes(CollectiveOp op, unsigned first, unsigned count) {
  double bytes = 0;
  for (unsigned position = first; position < first + count; ++position) {
    Type type = op->getOperand(position).getType();
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      type = tensor.clone(getElementTypeOrSelf(op->getResult(position)));
    bytes += static_cast<double>(getByteSize(type));
  }
  return std::llround(std::min(bytes, 1e18));
}

static int addMessage(StepGraph &graph, StepGraph::Message message) {
  // A gather only moves bytes.
  if (message.kind == CollectiveKind::AllGather)
    message.element = {};
  if (!llvm::is_contained(graph.messages, message))
    graph.messages.push_back(message);
  return static_cast<int>(llvm::find(graph.messages, message) -
                          graph.messages.begin());
}

void priceCombined(const StepInputs &inputs, const StepGraph &graph,
                   sim::Task &task) {
  auto [kind, groups, element] = graph.messages[task.combinesAs];
  int64_t parts = kind == CollectiveKind::AllGather
                      ? groups.getType().getShape().back()
                      : 1;
  setCost(task, inputs.network->price(kind, groups, task.bytes / parts));
}

SmallVector<CollectivePiece, 1> planCollective(const StepInputs &inputs,
                                               StepGraph &graph,
                                               CollectiveOp op, sim::Task task,
                                               bool mayRewrite) {
  auto groups = dyn_cast_if_present<DenseIntElementsAttr>(op.getGroupsAttr());
  bool isKnown = groups && groups.getType().getRank() == 2,
       isPlaced = isKnown && inputs.network;
  bool leavesHost = !isPlaced || inputs.network->leavesHost(groups);
  task.group = leavesHost ? kNetworkGroup : kHostGroup;
  if (isPlaced && leavesHost &&
      inputs.options.overlap == sim::Overlap::LatencyHiding)
    task.stream = kNetworkStream;
  CollectiveKind kind = op.getKind();
  unsigned count = op->getNumOperands();
  if (count != op->getNumResults() || count == 0 ||
      (kind != CollectiveKind::AllReduce && kind != CollectiveKind::AllGather &&
       kind != CollectiveKind::ReduceScatter))
    return {{std::move(task), 0, op->getNumResults()}};

  mayRewrite &= isPlaced;
  int64_t size =
      isKnown ? std::max<int64_t>(groups.getType().getShape().back(), 1) : 1;
  Operation *source = inputs.program.sites[getOrigin(op).value_or(0)].op;
  llvm::SmallBitVector isSliced(count);
  if (kind == CollectiveKind::AllReduce && size > 1 &&
      source->getNumResults() == count)
    for (OpResult result : source->getResults())
      isSliced[result.getResultNumber()] = isOnlySliced(result, size);
  // In a pipeline, each operand may belong to another stage.
  unsigned width =
      (mayRewrite && isSliced.any()) || inputs.options.isPipelined() ? 1
                                                                     : count;
  auto allBytes = static_cast<double>(countBytes(op, 0, count));
  SmallVector<CollectivePiece, 1> pieces;
  for (unsigned first = 0; first < count; first += width) {
    CollectivePiece &piece = pieces.emplace_back(
        CollectivePiece{task, first, width, isSliced[first],
                        mayRewrite && isSliced[first] ? size : 1});
    sim::Task &own = piece.task;
    own.bytes = countBytes(op, first, width);
    if (width < count)
      for (double *timeUs : {&own.timeUs, &own.gapUs, &own.launchUs})
        *timeUs *= allBytes > 0 ? static_cast<double>(own.bytes) / allBytes
                                : 1.0 / count;
    if (!mayRewrite)
      continue;
    StepGraph::Message message{
        isSliced[first] ? CollectiveKind::ReduceScatter : kind, groups,
        getElementTypeOrSelf(op->getResult(first))};
    own.combinesAs = addMessage(graph, message);
    if (isSliced.any())
      setCost(own, inputs.network->price(message.kind, groups, own.bytes));
    // What may be combined is limited by the gathered size.
    if (kind == CollectiveKind::AllGather)
      own.bytes = std::min(own.bytes, INT64_MAX / 2 / size) * size;
  }
  return pieces;
}

} // namespace mlir::prof
