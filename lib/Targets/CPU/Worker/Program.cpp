#include "Program.h"

#include "Threads.h"
#include "prof/Support/Error.h"
#include "prof/Worker/Fill.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <cstring>

namespace mlir::prof::worker {

static LibraryCall prepareCopy(const CopyCall &call) {
  return {{}, [call](char *const *buffers) {
            auto copy = [&](int64_t begin, int64_t end) {
              std::memcpy(buffers[1] + begin, buffers[0] + begin, end - begin);
            };
            constexpr int64_t kWorthThreading = 1 << 18;
            call.bytes < kWorthThreading ? copy(0, call.bytes)
                                         : parallelFor(call.bytes, copy);
          }};
}

Program::Program(const Job &job, std::string_view payload, Jit &jit,
                 Arena &arena, Communicator *ranks, const Heartbeat &heartbeat)
    : job(job) {
  checkJob(job);
  jit.compile(job.kernels, heartbeat);
  for (const Kernel &kernel : job.kernels) {
    PreparedKernel &prepared = kernels.emplace_back();
    for (const Stage &stage : kernel.stages) {
      PreparedStage &next = prepared.stages.emplace_back();
      if (const auto *call = std::get_if<GeneratedCall>(&stage.call))
        next.generated = jit.lookup(kernel, call->function);
      else if (const auto *gemm = std::get_if<GemmCall>(&stage.call))
        next.library = prepareGemm(*gemm);
      else if (const auto *fused = std::get_if<FusedGemmCall>(&stage.call))
        next.library = prepareGemm(*fused);
      else if (const auto *groups = std::get_if<GroupedGemmCall>(&stage.call))
        next.library = prepareGemm(*groups, stage.buffers.size() > 3);
      else if (const auto *heads = std::get_if<AttentionCall>(&stage.call))
        next.library = prepareAttention(*heads);
      else if (const auto *conv = std::get_if<ConvCall>(&stage.call))
        next.library = prepareConv(*conv);
      else if (const auto *copy = std::get_if<CopyCall>(&stage.call))
        next.library = prepareCopy(*copy);
      else if (const auto *part = std::get_if<ExchangeCall>(&stage.call))
        next.library = {{},
                        [part, &peers = requireRanks(ranks)](char *const *own) {
                          peers.exchange(*part, own[0], own[1], nullptr);
                        }};
      else
        throw Error("this job is for a GPU, and the worker runs on a CPU");
    }
    heartbeat();
  }
  allocate(arena);
  for (auto [index, buffer] : llvm::enumerate(job.buffers)) {
    fillMemory({buffers[index], static_cast<size_t>(buffer.bytes)}, buffer.fill,
               payload, getBufferSeed(job, index));
    heartbeat();
  }
}

void Program::allocate(Arena &arena) {
  // Kernels run one at a time, so they share one block for temporaries.
  std::vector<std::pair<char **, int64_t>> offsets;
  int64_t sharedBytes = 0;
  for (auto [kernel, prepared] : llvm::zip(job.kernels, kernels)) {
    int64_t used = 0;
    auto reserve = [&](const std::vector<int64_t> &sizes,
                       std::vector<char *> &blocks) {
      blocks.resize(sizes.size());
      for (auto [size, block] : llvm::zip(sizes, blocks)) {
        offsets.emplace_back(&block, used);
        used += (size / 64 + 1) * 64;
      }
    };
    reserve(kernel.scratchBytes, prepared.scratch);
    for (PreparedStage &stage : prepared.stages)
      reserve(stage.library.workspaceBytes, stage.workspace);
    sharedBytes = std::max(sharedBytes, used);
  }

  std::vector<int64_t> sizes;
  sizes.reserve(job.buffers.size() + 2);
  for (const Buffer &buffer : job.buffers)
    sizes.push_back(buffer.offset < 0 ? buffer.bytes : 0);
  sizes.insert(sizes.end(), {sharedBytes, getSharedBytes(job)});
  buffers = arena.place(sizes);
  for (auto [buffer, pointer] : llvm::zip(job.buffers, buffers))
    if (buffer.offset >= 0)
      pointer = buffers.back() + buffer.offset;
  buffers.pop_back();
  for (auto [block, offset] : offsets)
    *block = buffers.back() + offset;
  buffers.pop_back();
}

double Program::launch(const Step &step, std::span<char *const> table) {
  const PreparedKernel &kernel = kernels[step.kernel];
  llvm::SmallVector<char *, 32> arguments;
  for (int buffer : step.buffers)
    arguments.push_back(table[buffer]);
  llvm::append_range(arguments, kernel.scratch);

  auto runStage = [&](const Stage &stage, const PreparedStage &prepared) {
    const auto *call = std::get_if<GeneratedCall>(&stage.call);
    if (!call) {
      llvm::SmallVector<char *, 8> selected;
      for (int position : stage.buffers)
        selected.push_back(arguments[position]);
      llvm::append_range(selected, prepared.workspace);
      prepared.library.run(selected.data());
    } else if (call->threaded) {
      parallelFor(call->items, [&](int64_t begin, int64_t end) {
        prepared.generated(arguments.data(), begin, end);
      });
    } else {
      prepared.generated(arguments.data(), 0, call->items);
    }
  };

  double skippedUs = 0;
  for (auto [stage, prepared] :
       llvm::zip(job.kernels[step.kernel].stages, kernel.stages)) {
    if (stage.scale == 1) {
      runStage(stage, prepared);
      continue;
    }
    Stopwatch watch;
    runStage(stage, prepared);
    skippedUs += watch.getMicroseconds() * (stage.scale - 1);
  }
  return skippedUs;
}

void Program::run(const Launcher &launch) {
  runSteps(job.steps, buffers, launch,
           [](void *to, const char *from, size_t bytes) {
             std::memcpy(to, from, bytes);
           });
}

} // namespace mlir::prof::worker
