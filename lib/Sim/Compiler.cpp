// No one order is best for every program, so a few are played, and the fastest
// that fits is kept.

#include "Passes.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof::sim {

/// The program with one task at a time.
static Program serialize(Program program) {
  for (Task &task : program.tasks)
    task.stream = 0;
  return program;
}

namespace {

/// Finds the best form of one program.
class Search {
public:
  Search(const Context &context, const CompilerOptions &options,
         double memoryBytes)
      : context(context), options(options), memoryBytes(memoryBytes) {}

  void tryAll(const Program &program);

  Program best;
  Run bestRun;

private:
  double offer(Program program, double leastGain);
  void tryOrders(const Program &program);
  bool isGoodEnough() const;

  const Context &context;
  const CompilerOptions &options;
  double memoryBytes;
  double bestExcess = INFINITY;
};

} // namespace

/// A gain that is only rounding must not cost memory.
static constexpr double kRounding = 1e-9;

/// Returns the bytes by which it does not fit.
double Search::offer(Program program, double leastGain) {
  Run run = runAlone(context, program);
  double excess = std::max(
      static_cast<double>(run.schedules[0].peakBytes) - memoryBytes, 0.0);
  if (excess < bestExcess ||
      (excess == bestExcess && run.timeUs < bestRun.timeUs * (1 - leastGain))) {
    best = std::move(program);
    bestRun = std::move(run);
    bestExcess = excess;
  }
  return excess;
}

bool Search::isGoodEnough() const {
  const Schedule &schedule = bestRun.schedules[0];
  return bestExcess == 0 && schedule.copyUs == 0 &&
         schedule.exposedCommunicationUs <= kRounding * schedule.timeUs;
}

void Search::tryOrders(const Program &program) {
  Program sunk = sinkFetches(program);
  Run serial = runAlone(context, serialize(sunk));
  auto tryOrder = [&](HidingOptions hiding, double gain) {
    // The scheduler's count of memory is rough, so it may need a lower limit.
    constexpr int kAttempts = 3;
    hiding.memoryBytes = memoryBytes;
    for (int attempt = 0; attempt <= kAttempts; ++attempt) {
      double excess =
          offer(hideLatency(context, sunk, serial.schedules[0], hiding), gain);
      if (excess == 0)
        return;
      hiding.memoryBytes =
          attempt + 1 < kAttempts ? hiding.memoryBytes - excess : 0;
    }
  };
  tryOrder({}, kRounding);
  if (!isGoodEnough())
    tryOrder({.margin = 4}, kRounding);
  // This one strays far from the program's order, and so holds more memory.
  constexpr double kWorthMemory = 0.01;
  if (!isGoodEnough())
    tryOrder({.hastensAll = true}, kWorthMemory);
}

static Program listIfOverlapping(Program program) {
  return program.tripsOverlap && program.trips > 1 ? listTrips(program)
                                                   : std::move(program);
}

void Search::tryAll(const Program &program) {
  if (options.overlap == Overlap::LatencyHiding) {
    // Up to about this size, a collective's time is mostly latency.
    constexpr int64_t kSmallBytes = 1 << 20;
    size_t lastCount = 0;
    auto isOpen = [&] { return bestRun.schedules.empty() || !isGoodEnough(); };
    for (int64_t largest : {options.combinedBytes, kSmallBytes})
      if (std::optional<Program> combined =
              combineCollectives(program, options, largest);
          combined &&
          std::exchange(lastCount, combined->tasks.size()) !=
              combined->tasks.size() &&
          isOpen())
        tryOrders(listIfOverlapping(std::move(*combined)));
    if (isOpen())
      tryOrders(listIfOverlapping(program));
  }
  offer(listIfOverlapping(program), kRounding);
  if (bestExcess > 0)
    offer(serialize(sinkFetches(program)), kRounding);
}

