#include "Queue.h"

#include <dlfcn.h>
#include <utility>

namespace mlir::prof::opencl {

static Queue *onlyQueue = nullptr;

// CLBlast launches several kernels for one call, and hands back only the last
// one's event. This definition stands in front of the loader's, so that every
// launch is seen.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" cl_int
clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                       const size_t *offsets, const size_t *items,
                       const size_t *group, cl_uint waitCount,
                       const cl_event *waits, cl_event *result) {
  static const auto enqueue =
      reinterpret_cast<decltype(&clEnqueueNDRangeKernel)>(
          dlsym(RTLD_NEXT, "clEnqueueNDRangeKernel"));
  cl::Event event;
  cl_int status = enqueue(queue, kernel, rank, offsets, items, group, waitCount,
                          waits, &event());
  if (status != CL_SUCCESS)
    return status;
  if (onlyQueue && onlyQueue->commands() == queue)
    onlyQueue->add(event, kernel);
  if (result)
    *result = std::exchange(event(), nullptr);
  return status;
}

Queue::Queue(const cl::Device &device)
    : device(device), context(device),
      commands(context, device, CL_QUEUE_PROFILING_ENABLE) {
  onlyQueue = this;
}

Queue::~Queue() { onlyQueue = nullptr; }

void Queue::add(const cl::Event &event, cl_kernel kernel) {
  pending.push_back(event);
  if (!isTiming)
    return;
  pieces.back().events.push_back(event);
  if (kernel)
    pieces.back().names.push_back(cl::Kernel(kernel, /*retainObject=*/true)
                                      .getInfo<CL_KERNEL_FUNCTION_NAME>());
}

/// One event at a time, so that the client hears of progress however long the
/// queue is.
void Queue::waitUntilAtMost(size_t count) {
  release();
  commands.flush();
  while (pending.size() > count) {
    cl::Event event = std::move(pending.front());
    pending.pop_front();
    event.wait();
    heartbeat();
  }
}

void Queue::release() {
  if (gate())
    std::exchange(gate, cl::UserEvent()).setStatus(CL_COMPLETE);
}

void Queue::time(const std::function<void()> &enqueue) {
  if (!gate()) {
    // The device must not run dry, but nor need the host be far ahead.
    constexpr size_t kMaxPending = 1024;
    waitUntilAtMost(kMaxPending);
    gate = cl::UserEvent(context);
    std::vector<cl::Event> waits{gate};
    commands.enqueueBarrierWithWaitList(&waits);
  }
  pieces.emplace_back();
  isTiming = true;
  enqueue();
  isTiming = false;
}

/// Every kernel has run before, so none needs a warm-up.
Queue::Recording Queue::record(const std::function<void()> &,
                               const std::function<void()> &body) {
  try {
    body();
  } catch (...) {
    isTiming = false;
    pieces.clear();
    release();
    throw;
  }
  std::vector<Piece> recorded = std::exchange(pieces, {});
  wait();
  Recording recording{.timer = "queue"};
  for (Piece &piece : recorded) {
    worker::Span &span = recording.spans.emplace_back(
        worker::Span{.names = std::move(piece.names)});
    cl_ulong first = 0;
    for (const cl::Event &event : piece.events) {
      cl_ulong start = event.getProfilingInfo<CL_PROFILING_COMMAND_START>(),
               end = event.getProfilingInfo<CL_PROFILING_COMMAND_END>();
      if (&event == piece.events.data())
        first = start;
      if (end < start || start < first)
        throw Error("the driver's profiling events run backwards");
      span.busyUs += static_cast<double>(end - start) / 1e3;
      span.spanUs = static_cast<double>(end - first) / 1e3;
    }
  }
  return recording;
}

void Queue::launch(const cl::Kernel &kernel, int64_t items, int64_t groupSize) {
  if (items > 0)
    commands.enqueueNDRangeKernel(kernel, cl::NullRange, cl::NDRange(items),
                                  groupSize > 0 ? cl::NDRange(groupSize)
                                                : cl::NullRange);
}

void Queue::copy(const cl::Buffer &from, const cl::Buffer &to, int64_t bytes,
                 int64_t toOffset) {
  cl::Event event;
  commands.enqueueCopyBuffer(from, to, 0, toOffset, bytes, nullptr, &event);
  add(event);
}

void Queue::fill(const cl::Buffer &buffer, uint8_t byte, int64_t offset,
                 int64_t bytes) {
  if (bytes == 0)
    return;
  cl::Event event;
  commands.enqueueFillBuffer(buffer, byte, offset, bytes, nullptr, &event);
  add(event);
}

void Queue::startWrite(const cl::Buffer &buffer, const void *host,
                       int64_t bytes) {
  if (bytes == 0)
    return;
  cl::Event event;
  commands.enqueueWriteBuffer(buffer, CL_FALSE, 0, bytes, host, nullptr,
                              &event);
  add(event);
}

void Queue::startRead(const cl::Buffer &buffer, void *host, int64_t bytes) {
  if (bytes == 0)
    return;
  cl::Event event;
  commands.enqueueReadBuffer(buffer, CL_FALSE, 0, bytes, host, nullptr, &event);
  add(event);
}

void Queue::write(const cl::Buffer &buffer, const void *host, int64_t bytes) {
  startWrite(buffer, host, bytes);
  wait();
}

void Queue::read(const cl::Buffer &buffer, void *host, int64_t bytes) {
  startRead(buffer, host, bytes);
  wait();
}

} // namespace mlir::prof::opencl
