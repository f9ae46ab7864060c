// What a client and a worker say to each other. See docs/worker-protocol.md.

#ifndef PROF_WORKER_PROTOCOL_H
#define PROF_WORKER_PROTOCOL_H

#include <algorithm>
#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <variant>
#include <vector>

#include "prof/Support/Timing.h"

namespace mlir::prof::worker {

inline constexpr int kProtocolVersion = 1;

/// The worker's first message.
struct DeviceInfo {
  std::string name;
  /// That of a registered target, such as "cpu" or "cuda".
  std::string kind;
  std::string model;
  /// On a GPU, its multiprocessors.
  int threads = 1;
  int64_t availableBytes = 0;
  bool nativeBf16 = false;
  /// Everything besides the hardware that changes a kernel's time.
  std::map<std::string, std::string> libraries;
  /// The files those libraries were loaded from.
  std::vector<std::string> files;
  /// Such as 90; 0 for a CPU.
  int computeCapability = 0;
  /// A GPU's memory, whatever other programs hold of it; 0 if it is not known.
  int64_t totalBytes = 0;
  /// What its target sizes kernels by, if the fields above do not say it all.
  std::string architecture;
};

/// How a buffer gets its first contents.
struct Fill {
  enum class Kind : uint8_t {
    None,
    /// `length` bytes of the payload from `offset`, repeated to the end.
    Data,
    Gaussian,
    /// Gaussian magnitudes moved away from zero.
    Positive,
    Ones,
    /// Uniform integers from 0 to `limit`, inclusive.
    Index,
  };
  Kind kind = Kind::None;
  int elementBytes = 1;
  int mantissaBits = 0;
  int exponentBias = 0;
  double scale = 1;
  int64_t limit = 0;
  int64_t offset = 0;
  int64_t length = 0;
};

/// Where a buffer is when an isolated kernel starts.
enum class CacheState : uint8_t { Hot, Warm, Cold };

struct Buffer {
  int64_t bytes = 0;
  Fill fill;
  CacheState cache = CacheState::Hot;
  /// Its place in a block that all such buffers share; negative for its own.
  int64_t offset = -1;
};

/// Calls `void function(void **buffers, int64_t begin, int64_t end)` over
/// independent work items.
struct GeneratedCall {
  std::string function;
  int64_t items = 1;
  bool threaded = false;
};

/// Launches a kernel function on a one-dimensional grid. Its parameters are the
/// 64-bit `arguments`, then a pointer to each of the stage's buffers.
struct GridCall {
  std::string function;
  int64_t blocks = 1;
  int threads = 1;
  std::vector<int64_t> arguments;
};

/// Row-major C = A·B on buffers A, B, C. Types have MLIR's names; "tf32" is
/// stored as f32. A GPU takes at most one batch dimension.
struct GemmCall {
  struct BatchDim {
    int64_t size = 1, strideA = 0, strideB = 0, strideC = 0;
  };
  std::string typeA, typeB, typeC;
  int64_t m = 1, n = 1, k = 1;
  bool transposeA = false, transposeB = false;
  int64_t lda = 1, ldb = 1, ldc = 1;
  std::vector<BatchDim> batch;
  /// Whether fp8 sums may stay in the tensor cores' narrower accumulators.
  bool fastAccumulation = false;
};

/// A matmul with more to it. After A, B and C, it has a buffer for each of
/// `extras`.
struct FusedGemmCall {
  enum class Extra : uint8_t {
    /// An i64: how many elements into its buffer the operand starts. On a GPU,
    /// that is a multiple of 16 bytes.
    OffsetA,
    OffsetB,
    /// The rest are for GPUs. An f32 that multiplies a product of fp8 operands.
    Scale,
    /// A row of C's type, which is added to each.
    Bias,
  };

  /// The position among the stage's buffers; 0 if it has none.
  size_t find(Extra extra) const {
    auto found = std::ranges::find(extras, extra);
    return found == extras.end() ? 0 : 3 + (found - extras.begin());
  }

  GemmCall gemm;
  std::vector<Extra> extras;
  bool relu = false;
};

/// `prof.grouped_matmul`. The call's m, or with `sumsRows` its k, is cut into
/// groups, and its one batch dimension steps through their matrices.
struct GroupedGemmCall {
  GemmCall gemm;
  /// A fourth buffer, if there is one, has i32s that replace these.
  std::vector<int64_t> sizes;
  bool sumsRows = false;
};

/// A convolution or one of its gradients, on buffers source, weights,
/// destination, named as in the forward pass. With "bf16", a CPU writes f32.
/// A GPU takes dense tensors, with the channels all first or all last.
struct ConvCall {
  enum class Direction : uint8_t { Forward, BackwardData, BackwardWeights };
  struct Tensor {
    std::vector<int64_t> sizes, strides;
  };
  std::string type;
  Direction direction = Direction::Forward;
  /// Dimensions are N, C, spatial; for the weights G, O, I, spatial.
  Tensor source, weights, destination;
  std::vector<int64_t> strides, dilations, padLow, padHigh;
};

/// Fused softmax(scale·Q·Kᵀ + bias)·V, or its gradients.
struct AttentionCall {
  struct Tensor {
    /// One of those of `prof.attention`.
    std::string role;
    /// Dimensions are batch, head, position, feature.
    std::vector<int64_t> sizes, strides;
  };
  std::string type;
  bool backward = false, causal = false;
  double scale = 1, dropout = 0;
  /// How many keys a query sees, back from its own position; 0 for all.
  int64_t window = 0;
  /// One per buffer.
  std::vector<Tensor> tensors;
  /// Whether the causal mask pairs the last query with the last key.
  bool bottomRight = false;
  /// Each example's, where no buffer has them. Both are empty for no padding.
  std::vector<int32_t> queryLengths, keyLengths;

