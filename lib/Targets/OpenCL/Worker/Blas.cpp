#include "Libraries.h"

#include <clblast.h>
#include <climits>

namespace mlir::prof::opencl {

using clblast::StatusCode;

std::string getBlasVersion() {
  return std::to_string(CLBLAST_VERSION_MAJOR) + "." +
         std::to_string(CLBLAST_VERSION_MINOR) + "." +
         std::to_string(CLBLAST_VERSION_PATCH);
}

static void check(StatusCode code) {
  auto status = static_cast<cl_int>(code);
  // OpenCL's own codes lie above CLBlast's.
  constexpr cl_int kFirstOfItsOwn = -1000;
  if (code == StatusCode::kSuccess)
    return;
  if (code == StatusCode::kNoDoublePrecision ||
      code == StatusCode::kInvalidLocalMemUsage)
    throw Refusal("CLBlast has no kernel for this device and type");
  if (status > kFirstOfItsOwn)
    fail(status, "CLBlast");
  throw Error("CLBlast failed with status " + std::to_string(status));
}

template <typename T>
static void multiplyAs(Queue &queue, Memory &memory,
                       const worker::GemmCall &call,
                       std::span<const cl::Buffer> buffers,
                       std::array<int64_t, 3> offsets) {
  for (int64_t &offset : offsets)
    offset /= sizeof(T);
  worker::GemmCall::BatchDim batch =
      call.batch.empty() ? worker::GemmCall::BatchDim() : call.batch[0];
  auto getReach = [&](int64_t rows, int64_t leading, int64_t stride) {
    return rows * leading + (batch.size - 1) * stride;
  };
  if (std::max({offsets[0] + getReach(call.transposeA ? call.k : call.m,
                                      call.lda, batch.strideA),
                offsets[1] + getReach(call.transposeB ? call.n : call.k,
                                      call.ldb, batch.strideB),
                offsets[2] + getReach(call.m, call.ldc, batch.strideC)}) >
      INT_MAX)
    throw Refusal("CLBlast's kernels count elements in 32 bits");

  constexpr auto kRowMajor = clblast::Layout::kRowMajor;
  auto transposeA =
           call.transposeA ? clblast::Transpose::kYes : clblast::Transpose::kNo,
       transposeB =
           call.transposeB ? clblast::Transpose::kYes : clblast::Transpose::kNo;
  cl_command_queue *commands = &queue.commands();
  if (batch.size > 1)
    return check(clblast::GemmStridedBatched<T>(
        kRowMajor, transposeA, transposeB, call.m, call.n, call.k, 1,
        buffers[0](), offsets[0], call.lda, batch.strideA, buffers[1](),
        offsets[1], call.ldb, batch.strideB, 0, buffers[2](), offsets[2],
        call.ldc, batch.strideC, batch.size, commands));
  // It would otherwise allocate its padded copies anew in each call.
  size_t bytes = 0;
  check(clblast::GemmTempBufferSize<T>(
      kRowMajor, transposeA, transposeB, call.m, call.n, call.k, offsets[0],
      call.lda, offsets[1], call.ldb, offsets[2], call.ldc, commands, bytes));
  check(clblast::Gemm<T>(
      kRowMajor, transposeA, transposeB, call.m, call.n, call.k, 1,
      buffers[0](), offsets[0], call.lda, buffers[1](), offsets[1], call.ldb, 0,
      buffers[2](), offsets[2], call.ldc, commands, nullptr,
      bytes > 0 ? memory.reserveWorkspace(static_cast<int64_t>(bytes))()
                : nullptr));
}

void multiply(Queue &queue, Memory &memory, const worker::GemmCall &call,
              std::span<const cl::Buffer> buffers,
              const std::array<int64_t, 3> &offsets) {
  if (call.typeA != call.typeC || call.typeB != call.typeC ||
      call.batch.size() > 1 || (call.typeC != "f32" && call.typeC != "f64"))
    throw Refusal(
        "CLBlast takes matmuls in f32 or f64, with one batch dimension");
  (call.typeC == "f32" ? multiplyAs<float> : multiplyAs<double>)(queue, memory,
                                                                 call, buffers,
                                                                 offsets);
}

} // namespace mlir::prof::opencl
