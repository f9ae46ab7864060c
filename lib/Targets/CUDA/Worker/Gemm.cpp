#include "Libraries.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cublasLt.h>
#include <numeric>

#include "prof/Worker/Gemms.h"

namespace mlir::prof::worker {

static void checkCublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    throw std::bad_alloc();
  if (status == CUBLAS_STATUS_NOT_SUPPORTED)
    throw Refusal("cuBLASLt does not support this matmul");
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(std::string("cuBLASLt failed: ") +
                cublasLtGetStatusString(status));
}

static cublasLtHandle_t getHandle() {
  static cublasLtHandle_t handle = [] {
    cublasLtHandle_t created = nullptr;
    checkCublas(cublasLtCreate(&created));
    return created;
  }();
  return handle;
}

static cudaDataType getDataType(const std::string &name) {
  static const std::map<std::string, cudaDataType> types{
      {"f64", CUDA_R_64F},        {"f32", CUDA_R_32F},
      {"tf32", CUDA_R_32F},       {"f16", CUDA_R_16F},
      {"bf16", CUDA_R_16BF},      {"f8E4M3FN", CUDA_R_8F_E4M3},
      {"f8E5M2", CUDA_R_8F_E5M2}, {"i8", CUDA_R_8I},
      {"i32", CUDA_R_32I}};
  if (!types.contains(name))
    throw Error("no matmul for type " + name);
  return types.at(name);
}

namespace {

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

/// cuBLASLt is column-major, so it computes Cᵀ = Bᵀ·Aᵀ: B goes first.
struct Matmul {
  explicit Matmul(const GemmCall &call);

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
  Layout first, second, result;
  /// In the type that the matmul is scaled in.
  const void *one = nullptr;
};

} // namespace

/// For a row-major matrix, whose sizes are those after any transposing.
static Layout makeLayout(const std::string &type, int64_t rows, int64_t columns,
                         bool transposed, int64_t leading, int32_t batch,
                         int64_t stride) {
  if (transposed)
    std::swap(rows, columns);
  cublasLtMatrixLayout_t created = nullptr;
  checkCublas(cublasLtMatrixLayoutCreate(&created, getDataType(type), columns,
                                         rows, leading));
  Layout layout(created);
  checkCublas(cublasLtMatrixLayoutSetAttribute(
      created, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof(batch)));
  checkCublas(cublasLtMatrixLayoutSetAttribute(
      created, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
      sizeof(stride)));
  return layout;
}

Matmul::Matmul(const GemmCall &call) {
  static constexpr float kFloatOne = 1;
  static constexpr double kDoubleOne = 1;
  static constexpr int32_t kIntegerOne = 1;
  cublasComputeType_t compute =
      call.typeA == "tf32" ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  cudaDataType scale = CUDA_R_32F;
  one = &kFloatOne;
  if (call.typeA == "f64")
    std::tie(compute, scale, one) =
        std::tuple(CUBLAS_COMPUTE_64F, CUDA_R_64F, &kDoubleOne);
  else if (call.typeA == "i8")
    std::tie(compute, scale, one) =
        std::tuple(CUBLAS_COMPUTE_32I, CUDA_R_32I, &kIntegerOne);
  cublasLtMatmulDesc_t created = nullptr;
  checkCublas(cublasLtMatmulDescCreate(&created, compute, scale));
  operation.reset(created);
  if (int8_t isFast = 1; call.fastAccumulation)
    checkCublas(cublasLtMatmulDescSetAttribute(
        created, CUBLASLT_MATMUL_DESC_FAST_ACCUM, &isFast, sizeof(isFast)));
  for (auto [attribute, transposed] :
       {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, call.transposeB),
        {CUBLASLT_MATMUL_DESC_TRANSB, call.transposeA}}) {
    cublasOperation_t value = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    checkCublas(cublasLtMatmulDescSetAttribute(created, attribute, &value,
                                               sizeof(value)));
  }
  GemmCall::BatchDim batch =
      call.batch.empty() ? GemmCall::BatchDim() : call.batch[0];
  auto count = static_cast<int32_t>(batch.size);
  first = makeLayout(call.typeB, call.k, call.n, call.transposeB, call.ldb,
                     count, batch.strideB);
  second = makeLayout(call.typeA, call.m, call.k, call.transposeA, call.lda,
                      count, batch.strideA);
  result = makeLayout(call.typeC, call.m, call.n, false, call.ldc, count,
                      batch.strideC);
}

