#include "Profiler.h"

#include <iostream>

namespace mlir::prof::worker {

Profiler::Profiler(Modules &modules, const ClockMonitor &clocks, bool useCupti)
    : gate(modules), clocks(clocks), events(createEventTimer()) {
  try {
    if (!useCupti)
      return;
    // Some virtual GPUs accept every call, and deliver no record.
    std::unique_ptr<DeviceTimer> candidate = createCuptiTimer();
    candidate->start();
    candidate->time([&] { gate.close(); });
    gate.open();
    synchronize();
    if (!candidate->stop())
      throw Error("CUPTI delivers no records");
    cupti = std::move(candidate);
  } catch (const Error &error) {
    std::cerr
        << "note: timing with CUDA events, which add a few microseconds, as "
        << error.what() << "\n";
  }
}

Profiler::Recording Profiler::finish(Recording recording) {
  ungatedInARow = recording.wasGated ? 0 : ungatedInARow + 1;
  if (recording.timer != getTimerName())
    std::cerr << "note: CUPTI lost records, so a kernel is timed with CUDA "
                 "events, and will be timed again next run\n";
  return recording;
}

Profiler::Recording Profiler::record(const std::function<void()> &warmUp,
                                     const std::function<void()> &body) {
  // Each timeout takes a second, so a gate that never holds is given up.
  constexpr int kTries = 2, kHopeless = 12;
  for (int losses = 0, timeouts = ungatedInARow < kHopeless ? 0 : kTries;
       losses < 2 * kTries;) {
    timer = cupti && losses < kTries ? cupti.get() : events.get();
    isGated = timeouts < kTries;
    ClockLimits limits;
    try {
      timer->start();
      gate.close();
      gate.open();
      warmUp();
      synchronize();
      gate.takeTimeout();
      body();
      gate.open();
      synchronize();
      limits = clocks.read();
    } catch (...) {
      gate.open();
      timer->stop();
      throw;
    }
    std::optional<std::vector<Span>> spans = timer->stop();
    if (gate.takeTimeout())
      ++timeouts;
    else if (!spans)
      ++losses;
    else
      return finish({std::move(*spans), timer->getName(), limits, isGated});
  }
  throw Error("neither CUPTI nor CUDA events gave a time");
}

void Profiler::time(const std::function<void()> &enqueue) {
  if (isGated)
    gate.close();
  timer->time(enqueue);
}

} // namespace mlir::prof::worker
