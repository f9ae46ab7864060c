#include "prof/Worker/Protocol.h"

#include "prof/Support/Error.h"
#include "prof/Support/Json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

using nlohmann::json;

// The library's own enum macro reads an unknown name as the first value.
#define PROF_JSON_ENUM(Enum, ...)                                              \
  static void to_json(json &out, const Enum &value) {                          \
    out = std::array{__VA_ARGS__}.at(static_cast<size_t>(value));              \
  }                                                                            \
  static void from_json(const json &in, Enum &value) {                         \
    constexpr std::array names{__VA_ARGS__};                                   \
    const auto *name = std::find(names.begin(), names.end(),                   \
                                 in.get_ref<const std::string &>());           \
    if (name == names.end())                                                   \
      throw Error("unknown " #Enum " " + in.dump());                           \
    value = static_cast<Enum>(name - names.begin());                           \
  }

#define PROF_JSON_READ(field)                                                  \
  readJson(nlohmann_json_j.at(#field), nlohmann_json_t.field);

// Like NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE, for functions declared in a header.
#define PROF_JSON_STRUCT(Type, ...)                                            \
  void to_json(json &nlohmann_json_j, const Type &nlohmann_json_t) {           \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))   \
  }                                                                            \
  void from_json(const json &nlohmann_json_j, Type &nlohmann_json_t) {         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(PROF_JSON_READ, __VA_ARGS__))     \
  }

#define PROF_JSON_READ_OPTIONAL(field)                                         \
  if (nlohmann_json_j.contains(#field))                                        \
  PROF_JSON_READ(field)
#define PROF_JSON_UNWRAP(...) __VA_ARGS__

// The same, with a list of more fields that a message or a job file may lack.
#define PROF_JSON_STRUCT_WITH_OPTIONAL(Type, optional, ...)                    \
  void to_json(json &nlohmann_json_j, const Type &nlohmann_json_t) {           \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(                                  \
        NLOHMANN_JSON_TO, PROF_JSON_UNWRAP optional, __VA_ARGS__))             \
  }                                                                            \
  void from_json(const json &nlohmann_json_j, Type &nlohmann_json_t) {         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(PROF_JSON_READ, __VA_ARGS__))     \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(PROF_JSON_READ_OPTIONAL,          \
                                             PROF_JSON_UNWRAP optional))       \
  }