using Extra = FusedGemmCall::Extra;

static void setAttribute(const Matmul &matmul,
                         cublasLtMatmulDescAttributes_t attribute, auto value) {
  checkCublas(cublasLtMatmulDescSetAttribute(matmul.operation.get(), attribute,
                                             static_cast<const void *>(&value),
                                             sizeof(value)));
}

/// cuBLASLt takes pointers to be as aligned as cudaMalloc's unless it is told.
/// A slice may start at any 16 bytes, and a group at any row.
static void setAlignments(cublasLtMatmulPreference_t preference,
                          const FusedGemmCall &fused) {
  const GemmCall &call = fused.gemm;
  bool isSliced = fused.find(Extra::OffsetA) || fused.find(Extra::OffsetB);
  for (const auto &[attribute, type, leading] :
       {std::tuple(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, call.typeB,
                   call.ldb),
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, call.typeA, call.lda},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, call.typeC, call.ldc},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, call.typeC, call.ldc}}) {
    auto bytes = static_cast<uint32_t>(
        std::gcd(call.batch.empty() ? 0 : leading * getTypeBytes(type),
                 isSliced ? 16 : 256));
    checkCublas(cublasLtMatmulPreferenceSetAttribute(preference, attribute,
                                                     &bytes, sizeof(bytes)));
  }
}

std::vector<Candidate> listCandidates(const FusedGemmCall &fused) {
  const GemmCall &call = fused.gemm;
  if (call.batch.size() > 1 ||
      std::max({call.m, call.n, call.k,
                call.batch.empty() ? 1 : call.batch[0].size}) > INT_MAX)
    return {};
  auto matmul = std::make_shared<Matmul>(call);
  size_t bias = fused.find(Extra::Bias), scale = fused.find(Extra::Scale);
  if (bias || fused.relu)
    setAttribute(*matmul, CUBLASLT_MATMUL_DESC_EPILOGUE,
                 !bias        ? CUBLASLT_EPILOGUE_RELU
                 : fused.relu ? CUBLASLT_EPILOGUE_RELU_BIAS
                              : CUBLASLT_EPILOGUE_BIAS);
  cublasLtMatmulPreference_t created = nullptr;
  checkCublas(cublasLtMatmulPreferenceCreate(&created));
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(
      created);
  // What NVIDIA advises for Hopper.
  constexpr uint64_t kWorkspaceBytes = 32 << 20;
  checkCublas(cublasLtMatmulPreferenceSetAttribute(
      created, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kWorkspaceBytes,
      sizeof(kWorkspaceBytes)));
  setAlignments(created, fused);

  std::array<cublasLtMatmulHeuristicResult_t, 8> guesses{};
  int count = 0;
  cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      getHandle(), matmul->operation.get(), matmul->first.get(),
      matmul->second.get(), matmul->result.get(), matmul->result.get(), created,
      guesses.size(), guesses.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED ||
      status == CUBLAS_STATUS_INVALID_VALUE)
    return {};
  checkCublas(status);

  std::vector<Candidate> candidates;
  for (const cublasLtMatmulHeuristicResult_t &guess :
       std::span(guesses).first(count))
    if (guess.state == CUBLAS_STATUS_SUCCESS)
      candidates.push_back(
          {static_cast<int64_t>(guess.workspaceSize),
           [matmul, guess, bias, scale](char *const *buffers, char *workspace) {
             if (bias)
               setAttribute(*matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                            buffers[bias]);
             if (scale)
               setAttribute(*matmul, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
                            buffers[scale]);
             // Zero in every type.
             constexpr int64_t kBeta = 0;
             checkCublas(cublasLtMatmul(
                 getHandle(), matmul->operation.get(), matmul->one, buffers[1],
                 matmul->first.get(), buffers[0], matmul->second.get(), &kBeta,
                 buffers[2], matmul->result.get(), buffers[2],
                 matmul->result.get(), &guess.algo, workspace,
                 guess.workspaceSize, getStream()));
           }});
  return candidates;
}

} // namespace mlir::prof::worker
