// Fused attention in f32. A thread takes the heads that share their keys, and
// goes through their queries a block at a time, so the scores never leave the
// cache.

#include "Libraries.h"
#include "Threads.h"

#include <Eigen/Core>
#include <cmath>
#include <oneapi/dnnl/dnnl.h>

namespace mlir::prof::worker {

namespace {

using Matrix =
    Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Row = Eigen::Array<float, 1, Eigen::Dynamic>;

constexpr int64_t kBlockRows = 128;

/// One of the call's tensors in its buffer. It may be absent.
struct TensorView {
  TensorView(const AttentionCall &call, char *const *buffers,
             std::string_view role)
      : tensor(call.find(role)),
        data(tensor ? buffers[tensor - call.tensors.data()] : nullptr) {}

  /// A dimension of size 1 is the same at every position.
  template <typename T>
  T *at(int64_t example, int64_t head = 0, int64_t position = 0) const {
    std::array index{example, head, position};
    int64_t offset = 0;
    for (size_t dim = 0; dim < index.size(); ++dim)
      offset += tensor->sizes[dim] == 1 ? 0 : index[dim] * tensor->strides[dim];
    return reinterpret_cast<T *>(data) + offset;
  }
  template <typename T>
  auto getRow(int64_t example, int64_t head, int64_t position) const {
    return Eigen::Map<Eigen::Array<T, 1, Eigen::Dynamic>>(
        at<T>(example, head, position), tensor->sizes[3]);
  }

  const AttentionCall::Tensor *tensor;
  char *data;
};

/// The heads of one example that share their keys. `T` is the tensors' type.
template <typename T>
class HeadGroup {
public:
  /// `biasSums` gathers the bias's gradient, if that is wanted.
  HeadGroup(const AttentionCall &call, char *const *buffers, int64_t item,
            float *biasSums);

  /// Takes every `step`-th block, from `first`.
  void run(int64_t first, int64_t step);

private:
  TensorView get(std::string_view role) const { return {call, buffers, role}; }
  /// A block's rows go through the heads of one query, then those of the next.
  int64_t getHead(int64_t row) const {
    return group * heads + (start + row) % heads;
  }
  int64_t getQuery(int64_t row) const { return (start + row) / heads; }
  /// The first key that a query sees, and the one after the last.
  std::pair<int64_t, int64_t> getReach(int64_t query) const;
  Matrix loadKeys(std::string_view role, std::string_view pages) const;
  Matrix loadRows(std::string_view role) const;
  void storeRows(std::string_view role, const Matrix &values) const;
  /// Zero where dropout takes a weight, and otherwise what makes up for that.
  Row getDropout(int64_t row) const;
  void computeWeights(const Matrix &queries);
  void runBackward(const Matrix &queries);

