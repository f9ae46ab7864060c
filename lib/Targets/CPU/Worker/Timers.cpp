#include "Timers.h"

#include "Threads.h"
#include "prof/Worker/Sampler.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <cstring>

namespace mlir::prof::worker {

/// A sample of a very short kernel lasts about this long, which is some
/// hundred times the cost of reading the clock.
static constexpr double kMinSampleUs = 20;
static constexpr int kMaxBatch = 256;

namespace {
/// Notices whether another process took a CPU from the pool.
class DisturbanceCheck {
public:
  bool wasDisturbed(double sampleUs) const {
    return getCpuWaitUs() - waitedBefore > 0.05 * sampleUs + 5;
  }

private:
  double waitedBefore = getCpuWaitUs();
};
} // namespace

using BufferTable = std::vector<char *>;

/// One table per launch of a batch. Each launch needs its own copy of any
/// buffer that it should not find in its cache.
static std::vector<BufferTable> makeBatchTables(const Job &job,
                                                const Program &program,
                                                int batch, Arena &spare) {
  std::span<char *const> original = program.getBuffers();
  std::vector<BufferTable> tables(batch, {original.begin(), original.end()});
  std::vector<int64_t> sizes;
  std::vector<char **> slots;

  for (BufferTable &table : llvm::drop_begin(tables))
    for (auto [buffer, slot] : llvm::zip(job.buffers, table))
      if (buffer.cache != CacheState::Hot) {
        sizes.push_back(buffer.bytes);
        slots.push_back(&slot);
      }
  for (auto [copy, slot, size] : llvm::zip(spare.place(sizes), slots, sizes))
    *slot = static_cast<char *>(std::memcpy(copy, *slot, size));
  return tables;
}

static void restoreCacheStates(const Job &job, double launchUs,
                               const std::vector<BufferTable> &tables) {
  // A buffer far larger than the cache evicts itself, if the launch lasts long
  // enough to read it all.
  auto evictsItself = [&](const Buffer &buffer) {
    constexpr double kFastBytesPerUs = 50e3;
    return buffer.cache == CacheState::Cold &&
           buffer.bytes > 2 * getSharedCacheBytes() &&
           static_cast<double>(buffer.bytes) < launchUs * kFastBytesPerUs;
  };
  auto forBuffers = [&](CacheState state,
                        void (*action)(std::span<const char>)) {
    bool any = false;
    for (const BufferTable &table : tables)
      for (auto [index, buffer] : llvm::enumerate(job.buffers))
        if (buffer.cache == state && !evictsItself(buffer) &&
            (&table == &tables.front() || table[index] != tables[0][index])) {
          action({table[index], static_cast<size_t>(buffer.bytes)});
          any = true;
        }
    return any;
  };
  forBuffers(CacheState::Cold, evictFromCaches);
  if (forBuffers(CacheState::Warm, loadIntoCaches))
    displacePrivateCaches();
  forBuffers(CacheState::Hot, loadIntoCaches);
  // In a program the pool is still spinning from the launch before.
  onEveryThread([](int) {});
}

JobResult timeIsolated(const Job &job, Program &program, Arena &spare,
                       const Heartbeat &heartbeat) {
  const Step &step = job.steps[0];
  auto timeOnce = [&] {
    Stopwatch watch;
    program.launch(step);
    return watch.getMicroseconds();
  };

  // The first launch pays for the libraries' own code generation.
  double launchUs = timeOnce();
  constexpr double kCheapToRepeatUs = 20e3;
  auto isOverBudget = [&] {
    return job.abandonOverBudget && launchUs > job.budgetSeconds * 1e6;
  };
  heartbeat();
  if (launchUs < kCheapToRepeatUs || (isOverBudget() && launchUs < 2e6))
    launchUs = std::min(launchUs, timeOnce());
  if (isOverBudget())
    return {JobResult::Status::OverBudget, "", {{launchUs, 0, 1, true}}};

  int batch = static_cast<int>(std::clamp<double>(
      std::ceil(kMinSampleUs / std::max(launchUs, 0.01)), 1, kMaxBatch));
  // A short kernel barely reads a large table, which is too big to copy for
  // each launch, and which a second launch would find in its cache.
  constexpr int64_t kMaxCopiedBytes = 1 << 20;
  for (const Buffer &buffer : job.buffers)
    if (buffer.cache != CacheState::Hot && buffer.bytes > kMaxCopiedBytes)
      batch = 1;
  std::vector<BufferTable> tables = makeBatchTables(job, program, batch, spare);

  Sampler sampler(job.samples,
                  job.samples * launchUs / 1e6 + job.budgetSeconds / 4);
  for (Stopwatch sampling; !sampler.isDone(sampling.getSeconds());) {
    heartbeat();
    DisturbanceCheck check;
    restoreCacheStates(job, launchUs, tables);
    double skippedUs = 0;
    Stopwatch watch;
    for (const BufferTable &table : tables)
      skippedUs += program.launch(step, table);
    double elapsedUs = watch.getMicroseconds();
    sampler.add((elapsedUs + skippedUs) / batch, check.wasDisturbed(elapsedUs));
  }
  return {JobResult::Status::Ok, "", {sampler.summarize()}};
}

static double getClockCostUs() {
  double least = 1;
  for (int i = 0; i < 100; ++i)
    least = std::min(least, Stopwatch().getMicroseconds());
  return least;
}

JobResult timeEachLaunch(const Job &job, Program &program,
                         const Heartbeat &heartbeat) {
  LaunchNumbers numbers = numberLaunches(job.steps);
  double clockUs = getClockCostUs();
  Sampler whole(job.samples, job.budgetSeconds);
  std::vector<Sampler> samplers(numbers.size(), whole);
  for (Stopwatch sampling; !whole.isDone(sampling.getSeconds());) {
    std::vector<double> totalUs(numbers.size()), counts(numbers.size());
    DisturbanceCheck check;
    Stopwatch pass;
    program.run([&](const Step &step) {
      Stopwatch watch;
      program.launch(step);
      double elapsedUs = watch.getMicroseconds();
      size_t number = numbers.at(&step);
      totalUs[number] += std::max(elapsedUs - clockUs, 0.001);
      ++counts[number];
      heartbeat();
    });
    double passUs = pass.getMicroseconds();
    bool disturbed = check.wasDisturbed(passUs);
    whole.add(passUs, disturbed);
    for (auto [sampler, total, count] : llvm::zip(samplers, totalUs, counts))
      if (count > 0)
        sampler.add(total / count, disturbed);
  }
  JobResult result;
  for (const Sampler &sampler : samplers)
    result.timings.push_back(sampler.summarize());
  return result;
}

JobResult timeWholeProgram(const Job &job, Program &program,
                           const Heartbeat &heartbeat) {
  Sampler sampler(job.samples, job.budgetSeconds);
  for (Stopwatch sampling; !sampler.isDone(sampling.getSeconds());) {
    DisturbanceCheck check;
    Stopwatch watch;
    program.run([&](const Step &step) {
      program.launch(step);
      heartbeat();
    });
    double elapsedUs = watch.getMicroseconds();
    sampler.add(elapsedUs, check.wasDisturbed(elapsedUs));
  }
  return {JobResult::Status::Ok, "", {sampler.summarize()}};
}

} // namespace mlir::prof::worker
