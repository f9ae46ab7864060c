#include "Gpu.h"
#include "prof/Worker/Stopwatch.h"

#include <nlohmann/json.hpp>

namespace mlir::prof::worker {

static std::vector<Candidate> listCandidates(const Stage &stage,
                                             const Heartbeat &heartbeat) {
  if (const auto *gemm = std::get_if<GemmCall>(&stage.call))
    return listCandidates(FusedGemmCall{*gemm});
  if (const auto *fused = std::get_if<FusedGemmCall>(&stage.call))
    return listCandidates(*fused);
  if (const auto *conv = std::get_if<ConvCall>(&stage.call))
    return listCandidates(*conv, heartbeat);
  return listCandidates(std::get<AttentionCall>(stage.call));
}

/// Keeps those that run, and are not plainly slower than the best.
static void weedOut(Gpu &gpu, std::vector<Candidate> &candidates,
                    char *const *buffers, const Heartbeat &heartbeat) {
  std::vector<std::pair<double, Candidate>> tried;
  bool lackedMemory = false;
  std::string fault;
  double bestUs = INFINITY;
  for (Candidate &candidate : candidates) {
    try {
      heartbeat();
      candidate.run(buffers, gpu.workspace.reserve(candidate.workspaceBytes));
      synchronize();
      // The first run loaded its kernels.
      Stopwatch watch;
      candidate.run(buffers, gpu.workspace.get());
      synchronize();
      bestUs = std::min(
          bestUs,
          tried.emplace_back(watch.getMicroseconds(), std::move(candidate))
              .first);
    } catch (const FatalError &) {
      throw;
    } catch (const Refusal &) {
      synchronize();
    } catch (const Error &error) {
      fault = error.what();
      synchronize();
    } catch (const std::bad_alloc &) {
      lackedMemory = true;
    }
  }
  if (tried.empty() && lackedMemory)
    throw std::bad_alloc();
  // Generated code must not stand in for a library that is merely broken.
  if (tried.empty() && !fault.empty())
    throw Error(fault);
  constexpr double kClockSlackUs = 1000;
  candidates.clear();
  for (auto &[elapsedUs, candidate] : tried)
    if (elapsedUs < 2 * bestUs + kClockSlackUs)
      candidates.push_back(std::move(candidate));
}

/// Rounds go through all candidates, so that a drifting clock favours none.
static size_t findFastest(Gpu &gpu, const std::vector<Candidate> &candidates,
                          char *const *buffers, const Heartbeat &heartbeat) {
  constexpr size_t kRounds = 5;
  for (const Candidate &candidate : candidates)
    gpu.workspace.reserve(candidate.workspaceBytes);
  Profiler::Recording recording = gpu.profiler.record(
      [&] {
        for (const Candidate &candidate : candidates)
          candidate.run(buffers, gpu.workspace.get());
      },
      [&] {
        for (size_t round = 0; round < kRounds; ++round) {
          for (const Candidate &candidate : candidates) {
            gpu.profiler.time(
                [&] { candidate.run(buffers, gpu.workspace.get()); });
            gpu.profiler.release();
          }
          synchronize();
          heartbeat();
        }
      });
  // A later guess must win clearly, so that near ties go the same way each
  // time.
  constexpr double kMargin = 0.99;
  size_t fastest = 0;
  double bestUs = INFINITY;
  for (size_t i = 0; i < candidates.size(); ++i) {
    std::array<double, kRounds> times{};
    for (size_t round = 0; round < kRounds; ++round)
      times[round] = recording.spans[round * candidates.size() + i].spanUs;
    std::ranges::sort(times);
    if (times[kRounds / 2] < kMargin * bestUs)
      std::tie(fastest, bestUs) = std::pair(i, times[kRounds / 2]);
  }
  return fastest;
}

const Candidate *chooseCandidate(Gpu &gpu, const Stage &stage,
                                 char *const *buffers,
                                 const Heartbeat &heartbeat) {
  std::string key = nlohmann::json(Stage{stage.call}).dump();
  if (!gpu.choices.contains(key)) {
    std::vector<Candidate> candidates = listCandidates(stage, heartbeat);
    weedOut(gpu, candidates, buffers, heartbeat);
    if (candidates.empty())
      return nullptr;
    gpu.choices[key] =
        candidates[candidates.size() == 1
                       ? 0
                       : findFastest(gpu, candidates, buffers, heartbeat)];
  }
  return &gpu.choices.at(key);
}

} // namespace mlir::prof::worker