  const AttentionCall &call;
  char *const *buffers;
  float *biasSums;
  int64_t example, group, heads, queryCount, keyCount;
  Matrix keys, values, keySums, valueSums;
  /// The block's first row, its rows, and the keys that any of them sees.
  int64_t start = 0, rows = 0, firstKey = 0, seenKeys = 0;
  Matrix weights;
};

} // namespace

/// `result = scale * a·b + keep * result`, each taken from its pointer on.
static void multiply(bool transposeA, bool transposeB, int64_t m, int64_t n,
                     int64_t k, float scale, const float *a, const float *b,
                     float keep, float *result) {
  dnnl_sgemm(transposeA ? 'T' : 'N', transposeB ? 'T' : 'N', m, n, k, scale, a,
             transposeA ? m : k, b, transposeB ? k : n, keep, result, n);
}

template <typename T>
HeadGroup<T>::HeadGroup(const AttentionCall &call, char *const *buffers,
                        int64_t item, float *biasSums)
    : call(call), buffers(buffers), biasSums(biasSums) {
  const std::vector<int64_t> &q = call.find("q")->sizes,
                             &k = call.find("k")->sizes;
  example = item / k[1];
  group = item % k[1];
  heads = q[1] / k[1];
  auto getLength = [&](std::string_view role,
                       const std::vector<int32_t> &assumed, int64_t most) {
    TensorView given = get(role);
    return std::clamp<int64_t>(given.data        ? *given.at<int32_t>(example)
                               : assumed.empty() ? most
                                                 : assumed[example],
                               0, most);
  };
  const AttentionCall::Tensor *pages = call.find("k_pages");
  queryCount = getLength("q_lengths", call.queryLengths, q[2]);
  keyCount = getLength("kv_lengths", call.keyLengths,
                       k[2] * (pages ? pages->sizes[2] : 1));
  keys = loadKeys("k", "k_pages");
  values = loadKeys("v", "v_pages");
}

template <typename T>
std::pair<int64_t, int64_t> HeadGroup<T>::getReach(int64_t query) const {
  if (query >= queryCount)
    return {0, 0};
  int64_t end = query + 1 + (call.bottomRight ? keyCount - queryCount : 0);
  return {
      std::clamp<int64_t>(call.window > 0 ? end - call.window : 0, 0, keyCount),
      call.causal ? std::clamp<int64_t>(end, 0, keyCount) : keyCount};
}

template <typename T>
Matrix HeadGroup<T>::loadKeys(std::string_view role,
                              std::string_view pages) const {
  TensorView source = get(role), table = get(pages);
  const std::vector<int64_t> &sizes = source.tensor->sizes;
  Matrix loaded(keyCount, sizes[3]);
  for (int64_t key = getReach(0).first; key < keyCount; ++key) {
    int64_t page = table.data
                       ? std::clamp<int64_t>(
                             *table.at<int32_t>(example, 0, key / sizes[2]), 0,
                             sizes[0] - 1)
                       : example;
    loaded.row(key) =
        source.getRow<T>(page, group, key % sizes[2]).template cast<float>();
  }
  return loaded;
}

template <typename T>
Matrix HeadGroup<T>::loadRows(std::string_view role) const {
  TensorView source = get(role);
  Matrix loaded(rows, source.tensor->sizes[3]);
  for (int64_t row = 0; row < rows; ++row)
    loaded.row(row) = source.getRow<T>(example, getHead(row), getQuery(row))
                          .template cast<float>();
  return loaded;
}

template <typename T>
void HeadGroup<T>::storeRows(std::string_view role,
                             const Matrix &values) const {
  TensorView target = get(role);
  for (int64_t row = 0; row < rows; ++row)
    target.getRow<T>(example, getHead(row), getQuery(row)) =
        values.row(row).template cast<T>();
}

template <typename T>
Row HeadGroup<T>::getDropout(int64_t row) const {
  // A hash of the position, so that the gradients see the same mask.
  auto seed = static_cast<uint32_t>((example * 8191 + getHead(row)) * 1000003 +
                                    getQuery(row)) *
              2654435761U;
  auto dropped = static_cast<uint32_t>(call.dropout * UINT32_MAX);
  Row mask(seenKeys);
  for (int64_t key = 0; key < seenKeys; ++key) {
    uint32_t hash =
        (seed + static_cast<uint32_t>(firstKey + key)) * 2246822519U;
    mask[key] = (hash ^ hash >> 15) * 3266489917U > dropped
                    ? static_cast<float>(1 / (1 - call.dropout))
                    : 0;
  }
  return mask;
}

template <typename T>
void HeadGroup<T>::computeWeights(const Matrix &queries) {
  weights.resize(rows, seenKeys);
  multiply(false, true, rows, seenKeys, keys.cols(),
           static_cast<float>(call.scale), queries.data(), &keys(firstKey, 0),
           0, weights.data());
  TensorView bias = get("bias"), stats = get("stats");
  for (int64_t row = 0; row < rows; ++row) {
    auto [first, end] = getReach(getQuery(row));
    if (first >= end) {
      weights.row(row) = 0;
      continue;
    }
    auto seen = weights.row(row).segment(first - firstKey, end - first);
    if (bias.data && bias.tensor->sizes[3] > 1)
      seen += bias.getRow<T>(example, getHead(row), getQuery(row))
                  .segment(first, end - first)
                  .template cast<float>();
    float most = seen.maxCoeff();
    seen = (seen - most).exp();
    float sum = seen.sum();
    seen *= 1 / sum;
    weights.row(row).head(first - firstKey) = 0;
    weights.row(row).tail(firstKey + seenKeys - end) = 0;
    if (stats.data && !call.backward)
      *stats.at<float>(example, getHead(row), getQuery(row)) =
          most + std::log(sum);
  }
}

template <typename T>
void HeadGroup<T>::runBackward(const Matrix &queries) {
  Matrix outputs = loadRows("do"), scores(rows, seenKeys),
         ofQueries(rows, keys.cols());
  multiply(false, true, rows, seenKeys, values.cols(), 1, outputs.data(),
           &values(firstKey, 0), 0, scores.data());
  TensorView bias{call, buffers, "dbias"};
  bias.data = reinterpret_cast<char *>(biasSums);
  for (int64_t row = 0; row < rows; ++row) {
    Row mask = call.dropout > 0 ? getDropout(row) : Row();
    if (call.dropout > 0)
      scores.row(row) *= mask;
    scores.row(row) =
        weights.row(row) *
        (scores.row(row) - (scores.row(row) * weights.row(row)).sum());
    if (call.dropout > 0)
      weights.row(row) *= mask;
    if (biasSums && bias.tensor->sizes[3] > 1)
      bias.getRow<float>(example, getHead(row), getQuery(row))
          .segment(firstKey, seenKeys) += scores.row(row);
  }
  auto scale = static_cast<float>(call.scale);
  multiply(true, false, seenKeys, values.cols(), rows, 1, weights.data(),
           outputs.data(), 1, &valueSums(firstKey, 0));
  multiply(true, false, seenKeys, keys.cols(), rows, scale, scores.data(),
           queries.data(), 1, &keySums(firstKey, 0));
  multiply(false, false, rows, keys.cols(), seenKeys, scale, scores.data(),
           &keys(firstKey, 0), 0, ofQueries.data());
  storeRows("dq", ofQueries);
}

template <typename T>
void HeadGroup<T>::run(int64_t first, int64_t step) {
  int64_t allRows = heads * call.find("q")->sizes[2],
          allKeys = call.find("k")->sizes[2];
  if (call.backward) {
    keySums.setZero(allKeys, keys.cols());
    valueSums.setZero(allKeys, values.cols());
  }
  TensorView stats = get("stats");
  for (start = first * kBlockRows; start < allRows;
       start += step * kBlockRows) {
    rows = std::min(kBlockRows, allRows - start);
    // Rows of padding keep this.
    for (int64_t row = 0; stats.data && !call.backward && row < rows; ++row)
      *stats.at<float>(example, getHead(row), getQuery(row)) = 0;
    firstKey = getReach(getQuery(0)).first;
    seenKeys =
        getQuery(0) < queryCount
            ? getReach(std::min(getQuery(rows - 1), queryCount - 1)).second -
                  firstKey
            : 0;
    if (seenKeys <= 0) {
      storeRows(call.backward ? "dq" : "o",
                Matrix::Zero(rows, (call.backward ? keys : values).cols()));
      continue;
    }
    Matrix queries = loadRows("q");
    computeWeights(queries);
    if (call.backward) {
      runBackward(queries);
      continue;
    }
    for (int64_t row = 0; call.dropout > 0 && row < rows; ++row)
      weights.row(row) *= getDropout(row);
    Matrix outputs(rows, values.cols());
    multiply(false, false, rows, values.cols(), seenKeys, 1, weights.data(),
             &values(firstKey, 0), 0, outputs.data());
    storeRows("o", outputs);
  }
  if (!call.backward)
    return;
  for (auto [role, sums] : {std::pair("dk", &keySums), {"dv", &valueSums}}) {
    TensorView target = get(role);
    for (int64_t key = 0; key < allKeys; ++key)
      target.getRow<T>(example, group, key) = sums->row(key).template cast<T>();
  }
}

template <typename T>
static void runAttention(const AttentionCall &call, char *const *buffers) {
  int64_t items = call.find("q")->sizes[0] * call.find("k")->sizes[1];
  // Groups share the bias's gradient, so one thread takes them all.
  if (TensorView bias{call, buffers, "dbias"}; bias.data) {
    Row sums = Row::Zero(bias.tensor->sizes[0] * bias.tensor->strides[0]);
    for (int64_t item = 0; item < items; ++item)
      HeadGroup<T>(call, buffers, item, sums.data()).run(0, 1);
    Eigen::Map<Eigen::Array<T, 1, Eigen::Dynamic>>(bias.at<T>(0), sums.size()) =
        sums.cast<T>();
    return;
  }
  // With few groups, threads share out each one's blocks. The keys' gradients
  // are sums over those, so there they cannot.
  int64_t parts = call.backward ? 1 : (getThreadCount() + items - 1) / items;
  parallelFor(items * parts, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      HeadGroup<T>(call, buffers, i / parts, nullptr).run(i % parts, parts);
  });
}

LibraryCall prepareAttention(const AttentionCall &call) {
  call.requireTensors();
  return {{}, [call](char *const *buffers) {
            call.type == "f16" ? runAttention<Eigen::half>(call, buffers)
                               : runAttention<Eigen::bfloat16>(call, buffers);
          }};
}

} // namespace mlir::prof::worker
