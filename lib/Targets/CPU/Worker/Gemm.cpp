#include "Libraries.h"
#include "OneDnn.h"
#include "Threads.h"
#include "prof/Support/Error.h"
#include "prof/Worker/Gemms.h"

#include <cblas.h>
#include <climits>
#include <cstring>

namespace mlir::prof::worker {

using Matmul = std::function<void(char *a, char *b, char *c)>;

static Matmul prepareF32(const GemmCall &call) {
  return [call](char *a, char *b, char *c) {
    if (dnnl_sgemm(call.transposeA ? 'T' : 'N', call.transposeB ? 'T' : 'N',
                   call.m, call.n, call.k, 1, reinterpret_cast<float *>(a),
                   call.lda, reinterpret_cast<float *>(b), call.ldb, 0,
                   reinterpret_cast<float *>(c), call.ldc) != dnnl_success)
      throw Error("oneDNN refused a matmul");
  };
}

static Matmul prepareF64(const GemmCall &call) {
  if (std::max({call.m, call.n, call.k, call.lda, call.ldb, call.ldc}) >
      INT_MAX)
    throw Error("a matrix has a side too long for OpenBLAS");
  return [call](char *a, char *b, char *c) {
    auto narrow = [](int64_t value) { return static_cast<blasint>(value); };
    cblas_dgemm(CblasRowMajor, call.transposeA ? CblasTrans : CblasNoTrans,
                call.transposeB ? CblasTrans : CblasNoTrans, narrow(call.m),
                narrow(call.n), narrow(call.k), 1,
                reinterpret_cast<double *>(a), narrow(call.lda),
                reinterpret_cast<double *>(b), narrow(call.ldb), 0,
                reinterpret_cast<double *>(c), narrow(call.ldc));
  };
}

static Matmul prepareBf16(const GemmCall &call) {
  using dnnl::memory;
  auto matrix = [](int64_t rows, int64_t columns, bool transposed,
                   int64_t leading, memory::data_type type) {
    return memory::desc({rows, columns}, type,
                        transposed ? memory::dims{1, leading}
                                   : memory::dims{leading, 1});
  };
  constexpr auto kBf16 = memory::data_type::bf16;
  memory::desc lhs = matrix(call.m, call.k, call.transposeA, call.lda, kBf16);
  memory::desc rhs = matrix(call.k, call.n, call.transposeB, call.ldb, kBf16);
  memory::desc result =
      matrix(call.m, call.n, false, call.ldc, memory::data_type::f32);
  auto description = describe<dnnl::matmul>()(lhs, rhs, result);
  if (!description)
    throw Error("oneDNN has no kernel for a bf16 matmul");
  dnnl::matmul matmul(description);
  return [=](char *a, char *b, char *c) {
    matmul.execute(getStream(), {{DNNL_ARG_SRC, wrap(lhs, a)},
                                 {DNNL_ARG_WEIGHTS, wrap(rhs, b)},
                                 {DNNL_ARG_DST, wrap(result, c)}});
  };
}

LibraryCall prepareGemm(const GemmCall &call) {
  Matmul matmul;
  int64_t inputBytes = 4, outputBytes = 4;
  if (call.typeA == "f32") {
    matmul = prepareF32(call);
  } else if (call.typeA == "f64") {
    matmul = prepareF64(call);
    inputBytes = outputBytes = 8;
  } else if (call.typeA == "bf16") {
    matmul = prepareBf16(call);
    inputBytes = 2;
  } else {
    throw Error("no matmul for type " + call.typeA);
  }

  int64_t count = 1;
  for (const GemmCall::BatchDim &dim : call.batch)
    count *= dim.size;
  // Whole matmuls per thread beat splitting each one, if they share evenly.
  // A oneDNN primitive has one scratchpad, so it cannot run concurrently.
  int64_t threads = getThreadCount();
  bool threadOverBatch =
      call.typeA != "bf16" && (count % threads == 0 || count >= 4 * threads);

  return {{}, [=](char *const *buffers) {
            auto runRange = [&](int64_t begin, int64_t end) {
              for (int64_t item = begin; item < end; ++item) {
                char *a = buffers[0], *b = buffers[1], *c = buffers[2];
                int64_t rest = item;
                for (size_t i = call.batch.size(); i-- > 0;) {
                  const GemmCall::BatchDim &dim = call.batch[i];
                  a += rest % dim.size * dim.strideA * inputBytes;
                  b += rest % dim.size * dim.strideB * inputBytes;
                  c += rest % dim.size * dim.strideC * outputBytes;
                  rest /= dim.size;
                }
                matmul(a, b, c);
              }
            };
            if (threadOverBatch)
              parallelFor(count, runRange);
            else
              runRange(0, count);
          }};
}

LibraryCall prepareGemm(const FusedGemmCall &call) {
  using Extra = FusedGemmCall::Extra;
  if (call.relu || call.find(Extra::Scale) || call.find(Extra::Bias))
    throw Error("this matmul is for a GPU, and the worker runs on a CPU");
  return {
      {},
      [plain = prepareGemm(call.gemm).run,
       bytes = getTypeBytes(call.gemm.typeA),
       offsets = std::array{call.find(Extra::OffsetA),
                            call.find(Extra::OffsetB)}](char *const *buffers) {
        std::array pointers{buffers[0], buffers[1], buffers[2]};
        for (size_t side = 0; side < offsets.size(); ++side)
          if (offsets[side] > 0)
            pointers[side] +=
                *reinterpret_cast<int64_t *>(buffers[offsets[side]]) * bytes;
        plain(pointers.data());
      }};
}

static LibraryCall preparePlan(const GroupedPlan &plan) {
  std::vector<LibraryCall> calls;
  calls.reserve(plan.pieces.size());
  for (const GroupedPlan::Piece &piece : plan.pieces)
    calls.push_back(prepareGemm(piece.call));
  return {{}, [plan, calls](char *const *buffers) {
            for (size_t i = 0; i < calls.size(); ++i) {
              auto [a, b, c] = plan.pieces[i].offsets;
              calls[i].run(
                  std::array{buffers[0] + a, buffers[1] + b, buffers[2] + c}
                      .data());
            }
            for (auto [offset, bytes] : plan.zeroed)
              std::memset(buffers[2] + offset, 0, bytes);
          }};
}

LibraryCall prepareGemm(const GroupedGemmCall &call, bool readsSizes) {
  if (!readsSizes)
    return preparePlan({call, call.sizes});
  return {{}, [call](char *const *buffers) {
            const auto *sizes = reinterpret_cast<int32_t *>(buffers[3]);
            preparePlan(
                {call, std::vector<int64_t>(sizes, sizes + call.sizes.size())})
                .run(buffers);
          }};
}

} // namespace mlir::prof::worker
