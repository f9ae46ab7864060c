#ifndef PROF_LIB_COMM_LOGRUN_H
#define PROF_LIB_COMM_LOGRUN_H

#include "prof/Comm/Sweep.h"

#include <map>
#include <set>

namespace mlir::prof::comm {

/// One run of nccl-tests, as far as its log describes it.
struct LogRun {
  struct Row {
    Point point;
    /// In GB/s.
    double algorithmBandwidth = 0, busBandwidth = 0;
    /// Whether it names a reduction, and a root.
    bool reduces = false, hasRoot = false;
    std::string type = "float", reduction;
  };
  /// One line of the list of devices.
  struct Rank {
    int number = 0;
    std::string group, host, device, bus;
  };

  void addRank(const Rank &rank);
  /// Throw `Error` for an option of nccl-tests whose times are not those of one
  /// collective.
  void checkAggregation(double calls) const;
  [[noreturn]] void refuseCpuTime() const;

  std::string origin;
  std::optional<Collective> collective;
  /// Whether that comes from an echoed command, which may be for another run.
  bool isEchoed = false;
  /// The numbers of all groups' ranks.
  std::set<int> ranks;
  /// The host of each rank in the first group.
  std::map<int, std::string> hosts;
  /// For a log that has counts, but no names.
  std::optional<GroupShape> shape;
  std::string device;
  std::vector<Row> rows;
  /// Why the list of ranks cannot be trusted; empty if it can.
  std::string rankProblem;
  std::optional<std::string> firstGroup;
  /// How often each host's name has come with each device and bus id.
  std::map<std::string, std::map<std::pair<std::string, std::string>, int>>
      devices;
};

/// `text` is UTF-8, and its lines end in a line feed.
std::vector<LogRun> readTextLog(const std::string &text,
                                const std::string &path, const Warn &warn);
std::vector<LogRun> readJsonLog(const std::string &text,
                                const std::string &path, const Warn &warn);
std::vector<Sweep> readSweepFile(const std::string &text,
                                 const std::string &path, const Warn &warn);

} // namespace mlir::prof::comm

#endif // PROF_LIB_COMM_LOGRUN_H
