// Reads the real descriptors back, and multiplies as the cuBLASLt manual says.

#include "FakeDevice.h"

#include <cmath>
#include <cublasLt.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <utility>

namespace {

template <typename T>
T read(auto get, auto descriptor, auto attribute) {
  T value{};
  size_t written = 0;
  if (get(descriptor, attribute, static_cast<void *>(&value), sizeof(value),
          &written) != CUBLAS_STATUS_SUCCESS)
    std::abort();
  return value;
}

template <typename T>
T load(const void *data, int64_t position) {
  return static_cast<const T *>(data)[position];
}

/// For a normal or subnormal number.
double decodeFloat(unsigned bits, int exponentBits, int mantissaBits) {
  unsigned mantissa = bits & ((1U << mantissaBits) - 1);
  int exponent =
      static_cast<int>(bits >> mantissaBits) & ((1 << exponentBits) - 1);
  double magnitude = std::ldexp(
      mantissa + (exponent > 0 ? 1U << mantissaBits : 0),
      std::max(exponent, 1) - (1 << (exponentBits - 1)) + 1 - mantissaBits);
  return bits >> (exponentBits + mantissaBits) ? -magnitude : magnitude;
}

double loadAs(cudaDataType type, const void *data, int64_t position) {
  switch (type) {
  case CUDA_R_64F:
    return load<double>(data, position);
  case CUDA_R_32F:
    return load<float>(data, position);
  case CUDA_R_32I:
    return load<int32_t>(data, position);
  case CUDA_R_8I:
    return load<int8_t>(data, position);
  case CUDA_R_16F:
    return decodeFloat(load<uint16_t>(data, position), 5, 10);
  case CUDA_R_16BF:
    return decodeFloat(load<uint16_t>(data, position), 8, 7);
  case CUDA_R_8F_E4M3:
    return decodeFloat(load<uint8_t>(data, position), 4, 3);
  case CUDA_R_8F_E5M2:
    return decodeFloat(load<uint8_t>(data, position), 5, 2);
  default:
    std::abort();
  }
}

/// A column-major matrix, as the operation sees it.
struct Matrix {
  Matrix(cublasLtMatrixLayout_t layout, cublasOperation_t operation)
      : isTransposed(operation == CUBLAS_OP_T) {
    auto *get = cublasLtMatrixLayoutGetAttribute;
    type = read<cudaDataType>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
    rows = read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    leading = read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    batch = read<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    stride =
        read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    if (leading < rows)
      std::abort();
    if (isTransposed)
      std::swap(rows, columns);
  }
  int64_t locate(int64_t item, int64_t row, int64_t column) const {
    return item * stride +
           (isTransposed ? row * leading + column : column * leading + row);
  }

  bool isTransposed;
  cudaDataType type;
  int64_t rows, columns, leading, batch, stride;
};

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasLtCreate(cublasLtHandle_t *) {
  return CUBLAS_STATUS_SUCCESS;
}

/// Of its three algorithms, the second is the fastest and the third fails.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
    cublasLtMatmulPreference_t, int, cublasLtMatmulHeuristicResult_t *guesses,
    int *count) {
  *count = fake::hasFault("refuses") ? 0 : 3;
  for (int i = 0; i < *count; ++i)
    guesses[i] = {{{static_cast<uint64_t>(i)}}, 1024, CUBLAS_STATUS_SUCCESS};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(
    cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void *alpha,
    const void *first, cublasLtMatrixLayout_t firstLayout, const void *second,
    cublasLtMatrixLayout_t secondLayout, const void *beta, const void *,
    cublasLtMatrixLayout_t, void *result, cublasLtMatrixLayout_t resultLayout,
    const cublasLtMatmulAlgo_t *algorithm, void *workspace, size_t,
    cudaStream_t) {
  auto *get = cublasLtMatmulDescGetAttribute;
  Matrix a(firstLayout, read<cublasOperation_t>(get, operation,
                                                CUBLASLT_MATMUL_DESC_TRANSA));
  Matrix b(secondLayout, read<cublasOperation_t>(get, operation,
                                                 CUBLASLT_MATMUL_DESC_TRANSB));
  Matrix d(resultLayout, CUBLAS_OP_N);
  auto scaleType =
      read<cudaDataType>(get, operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE);
  if (a.rows != d.rows || a.columns != b.rows || b.columns != d.columns ||
      a.batch != d.batch || b.batch != d.batch || !workspace ||
      loadAs(scaleType, beta, 0) != 0 || algorithm->data[0] == 2)
    return CUBLAS_STATUS_INVALID_VALUE;
  bool isTf32 =
      read<int32_t>(get, operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) ==
      CUBLAS_COMPUTE_32F_FAST_TF32;
  if (algorithm->data[0] == 0)
    fake::runKernel("slow_gemm", 20000);
  else
    fake::runKernel(isTf32 ? "tf32_gemm" : "gemm", 10000);

  auto epilogue = read<uint32_t>(get, operation, CUBLASLT_MATMUL_DESC_EPILOGUE);
  const void *bias = read<const void *>(get, operation,
                                        CUBLASLT_MATMUL_DESC_BIAS_POINTER),
             *scale = read<const void *>(get, operation,
                                         CUBLASLT_MATMUL_DESC_A_SCALE_POINTER);
  constexpr int64_t kTooLongToReplay = 1 << 20;
  if (d.batch * d.rows * d.columns * a.columns > kTooLongToReplay)
    return CUBLAS_STATUS_SUCCESS;
  for (int64_t item = 0; item < d.batch; ++item)
    for (int64_t row = 0; row < d.rows; ++row)
      for (int64_t column = 0; column < d.columns; ++column) {
        double sum = 0;
        for (int64_t i = 0; i < a.columns; ++i)
          sum += loadAs(a.type, first, a.locate(item, row, i)) *
                 loadAs(b.type, second, b.locate(item, i, column));
        sum *=
            loadAs(scaleType, alpha, 0) * (scale ? load<float>(scale, 0) : 1);
        if (epilogue & CUBLASLT_EPILOGUE_BIAS)
          sum += loadAs(d.type, bias, row);
        if (epilogue & CUBLASLT_EPILOGUE_RELU)
          sum = std::fmax(sum, 0);
        int64_t position = d.locate(item, row, column);
        if (d.type == CUDA_R_64F)
          static_cast<double *>(result)[position] = sum;
        else if (d.type == CUDA_R_32F)
          static_cast<float *>(result)[position] = static_cast<float>(sum);
        else if (d.type == CUDA_R_32I)
          static_cast<int32_t *>(result)[position] = static_cast<int32_t>(sum);
        else if (d.type == CUDA_R_16BF)
          static_cast<__nv_bfloat16 *>(result)[position] = sum;
        else
          static_cast<__half *>(result)[position] = sum;
      }
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
