// Plays bodies and then ranks, and sums each up. Of a long loop only a few
// trips are listed, and the others repeat its steady ones.

#include "Internals.h"

#include <algorithm>
#include <map>
#include <set>

namespace mlir::prof::sim {

const Schedule &Run::find(int rank) const {
  auto own = std::ranges::find(schedules, rank, &Schedule::rank);
  return own == schedules.end() ? schedules.front() : *own;
}

double Context::getOwnTimeUs(const Task &task, int rank) const {
  double slowdown = 1;
  if (task.kind == TaskKind::Compute && rank != Task::kNone)
    slowdown = job.ranks[rank].slowdown;
  else if (task.communicates() && task.group != Task::kNone)
    slowdown = job.groups[task.group].slowdown;
  return task.timeUs * task.range.at(bound) * slowdown;
}

int64_t Context::getInnerBytes(const Task &task, int rank) const {
  int64_t most = 0;
  for (int body : task.bodies)
    most = std::max(most, bodies[body].find(rank).peakBytes);
  return most;
}

std::set<int> Context::getStreams(const Task &task) const {
  std::set<int> streams;
  if (task.stream != Task::kNone)
    streams.insert(task.stream);
  for (int body : task.bodies)
    streams.insert(bodies[body].streams.begin(), bodies[body].streams.end());
  return streams;
}

static double countUnlisted(const Program &program) {
  return static_cast<double>(program.trips - program.listedTrips);
}

/// How many runs a listed task stands for.
static double countRuns(const Program &program, const Task &task) {
  if (program.listedTrips == 1)
    return static_cast<double>(program.trips);
  return 1 + (isSteady(task) ? countUnlisted(program) / kSteadyTrips : 0);
}

/// What a trip adds to a figure that grows through the listed ones.
template <typename Get>
static double getPace(const Program &program, Get get) {
  double before = 0, through = 0;
  for (size_t number = 0; number < program.tasks.size(); ++number) {
    int trip = program.tasks[number].trip;
    if (trip < kFirstSteadyTrip + kSteadyTrips || program.listedTrips == 1)
      through = std::max(through, get(number));
    if (trip < kFirstSteadyTrip && program.listedTrips > 1)
      before = std::max(before, get(number));
  }
  return (through - before) / (program.listedTrips == 1 ? 1 : kSteadyTrips);
}

static double getChainPace(const Part &part) {
  return getPace(*part.program,
                 [&](size_t task) { return part.chainsUs[task]; });
}

static void sumTime(const Context &context, Part &part) {
  const Program &program = *part.program;
  const std::vector<Schedule::Slot> &slots = part.schedule.slots;
  for (const Schedule::Slot &slot : slots)
    part.schedule.timeUs = std::max(part.schedule.timeUs, slot.endUs);
  if (program.trips == program.listedTrips)
    return;
  // The steady trips may still live off what the first ones prefetched, which
  // no stream can keep up.
  std::map<int, double> busyUs;
  for (size_t number = 0; number < slots.size(); ++number)
    if (const Task &task = program.tasks[number]; isSteady(task))
      for (int stream : context.getStreams(task))
        busyUs[stream] +=
            (task.gapUs + slots[number].endUs - slots[number].startUs) /
            kSteadyTrips;
  double paceUs =
      std::max(getPace(program, [&](size_t task) { return slots[task].endUs; }),
               getChainPace(part));
  for (auto [stream, timeUs] : busyUs)
    paceUs = std::max(paceUs, timeUs);
  part.schedule.timeUs += countUnlisted(program) * paceUs;
}

static void sumWork(const Context &context, Part &part) {
  Schedule &schedule = part.schedule;
  for (size_t number = 0; number < schedule.slots.size(); ++number) {
    const Task &task = part.program->tasks[number];
    double runs = countRuns(*part.program, task);
    auto inBodies = [&](double Schedule::*figure) {
      return context.sumBodies(task, schedule.rank, figure);
    };
    schedule.serialUs += runs * (task.launchUs + task.gapUs +
                                 context.getOwnTimeUs(task, schedule.rank) +
                                 inBodies(&Schedule::serialUs));
    for (double Schedule::*figure :
         {&Schedule::computeUs, &Schedule::communicationUs, &Schedule::copyUs})
      schedule.*figure += runs * inBodies(figure);
    if (!task.communicates())
      for (double Schedule::*figure :
           {&Schedule::exposedCommunicationUs, &Schedule::exposedCopyUs})
        schedule.*figure += runs * inBodies(figure);
    const Schedule::Slot &slot = schedule.slots[number];
    double ownUs =
        std::max(slot.endUs - slot.startUs - inBodies(&Schedule::timeUs), 0.0);
    // Collectives that share a link stretch each other over the same time.
    if (task.kind == TaskKind::Collective)
      ownUs = std::min(ownUs, context.getOwnTimeUs(task, schedule.rank));
    if (task.kind != TaskKind::Host)
      (task.communicates()           ? schedule.communicationUs
       : task.kind == TaskKind::Copy ? schedule.copyUs
                                     : schedule.computeUs) += runs * ownUs;
  }
}

/// The time in which a task that communicates, or else one that copies, runs
/// with nothing to hide it.
static double sumExposed(const Part &part, bool isOfCopies) {
  struct Span {
    double startUs, endUs, runs;
  };
  std::vector<Span> compute, messages;
  for (size_t number = 0; number < part.schedule.slots.size(); ++number) {
    const Task &task = part.program->tasks[number];
    const Schedule::Slot &slot = part.schedule.slots[number];
    bool counts =
        isOfCopies ? task.kind == TaskKind::Copy : task.communicates();
    if (counts || task.communicates() || task.kind == TaskKind::Compute)
      (counts ? messages : compute)
          .push_back(
              {slot.startUs, slot.endUs, countRuns(*part.program, task)});
  }
  if (messages.empty())
    return 0;
  std::ranges::sort(compute, {}, &Span::startUs);
  std::ranges::sort(messages, {}, &Span::startUs);
  double doneUs = 0, exposedUs = 0;
  auto cover = compute.begin();
  for (const Span &message : messages)
    for (doneUs = std::max(doneUs, message.startUs); doneUs < message.endUs;) {
      if (cover != compute.end() && cover->startUs <= doneUs) {
        doneUs = std::max(doneUs, (cover++)->endUs);
        continue;
      }
      double untilUs = cover == compute.end()
                           ? message.endUs
                           : std::min(message.endUs, cover->startUs);
      exposedUs += message.runs * (untilUs - std::exchange(doneUs, untilUs));
    }
  return exposedUs;
}

void sumTasks(const Job &job, const Outcome &outcome, int rank,
              const std::function<void(const Task &, double, double)> &visit) {
  Context context{job, outcome.bodies};
  const Schedule &top = outcome.step.find(rank);
  // A body comes before the programs that run it.
  std::vector<double> programRuns(top.program + 1);
  programRuns.back() = 1;
  for (int number = top.program; number >= 0; --number) {
    if (programRuns[number] == 0)
      continue;
    const Program &program = job.programs[number];
    const Schedule &schedule =
        number == top.program ? top : outcome.bodies[number].find(rank);
    for (size_t i = 0; i < schedule.slots.size(); ++i) {
      const Task &task = program.tasks[i];
      double runs = programRuns[number] * countRuns(program, task);
      for (int body : task.bodies)
        programRuns[body] += runs;
      double ownUs = schedule.slots[i].endUs - schedule.slots[i].startUs -
                     context.sumBodies(task, rank, &Schedule::timeUs);
      visit(task, runs,
            task.kind == TaskKind::Host ? 0 : runs * std::max(ownUs, 0.0));
    }
  }
}

static void findCriticalPath(const std::vector<Part> &parts, Run &run) {
  Run::Step last{0, Task::kNone};
  for (int number = 0; number < std::ssize(parts); ++number) {
    const std::vector<double> &chainsUs = parts[number].chainsUs;
    if (auto longest = std::ranges::max_element(chainsUs);
        longest != chainsUs.end() && *longest > run.criticalPathUs) {
      run.criticalPathUs = *longest;
      last = {number, static_cast<int>(longest - chainsUs.begin())};
    }
  }
  const Program &program = *parts[last.schedule].program;
  double unlistedUs =
      countUnlisted(program) * getChainPace(parts[last.schedule]);
  // The unlisted trips' part of the chain is taken to be like the listed part.
  double runs =
      run.criticalPathUs > 0 ? 1 + unlistedUs / run.criticalPathUs : 1;
  run.criticalPathUs += unlistedUs;
  for (; last.task != Task::kNone;
       last = parts[last.schedule].chainedTo[last.task])
    run.criticalPath.push_back({last.schedule, last.task, runs});
  std::ranges::reverse(run.criticalPath);
}

static std::vector<int> findStreams(const Context &context,
                                    const Program &program) {
  std::set<int> streams;
  for (const Task &task : program.tasks) {
    if (task.timeUs > 0 && task.stream != Task::kNone)
      streams.insert(task.stream);
    for (int body : task.bodies)
      streams.insert(context.bodies[body].streams.begin(),
                     context.bodies[body].streams.end());
  }
  return {streams.begin(), streams.end()};
}

Run run(const Context &context, std::vector<Part> parts, bool isAlone) {
  play(context, parts, isAlone);
  Run result{.streams = findStreams(context, *parts[0].program)};
  findCriticalPath(parts, result);
  for (Part &part : parts) {
    sumTime(context, part);
    if (context.bound == Bound::Likely) {
      sumWork(context, part);
      part.schedule.exposedCommunicationUs +=
          sumExposed(part, /*isOfCopies=*/false);
      part.schedule.communicationUs = std::max(
          part.schedule.communicationUs, part.schedule.exposedCommunicationUs);
      if (part.schedule.copyUs > 0)
        part.schedule.exposedCopyUs += sumExposed(part, /*isOfCopies=*/true);
      trackMemory(context, *part.program, part.schedule);
    }
    result.timeUs = std::max(result.timeUs, part.schedule.timeUs);
    result.schedules.push_back(std::move(part.schedule));
  }
  return result;
}

Run runAlone(const Context &context, const Program &program) {
  return run(context, {{&program, {.rank = Task::kNone}}}, /*isAlone=*/true);
}

static Outcome simulate(const Job &job, Bound bound) {
  // A body is played by all the ranks that run it, so that they can meet in it.
  std::vector<std::set<int>> owners(job.programs.size()), callers = owners;
  std::vector<Part> parts;
  for (int rank = 0; rank < std::ssize(job.ranks); ++rank) {
    int program = job.ranks[rank].program;
    owners[program].insert(rank);
    parts.push_back({&job.programs[program], {rank, program}});
  }
  for (size_t program = job.programs.size(); program-- > 0;) {
    owners[program].insert(callers[program].begin(), callers[program].end());
    for (const Task &task : job.programs[program].tasks)
      for (int body : task.bodies)
        callers[body].insert(owners[program].begin(), owners[program].end());
  }
  Outcome outcome{.bodies = std::vector<Run>(job.programs.size())};
  Context context{job, outcome.bodies, bound};
  for (int program = 0; program < std::ssize(job.programs); ++program) {
    std::vector<Part> own;
    for (int rank : callers[program])
      own.push_back({&job.programs[program], {rank, program}});
    if (!own.empty())
      outcome.bodies[program] = run(context, std::move(own));
    else if (owners[program].empty())
      outcome.bodies[program] = runAlone(context, job.programs[program]);
  }
  if (!parts.empty())
    outcome.step = run(context, std::move(parts));
  return outcome;
}

Outcome simulate(const Job &job) { return simulate(job, Bound::Likely); }

double simulateBound(const Job &job, Bound bound) {
  return simulate(job, bound).step.timeUs;
}

} // namespace mlir::prof::sim
