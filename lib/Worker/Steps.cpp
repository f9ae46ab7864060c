#include "prof/Worker/Steps.h"

#include "prof/Support/Error.h"

#include <algorithm>
#include <utility>

namespace mlir::prof::worker {

static bool allBelow(const std::vector<int> &ids, size_t limit) {
  return std::ranges::all_of(ids, [&](size_t id) { return id < limit; });
}

static bool hasItsBuffers(const Stage &stage) {
  if (const auto *attention = std::get_if<AttentionCall>(&stage.call))
    return stage.buffers.size() == attention->tensors.size();
  if (const auto *fused = std::get_if<FusedGemmCall>(&stage.call))
    return stage.buffers.size() == 3 + fused->extras.size();
  if (const auto *grouped = std::get_if<GroupedGemmCall>(&stage.call))
    return grouped->gemm.batch.size() == 1 &&
           (stage.buffers.size() == 3 || stage.buffers.size() == 4);
  if (std::holds_alternative<GemmCall>(stage.call) ||
      std::holds_alternative<ConvCall>(stage.call))
    return stage.buffers.size() == 3;
  return (!std::holds_alternative<CopyCall>(stage.call) &&
          !std::holds_alternative<ExchangeCall>(stage.call)) ||
         stage.buffers.size() == 2;
}

static bool isValid(const Job &job, const Step &step) {
  for (const std::vector<Step> &body : step.bodies)
    for (const Step &inner : body)
      if (!isValid(job, inner))
        return false;
  if (!allBelow(step.buffers, job.buffers.size()))
    return false;
  if (step.kind == Step::Kind::Swap)
    return step.buffers.size() == 2;
  if (step.kind == Step::Kind::While)
    return step.buffers.size() == 1 && step.bodies.size() == 2;
  if (step.kind == Step::Kind::Case)
    return step.buffers.size() == 1 && !step.bodies.empty();
  if (static_cast<size_t>(step.kernel) >= job.kernels.size())
    return false;
  const Kernel &kernel = job.kernels[step.kernel];
  return std::ranges::all_of(kernel.stages, [&](const Stage &stage) {
    return hasItsBuffers(stage) &&
           allBelow(stage.buffers,
                    step.buffers.size() + kernel.scratchBytes.size());
  });
}

void checkJob(const Job &job) {
  for (const Step &step : job.steps)
    if (!isValid(job, step))
      throw Error("the job has a malformed step");
  if (!allBelow(job.outputs, job.buffers.size()) || job.samples < 1 ||
      std::ranges::any_of(
          job.buffers, [](const Buffer &buffer) { return buffer.bytes < 0; }))
    throw Error("the job has a malformed output, buffer or sample count");
  if (job.timing == Job::Timing::Isolated &&
      (job.steps.size() != 1 || job.steps[0].kind != Step::Kind::Launch))
    throw Error("an isolated job must be one launch");
}

int64_t getSharedBytes(const Job &job) {
  constexpr int64_t kBeyondAnyDevice = int64_t{1} << 60;
  int64_t end = 0;
  for (const Buffer &buffer : job.buffers)
    if (buffer.offset >= 0)
      end = std::max(end, std::min(buffer.offset, kBeyondAnyDevice) +
                              std::min(buffer.bytes, kBeyondAnyDevice));
  return end;
}

MemoryLayout::MemoryLayout(const Job &job, int64_t alignment) {
  constexpr int64_t kBeyondAnyDevice = int64_t{1} << 50;
  auto place = [&](int64_t bytes, int64_t &end) {
    if (bytes > kBeyondAnyDevice || end > kBeyondAnyDevice)
      throw std::bad_alloc();
    return std::exchange(end,
                         end + (bytes + alignment - 1) / alignment * alignment);
  };
  int64_t buffersEnd = 0;
  place(getSharedBytes(job), buffersEnd);
  for (const Buffer &buffer : job.buffers)
    buffers.push_back(buffer.offset >= 0 ? buffer.offset
                                         : place(buffer.bytes, buffersEnd));
  bytes = buffersEnd;
  for (const Kernel &kernel : job.kernels) {
    int64_t end = buffersEnd;
    std::vector<int64_t> &offsets = scratch.emplace_back();
    for (int64_t size : kernel.scratchBytes)
      offsets.push_back(place(size, end));
    bytes = std::max(bytes, end);
  }
  bytes += alignment;
}

static void numberLaunches(const std::vector<Step> &steps,
                           LaunchNumbers &numbers) {
  for (const Step &step : steps) {
    if (step.kind == Step::Kind::Launch)
      numbers.try_emplace(&step, numbers.size());
    for (const std::vector<Step> &body : step.bodies)
      numberLaunches(body, numbers);
  }
}

LaunchNumbers numberLaunches(const std::vector<Step> &steps) {
  LaunchNumbers numbers;
  numberLaunches(steps, numbers);
  return numbers;
}

} // namespace mlir::prof::worker
