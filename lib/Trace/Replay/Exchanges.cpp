// What a trace says of a collective: its kind, its size and its group. Newer
// versions of PyTorch say it on the kernel, and older ones on the ops around
// its launch, if they record shapes.

#include "../Operands.h"
#include "../Read/Names.h"
#include "Building.h"

#include <algorithm>
#include <charconv>

namespace mlir::prof::trace {

/// Empty if the name does not say.
static std::string findKind(std::string name) {
  std::erase_if(name, [](unsigned char c) { return !std::isalpha(c); });
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  // Each comes before those that are part of its name.
  for (auto [part, kind] : {std::pair("allreduce", "all_reduce"),
                            {"crossdevicereduce", "all_reduce"},
                            {"allgather", "all_gather"},
                            {"reducescatter", "reduce_scatter"},
                            {"alltoall", "all_to_all"},
                            {"broadcast", "broadcast"},
                            {"barrier", "barrier"},
                            {"send", "send_recv"},
                            {"recv", "send_recv"},
                            {"permute", "send_recv"},
                            {"reduce", "reduce"},
                            {"gather", "gather"},
                            {"scatter", "scatter"}})
    if (name.find(part) != std::string::npos)
      return kind;
  return "";
}

static int64_t readCount(const std::string &text) {
  int64_t count = 0;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return count > 0 && count >> 50 == 0 ? count : 0;
}

/// A long list is cut, but its first ranks give the stride.
static std::vector<int> readRanks(const std::string &text, int64_t size) {
  std::vector<int> ranks;
  for (const char *at = text.data(), *end = at + text.size();
       at < end && *at != '.'; ++at)
    if (int rank = 0; *at >= '0' && *at <= '9') {
      at = std::from_chars(at, end, rank).ptr;
      ranks.push_back(rank % (1 << 24));
    }
  constexpr int kLargestGroup = 1 << 20;
  while (ranks.size() >= 2 && std::ssize(ranks) < size &&
         size <= kLargestGroup && std::abs(ranks.back()) < 1 << 28)
    ranks.push_back(ranks.back() + ranks[1] - ranks[0]);
  return ranks;
}

static void readMessage(const Op &op, Graph::Exchange &exchange) {
  const Message &message = *op.message;
  exchange.group = op.processGroup;
  exchange.groupSize = readCount(message.groupSize);
  exchange.groupRanks = readRanks(message.groupRanks, exchange.groupSize);
  exchange.bytes =
      std::max(readCount(message.inElements), readCount(message.outElements)) *
      findElementType(message.type).bytes;
}

/// `ops` are the work's own and those around its launch, the innermost first.
static void readShapes(std::span<const Op *const> ops,
                       Graph::Exchange &exchange) {
  bool changesSize =
      exchange.kind == "all_gather" || exchange.kind == "reduce_scatter";
  int64_t inBytes = 0;
  for (const Op *op : ops) {
    std::vector<Operand> operands =
        namesCollective(op->name) ? readOperands(*op) : std::vector<Operand>();
    if (operands.empty() || !operands[0].isTensor())
      continue;
    inBytes = inBytes > 0 ? inBytes : operands[0].getBytes();
    // Such a call takes its result, and then what is sent.
    if (op->name.starts_with("c10d::") && operands.size() > 1 &&
        operands[1].isTensor()) {
      int64_t out = operands[0].getBytes(), in = operands[1].getBytes();
      exchange.bytes = std::max(in, out);
      if (changesSize && std::min(in, out) > 0)
        exchange.groupSize = exchange.bytes / std::min(in, out);
      return;
    }
  }
  if (exchange.kind != "all_gather")
    exchange.bytes = inBytes;
  else if (exchange.groupSize < 1 << 16)
    exchange.bytes = inBytes * exchange.groupSize;
}

Graph::Exchange describeExchange(const Timeline &timeline, const Work &work) {
  const Event &event = timeline.events[work.event];
  const Op &own = timeline.getOp(event);
  Graph::Exchange exchange{.key = own.hloModule + " " + own.hloOp,
                           .device = timeline.getDevice(event),
                           .step = event.step};
  // Each of XLA's devices on a CPU is a thread for the while.
  if (event.activity == Activity::HostKernel)
    exchange.device -= 1 + static_cast<int>(event.lane);
  std::vector<const Op *> ops{&own};
  constexpr size_t kMostOps = 8;
  for (uint32_t at = work.launch; at != kNone && ops.size() < kMostOps;
       at = timeline.parents[at])
    ops.push_back(&timeline.getOp(timeline.events[at]));
  auto described =
      std::ranges::find_if(ops, [](const Op *op) { return !!op->message; });
  // A kernel's name is the least telling: an all-to-all is "SendRecv".
  std::vector<std::string> names{own.hloCategory, own.hloOp};
  if (described != ops.end())
    names.push_back((*described)->message->collective);
  for (const Op *op : ops)
    if (namesCollective(op->name))
      names.push_back(op->name);
  names.push_back(own.name);
  for (const std::string &name : names)
    if (exchange.kind.empty())
      exchange.kind = findKind(name);
  if (exchange.kind.empty())
    exchange.kind = "unknown";

  if (const Origin &origin = timeline.origin; origin.hasOneGroup) {
    exchange.group = "all";
    exchange.groupSize = origin.worldSize.value_or(0);
  }
  if (const HloInstruction *instruction = timeline.findInstruction(own))
    exchange.bytes = instruction->messageBytes;
  else if (described != ops.end())
    readMessage(**described, exchange);
  else
    readShapes(ops, exchange);
  if (exchange.group.empty())
    exchange.group = own.processGroup;
  return exchange;
}

} // namespace mlir::prof::trace