  /// Throws `Error` if one that its direction needs is missing.
  void requireTensors() const;
  /// Null if no tensor has the role.
  const Tensor *find(std::string_view role) const {
    auto found = std::ranges::find(tensors, role, &Tensor::role);
    return found == tensors.end() ? nullptr : &*found;
  }
};

/// Copies from the first buffer to the second. In a transfer, the worker's own
/// page-locked memory stands in for the one that is on the host.
struct CopyCall {
  enum class Direction : uint8_t { OnDevice, ToDevice, ToHost };
  Direction direction = Direction::OnDevice;
  int64_t bytes = 0;
};

/// A rank's part in a collective, from the first buffer to the second. The
/// fields are those of `prof.exchange`.
struct ExchangeCall {
  std::string kind, reduction, element;
  std::vector<int> group;
  int64_t sentBytes = 0, receivedBytes = 0;
};

struct Stage {
  std::variant<GeneratedCall, GridCall, GemmCall, ConvCall, AttentionCall,
               CopyCall, ExchangeCall, FusedGemmCall, GroupedGemmCall>
      call;
  /// Positions in the launch's buffers, then the scratch. A `GeneratedCall`
  /// gets them all.
  std::vector<int> buffers;
  /// Above 1 when the stage runs on a slice: multiplies its time.
  double scale = 1;
};

/// The stages that one launch runs, in order.
struct Kernel {
  /// Defines the generated functions, in the target's language.
  std::string code;
  /// Whether the code has scalar loops that the compiler should vectorise.
  bool vectorize = false;
  std::vector<int64_t> scratchBytes;
  std::vector<Stage> stages;
};

struct Step {
  enum class Kind : uint8_t {
    Launch,
    /// Exchanges the storage of two buffers of one size.
    Swap,
    /// Runs `bodies[0]`, then `bodies[1]` while `buffers[0]` is not 0.
    While,
    /// Runs the body that the i32 in `buffers[0]` picks, or else the last.
    Case,
  };
  Kind kind = Kind::Launch;
  int kernel = 0;
  std::vector<int> buffers;
  std::vector<std::vector<Step>> bodies;
  /// When not negative, a loop makes this many trips whatever its condition.
  int64_t trips = -1;
};

struct Job {
  enum class Timing : uint8_t {
    None,
    /// One launch, with each buffer in its cache state.
    Isolated,
    /// Each launch of the program, in place.
    EachLaunch,
    WholeProgram,
  };
  Timing timing = Timing::None;
  std::vector<Kernel> kernels;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Buffers to send back, as they are after the first run.
  std::vector<int> outputs;
  int samples = 8;
  /// Time that one isolated launch may take. It also bounds resampling.
  double budgetSeconds = 5;
  /// Whether to give up on an isolated kernel that cannot meet the budget.
  bool abandonOverBudget = false;
  uint64_t seed = 0;
};

using prof::Timing;

/// What goes with a module's text to XLA's worker.
struct ModuleJob {
  struct Argument {
    std::vector<int64_t> shape;
    Fill fill;
  };
  std::vector<Argument> arguments;
  int samples = 1;
  uint64_t seed = 0;
};

/// What PyTorch's worker times.
struct CallJob {
  /// That of a `prof.launch`.
  std::string call;
  /// Where each of its buffers is, as `h`, `w` or `c`.
  std::string cache;
  int samples = 8;
  double budgetSeconds = 5;
  uint64_t seed = 0;
};

struct JobResult {
  enum class Status : uint8_t {
    Ok,
    OverBudget,
    OutOfMemory,
    Failed,
    /// A library has no kernel for a call in each of `refusedKernels`.
    Refused,
    /// The device is unusable until the worker, which now exits, starts again.
    Fatal,
  };
  Status status = Status::Ok;
  std::string message;
  /// One per launch step, in pre-order, for `EachLaunch`; otherwise one.
  std::vector<Timing> timings;
  std::vector<int> refusedKernels;
};

// NOLINTBEGIN(readability-identifier-naming): nlohmann/json's names.
void to_json(nlohmann::json &json, const DeviceInfo &value);
void from_json(const nlohmann::json &json, DeviceInfo &value);
void to_json(nlohmann::json &json, const Stage &value);
void to_json(nlohmann::json &json, const Kernel &value);
void from_json(const nlohmann::json &json, Kernel &value);
void to_json(nlohmann::json &json, const Job &value);
void from_json(const nlohmann::json &json, Job &value);
void to_json(nlohmann::json &json, const ModuleJob &value);
void to_json(nlohmann::json &json, const JobResult &value);
void from_json(const nlohmann::json &json, JobResult &value);
// NOLINTEND(readability-identifier-naming)

} // namespace mlir::prof::worker

#endif // PROF_WORKER_PROTOCOL_H
