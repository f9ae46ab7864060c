#include "Program.h"

#include "prof/Worker/Fill.h"

namespace mlir::prof::opencl {

using namespace worker;

Program::Program(const Job &job, std::string_view payload, Session &session)
    : QueuedProgram(job, session.queue), session(session),
      kernels(job.kernels.size()),
      fault(session.queue.context, CL_MEM_READ_WRITE, sizeof(cl_int)) {
  session.compiler.buildTogether(job.kernels);
  for (size_t k = 0; k < kernels.size(); ++k)
    for (const Stage &stage : job.kernels[k].stages)
      kernels[k].stages.push_back(prepare(job.kernels[k], stage));
  allocate();
  session.queue.fill(fault, 0, 0, sizeof(cl_int));
  for (size_t buffer = 0; buffer < buffers.size(); ++buffer)
    fill(buffer, payload);
}

void Program::allocate() {
  MemoryLayout layout(job, Memory::kAlignment);
  std::vector<std::pair<int64_t, int64_t>> regions;
  regions.reserve(job.buffers.size());
  for (size_t i = 0; i < job.buffers.size(); ++i)
    regions.emplace_back(layout.buffers[i], job.buffers[i].bytes);
  for (size_t k = 0; k < kernels.size(); ++k)
    for (size_t i = 0; i < layout.scratch[k].size(); ++i)
      regions.emplace_back(layout.scratch[k][i],
                           job.kernels[k].scratchBytes[i]);
  std::vector<cl::Buffer> placed = session.memory.place(regions, layout.bytes);
  auto next = placed.begin();
  auto take = [&](std::ptrdiff_t count) {
    next += count;
    return std::vector(next - count, next);
  };
  buffers = take(std::ssize(job.buffers));
  for (size_t k = 0; k < kernels.size(); ++k)
    kernels[k].scratch = take(std::ssize(layout.scratch[k]));
}

/// Sends one period of the contents, and doubles it on the device.
void Program::fill(size_t buffer, std::string_view payload) {
  std::vector<char> block = makeFillPeriod(job, buffer, payload);
  if (block.empty())
    return;
  int64_t bytes = job.buffers[buffer].bytes;
  session.queue.write(buffers[buffer], block.data(), std::ssize(block));
  for (int64_t done = std::ssize(block); done < bytes; done *= 2)
    session.queue.copy(buffers[buffer], buffers[buffer],
                       std::min(done, bytes - done), done);
}

Program::PreparedStage Program::prepare(const Kernel &kernel,
                                        const Stage &stage) {
  PreparedStage prepared;
  if (const auto *grid = std::get_if<GridCall>(&stage.call)) {
    prepared.function = session.compiler.getKernel(kernel.code, grid->function);
    prepared.mayFault = prepared.function.getInfo<CL_KERNEL_NUM_ARGS>() >
                        grid->arguments.size() + stage.buffers.size();
  } else if (const auto *gemm = std::get_if<GemmCall>(&stage.call)) {
    prepared.matmuls = {{*gemm}};
  } else if (const auto *fused = std::get_if<FusedGemmCall>(&stage.call)) {
    if (fused->relu || fused->find(FusedGemmCall::Extra::Scale) ||
        fused->find(FusedGemmCall::Extra::Bias))
      throw Error("CLBlast has no scale, bias or ReLU");
    prepared.matmuls = {{fused->gemm}};
  } else if (const auto *groups = std::get_if<GroupedGemmCall>(&stage.call)) {
    GroupedPlan plan(*groups, groups->sizes);
    prepared = {.matmuls = plan.pieces, .zeroed = plan.zeroed};
  } else if (const auto *attention = std::get_if<AttentionCall>(&stage.call)) {
    prepared.attention.emplace(*attention, session.compiler);
  } else if (const auto *copy = std::get_if<CopyCall>(&stage.call)) {
    if (copy->direction != CopyCall::Direction::OnDevice)
      session.memory.reservePinned(copy->bytes);
  } else if (std::holds_alternative<ExchangeCall>(stage.call)) {
    requireRanks(session.ranks);
  } else {
    throw Error("this job is for another kind of device than OpenCL's");
  }
  return prepared;
}

std::vector<cl::Buffer> Program::getBuffers(const Step &step,
                                            const Stage &stage) const {
  std::vector<cl::Buffer> own;
  own.reserve(stage.buffers.size());
  for (size_t position : stage.buffers)
    own.push_back(
        position < step.buffers.size()
            ? buffers[step.buffers[position]]
            : kernels[step.kernel].scratch[position - step.buffers.size()]);
  return own;
}

/// MPI takes host memory.
void Program::exchange(const ExchangeCall &call,
                       std::span<const cl::Buffer> own) {
  std::vector<char> sent(call.sentBytes), received(call.receivedBytes);
  session.queue.read(own[0], sent.data(), call.sentBytes);
  session.ranks->exchange(call, sent.data(), received.data(), nullptr);
  session.queue.write(own[1], received.data(), call.receivedBytes);
}

void Program::launchStage(const Step &step, size_t number) {
  const Stage &stage = job.kernels[step.kernel].stages[number];
  PreparedStage &prepared = kernels[step.kernel].stages[number];
  std::vector<cl::Buffer> own = getBuffers(step, stage);
  Queue &queue = session.queue;
  for (auto [offset, bytes] : prepared.zeroed)
    queue.fill(own[2], 0, offset, bytes);
  for (const auto &[call, offsets] : prepared.matmuls)
    multiply(queue, session.memory, call, own, offsets);
  if (prepared.attention) {
    prepared.attention->launch(queue, session.memory, own);
  } else if (const auto *grid = std::get_if<GridCall>(&stage.call)) {
    if (grid->blocks > INT32_MAX)
      throw Error("its grid has more work-groups than a kernel can count");
    if (prepared.mayFault)
      own.push_back(fault);
    cl_uint position = 0;
    for (int64_t argument : grid->arguments)
      prepared.function.setArg(position++, argument);
    for (const cl::Buffer &buffer : own)
      prepared.function.setArg(position++, buffer);
    queue.launch(prepared.function, grid->blocks * grid->threads,
                 grid->threads);
  } else if (const auto *call = std::get_if<ExchangeCall>(&stage.call)) {
    exchange(*call, own);
  } else if (const auto *copy = std::get_if<CopyCall>(&stage.call)) {
    if (copy->direction == CopyCall::Direction::OnDevice)
      session.memory.copy(own[0], own[1], copy->bytes);
    else if (copy->direction == CopyCall::Direction::ToDevice)
      queue.startWrite(own[1], session.memory.reservePinned(copy->bytes),
                       copy->bytes);
    else
      queue.startRead(own[0], session.memory.reservePinned(copy->bytes),
                      copy->bytes);
  }
}

void Program::readArguments(const Step &step, size_t number) {
  using Extra = FusedGemmCall::Extra;
  const Stage &stage = job.kernels[step.kernel].stages[number];
  PreparedStage &prepared = kernels[step.kernel].stages[number];
  std::vector<cl::Buffer> own = getBuffers(step, stage);
  if (const auto *fused = std::get_if<FusedGemmCall>(&stage.call))
    for (auto [side, extra] :
         {std::pair(0, Extra::OffsetA), {1, Extra::OffsetB}})
      if (size_t position = fused->find(extra)) {
        int64_t &offset = prepared.matmuls.front().offsets[side];
        session.queue.read(own[position], &offset, sizeof(offset));
        offset *= getTypeBytes(fused->gemm.typeA);
      }
  if (const auto *groups = std::get_if<GroupedGemmCall>(&stage.call);
      groups && own.size() > 3) {
    std::vector<int32_t> sizes(groups->sizes.size());
    session.queue.read(own[3], sizes.data(),
                       static_cast<int64_t>(sizes.size() * sizeof(int32_t)));
    GroupedPlan plan(*groups, std::vector<int64_t>(sizes.begin(), sizes.end()));
    prepared = {.matmuls = plan.pieces, .zeroed = plan.zeroed};
  }
}

void Program::run(const Launcher &launch) {
  runSteps(job.steps, buffers, launch,
           [&](void *to, const cl::Buffer &from, size_t bytes) {
             session.queue.read(from, to, static_cast<int64_t>(bytes));
           });
}

std::set<int> Program::runFirst() {
  std::set<int> refused;
  run([&](const Step &step) {
    for (size_t stage = 0; stage < kernels[step.kernel].stages.size();
         ++stage) {
      try {
        readArguments(step, stage);
        launchStage(step, stage);
      } catch (const Refusal &) {
        refused.insert(step.kernel);
      }
      cl_int hasFaulted = 0;
      if (kernels[step.kernel].stages[stage].mayFault)
        session.queue.read(fault, &hasFaulted, sizeof(hasFaulted));
      if (hasFaulted)
        throw Error("the kernel trapped: an access is out of bounds, or an "
                    "assertion fails");
      wait();
    }
  });
  return refused;
}

std::string Program::readOutputs() {
  std::string outputs;
  for (int buffer : job.outputs) {
    size_t start = outputs.size();
    outputs.resize(start + job.buffers[buffer].bytes);
    session.queue.read(buffers[buffer], &outputs[start],
                       job.buffers[buffer].bytes);
  }
  return outputs;
}

} // namespace mlir::prof::opencl
