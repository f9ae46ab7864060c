#include "GpuStage.h"

namespace mlir::prof::codegen {
namespace {

class GpuStageWriter : public StageWriter {
public:
  explicit GpuStageWriter(KernelDraft &draft) : draft(draft) {}

  void addMap(ArrayRef<StoredTensor> outputs) override {
    emitGpuMap(draft, outputs);
  }
  void addConcat(ConcatOp op, int output) override {
    emitGpuConcat(draft, op, output);
  }
  void addReduce(ReduceOp op, ArrayRef<int> outputs) override {
    emitGpuReduce(draft, op, outputs);
  }
  void addMatmul(ContractOp op, int output) override {
    emitGpuMatmul(draft, op, output);
  }
  void addNorm(const RowProgram &program) override {
    emitGpuNorm(draft, program);
  }
  void addScan(ScanOp op, int output) override {
    emitGpuScan(draft, op, output);
  }
  void addScatter(ScatterOp op, int output) override {
    emitGpuScatter(draft, op, output);
  }
  void addSort(SortOp op, ArrayRef<int> outputs) override {
    emitGpuSort(draft, op, outputs);
  }
  LogicalResult addLoopNest(LoopNestOp op) override {
    return emitGpuLoopNest(draft, op);
  }
  FailureOr<std::string> compile() override {
    return getGpuTarget(draft).compile(draft);
  }

private:
  KernelDraft &draft;
};

} // namespace

std::unique_ptr<StageWriter>
GpuTarget::createStageWriter(KernelDraft &draft) const {
  return std::make_unique<GpuStageWriter>(draft);
}

} // namespace mlir::prof::codegen
