#include "prof/Worker/QueueTimers.h"

#include "prof/Worker/Sampler.h"
#include "prof/Worker/Stopwatch.h"

#include <algorithm>
#include <cxxabi.h>
#include <span>
#include <utility>

namespace mlir::prof::worker {

/// Demangled, and short enough for a table.
static std::string getReadableName(const std::string &symbol) {
  constexpr size_t kMaxLength = 160;
  std::unique_ptr<char, void (*)(void *)> demangled(
      symbol.starts_with("_Z")
          ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
          : nullptr,
      std::free);
  std::string name = demangled ? demangled.get() : symbol;
  size_t start = name.starts_with("void ") ? 5 : 0;
  return name.substr(start, kMaxLength);
}

namespace {

/// The samples of one launch step.
class LaunchSamples {
public:
  LaunchSamples(int requested, double budgetSeconds)
      : spans(requested, budgetSeconds), busy(spans) {}

  /// Adds an execution to the sample in progress.
  void addExecution(const Span &span) {
    totalUs += span.spanUs;
    busyUs += span.busyUs;
    ++executions;
    if (names.empty())
      names = span.names;
    // A library that changes its kernels midway has no one time.
    hasChanged |= !span.names.empty() && span.names.size() != names.size();
  }

  void endSample(const QueueTimer::Recording &recording) {
    if (executions == 0)
      return;
    bool disturbed = recording.limits.slowdown || !recording.wasGated ||
                     std::exchange(hasChanged, false);
    spans.add(std::exchange(totalUs, 0) / executions, disturbed);
    busy.add(std::exchange(busyUs, 0) / executions, disturbed);
    executions = 0;
    throttled |= recording.limits.power || recording.limits.slowdown;
    if (timer != "events")
      timer = recording.timer;
  }

  bool isDone(double elapsedSeconds) const {
    return spans.isDone(elapsedSeconds);
  }

  Timing summarize() const {
    Timing timing = spans.summarize();
    timing.timer = timer;
    timing.busyUs = busy.summarize().medianUs;
    timing.throttled = throttled;
    for (const std::string &symbol : names)
      if (std::string name = getReadableName(symbol);
          std::ranges::count(timing.kernelNames, name) == 0)
        timing.kernelNames.push_back(name);
    return timing;
  }

private:
  Sampler spans, busy;
  double totalUs = 0, busyUs = 0;
  int executions = 0;
  bool hasChanged = false, throttled = false;
  std::string timer;
  std::vector<std::string> names;
};

} // namespace

/// The host's time to queue the step, untraced.
static double measureLaunchUs(QueuedProgram &program, const Step &step,
                              int samples) {
  Sampler sampler(samples, 0);
  for (int i = 0; i < samples; ++i) {
    Stopwatch watch;
    program.launch(step);
    sampler.add(watch.getMicroseconds(), false);
  }
  program.wait();
  return sampler.summarize().medianUs;
}

static void restoreCache(QueuedProgram &program) {
  program.flushCache();
  for (CacheState state : {CacheState::Warm, CacheState::Hot})
    for (size_t i = 0; i < program.job.buffers.size(); ++i)
      if (program.job.buffers[i].cache == state)
        program.loadIntoCache(i);
}

/// The whole's span, from those of a slice's stages.
static Span scaleUp(std::span<const Span> parts,
                    const std::vector<Stage> &stages) {
  Span whole;
  for (size_t i = 0; i < parts.size(); ++i) {
    whole.spanUs += parts[i].spanUs * stages[i].scale;
    whole.busyUs += parts[i].busyUs * stages[i].scale;
    whole.names.insert(whole.names.end(), parts[i].names.begin(),
                       parts[i].names.end());
  }
  return whole;
}

JobResult timeIsolated(QueuedProgram &program, const Heartbeat &heartbeat) {
  const Job &job = program.job;
  const Step &step = job.steps[0];
  const std::vector<Stage> &stages = job.kernels[step.kernel].stages;
  QueueTimer &timer = program.timer;
  if (stages.empty())
    throw Error("the kernel has nothing to launch");
  program.wait();
  Stopwatch trial;
  program.launch(step);
  program.wait();
  double trialUs = trial.getMicroseconds();
  if (job.abandonOverBudget && trialUs > job.budgetSeconds * 1e6)
    return {JobResult::Status::OverBudget,
            "it exceeds the time budget",
            {{trialUs, 0, 1, true}}};

  // A short kernel's sample is a mean, which the clock's steps do not coarsen.
  constexpr double kShortUs = 100, kLongUs = 20e3;
  int batch = trialUs < kShortUs ? 4 : 1;
  bool isSliced = std::ranges::any_of(
      stages, [](const Stage &stage) { return stage.scale != 1; });
  size_t pieces = isSliced ? stages.size() : 1;
  auto launchOnce = [&] {
    restoreCache(program);
    for (size_t piece = 0; piece < pieces; ++piece)
      timer.time([&] {
        isSliced ? program.launchStage(step, piece) : program.launch(step);
      });
    timer.release();
    if (trialUs > kLongUs)
      program.wait();
    heartbeat();
  };

  LaunchSamples samples(job.samples,
                        job.samples * trialUs / 1e6 + job.budgetSeconds / 4);
  for (Stopwatch sampling; !samples.isDone(sampling.getSeconds());) {
    QueueTimer::Recording recording = timer.record(
        [&] {
          restoreCache(program);
          program.launch(step);
        },
        [&] {
          for (int i = 0; i < job.samples * batch; ++i)
            launchOnce();
        });
    for (size_t i = 0; i * pieces < recording.spans.size(); ++i) {
      samples.addExecution(scaleUp(
          std::span(recording.spans).subspan(i * pieces, pieces), stages));
      if ((i + 1) % batch == 0)
        samples.endSample(recording);
    }
  }
  Timing timing = samples.summarize();
  timing.launchUs = measureLaunchUs(program, step, trialUs > kLongUs ? 1 : 7);
  return {JobResult::Status::Ok, "", {timing}};
}

JobResult timeEachLaunch(QueuedProgram &program, const Heartbeat &heartbeat) {
  // Too long a queue behind the gate would block the host.
  constexpr size_t kStagesPerGate = 48;
  const Job &job = program.job;
  QueueTimer &timer = program.timer;
  LaunchNumbers numbers = numberLaunches(job.steps);
  std::vector<LaunchSamples> samples(numbers.size(), {job.samples, 0});
  std::vector<size_t> order;
  size_t queued = 0;
  auto launch = [&](const Step &step) {
    program.launch(step);
    heartbeat();
  };
  auto timeLaunch = [&](const Step &step) {
    if (job.kernels[step.kernel].stages.empty())
      return;
    timer.time([&] { launch(step); });
    order.push_back(numbers.at(&step));
    queued += job.kernels[step.kernel].stages.size();
    if (queued >= kStagesPerGate) {
      queued = 0;
      timer.release();
    }
  };
  for (int sample = 0; sample < job.samples; ++sample) {
    QueueTimer::Recording recording = timer.record([&] { program.run(launch); },
                                                   [&] {
                                                     order.clear();
                                                     program.run(timeLaunch);
                                                   });
    for (size_t i = 0; i < order.size(); ++i)
      samples[order[i]].addExecution(recording.spans[i]);
    for (LaunchSamples &own : samples)
      own.endSample(recording);
  }
  JobResult result;
  for (const LaunchSamples &own : samples)
    result.timings.push_back(own.summarize());
  return result;
}

} // namespace mlir::prof::worker
