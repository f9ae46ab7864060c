#include "DeviceTimer.h"

namespace mlir::prof::worker {

namespace {

/// Knows no kernel's name, and its spans include the events' own latency.
class EventTimer : public DeviceTimer {
public:
  const char *getName() const override { return "events"; }
  void start() override { used = 0; }

  void time(const std::function<void()> &enqueue) override {
    record();
    enqueue();
    record();
  }

  std::optional<std::vector<Span>> stop() override {
    std::vector<Span> spans;
    for (size_t i = 0; i + 1 < used; i += 2) {
      float milliseconds = 0;
      if (cudaEventElapsedTime(&milliseconds, events[i].get(),
                               events[i + 1].get()) != cudaSuccess)
        return std::nullopt;
      spans.push_back({milliseconds * 1e3});
    }
    return spans;
  }

private:
  void record() {
    if (used == events.size()) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreate(&event), "creating an event");
      events.emplace_back(event);
    }
    check(cudaEventRecord(events[used++].get(), getStream()),
          "recording an event");
  }

  std::vector<Owned<cudaEvent_t, cudaEventDestroy>> events;
  size_t used = 0;
};

} // namespace

std::unique_ptr<DeviceTimer> createEventTimer() {
  return std::make_unique<EventTimer>();
}

} // namespace mlir::prof::worker
