// NVIDIA GPUs: PTX, cuBLASLt and cuDNN.

#include "../Builtin.h"

#include "Codegen/CudaCodegen.h"
#include "prof/Codegen/Lanes.h"
#include "prof/Support/Error.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <dlfcn.h>
#include <set>
#include <unistd.h>

namespace mlir::prof {

/// Hosts that share a home folder and a CPU model may differ in their GPUs.
static std::string describeLocalGpus() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::set<std::string> models;
  std::error_code error;
  for (llvm::sys::fs::directory_iterator gpu("/proc/driver/nvidia/gpus", error),
       end;
       gpu != end && !error; gpu.increment(error))
    if (auto text =
            llvm::MemoryBuffer::getFileAsStream(gpu->path() + "/information"))
      models.insert((*text)->getBuffer().split('\n').first.str());
  std::string description = host.data();
  for (const std::string &model : models)
    description += "|" + model;
  return description;
}

namespace {

class CudaTarget : public codegen::GpuTarget {
public:
  CudaTarget() : GpuTarget("cuda") {
    isPreferred = hasMatmulEpilogues = true;
    addLibraryKernel(codegen::callAttention);
  }

  Scale getScale(const Target &) const override {
    return {.libraryFlopsPerThread = 16e12,
            .generatedFlopsPerThread = 80e9,
            .bytesPerThread = 60e9,
            .mostThreads = 132,
            .smallLibraryFlops = 1e11,
            .memoryBudgetMiB = 0,
            .copyMiB = 1024,
            .transferMiB = 256,
            .bufferAlignment = 512};
  }

  std::string findObstacle(bool hasWorker) const override {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!driver)
      return "there is no NVIDIA driver (libcuda.so.1 was not found)";
    dlclose(driver);
    return hasWorker
               ? ""
               : "prof was built without CUDA, so there is no prof-worker-cuda";
  }

  std::string describeLocalDevices() const override {
    return describeLocalGpus();
  }

  Target getPortableTarget(StringRef architecture) const override {
    constexpr int kOldest = 75;
    Target target{this};
    StringRef number = architecture.empty() ? "sm_80" : architecture;
    if (!number.consume_front("sm_") ||
        number.getAsInteger(10, target.computeCapability) ||
        target.computeCapability < kOldest)
      throw Error("gpu-arch '" + architecture.str() +
                  "' is not sm_75, sm_80, sm_90 or the like");
    return target;
  }

  std::string getArchitecture(const Target &target) const override {
    return "sm_" + std::to_string(target.computeCapability);
  }

  /// They are fixed, so that a kernel does not depend on which GPU runs it.
  codegen::GpuLimits getLimits(const Target &) const override { return {}; }
  bool hasAtomics(Type) const override { return true; }

  Value emitThreadId(ImplicitLocOpBuilder &b) const override {
    return NVVM::ThreadIdXOp::create(b, b.getI32Type());
  }
  Value emitBlockId(ImplicitLocOpBuilder &b) const override {
    return NVVM::BlockIdXOp::create(b, b.getI32Type());
  }
  void emitBarrier(ImplicitLocOpBuilder &b) const override {
    NVVM::Barrier0Op::create(b);
  }
  Value emitShuffle(ImplicitLocOpBuilder &b, Shuffle kind, Value value,
                    int64_t operand) const override {
    auto number = [&](int64_t constant) {
      return codegen::getIntegerLike(b, value.getType(), constant);
    };
    bool isUp = kind == Shuffle::Up;
    return NVVM::ShflOp::create(
        b, value.getType(), number(-1), value, number(operand),
        number(isUp ? 0 : codegen::GpuLimits().warpSize - 1),
        isUp ? NVVM::ShflKind::up : NVVM::ShflKind::bfly, UnitAttr());
  }

  FailureOr<std::string> compile(codegen::KernelDraft &draft) const override {
    return codegen::compileToPtx(draft);
  }

  std::optional<codegen::LibraryTypes>
  chooseLibraryTypes(Operation *op, const Target &target, int64_t depth,
                     int64_t columns) const override {
    return codegen::chooseCudaLibraryTypes(
        op, target, depth % 16 == 0 && columns % 16 == 0);
  }

  worker::Kernel makeEmptyKernel() const override {
    return {.code = ".version 8.0\n.target sm_75\n.address_size 64\n"
                    ".visible .entry prof_empty() { ret; }\n",
            .stages = {{worker::GridCall{"prof_empty"}}}};
  }

  std::vector<PeakMatmul> getPeakMatmuls(const Target &target,
                                         int) const override {
    std::vector<PeakMatmul> matmuls;
    auto addFrom = [&](int computeCapability, PeakMatmul matmul) {
      if (target.computeCapability >= computeCapability)
        matmuls.push_back(std::move(matmul));
    };
    addFrom(0, {"f64", "f64", 4096});
    addFrom(0, {"f32", "f32", 4096});
    addFrom(80, {"tf32", "f32", 4096});
    addFrom(0, {"f16", "f16", 8192});
    addFrom(80, {"bf16", "bf16", 8192});
    addFrom(89, {"f8E4M3FN", "bf16", 8192});
    addFrom(0, {"i8", "i32", 8192});
    return matmuls;
  }
};

} // namespace

std::unique_ptr<TargetBackend> createCudaTarget() {
  return std::make_unique<CudaTarget>();
}

} // namespace mlir::prof
