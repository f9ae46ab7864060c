#ifndef PROF_LIB_TARGETS_OPENCL_WORKER_QUEUE_H
#define PROF_LIB_TARGETS_OPENCL_WORKER_QUEUE_H

#include "Devices.h"
#include "prof/Worker/QueueTimers.h"

#include <deque>

namespace mlir::prof::opencl {

/// The one in-order queue, and the events of all that is put on it, whether by
/// prof or by a library.
class Queue : public worker::QueueTimer {
public:
  explicit Queue(const cl::Device &device);
  Queue(const Queue &) = delete;
  Queue &operator=(const Queue &) = delete;
  ~Queue() override;

  Recording record(const std::function<void()> &warmUp,
                   const std::function<void()> &body) override;
  void time(const std::function<void()> &enqueue) override;
  void release() override;

  /// With no `groupSize`, the driver chooses.
  void launch(const cl::Kernel &kernel, int64_t items, int64_t groupSize = 0);
  void copy(const cl::Buffer &from, const cl::Buffer &to, int64_t bytes,
            int64_t toOffset = 0);
  void fill(const cl::Buffer &buffer, uint8_t byte, int64_t offset,
            int64_t bytes);
  /// `host` must stay until the queue is waited for.
  void startWrite(const cl::Buffer &buffer, const void *host, int64_t bytes);
  void startRead(const cl::Buffer &buffer, void *host, int64_t bytes);
  /// These three release the gate, and wait.
  void write(const cl::Buffer &buffer, const void *host, int64_t bytes);
  void read(const cl::Buffer &buffer, void *host, int64_t bytes);
  void wait() { waitUntilAtMost(0); }

  /// Takes note of a command that is now on the queue.
  void add(const cl::Event &event, cl_kernel kernel = nullptr);

  cl::Device device;
  cl::Context context;
  cl::CommandQueue commands;
  /// Called whenever a command has ended.
  worker::Heartbeat heartbeat = [] {};

private:
  struct Piece {
    std::vector<cl::Event> events;
    std::vector<std::string> names;
  };

  void waitUntilAtMost(size_t count);

  std::deque<cl::Event> pending;
  std::vector<Piece> pieces;
  bool isTiming = false;
  /// Null while it is open.
  cl::UserEvent gate;
};

} // namespace mlir::prof::opencl

#endif // PROF_LIB_TARGETS_OPENCL_WORKER_QUEUE_H
