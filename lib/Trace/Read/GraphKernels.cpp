// In a CUDA graph, XLA's kernels do not say which instruction they are of. A
// fusion's kernel is named after it, but fusions that are alike share the first
// one's kernel, and a library's kernel has the library's name.
//
// The module's schedule says in which order all of these run. If it has the
// fusions `a`, `b` and `c`, of which `a` and `c` are alike, then the kernel `a`
// is by turns the fusion `a` and the fusion `c`. A library's kernel between `a`
// and `b` is the library call between them. Nothing is taken from a count or an
// order that does not fit.

#include "../Pattern.h"
#include "Links.h"
#include "Names.h"

#include <algorithm>
#include <set>
#include <span>

namespace mlir::prof::trace {
namespace {

using Instruction = std::pair<const std::string, HloInstruction>;

/// The fusions, library calls and collectives of one run, in order.
struct Sequence {
  void add(const HloModule &module, uint64_t computation, int depth);

  std::vector<const Instruction *> instructions;
  /// How many more instructions may be looked at.
  int64_t budget = 0;
  /// The places where it has one pass of a body that runs who knows how often.
  std::vector<std::pair<size_t, size_t>> uncounted;
};

struct Kernel {
  Event *event;
  /// The one that the trace names, or else that the kernel is named after.
  const Instruction *named = nullptr;
  /// The one that it is of, and that one's place in the sequence.
  const Instruction *own = nullptr;
  std::optional<size_t> place;
};

} // namespace

static bool isInGraph(const Op &op) {
  return op.hloOp.starts_with("command_buffer") ||
         (op.hloOp.empty() && op.path.empty() && !op.hloModule.empty());
}

static bool isLibraryCall(const HloInstruction &instruction) {
  return instruction.opcode == "custom-call";
}

static bool startsCollective(const HloInstruction &instruction) {
  return isHloCollective(instruction.opcode) &&
         !instruction.opcode.ends_with("-done");
}

void Sequence::add(const HloModule &module, uint64_t computation, int depth) {
  constexpr int kDeepest = 64;
  auto schedule = module.schedules.find(computation);
  if (--budget < 0 || depth > kDeepest || schedule == module.schedules.end())
    return;
  for (const std::string &name : schedule->second) {
    const Instruction &entry = *module.instructions.find(name);
    const HloInstruction &own = entry.second;
    if (--budget < 0)
      return;
    if (own.opcode == "fusion" || isLibraryCall(own) || startsCollective(own))
      instructions.push_back(&entry);
    // A loop with a known count does not run its condition, its second body.
    if (own.trips > 0 && !own.bodies.empty())
      for (int64_t trip = 0; trip < own.trips && budget >= 0; ++trip)
        add(module, own.bodies[0], depth + 1);
    else
      for (uint64_t body : own.bodies) {
        size_t first = instructions.size();
        add(module, body, depth + 1);
        uncounted.emplace_back(first, instructions.size());
      }
  }
}

static const Instruction *findNamed(const HloModule &module, const Op &op) {
  // A kernel's name cannot have a dot, and ROCm adds an ending.
  std::string name =
      isInGraph(op) ? op.name.substr(0, op.name.find(".kd")) : op.hloOp;
  auto found = module.instructions.find(name);
  if (size_t last = name.rfind('_');
      found == module.instructions.end() && last != std::string::npos) {
    name[last] = '.';
    found = module.instructions.find(name);
  }
  return found == module.instructions.end() ? nullptr : &*found;
}

/// Kernels of one family run in the order of its instructions.
static constexpr uint64_t kNoFamily = 0, kCollectives = 1;

static uint64_t getFamily(const HloInstruction &instruction) {
  return startsCollective(instruction) ? kCollectives : instruction.fingerprint;
}

/// `places` are those of the family's instructions.
static void takeTurns(const Sequence &sequence, std::span<const size_t> places,
                      std::span<Kernel *const> kernels) {
  bool isCounted = true;
  for (auto [first, end] : sequence.uncounted) {
    auto inside = std::ranges::lower_bound(places, first);
    if (inside == places.end() || *inside >= end)
      continue;
    // The order holds only if all of them are in that body.
    if (places.front() < first || places.back() >= end)
      return;
    isCounted = false;
  }
  if (places.empty() || kernels.size() % places.size() != 0)
    return;
  auto getOwn = [&](size_t turn) {
    return sequence.instructions[places[turn % places.size()]];
  };
  // An instruction that has a kernel of its own name runs no other.
  std::set<const Instruction *> named;
  for (const Kernel *kernel : kernels)
    named.insert(kernel->named);
  for (size_t turn = 0; turn < kernels.size(); ++turn)
    if (const Kernel &kernel = *kernels[turn];
        kernel.named && kernel.named != getOwn(turn) &&
        (kernel.own || named.contains(getOwn(turn))))
      return;
  for (size_t turn = 0; turn < kernels.size(); ++turn) {
    kernels[turn]->own = getOwn(turn);
    if (isCounted && getFamily(getOwn(turn)->second) != kCollectives)
      kernels[turn]->place = places[turn % places.size()];
  }
}

/// `kernels` ran where the sequence has `calls` and nothing else.
static void shareOut(const Timeline &timeline,
                     std::span<const Instruction *const> calls,
                     std::span<Kernel *const> kernels) {
  static const Pattern kPrepares("(?i)^memset"),
      kFinishes("(?i)splitKreduce|split_k_kernel");
  std::vector<size_t> turns;
  size_t count = 0;
  for (const Kernel *kernel : kernels) {
    const std::string &name = timeline.getOp(*kernel->event).name;
    turns.push_back(kPrepares.matchesPart(name)                ? count
                    : count > 0 && kFinishes.matchesPart(name) ? count - 1
                                                               : count++);
  }
  if (calls.size() == 1 || (count == calls.size() && count > 0))
    for (size_t i = 0; i < kernels.size(); ++i)
      if (!kernels[i]->own)
        kernels[i]->own = calls[std::min(turns[i], calls.size() - 1)];
}

/// A fusion of a family that has no kernels is a copy, or a library's call.
static void findLibraryCalls(const Timeline &timeline, const Sequence &sequence,
                             const std::set<uint64_t> &withKernels,
                             std::vector<Kernel> &kernels) {
  size_t length = sequence.instructions.size(), next = 0;
  std::vector<Kernel *> between;
  auto reach = [&](size_t place) {
    std::vector<const Instruction *> calls;
    // A run's last calls and the next one's first are between the same fusions.
    size_t end = place < next ? place + length : place;
    for (; next < end && calls.size() <= between.size(); ++next) {
      const Instruction *own = sequence.instructions[next % length];
      if (own->second.opcode == "fusion" &&
          withKernels.contains(own->second.fingerprint))
        break;
      if (own->second.multiplies)
        calls.push_back(own);
    }
    if (next == end && calls.size() <= between.size())
      shareOut(timeline, calls, between);
    between.clear();
    next = place + 1;
  };
  for (Kernel &kernel : kernels)
    if (kernel.place)
      reach(*kernel.place);
    else if (kernel.event->activity == Activity::Compute &&
             !timeline.getOp(*kernel.event)
                  .name.starts_with("__amd_rocclr_copy"))
      between.push_back(&kernel);
  reach(length);
}

/// `kernels` are those of one module on one device, in the order of time.
static void findInstructions(const Timeline &timeline, const HloModule &module,
                             std::vector<Kernel> &kernels) {
  // A run is no longer than the trace, and most instructions launch nothing.
  Sequence sequence{.budget = 64 * std::ssize(kernels) +
                              std::ssize(module.instructions)};
  sequence.add(module, module.entry, 0);
  if (sequence.budget < 0)
    sequence = {};
  std::map<uint64_t, std::vector<size_t>> places;
  for (size_t place = 0; place < sequence.instructions.size(); ++place)
    places[getFamily(sequence.instructions[place]->second)].push_back(place);
  std::map<uint64_t, int> familySizes;
  for (const auto &[name, instruction] : module.instructions)
    ++familySizes[instruction.fingerprint];
  std::map<uint64_t, std::vector<Kernel *>> families;
  for (Kernel &kernel : kernels) {
    const Op &op = timeline.getOp(*kernel.event);
    kernel.named = findNamed(module, op);
    uint64_t family = kernel.event->activity == Activity::Collective
                          ? kCollectives
                      : kernel.named ? getFamily(kernel.named->second)
                                     : kNoFamily;
    if (!isInGraph(op) || family == kNoFamily || familySizes[family] == 1)
      kernel.own = kernel.named;
    families[family].push_back(&kernel);
  }
  families.erase(kNoFamily);
  std::set<uint64_t> withKernels;
  for (const auto &[family, members] : families) {
    takeTurns(sequence, places[family], members);
    withKernels.insert(family);
  }
  if (!sequence.instructions.empty())
    findLibraryCalls(timeline, sequence, withKernels, kernels);
}

void nameGraphKernels(Timeline &timeline) {
  if (std::ranges::none_of(timeline.ops, isInGraph))
    return;
  std::vector<const HloModule *> modules;
  for (Op &op : timeline.ops) {
    modules.push_back(op.hloModule.empty() ? nullptr : timeline.findModule(op));
    // It is that of some one instruction in the graph.
    if (isInGraph(op))
      op.path.clear();
  }
  std::map<std::pair<const HloModule *, int>, std::vector<Kernel>> groups;
  for (Event &event : timeline.events)
    if (event.isWork && modules[event.op] &&
        (!timeline.getOp(event).hloOp.empty() ||
         isInGraph(timeline.getOp(event))) &&
        (event.activity == Activity::Compute ||
         event.activity == Activity::Collective))
      groups[{modules[event.op], timeline.getDevice(event)}].push_back(
          {&event});
  std::map<std::pair<uint32_t, const Instruction *>, uint32_t> numbers;
  for (auto &[key, kernels] : groups) {
    std::ranges::stable_sort(
        kernels, {}, [](const Kernel &kernel) { return kernel.event->start; });
    findInstructions(timeline, *key.first, kernels);
    for (const Kernel &kernel : kernels) {
      if (!kernel.own || !isInGraph(timeline.getOp(*kernel.event)))
        continue;
      auto [entry, isNew] = numbers.try_emplace({kernel.event->op, kernel.own},
                                                timeline.ops.size());
      if (isNew) {
        Op op = timeline.getOp(*kernel.event);
        op.hloOp = kernel.own->first;
        timeline.ops.push_back(std::move(op));
      }
      kernel.event->op = entry->second;
    }
  }
}

} // namespace mlir::prof::trace
