#include "GpuProgram.h"

#include "prof/Worker/Fill.h"

#include <algorithm>
#include <utility>

namespace mlir::prof::worker {

GpuProgram::GpuProgram(const Job &job, std::string_view payload, Gpu &gpu,
                       const Heartbeat &heartbeat)
    : QueuedProgram(job, gpu.profiler), gpu(gpu), kernels(job.kernels.size()) {
  allocate();
  for (size_t buffer = 0; buffer < buffers.size(); ++buffer) {
    fill(buffer, payload);
    heartbeat();
  }
  for (const auto &[step, number] : numberLaunches(job.steps))
    if (kernels[step->kernel].stages.empty())
      prepare(*step, heartbeat);
  reserveWorkspace();
  // What tuning or an earlier job left behind must not pass for a result.
  for (int output : job.outputs)
    if (job.buffers[output].fill.kind == Fill::Kind::None)
      check(cudaMemsetAsync(buffers[output], 0xff, job.buffers[output].bytes,
                            getStream()),
            "clearing memory");
}

void GpuProgram::reserveWorkspace() {
  for (const PreparedKernel &kernel : kernels)
    for (const PreparedStage &stage : kernel.stages)
      for (const auto &[candidate, offsets] : stage.calls)
        gpu.workspace.reserve(candidate->workspaceBytes);
}

void GpuProgram::allocate() {
  // As cudaMalloc aligns, which generated code and the libraries rely on.
  MemoryLayout layout(job, /*alignment=*/512);
  char *base = gpu.buffers.reserve(layout.bytes);
  for (int64_t offset : layout.buffers)
    buffers.push_back(base + offset);
  for (size_t k = 0; k < kernels.size(); ++k)
    for (int64_t offset : layout.scratch[k])
      kernels[k].scratch.push_back(base + offset);
}

/// Sends one period of the contents, and doubles it on the GPU.
void GpuProgram::fill(size_t buffer, std::string_view payload) {
  std::vector<char> block = makeFillPeriod(job, buffer, payload);
  if (block.empty())
    return;
  int64_t bytes = job.buffers[buffer].bytes;
  char *memory = buffers[buffer];
  copyToDevice(memory, block.data(), block.size());
  for (int64_t done = std::ssize(block); done < bytes; done *= 2)
    check(cudaMemcpyAsync(memory + done, memory, std::min(done, bytes - done),
                          cudaMemcpyDeviceToDevice, getStream()),
          "filling a buffer");
}

/// Tuning writes only where the launch would, which holds nothing yet.
void GpuProgram::prepare(const Step &step, const Heartbeat &heartbeat) {
  const Kernel &kernel = job.kernels[step.kernel];
  for (const Stage &stage : kernel.stages) {
    PreparedStage &prepared = kernels[step.kernel].stages.emplace_back();
    if (const auto *call = std::get_if<GridCall>(&stage.call)) {
      prepared.function = gpu.modules.getFunction(kernel.code, call->function);
    } else if (const auto *copy = std::get_if<CopyCall>(&stage.call)) {
      if (copy->direction != CopyCall::Direction::OnDevice)
        gpu.pinned.reserve(copy->bytes);
    } else if (std::holds_alternative<ExchangeCall>(stage.call)) {
      requireRanks(gpu.ranks);
    } else if (std::holds_alternative<GeneratedCall>(stage.call)) {
      throw Error("this job is for a CPU, and the worker runs on a GPU");
    } else if (const auto *groups = std::get_if<GroupedGemmCall>(&stage.call)) {
      if (!prepareGroups(*groups, groups->sizes,
                         getPointers(step, stage).data(), prepared, heartbeat))
        refusedKernels.push_back(step.kernel);
    } else if (const Candidate *chosen = chooseCandidate(
                   gpu, stage, getPointers(step, stage).data(), heartbeat)) {
      prepared.calls.push_back({chosen, {}});
    } else {
      refusedKernels.push_back(step.kernel);
    }
    heartbeat();
  }
}

bool GpuProgram::prepareGroups(const GroupedGemmCall &call,
                               std::span<const int64_t> sizes,
                               char *const *pointers, PreparedStage &prepared,
                               const Heartbeat &heartbeat) {
  GroupedPlan plan(call, sizes);
  prepared = {.zeroed = plan.zeroed};
  for (const GroupedPlan::Piece &piece : plan.pieces) {
    const Candidate *chosen =
        chooseCandidate(gpu, {piece.call}, pointers, heartbeat);
    if (!chosen)
      return false;
    prepared.calls.emplace_back(chosen, piece.offsets);
  }
  return true;
}

std::vector<char *> GpuProgram::getPointers(const Step &step,
                                            const Stage &stage) const {
  std::vector<char *> pointers;
  pointers.reserve(stage.buffers.size());
  for (size_t position : stage.buffers)
    pointers.push_back(
        position < step.buffers.size()
            ? buffers[step.buffers[position]]
            : kernels[step.kernel].scratch[position - step.buffers.size()]);
  return pointers;
}

void GpuProgram::launchStage(const Step &step, size_t number) {
  const Stage &stage = job.kernels[step.kernel].stages[number];
  const PreparedStage &prepared = kernels[step.kernel].stages[number];
  std::vector<char *> pointers = getPointers(step, stage);
  for (auto [offset, bytes] : prepared.zeroed)
    check(cudaMemsetAsync(pointers[2] + offset, 0, bytes, getStream()),
          "clearing memory");
  for (const auto &[candidate, offsets] : prepared.calls) {
    std::vector<char *> moved = pointers;
    for (size_t i = 0; i < offsets.size(); ++i)
      moved[i] += offsets[i];
    candidate->run(moved.data(), gpu.workspace.get());
  }
  if (!prepared.calls.empty() || !prepared.zeroed.empty())
    return;
  if (const auto *call = std::get_if<GridCall>(&stage.call))
    return launchFunction(prepared.function, *call, pointers);
  if (const auto *call = std::get_if<ExchangeCall>(&stage.call))
    return gpu.ranks->exchange(*call, pointers[0], pointers[1], getStream());
  const auto &copy = std::get<CopyCall>(stage.call);
  if (copy.direction != CopyCall::Direction::OnDevice)
    pointers[copy.direction == CopyCall::Direction::ToHost ? 1 : 0] =
        gpu.pinned.get();
  check(cudaMemcpyAsync(pointers[1], pointers[0], copy.bytes, cudaMemcpyDefault,
                        getStream()),
        "copying");
}

void GpuProgram::launchAndRead(const Step &step, const Heartbeat &heartbeat) {
  using Extra = FusedGemmCall::Extra;
  for (size_t number = 0; number < kernels[step.kernel].stages.size();
       ++number) {
    const Stage &stage = job.kernels[step.kernel].stages[number];
    PreparedStage &prepared = kernels[step.kernel].stages[number];
    std::vector<char *> pointers = getPointers(step, stage);
    if (const auto *fused = std::get_if<FusedGemmCall>(&stage.call))
      for (auto [side, extra] :
           {std::pair(0, Extra::OffsetA), {1, Extra::OffsetB}})
        if (size_t position = fused->find(extra)) {
          int64_t &offset = prepared.calls.front().second[side];
          copyToHost(&offset, pointers[position], sizeof(offset));
          offset *=
              getTypeBytes(side == 0 ? fused->gemm.typeA : fused->gemm.typeB);
        }
    if (const auto *groups = std::get_if<GroupedGemmCall>(&stage.call);
        groups && pointers.size() > 3) {
      std::vector<int32_t> sizes(groups->sizes.size());
      copyToHost(sizes.data(), pointers[3], sizes.size() * sizeof(int32_t));
      if (!prepareGroups(*groups,
                         std::vector<int64_t>(sizes.begin(), sizes.end()),
                         pointers.data(), prepared, heartbeat))
        throw Error("cuBLASLt has no kernel for one of a matmul's groups");
      reserveWorkspace();
    }
    launchStage(step, number);
  }
}

} // namespace mlir::prof::worker
