#include "LogRun.h"

#include "prof/Support/Error.h"

namespace mlir::prof::comm {

void LogRun::addRank(const Rank &rank) {
  ranks.insert(rank.number);
  // nccl-tests cuts a host's name at its first dot, so several may share one.
  // NCCL allows one rank to a GPU, so a GPU that comes again is another host's.
  auto &own = devices[rank.host];
  int earlier = rank.bus.empty() ? 0 : own[{rank.device, rank.bus}]++;
  bool isFullId = rank.bus.find(':') != std::string::npos;
  // Early releases print only the bus, which a host's GPUs may all share.
  if (earlier > 0 && !isFullId && own.size() > 1)
    rankProblem = "lists the same GPU twice on '" + rank.host +
                  "', which may be several hosts";
  // With NCCL_TESTS_SPLIT, the table is for groups like the first.
  if (!firstGroup)
    firstGroup = rank.group;
  if (rank.group == firstGroup)
    hosts[rank.number] = earlier > 0 && isFullId
                             ? rank.host + " #" + std::to_string(earlier + 1)
                             : rank.host;
}

void LogRun::checkAggregation(double calls) const {
  if (calls > 1)
    throw Error(origin + ": this run aggregated " +
                std::to_string(static_cast<int>(calls)) +
                " calls in each launch (-m), which hides a call's latency; run "
                "it without -m");
}

void LogRun::refuseCpuTime() const {
  throw Error(origin + ": this run reports cputime (-C), which is the time to "
                       "queue a call and not to finish it; run it without -C");
}

} // namespace mlir::prof::comm