/// Whether the program's own order may not be its best. One with nothing to
/// prefetch or to combine is best if it fits, and takes as long as its longest
/// chain.
static bool mayImprove(const Job &job, const Program &program,
                       const CompilerOptions &options) {
  auto any = [&](auto has) { return std::ranges::any_of(program.tasks, has); };
  if (!any([](const Task &task) {
        return task.kind != TaskKind::Compute &&
               (task.timeUs > 0 || !task.bodies.empty());
      }))
    return false;
  if (program.trips != 1 || any([&](const Task &task) {
        return !task.bodies.empty() || isFetch(program, task);
      }) ||
      combineCollectives(program, options, options.combinedBytes))
    return true;
  std::vector<double> chainsUs;
  for (const Task &task : program.tasks) {
    double startUs = 0;
    for (int before : task.after)
      startUs = std::max(startUs, chainsUs[before]);
    chainsUs.push_back(startUs + task.gapUs + task.timeUs);
  }
  std::vector<Run> noBodies;
  Run run = runAlone({job, noBodies}, program);
  return run.timeUs > std::ranges::max(chainsUs) * (1 + kRounding) ||
         (options.memoryBytes > 0 &&
          run.schedules[0].peakBytes >
              options.memoryBytes - options.headroomBytes);
}

/// For each program, the bytes that it may hold: what it must, and what the
/// fullest rank that runs it has to spare.
static std::vector<double> findMemoryLimits(const Job &job,
                                            const CompilerOptions &options,
                                            const std::vector<bool> &isFixed) {
  size_t count = job.programs.size();
  std::vector<double> spare(count, INFINITY);
  if (options.memoryBytes == 0 || options.overlap != Overlap::LatencyHiding)
    return spare;
  std::vector<Program> ordered;
  std::vector<Run> least;
  for (size_t number = 0; number < count; ++number) {
    const Program &program = job.programs[number];
    ordered.push_back(isFixed[number] ? program
                                      : serialize(sinkFetches(program)));
    least.push_back(runAlone({job, least}, ordered.back()));
  }
  auto getLeast = [&](size_t program) {
    return static_cast<double>(least[program].schedules[0].peakBytes);
  };
  // Where no order fits, a little more tells how fast it would be with the
  // memory.
  constexpr double kSpareShare = 0.05;
  for (const Rank &rank : job.ranks) {
    double leastBytes = getLeast(rank.program),
           left = static_cast<double>(options.memoryBytes) - leastBytes;
    spare[rank.program] =
        left >= 0
            ? std::max(left - static_cast<double>(options.headroomBytes), 0.0)
            : kSpareShare * leastBytes;
  }
  std::vector<double> limits(count);
  for (size_t number = count; number-- > 0;) {
    limits[number] = getLeast(number) + spare[number];
    const Schedule &schedule = least[number].schedules[0];
    for (size_t task = 0; task < schedule.slots.size(); ++task)
      for (int body : ordered[number].tasks[task].bodies)
        spare[body] = std::min(
            spare[body],
            limits[number] - static_cast<double>(schedule.slots[task].bytes));
  }
  return limits;
}

void compile(Job &job, const CompilerOptions &options, bool keepsRanksOrder) {
  std::vector<bool> isFixed(job.programs.size()), isOpen;
  for (const Rank &rank : job.ranks)
    isFixed[rank.program] = keepsRanksOrder;
  if (options.overlap == Overlap::None) {
    for (size_t number = 0; number < isFixed.size(); ++number)
      if (!isFixed[number])
        job.programs[number] = serialize(std::move(job.programs[number]));
    return;
  }
  for (const Program &program : job.programs)
    isOpen.push_back(!isFixed[isOpen.size()] &&
                     mayImprove(job, program, options));
  if (std::ranges::count(isOpen, true) == 0)
    return;
  std::vector<double> limits = findMemoryLimits(job, options, isFixed);
  std::vector<Run> runs(job.programs.size());
  Context context{job, runs};
  for (size_t number = 0; number < runs.size(); ++number) {
    if (!isOpen[number]) {
      if (!isFixed[number])
        runs[number] = runAlone(context, job.programs[number]);
      continue;
    }
    Search search(context, options, limits[number]);
    search.tryAll(job.programs[number]);
    job.programs[number] = std::move(search.best);
    runs[number] = std::move(search.bestRun);
  }
}

} // namespace mlir::prof::sim
