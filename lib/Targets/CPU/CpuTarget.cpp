// The host CPU: LLVM IR, oneDNN and OpenBLAS.

#include "../Builtin.h"

#include "Codegen/CpuCodegen.h"
#include "prof/Codegen/NumberFormats.h"

namespace mlir::prof {

using codegen::LibraryTypes;

static LibraryTypes chooseForCpu(const LibraryTypes &asked,
                                 const Target &target, int64_t depth) {
  Builder b(asked.result.getContext());
  // Sums of products of bytes are exact in f32 up to 2^24.
  if (asked.result.isF64() || asked.lhs.isF64() || asked.rhs.isF64() ||
      (asked.result.isInteger() && depth > 1024))
    return asked.convertTo(b.getF64Type(), b.getF64Type());
  bool isBf16 = target.nativeBf16 && asked.lhs.isBF16() && asked.rhs.isBF16();
  return asked.convertTo(isBf16 ? b.getBF16Type() : b.getF32Type(),
                         b.getF32Type());
}

namespace {

class CpuTarget : public TargetBackend {
public:
  CpuTarget() : TargetBackend("cpu", /*isGpu=*/false) {
    addLibraryKernel(codegen::callAttention);
  }

  // Filling memory takes a CPU seconds, so a kernel gets only so much.
  Scale getScale(const Target &) const override {
    return {.libraryFlopsPerThread = 80e9,
            .generatedFlopsPerThread = 80e9,
            .bytesPerThread = 15e9,
            .mostThreads = 32,
            .smallLibraryFlops = 1e10,
            .memoryBudgetMiB = 4096,
            .copyMiB = 64,
            .transferMiB = 16,
            .bufferAlignment = 64};
  }

  bool lacksType(const Target &, Type element) const override {
    return codegen::isNarrowFloat(element);
  }

  std::string findObstacle(bool hasWorker) const override {
    return hasWorker ? ""
                     : "prof-worker-cpu is neither beside this program nor on "
                       "PATH; give its command with worker=";
  }

  std::unique_ptr<codegen::StageWriter>
  createStageWriter(codegen::KernelDraft &draft) const override {
    return codegen::createCpuStageWriter(draft);
  }

  std::optional<LibraryTypes> chooseLibraryTypes(Operation *op,
                                                 const Target &target,
                                                 int64_t depth,
                                                 int64_t) const override {
    if (std::optional<LibraryTypes> asked = LibraryTypes::of(op))
      return chooseForCpu(*asked, target, depth);
    return std::nullopt;
  }

  worker::Kernel makeEmptyKernel() const override {
    constexpr int64_t kItemsForAllThreads = 1024;
    return {
        .code =
            "define void @empty(ptr %table, i64 %begin, i64 %end) { ret void }",
        .stages = {{worker::GeneratedCall{"empty", kItemsForAllThreads,
                                          /*threaded=*/true}}}};
  }

  std::vector<PeakMatmul> getPeakMatmuls(const Target &target,
                                         int threads) const override {
    int64_t side = threads > 0 && threads <= 4 ? 1024 : 3072;
    std::vector<PeakMatmul> matmuls{{"f64", "f64", side}, {"f32", "f32", side}};
    if (target.nativeBf16)
      matmuls.push_back({"bf16", "f32", side});
    return matmuls;
  }
};

} // namespace

std::unique_ptr<TargetBackend> createCpuTarget() {
  return std::make_unique<CpuTarget>();
}

} // namespace mlir::prof
