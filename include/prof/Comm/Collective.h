// The collectives that are swept, and the shapes of the groups that run them.

#ifndef PROF_COMM_COLLECTIVE_H
#define PROF_COMM_COLLECTIVE_H

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mlir::prof::comm {

/// Sizes follow nccl-tests: the larger of what a rank sends and receives.
enum class Collective : uint8_t {
  AllReduce,
  AllGather,
  ReduceScatter,
  AllToAll,
  Broadcast,
  /// Each rank sends to one other.
  SendRecv,
  Reduce,
  Gather,
  Scatter,
};

/// Such as "all_reduce".
std::string getName(Collective collective);

/// Also takes nccl-tests' and RCCL's spellings.
std::optional<Collective> findCollective(std::string_view name);
/// Throws `Error`, which lists the names.
Collective parseCollective(std::string_view name);

/// nccl-tests' ratio of bus bandwidth to algorithm bandwidth.
double getBusFactor(Collective collective, int64_t ranks);

struct GroupShape {
  int hosts = 1;
  /// On the host that has the most.
  int ranksPerHost = 1;

  int64_t getRanks() const { return int64_t{hosts} * ranksPerHost; }
  /// Such as "2x8".
  std::string describe() const {
    return std::to_string(hosts) + "x" + std::to_string(ranksPerHost);
  }
  auto operator<=>(const GroupShape &) const = default;
};

} // namespace mlir::prof::comm

#endif // PROF_COMM_COLLECTIVE_H
