// Any device that has an OpenCL driver: OpenCL C and CLBlast.

#include "../Builtin.h"

#include "../GPU/GpuStage.h"
#include "Architecture.h"
#include "Codegen/OpenCLCodegen.h"
#include "prof/Codegen/NumberFormats.h"
#include "prof/Support/Host.h"

#include "llvm/Support/FileSystem.h"

#include <set>
#include <unistd.h>

namespace mlir::prof {

using codegen::LibraryTypes;
using opencl::Architecture;

/// The loader's list of drivers, and what steers it or them.
static std::string describeDrivers() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::set<std::string> facts;
  std::error_code error;
  for (llvm::sys::fs::directory_iterator file("/etc/OpenCL/vendors", error),
       end;
       file != end && !error; file.increment(error))
    facts.insert(file->path() + " " + getFileStamp(file->path()));
  for (char **entry = environ; *entry; ++entry)
    for (StringRef prefix :
         {"OCL_ICD_", "OPENCL_", "POCL_", "RUSTICL_",
          "GPU_DEVICE_ORDINAL=", "ROCR_VISIBLE_DEVICES=", "ZE_AFFINITY_MASK="})
      if (StringRef(*entry).starts_with(prefix))
        facts.insert(*entry);
  return host.data() + ("|" + llvm::join(facts, "|"));
}

namespace {

class OpenCLTarget : public codegen::GpuTarget {
public:
  OpenCLTarget() : GpuTarget("opencl") {
    hasConvolutionLibrary = false;
    addLibraryKernel(callAttention);
  }

  std::string findObstacle(bool hasWorker) const override {
    return hasWorker ? ""
                     : "prof was built without OpenCL and CLBlast, so there is "
                       "no prof-worker-opencl";
  }

  std::string describeLocalDevices() const override {
    return describeDrivers();
  }

  Target getPortableTarget(StringRef architecture) const override {
    Architecture read = architecture.empty()
                            ? Architecture()
                            : Architecture::parse(architecture.str());
    return {.backend = this, .architecture = read.format()};
  }

  std::string getArchitecture(const Target &target) const override {
    return target.architecture;
  }

  Scale getScale(const Target &target) const override {
    Architecture device = read(target);
    return {.libraryFlopsPerThread = device.isCpu ? 20e9 : 250e9,
            .generatedFlopsPerThread = device.isCpu ? 40e9 : 250e9,
            .bytesPerThread = device.isCpu ? 15e9 : 30e9,
            .mostThreads = device.computeUnits,
            .smallLibraryFlops = 1e10,
            .memoryBudgetMiB = device.isCpu ? 4096.0 : 0,
            .copyMiB = device.isCpu ? 128 : 512,
            .transferMiB = 16,
            .bufferAlignment = 512};
  }

  codegen::GpuLimits getLimits(const Target &target) const override {
    Architecture device = read(target);
    codegen::GpuLimits limits;
    limits.maxBlockThreads =
        std::min(limits.maxBlockThreads,
                 codegen::floorToPowerOfTwo(device.maxGroupSize));
    limits.blockThreads = std::min(limits.blockThreads, limits.maxBlockThreads);
    // Shuffles take a word for each thread.
    limits.sharedBytes = std::min(device.localKiB, 128) * int64_t{1024} -
                         4 * limits.maxBlockThreads;
    limits.threadsToFill = codegen::ceilToPowerOfTwo(device.computeUnits) *
                           (device.isCpu ? 8 : 1024);
    if (device.isCpu) {
      limits.vectorBytes = 64;
      limits.runsThreadsInTurn = true;
    }
    return limits;
  }

  /// OpenCL 1.2 has no others without extensions.
  bool hasAtomics(Type element) const override { return element.isInteger(32); }

  bool lacksType(const Target &target, Type element) const override {
    return codegen::isNarrowFloat(element) ||
           (element.isF64() && !read(target).hasDoubles);
  }

  Value emitThreadId(ImplicitLocOpBuilder &b) const override {
    return codegen::callOpenCL(b, codegen::kThreadId, b.getI32Type(), {});
  }
  Value emitBlockId(ImplicitLocOpBuilder &b) const override {
    return codegen::callOpenCL(b, codegen::kBlockId, b.getI32Type(), {});
  }
  void emitBarrier(ImplicitLocOpBuilder &b) const override {
    codegen::callOpenCL(b, codegen::kBarrier, {}, {});
  }
  Value emitShuffle(ImplicitLocOpBuilder &b, Shuffle kind, Value value,
                    int64_t operand) const override {
    return codegen::callOpenCL(
        b, kind == Shuffle::Up ? codegen::kShuffleUp : codegen::kShuffleXor,
        value.getType(),
        {value, codegen::getIntegerLike(b, value.getType(), operand)});
  }

  FailureOr<std::string> compile(codegen::KernelDraft &draft) const override {
    return codegen::compileToOpenCL(draft,
                                    read(draft.options.target).hasDoubles);
  }

  /// CLBlast's half precision also sums in it, which no framework does.
  std::optional<LibraryTypes> chooseLibraryTypes(Operation *op,
                                                 const Target &target,
                                                 int64_t depth,
                                                 int64_t) const override {
    std::optional<LibraryTypes> asked = LibraryTypes::of(op);
    // Sums of products of bytes are exact in f32 up to 2^24.
    if (!asked || (asked->result.isInteger() && depth > 1024))
      return std::nullopt;
    Builder b(op);
    bool isDouble =
        read(target).hasDoubles &&
        (asked->result.isF64() || asked->lhs.isF64() || asked->rhs.isF64());
    Type type = isDouble ? b.getF64Type() : b.getF32Type();
    return asked->convertTo(type, type);
  }

  bool pausesBetweenLaunches() const override { return true; }

  worker::Kernel makeEmptyKernel() const override {
    return {.code = "kernel void prof_empty() {}\n",
            .stages = {{worker::GridCall{"prof_empty"}}}};
  }

  std::vector<PeakMatmul> getPeakMatmuls(const Target &target,
                                         int) const override {
    Architecture device = read(target);
    int64_t side = device.isCpu ? 1024 : 4096;
    std::vector<PeakMatmul> matmuls{{"f32", "f32", side}};
    if (device.hasDoubles)
      matmuls.push_back({"f64", "f64", side});
    return matmuls;
  }

private:
  static Architecture read(const Target &target) {
    return Architecture::parse(target.architecture);
  }

  static llvm::Expected<GeneratedKernel>
  callAttention(AttentionOp op, const KernelOptions &options) {
    llvm::Expected<GeneratedKernel> built = codegen::callAttention(op, options);
    if (built)
      built->computeType = "f32";
    return built;
  }
};

} // namespace

std::unique_ptr<TargetBackend> createOpenCLTarget() {
  return std::make_unique<OpenCLTarget>();
}

} // namespace mlir::prof
