// From one kernel of a fused program to what a worker can run: generated code
// and library calls, in stages.

#ifndef PROF_CODEGEN_CODEGEN_H
#define PROF_CODEGEN_CODEGEN_H

#include "mlir/IR/Operation.h"
#include "prof/Worker/Protocol.h"
#include "llvm/Support/Error.h"

namespace mlir::prof {

/// Raise it when a change here alters kernels' times, so that stored times are
/// not reused.
inline constexpr int kCodegenVersion = 2;

class TargetBackend;

/// What code generation needs to know of a device. `prof/Targets/Registry.h`
/// makes one.
struct Target {
  bool isGpu() const;

  const TargetBackend *backend;
  bool nativeBf16 = false;
  int computeCapability = 0;
  /// For a backend whose devices differ in more than those.
  std::string architecture;
};

/// What a kernel's buffers will hold.
enum class KernelInputs : uint8_t {
  /// Synthetic data, for this kernel alone. It needs only the slices that it
  /// reads.
  Isolated,
  /// Synthetic data, in a whole program. Routings and lengths are the assumed
  /// ones.
  Synthetic,
  Real,
};

struct KernelOptions {
  Target target;
  /// Below 1, the kernel does only about this share of its work.
  double fraction = 1;
  /// Without libraries, matmuls and convolutions are generated too.
  bool useLibraries = true;
  KernelInputs inputs = KernelInputs::Synthetic;
};

struct GeneratedKernel {
  worker::Kernel kernel;
  /// The bytes that it needs of each operand, then of each result that does
  /// not overwrite an operand.
  SmallVector<int64_t> bufferBytes;
  /// The type that stands in for one that the device lacks, if any.
  std::string computeType;
  /// The share of the work that it does.
  double fraction = 1;

  /// With its scratch.
  int64_t getTotalBytes() const;
};

/// Generates the stages and code of one kernel of a fused program.
llvm::Expected<GeneratedKernel> generateKernel(Operation *kernel,
                                               const KernelOptions &options);

/// Adds the dialects and interfaces that code generation needs.
void registerCodegenDialects(DialectRegistry &registry);

/// What becomes of the loops that a hand-written nest declares parallel.
enum class NestThreading : uint8_t {
  /// It has none, or the kernel is no nest.
  None,
  Threaded,
  /// They run on one thread, since they reduce, have bounds that vary, or are
  /// not outermost.
  Serialized
};
NestThreading getThreading(Operation *kernel);

} // namespace mlir::prof

#endif // PROF_CODEGEN_CODEGEN_H