// NOLINTBEGIN(readability-identifier-naming)
namespace mlir::prof::worker {

void AttentionCall::requireTensors() const {
  for (const char *role :
       backward ? std::vector{"q", "k", "v", "do", "dq", "dk", "dv"}
                : std::vector{"q", "k", "v", "o"})
    if (!find(role))
      throw Error(std::string("the attention call lacks its ") + role);
}

PROF_JSON_ENUM(Fill::Kind, "none", "data", "gaussian", "positive", "ones",
               "index")
PROF_JSON_ENUM(CacheState, "hot", "warm", "cold")
PROF_JSON_ENUM(ConvCall::Direction, "forward", "backward-data",
               "backward-weights")
PROF_JSON_ENUM(Step::Kind, "launch", "swap", "while", "case")
PROF_JSON_ENUM(Job::Timing, "none", "isolated", "each-launch", "whole-program")
PROF_JSON_ENUM(JobResult::Status, "ok", "over-budget", "out-of-memory",
               "failed", "refused", "fatal")
PROF_JSON_ENUM(CopyCall::Direction, "on-device", "to-device", "to-host")

PROF_JSON_STRUCT_WITH_OPTIONAL(DeviceInfo, (totalBytes, architecture), name,
                               kind, model, threads, availableBytes, nativeBf16,
                               libraries, files, computeCapability)
PROF_JSON_STRUCT(Fill, kind, elementBytes, mantissaBits, exponentBias, scale,
                 limit, offset, length)

static void to_json(json &out, const Buffer &buffer) {
  out = {
      {"bytes", buffer.bytes}, {"fill", buffer.fill}, {"cache", buffer.cache}};
  if (buffer.offset >= 0)
    out["offset"] = buffer.offset;
}

static void from_json(const json &in, Buffer &buffer) {
  buffer = {getInteger<int64_t>(in.at("bytes")), in.at("fill"), in.at("cache"),
            getInteger<int64_t>(in.value("offset", json(-1)))};
}

PROF_JSON_STRUCT(GeneratedCall, function, items, threaded)
PROF_JSON_STRUCT(GemmCall::BatchDim, size, strideA, strideB, strideC)
PROF_JSON_STRUCT_WITH_OPTIONAL(GemmCall, (fastAccumulation), typeA, typeB,
                               typeC, m, n, k, transposeA, transposeB, lda, ldb,
                               ldc, batch)
PROF_JSON_ENUM(FusedGemmCall::Extra, "offset-a", "offset-b", "scale", "bias")
PROF_JSON_STRUCT(FusedGemmCall, gemm, extras, relu)
PROF_JSON_STRUCT(GroupedGemmCall, gemm, sizes, sumsRows)
PROF_JSON_STRUCT(ConvCall::Tensor, sizes, strides)
PROF_JSON_STRUCT(ConvCall, type, direction, source, weights, destination,
                 strides, dilations, padLow, padHigh)
PROF_JSON_STRUCT(GridCall, function, blocks, threads, arguments)
PROF_JSON_STRUCT(AttentionCall::Tensor, role, sizes, strides)
PROF_JSON_STRUCT_WITH_OPTIONAL(AttentionCall,
                               (bottomRight, queryLengths, keyLengths), type,
                               backward, causal, scale, dropout, window,
                               tensors)
PROF_JSON_STRUCT(CopyCall, direction, bytes)
PROF_JSON_STRUCT(ExchangeCall, kind, reduction, element, group, sentBytes,
                 receivedBytes)

void to_json(json &out, const Stage &stage) {
  constexpr std::array names{"generated", "ptx",       "gemm",
                             "conv",      "attention", "copy",
                             "exchange",  "fusedGemm", "groupedGemm"};
  out = {{"buffers", stage.buffers}, {"scale", stage.scale}};
  std::visit([&](const auto &call) { out[names[stage.call.index()]] = call; },
             stage.call);
}

static void from_json(const json &in, Stage &stage) {
  readJson(in.at("buffers"), stage.buffers);
  in.at("scale").get_to(stage.scale);
  if (in.contains("ptx"))
    stage.call = in.at("ptx").get<GridCall>();
  else if (in.contains("attention"))
    stage.call = in.at("attention").get<AttentionCall>();
  else if (in.contains("copy"))
    stage.call = in.at("copy").get<CopyCall>();
  else if (in.contains("exchange"))
    stage.call = in.at("exchange").get<ExchangeCall>();
  else if (in.contains("gemm"))
    stage.call = in.at("gemm").get<GemmCall>();
  else if (in.contains("fusedGemm"))
    stage.call = in.at("fusedGemm").get<FusedGemmCall>();
  else if (in.contains("groupedGemm"))
    stage.call = in.at("groupedGemm").get<GroupedGemmCall>();
  else if (in.contains("conv"))
    stage.call = in.at("conv").get<ConvCall>();
  else
    stage.call = in.at("generated").get<GeneratedCall>();
}

PROF_JSON_STRUCT(Kernel, code, vectorize, scratchBytes, stages)
PROF_JSON_STRUCT(Step, kind, kernel, buffers, bodies, trips)
PROF_JSON_STRUCT(Job, timing, kernels, buffers, steps, outputs, samples,
                 budgetSeconds, abandonOverBudget, seed)
PROF_JSON_STRUCT(ModuleJob::Argument, shape, fill)
PROF_JSON_STRUCT(ModuleJob, arguments, samples, seed)
PROF_JSON_STRUCT(JobResult, status, message, timings, refusedKernels)

} // namespace mlir::prof::worker
// NOLINTEND(readability-identifier-naming)
