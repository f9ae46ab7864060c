// Times a whole program as a CUDA graph.

#include "GpuProgram.h"
#include "prof/Worker/Sampler.h"
#include "prof/Worker/Stopwatch.h"

#include <cmath>

namespace mlir::prof::worker {

/// How many launches the steps make; infinite if data decides.
static double countLaunches(const std::vector<Step> &steps) {
  double count = 0;
  for (const Step &step : steps) {
    if (step.kind == Step::Kind::Case ||
        (step.kind == Step::Kind::While && step.trips < 0))
      return INFINITY;
    count += step.kind == Step::Kind::Launch;
    for (const std::vector<Step> &body : step.bodies)
      count += countLaunches(body) * static_cast<double>(step.trips + 1);
  }
  return count;
}

using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// Null if the program cannot be a graph.
static Graph capture(GpuProgram &program) {
  constexpr double kMaxLaunches = 100e3;
  if (countLaunches(program.job.steps) > kMaxLaunches ||
      cudaStreamBeginCapture(getStream(), cudaStreamCaptureModeRelaxed) !=
          cudaSuccess)
    return nullptr;
  bool isWhole = true;
  try {
    program.run([&](const Step &step) { program.launch(step); });
  } catch (const std::exception &) {
    isWhole = false;
  }
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t graph = nullptr;
  if (cudaStreamEndCapture(getStream(), &captured) == cudaSuccess) {
    if (isWhole)
      cudaGraphInstantiate(&graph, captured, 0);
    cudaGraphDestroy(captured);
  }
  cudaGetLastError();
  return Graph(graph);
}

JobResult timeWholeProgram(GpuProgram &program, const Heartbeat &heartbeat) {
  // As a compiled step would be, so that the host does not set the pace.
  Graph graph = capture(program);
  auto runOnce = [&] {
    Stopwatch watch;
    if (graph)
      check(cudaGraphLaunch(graph.get(), getStream()), "launching a graph");
    else
      program.run([&](const Step &step) {
        program.launch(step);
        heartbeat();
      });
    synchronize();
    return watch.getMicroseconds();
  };
  runOnce();
  if (Communicator *ranks = program.gpu.ranks)
    return {
        JobResult::Status::Ok, "", {ranks->time(program.job.samples, runOnce)}};
  Sampler sampler(program.job.samples, program.job.budgetSeconds);
  bool throttled = false;
  for (Stopwatch sampling; !sampler.isDone(sampling.getSeconds());) {
    heartbeat();
    double elapsedUs = runOnce();
    ClockLimits limits = program.gpu.clocks.read();
    sampler.add(elapsedUs, limits.slowdown);
    throttled |= limits.power || limits.slowdown;
  }
  Timing timing = sampler.summarize();
  timing.timer = graph ? "graph" : "host";
  timing.throttled = throttled;
  return {JobResult::Status::Ok, "", {timing}};
}

} // namespace mlir::prof::worker
