// What a sweep needs of MPI or NCCL.

#ifndef PROF_COMM_TRANSPORT_H
#define PROF_COMM_TRANSPORT_H

#include "prof/Comm/Collective.h"

#include <memory>
#include <span>
#include <vector>

namespace mlir::prof::comm {

/// All the sweep's processes. Every one must make each call.
class World {
public:
  /// Without MPI, or without a launcher, there is one process.
  World();
  World(const World &) = delete;
  World &operator=(const World &) = delete;

  void barrier() const;
  /// Each rank's value.
  std::vector<double> gather(double value) const;
  std::vector<std::string> gather(const std::string &text) const;
  /// Only after success: it waits for the other ranks.
  void finish() const;

  static bool hasMpi();

  int rank = 0, size = 1;
};

/// A library that moves floats between a send and a receive buffer on each
/// rank. Methods throw `Error`.
class Transport {
public:
  virtual ~Transport() = default;

  /// "gpu" or "cpu", the model, and the library's version.
  struct Description {
    std::string kind, device, library;
  };
  virtual Description describe() = 0;
  virtual int64_t getAvailableBytes() = 0;
  virtual void allocate(int64_t floats) = 0;

  /// Every rank of the world calls it, with its group or an empty one.
  virtual void connect(const std::vector<int> &group) = 0;

  /// Writes into the send buffer, and spoils the same part of the other.
  virtual void write(int64_t offset, std::span<const float> values) = 0;
  virtual void read(int64_t offset, std::span<float> values) = 0;

  /// Returns this rank's microseconds. `floats` is the collective's size.
  virtual double run(Collective collective, int64_t floats) = 0;
};

/// Both throw `Error` if they were not built.
std::unique_ptr<Transport> createMpiTransport(int ranksOnHost);
std::unique_ptr<Transport> createNcclTransport(const World &world,
                                               int rankOnHost);

/// Zero if there is no driver, or NCCL was not built.
int countGpus();

} // namespace mlir::prof::comm

#endif // PROF_COMM_TRANSPORT_H
