// Everything that differs between kinds of device on the compiler's side: how
// kernels are generated, which libraries are called, and how a device is found
// and probed. The other side is the program `prof-worker-KIND`. See
// docs/extending.md.

#ifndef PROF_CODEGEN_TARGETBACKEND_H
#define PROF_CODEGEN_TARGETBACKEND_H

#include "prof/Codegen/LibraryCalls.h"
#include "prof/Codegen/StageWriter.h"

namespace mlir::prof {

class TargetBackend {
public:
  /// Rough figures, which only size jobs. No estimate rests on them.
  struct Scale {
    /// Rates that few cores or multiprocessors beat.
    double libraryFlopsPerThread, generatedFlopsPerThread, bytesPerThread;
    /// Those of a large device, which a job file's first attempts suit.
    int mostThreads;
    /// A library call that any device runs within the time budget.
    double smallLibraryFlops;
    /// The default for one kernel; 0 for half of what is available.
    double memoryBudgetMiB;
    /// The sizes that the copy and the transfer ceilings need.
    int64_t copyMiB, transferMiB;
    int64_t bufferAlignment;
  };

  /// A square matmul that reaches the device's peak for its type.
  struct PeakMatmul {
    std::string type, resultType;
    int64_t side;
  };

  using LibraryKernelFn = std::function<llvm::Expected<GeneratedKernel>(
      Operation *, const KernelOptions &)>;

  /// `kind` is what `device=` and a worker call it, such as "cuda".
  TargetBackend(std::string kind, bool isGpu)
      : kind(std::move(kind)), isGpu(isGpu) {}
  virtual ~TargetBackend() = default;

  /// Why no such device can be used here, as far as that shows without starting
  /// a worker; empty if one may.
  virtual std::string findObstacle(bool hasWorker) const = 0;
  /// What tells this host's devices from those of another host that has the
  /// same processor and shares the database.
  virtual std::string describeLocalDevices() const { return ""; }

  /// For a device that is not at hand. An empty `architecture` is the default.
  /// Throws `Error` if it is malformed.
  virtual Target getPortableTarget(StringRef architecture) const {
    return {this};
  }
  /// Such as "sm_90"; empty if generated code suits all devices of the kind.
  virtual std::string getArchitecture(const Target &target) const { return ""; }

  virtual Scale getScale(const Target &target) const = 0;

  virtual std::unique_ptr<codegen::StageWriter>
  createStageWriter(codegen::KernelDraft &draft) const = 0;
  /// For a matmul or convolution that sums `depth` terms into each of its
  /// result's `columns`. None if no library computes it exactly.
  virtual std::optional<codegen::LibraryTypes>
  chooseLibraryTypes(Operation *op, const Target &target, int64_t depth,
                     int64_t columns) const = 0;

  /// For a matmul that no library is to compute: into how many parts to cut
  /// its sum for `StageWriter::addMatmul`. None to have it as a reduction.
  virtual std::optional<int64_t> tileMatmul(const Target &target, int64_t batch,
                                            int64_t m, int64_t n,
                                            int64_t k) const {
    return std::nullopt;
  }
  /// Whether generated code computes `element` in f32, for lack of that type.
  virtual bool lacksType(const Target &target, Type element) const {
    return false;
  }

  /// A kernel that does nothing, to time a launch with.
  virtual worker::Kernel makeEmptyKernel() const = 0;
  /// Whether a step is a queue of launches with gaps that must be measured,
  /// unlike a CUDA graph's.
  virtual bool pausesBetweenLaunches() const { return false; }
  /// `threads` is 0 if it is not known.
  virtual std::vector<PeakMatmul> getPeakMatmuls(const Target &target,
                                                 int threads) const = 0;

  /// Null unless a library runs this kind of kernel whole.
  const LibraryKernelFn *findLibraryKernel(Operation *kernel) const {
    auto found = libraryKernels.find(kernel->getName().getTypeID());
    return found == libraryKernels.end() ? nullptr : &found->second;
  }

  const std::string kind;
  /// Whether it runs queued kernels on a grid of threads. Such devices are
  /// numbered.
  const bool isGpu;
  /// Whether `device=auto` takes it in preference to the CPU.
  bool isPreferred = false;
  /// Without a library for convolutions, they are patches and a matmul.
  bool hasConvolutionLibrary = true;
  /// Whether its matmul library also scales, adds a bias and applies a ReLU.
  bool hasMatmulEpilogues = false;

protected:
  template <typename OpT>
  void addLibraryKernel(
      llvm::Expected<GeneratedKernel> (*call)(OpT, const KernelOptions &)) {
    libraryKernels[TypeID::get<OpT>()] = [call](Operation *op,
                                                const KernelOptions &options) {
      return call(cast<OpT>(op), options);
    };
  }

private:
  DenseMap<TypeID, LibraryKernelFn> libraryKernels;
};

} // namespace mlir::prof

#endif // PROF_CODEGEN_TARGETBACKEND_H
