#include "CeilingJobs.h"

#include "llvm/ADT/StringSwitch.h"

namespace mlir::prof {

using worker::CacheState;
using worker::CopyCall;
using worker::Fill;

static CeilingJob makeJob(CostRecord record, worker::Kernel kernel,
                          std::vector<worker::Buffer> buffers) {
  CeilingJob ceiling{std::move(record), {worker::Job::Timing::Isolated}};
  worker::Step &launch = ceiling.job.steps.emplace_back();
  launch.buffers.resize(buffers.size());
  std::iota(launch.buffers.begin(), launch.buffers.end(), 0);
  kernel.stages[0].buffers = launch.buffers;
  ceiling.job.kernels.push_back(std::move(kernel));
  ceiling.job.buffers = std::move(buffers);
  ceiling.job.samples = 5;
  ceiling.job.budgetSeconds = 0.2;
  return ceiling;
}

/// Bytes are filled as if they were fp8: constant ones would draw less power.
static Fill getGaussianFill(StringRef type) {
  constexpr auto kGaussian = Fill::Kind::Gaussian;
  return llvm::StringSwitch<Fill>(type)
      .Case("f64", {kGaussian, 8, 52, 1023})
      .Cases({"f32", "tf32", "i32"}, {kGaussian, 4, 23, 127})
      .Case("f16", {kGaussian, 2, 10, 15})
      .Case("bf16", {kGaussian, 2, 7, 127})
      .Default({kGaussian, 1, 3, 7});
}

static CeilingJob makeCopy(Transfer transfer, CopyCall::Direction direction,
                           int64_t bytes) {
  return makeJob(Ceilings::makeCopyRecord(transfer, bytes),
                 {.stages = {{CopyCall{direction, bytes}}}},
                 {{bytes, getGaussianFill("f32"), CacheState::Cold},
                  {bytes, {}, CacheState::Cold}});
}

static CeilingJob makeMatmul(const TargetBackend::PeakMatmul &matmul) {
  const auto &[type, resultType, side] = matmul;
  Fill fill = getGaussianFill(type);
  worker::Buffer operand{side * side * fill.elementBytes, fill};
  worker::Buffer result{side * side * getGaussianFill(resultType).elementBytes};
  worker::GemmCall call{.typeA = type,
                        .typeB = type,
                        .typeC = resultType,
                        .m = side,
                        .n = side,
                        .k = side,
                        .transposeB = true,
                        .lda = side,
                        .ldb = side,
                        .ldc = side};
  CostRecord record = Ceilings::makeMatmulRecord(type, 2 * side * side * side);
  record.key.bytes = 2 * operand.bytes + result.bytes;
  return makeJob(record, {.stages = {{call}}}, {operand, operand, result});
}

std::vector<CeilingJob> getMissingCeilings(CostDB &database,
                                           const Environment &environment,
                                           const Target &target, bool refresh) {
  const TargetBackend &backend = *target.backend;
  std::vector<CeilingJob> jobs{
      makeCopy(Transfer::OnDevice, CopyCall::Direction::OnDevice,
               backend.getScale(target).copyMiB << 20),
      makeJob(Ceilings::makeLaunchRecord(), backend.makeEmptyKernel(), {})};
  if (backend.pausesBetweenLaunches()) {
    worker::Kernel chain = backend.makeEmptyKernel();
    chain.stages.resize(Ceilings::kGapCount + 1,
                        worker::Stage(chain.stages[0]));
    jobs.push_back(makeJob(Ceilings::makeGapsRecord(), std::move(chain), {}));
  }
  for (const auto &matmul : backend.getPeakMatmuls(target, environment.threads))
    jobs.push_back(makeMatmul(matmul));
  for (int64_t bytes = 256; bytes <= backend.getScale(target).transferMiB << 20;
       bytes *= 16) {
    jobs.push_back(
        makeCopy(Transfer::ToDevice, CopyCall::Direction::ToDevice, bytes));
    jobs.push_back(
        makeCopy(Transfer::ToHost, CopyCall::Direction::ToHost, bytes));
  }

  auto willDo = [&](const CostRecord &stored) {
    return !stored.timing.noisy || database.isResting(environment, stored);
  };
  std::erase_if(jobs, [&](const CeilingJob &ceiling) {
    return !refresh &&
           llvm::any_of(database.getRecords(environment, ceiling.record.key),
                        willDo);
  });
  for (CeilingJob &ceiling : jobs)
    ceiling.record.replacesStored = refresh;
  return jobs;
}

} // namespace mlir::prof
