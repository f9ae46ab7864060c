// The OpenCL C functions that printed kernels call.

#include "Expressions.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::prof::codegen {

/// Some drivers' `convert_` functions take a vector apart.
static constexpr const char *kPrelude = R"(#ifdef __clang__
#define CONVERT(x, type) __builtin_convertvector(x, type)
#else
#define CONVERT(x, type) convert_##type(x)
#endif
#define CAST(x, type) (type)(x)
)";

/// A sub-group's size is the compiler's choice for each kernel, so the test for
/// it is in the code, where it folds away.
static constexpr const char *kShuffle = R"(
#if defined(cl_khr_subgroup_shuffle) && __OPENCL_C_VERSION__ >= 200
#define SUB_GROUP_SHUFFLE sub_group_shuffle
#elif defined(cl_intel_subgroups)
#define SUB_GROUP_SHUFFLE intel_sub_group_shuffle
#endif
// The value of thread `source`, which is among the same `span` threads.
static inline uint shuffle_among(local uint *exchange, uint value, uint source, uint span) {
  uint thread = get_local_id(0);
#ifdef SUB_GROUP_SHUFFLE
  if (get_max_sub_group_size() % span == 0)
    return SUB_GROUP_SHUFFLE(value, get_sub_group_local_id() + source - thread);
#endif
  exchange[thread] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  value = exchange[source];
  barrier(CLK_LOCAL_MEM_FENCE);
  return value;
}
static inline uint prof_shuffle_xor(local uint *exchange, uint value, uint mask) {
  return shuffle_among(exchange, value, get_local_id(0) ^ mask, 2 * mask);
}
static inline uint prof_shuffle_up(local uint *exchange, uint value, uint distance) {
  uint thread = get_local_id(0);
  return shuffle_among(exchange, value, thread % 32 < distance ? thread : thread - distance, 32);
}
)";

/// Buffers are padded, so the word around a narrower element is there.
static constexpr const char *kExchangeInWord = R"(
static uint cmpxchg_in_word(global char *address, uint ones, uint expected, uint wanted) {
  uint byte = (uint)(size_t)address % 4, shift = 8 * byte, seen = expected << shift;
  volatile global uint *word = (volatile global uint *)(address - byte);
  while (((seen >> shift) & ones) == expected) {
    uint before = seen;
    seen = atomic_cmpxchg(word, before, (before & ~(ones << shift)) | (wanted << shift));
    if (seen == before)
      break;
  }
  return (seen >> shift) & ones;
}
)";

/// `TO` converts a scalar or a vector. Subnormal floats become zero as f64.
static llvm::StringRef findHelper(llvm::StringRef name) {
  static const llvm::StringMap<const char *> helpers{
      {"shuffle_among", kShuffle},
      {"cmpxchg_in_word", kExchangeInWord},
      {"atom_cmpxchg",
       "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"},
      {"from_bf16_#", R"(
static inline float# from_bf16_#(ushort# x) { return as_float#(TO(x, uint#) << 16); }
)"},
      {"to_bf16_#", R"(
static inline ushort# to_bf16_#(float# x) {
  uint# bits = as_uint#(x), rounded = (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
  return TO(x != x ? (bits >> 16) | 0x40u : rounded, ushort#);
}
)"},
      {"from_f16_#", R"(
static inline float# from_f16_#(ushort# x) { return vload_half#(0, (private half *)&x); }
)"},
      {"to_f16_#", R"(
static inline ushort# to_f16_#(float# x) {
  ushort# bits;
  vstore_half#_rte(x, 0, (private half *)&bits);
  return bits;
}
)"},
      {"from_f64_#", R"(
static inline float# from_f64_#(ulong# x) {
  int# exponent = TO((x >> 52) & 0x7fful, int#);
  float# digits = TO((x & 0xffffffffffffful) | 0x10000000000000ul, float#);
  float# magnitude = TO((x << 1) > 0xffe0000000000000ul, int#) != 0 ? (float#)(NAN)
                     : ldexp(digits * 0x1p-52f, exponent - 1023);
  return as_float#(as_uint#(magnitude) | (TO(x >> 32, uint#) & 0x80000000u));
}
)"},
      {"to_f64_#", R"(
static inline ulong# to_f64_#(float# x) {
  ulong# bits = TO(as_uint#(x), ulong#), magnitude = bits & 0x7ffffffful;
  ulong# bias = magnitude >= 0x7f800000ul ? (ulong#)(1792) : (ulong#)(896);
  magnitude = magnitude < 0x800000ul ? (ulong#)(0) : (magnitude << 29) + (bias << 52);
  return magnitude | ((bits >> 31) << 63);
}
)"}};
  return helpers.at(name);
}

static std::string replaceAll(llvm::StringRef text, llvm::StringRef from,
                              llvm::StringRef to) {
  return llvm::join(llvm::split(text, from), to);
}

std::string Expressions::require(llvm::StringRef name, unsigned lanes) {
  std::string suffix = lanes > 1 ? std::to_string(lanes) : "",
              own = replaceAll(name, "#", suffix);
  if (!required.insert(own).second)
    return own;
  llvm::StringRef text = findHelper(name);
  // The worker joins several kernels' code into one program.
  helpers += "#ifndef HAS_" + own + "\n#define HAS_" + own + "\n";
  helpers += name.contains('#')
                 ? replaceAll(replaceAll(text, "#", suffix), "TO(",
                              lanes > 1 ? "CONVERT(" : "CAST(")
                 : text.str();
  helpers += "#endif\n";
  return own;
}

std::string Expressions::getHelpers() const {
  return (hasDoubles ? "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION "
                       "cl_khr_fp64 : enable\n#endif\n"
                     : "") +
         (kPrelude + helpers);
}

} // namespace mlir::prof::codegen
