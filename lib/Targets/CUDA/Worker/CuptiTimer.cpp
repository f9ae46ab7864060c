#include "ActivityLog.h"

#include <array>
#include <cupti.h>
#include <mutex>
#include <utility>

namespace mlir::prof::worker {

/// External ids come only with API records, so those are traced too.
static constexpr std::array kKinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                   CUPTI_ACTIVITY_KIND_MEMCPY,
                                   CUPTI_ACTIVITY_KIND_MEMSET,
                                   CUPTI_ACTIVITY_KIND_RUNTIME,
                                   CUPTI_ACTIVITY_KIND_DRIVER,
                                   CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION};

static void checkCupti(CUptiResult status) {
  const char *name = "unknown error";
  if (status != CUPTI_SUCCESS) {
    cuptiGetResultString(status, &name);
    throw Error(std::string("CUPTI failed: ") + name);
  }
}

namespace {

/// CUPTI's callbacks take no context, and may run on its own thread, even while
/// the process exits.
struct Inbox {
  static Inbox &get() {
    static auto *inbox = new Inbox;
    return *inbox;
  }
  ActivityLog take() {
    std::scoped_lock lock(mutex);
    return std::exchange(log, {});
  }

  std::mutex mutex;
  ActivityLog log;
};

class CuptiTimer : public DeviceTimer {
public:
  CuptiTimer();

  const char *getName() const override { return "cupti"; }
  void start() override;
  void time(const std::function<void()> &enqueue) override;
  std::optional<std::vector<Span>> stop() override;

private:
  uint64_t firstId = 1, nextId = 1;
};

} // namespace

CuptiTimer::CuptiTimer() {
  // Subscribing is how another profiler shows.
  CUpti_SubscriberHandle subscriber = nullptr;
  checkCupti(cuptiSubscribe(
      &subscriber,
      [](void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {},
      nullptr));
  // No clock of ours is registered: from 12.6 to 13.0, that can zero the times.
  checkCupti(cuptiActivityRegisterCallbacks(
      [](uint8_t **buffer, size_t *bytes, size_t *maxRecords) {
        constexpr size_t kBufferBytes = 4 << 20;
        *buffer = static_cast<uint8_t *>(std::malloc(kBufferBytes));
        *bytes = *buffer ? kBufferBytes : 0;
        *maxRecords = 0;
      },
      [](CUcontext, uint32_t, uint8_t *buffer, size_t, size_t validBytes) {
        std::scoped_lock lock(Inbox::get().mutex);
        Inbox::get().log.addBuffer(buffer, validBytes);
        std::free(buffer);
      }));
}

void CuptiTimer::start() {
  firstId = nextId;
  for (CUpti_ActivityKind kind : kKinds)
    checkCupti(cuptiActivityEnable(kind));
}

void CuptiTimer::time(const std::function<void()> &enqueue) {
  struct Attribution {
    ~Attribution() {
      uint64_t popped = 0;
      cuptiActivityPopExternalCorrelationId(
          CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, &popped);
    }
  };
  checkCupti(cuptiActivityPushExternalCorrelationId(
      CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, nextId++));
  Attribution attribution;
  enqueue();
}

std::optional<std::vector<Span>> CuptiTimer::stop() {
  // Tracing slows launches down, so it is on only while something is timed.
  size_t dropped = 0;
  bool isWhole = cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) ==
                     CUPTI_SUCCESS &&
                 cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped) ==
                     CUPTI_SUCCESS &&
                 dropped == 0;
  for (CUpti_ActivityKind kind : kKinds)
    cuptiActivityDisable(kind);
  ActivityLog log = Inbox::get().take();
  return isWhole ? log.getSpans(firstId, nextId - firstId) : std::nullopt;
}

std::unique_ptr<DeviceTimer> createCuptiTimer() {
  return std::make_unique<CuptiTimer>();
}

} // namespace mlir::prof::worker
