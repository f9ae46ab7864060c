// Batch measurement. See docs/worker-protocol.md.

#ifndef PROF_WORKER_JOBFILE_H
#define PROF_WORKER_JOBFILE_H

#include "prof/Worker/Client.h"

#include <nlohmann/json.hpp>

namespace mlir::prof::worker {

/// One way to time a kernel. The label means nothing to the worker, which
/// copies it into the results.
struct Attempt {
  nlohmann::json label;
  Job job;
};

struct JobFile {
  static constexpr int kVersion = 1;

  /// Throws `Error`, which names the line.
  static JobFile read(const std::string &path);
  void write(const std::string &path) const;

  /// Deals the entries out in turn, and keeps those of one rank.
  void keepShare(int rank, int count);

  /// The kind of device, and the least compute capability, that it is for.
  std::string kind;
  int computeCapability = 0;
  /// What its writer adds to the worker's libraries.
  std::map<std::string, std::string> libraries;
  /// For each kernel, attempts in order of preference.
  std::vector<std::vector<Attempt>> entries;
};

/// Times each entry, and appends its line to the results at once, so that an
/// interrupted run keeps them. Returns how many entries got no time.
int runJobFile(const JobFile &jobs, Client &client,
               const std::string &resultsPath);

} // namespace mlir::prof::worker

#endif // PROF_WORKER_JOBFILE_H
