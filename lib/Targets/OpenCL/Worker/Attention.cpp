// Fused attention in f32. A work-item takes one query, or for the keys'
// gradients one key, and keeps its row in private memory. No score is stored.

#include "Libraries.h"

#include <sstream>

namespace mlir::prof::opencl {

using worker::AttentionCall;

/// Before it come the sizes, and a macro for each tensor's rows.
static constexpr const char *kKernels = R"(
#if IS_F16
#define GET(row, i) vload_half(i, (global half *)(row))
#define SET(row, i, x) vstore_half_rte(x, i, (global half *)(row))
#else
#define GET(row, i) as_float((uint)(row)[i] << 16)
#define SET(row, i, x) ((row)[i] = to_bf16(x))
ushort to_bf16(float x) {
  uint bits = as_uint(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}
#endif
#define EACH(i, count) for (int i = 0; i < (count); ++i)
#define LOAD(name, row, count) float name[count]; EACH(i, count) name[i] = GET(row, i)
#define ZEROS(name, count) float name[count]; EACH(i, count) name[i] = 0

// Eight sums side by side, which a compiler may not make of one.
#define DOT(name, own, row, count) \
  float name = 0; \
  { float parts[8] = {0}; \
    for (int i = 0; i + 8 <= (count); i += 8) EACH(j, 8) parts[j] += own[i + j] * GET(row, i + j); \
    for (int i = (count) / 8 * 8; i < (count); ++i) name += own[i] * GET(row, i); \
    EACH(j, 8) name += parts[j]; }
#define ADD(own, factor, row, count) EACH(i, count) own[i] += (factor) * GET(row, i)

#ifdef K_PAGES
#define KEY(b, g, key) K(clamp(*K_PAGES(b, 0, key / PAGE), 0, POOL - 1), g, key % PAGE)
#define VALUE(b, g, key) V(clamp(*V_PAGES(b, 0, key / PAGE), 0, POOL - 1), g, key % PAGE)
#else
#define KEY K
#define VALUE V
#endif
#if HAS_BIAS
#define SCORE(product, b, h, query, key) (SCALE * product + GET(BIAS(b, h, query), key))
#else
#define SCORE(product, b, h, query, key) (SCALE * product)
#endif
#define REACH(b, query) find_reach(query, clamp(QUERY_COUNT(b), 0, QUERIES), clamp(KEY_COUNT(b), 0, KEYS))
#define ROW(b, h, query) (((long)(b) * HEADS + (h)) * QUERIES + (query))
#define FIND_QUERY() \
  long item = get_global_id(0); \
  if (item >= ROW(EXAMPLES, 0, 0)) return; \
  int query = item % QUERIES, h = item / QUERIES % HEADS, b = item / QUERIES / HEADS, g = h / (HEADS / GROUPS); \
  int2 reach = REACH(b, query)

// The first key that a query sees, and the one after the last.
int2 find_reach(int query, int queries, int keys) {
  int end = query + 1 + (BOTTOM_RIGHT ? keys - queries : 0);
  if (query >= queries)
    return 0;
  return (int2)(clamp(WINDOW > 0 ? end - WINDOW : 0, 0, keys), CAUSAL ? clamp(end, 0, keys) : keys);
}

// Zero where dropout takes a weight. It hashes the position, so that the
// gradients see the same mask.
float get_dropout(uint b, uint h, uint query, uint key) {
  uint hash = (((b * 8191 + h) * 1000003 + query) * 2654435761u + key) * 2246822519u;
  return DROPPED == 0 ? 1 : (hash ^ hash >> 15) * 3266489917u > DROPPED ? KEPT : 0;
}

// One step of a softmax whose greatest score is not known yet. Returns the new
// weight, and the factor for all earlier ones.
float2 add_score(float score, float *most, float *sum) {
  float next = fmax(*most, score), shrink = exp(*most - next), weight = exp(score - next);
  *most = next;
  *sum = *sum * shrink + weight;
  return (float2)(weight, shrink);
}

#ifndef DO
kernel void prof_attention(PARAMETERS) {
  FIND_QUERY();
  LOAD(own, Q(b, h, query), DEPTH);
  ZEROS(result, WIDTH);
  float most = -FLT_MAX, sum = 0;
  for (int key = reach.x; key < reach.y; ++key) {
    DOT(product, own, KEY(b, g, key), DEPTH)
    float2 step = add_score(SCORE(product, b, h, query, key), &most, &sum);
    float weight = step.x * get_dropout(b, h, query, key);
    EACH(i, WIDTH) result[i] = result[i] * step.y + weight * GET(VALUE(b, g, key), i);
  }
  EACH(i, WIDTH) SET(O(b, h, query), i, sum == 0 ? 0 : result[i] / sum);
#ifdef STATS
  *STATS(b, h, query) = sum == 0 ? 0 : most + log(sum);
#endif
}
#else
// A weight as the values get it, and its score's gradient. `row` is from `rows`:
// the logarithm of the softmax's sum, and the weights' mean gradient.
float2 differentiate(float score, float ofWeight, float dropout, float2 row) {
  float weight = exp(score - row.x);
  return (float2)(weight * dropout, weight * (ofWeight * dropout - row.y));
}
#define DIFFERENTIATE(b, h, query, key) \
  differentiate(SCORE(product, b, h, query, key), ofWeight, get_dropout(b, h, query, key), rows[ROW(b, h, query)])
#define MULTIPLY_WITH_KEY() \
  DOT(product, own, KEY(b, g, key), DEPTH) \
  DOT(ofWeight, given, VALUE(b, g, key), WIDTH)

kernel void prof_attention_queries(PARAMETERS) {
  FIND_QUERY();
  LOAD(own, Q(b, h, query), DEPTH);
  LOAD(given, DO(b, h, query), WIDTH);
  float most = -FLT_MAX, sum = 0, mean = 0;
  for (int key = reach.x; key < reach.y; ++key) {
    MULTIPLY_WITH_KEY()
    float2 step = add_score(SCORE(product, b, h, query, key), &most, &sum);
    mean = mean * step.y + step.x * ofWeight * get_dropout(b, h, query, key);
  }
  rows[item] = sum == 0 ? (float2)(0) : (float2)(most + log(sum), mean / sum);
  ZEROS(result, DEPTH);
  for (int key = reach.x; key < reach.y; ++key) {
    MULTIPLY_WITH_KEY()
    float ofScore = DIFFERENTIATE(b, h, query, key).y;
    ADD(result, ofScore, KEY(b, g, key), DEPTH);
  }
  EACH(i, DEPTH) SET(DQ(b, h, query), i, SCALE * result[i]);
}

kernel void prof_attention_keys(PARAMETERS) {
  long item = get_global_id(0);
  int key = item % KEYS, g = item / KEYS % GROUPS, b = item / KEYS / GROUPS;
  if (b >= EXAMPLES)
    return;
  LOAD(own, K(b, g, key), DEPTH);
  LOAD(value, V(b, g, key), WIDTH);
  ZEROS(ofKey, DEPTH);
  ZEROS(ofValue, WIDTH);
  for (int h = g * (HEADS / GROUPS); h < (g + 1) * (HEADS / GROUPS); ++h)
    EACH(query, QUERIES) {
      int2 reach = REACH(b, query);
      if (key < reach.x || key >= reach.y)
        continue;
      DOT(product, own, Q(b, h, query), DEPTH)
      DOT(ofWeight, value, DO(b, h, query), WIDTH)
      float2 both = DIFFERENTIATE(b, h, query, key);
      ADD(ofValue, both.x, DO(b, h, query), WIDTH);
      ADD(ofKey, both.y, Q(b, h, query), DEPTH);
    }
  EACH(i, DEPTH) SET(DK(b, g, key), i, SCALE * ofKey[i]);
  EACH(i, WIDTH) SET(DV(b, g, key), i, ofValue[i]);
}

#ifdef DBIAS
// A work-item sums one element over whatever shares it.
#define SHARERS(i, own, size, count) for (int i = own; i < (size == 1 ? count : own + 1); ++i)
kernel void prof_attention_bias(PARAMETERS) {
  long item = get_global_id(0), line = item / BIAS_3;
  int key = item % BIAS_3, atQuery = line % BIAS_2, atHead = line / BIAS_2 % BIAS_1, atExample = line / BIAS_2 / BIAS_1;
  if (atExample >= BIAS_0)
    return;
  float sum = 0;
  SHARERS(b, atExample, BIAS_0, EXAMPLES) SHARERS(h, atHead, BIAS_1, HEADS) SHARERS(query, atQuery, BIAS_2, QUERIES) {
    int2 reach = REACH(b, query);
    int g = h / (HEADS / GROUPS);
    if (!HAS_BIAS || key < reach.x || key >= reach.y)
      continue;
    LOAD(own, Q(b, h, query), DEPTH);
    LOAD(given, DO(b, h, query), WIDTH);
    MULTIPLY_WITH_KEY()
    sum += DIFFERENTIATE(b, h, query, key).y;
  }
  SET(DBIAS(atExample, atHead, atQuery), key, sum);
}
#endif
#endif
)";

static std::string toUpper(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char c) { return std::toupper(c); });
  return text;
}

/// A dimension of size 1 is the same at every position.
static void defineTensors(std::ostream &out, const AttentionCall &call) {
  std::string parameters;
  for (const auto &[role, sizes, strides] : call.tensors) {
    std::string name = toUpper(role), pointer = "tensor_" + role;
    bool isIndex = role.ends_with("_lengths") || role.ends_with("_pages");
    parameters += (isIndex           ? "global int *"
                   : role == "stats" ? "global float *"
                                     : "global ushort *") +
                  pointer + ", ";
    out << "#define " << name << "(i0, i1, i2) (" << pointer;
    for (size_t dim = 0; dim < 3; ++dim)
      if (sizes.at(dim) > 1)
        out << " + (i" << dim << ") * " << strides.at(dim) << "l";
    out << ")\n";
  }
  out << "#define PARAMETERS " << parameters << "global float2 *rows\n";
}

static void defineLengths(std::ostream &out, const std::string &name,
                          const AttentionCall::Tensor *given,
                          const std::vector<int32_t> &assumed, int64_t most) {
  out << "#define " << name << "(b) ";
  if (given || assumed.empty()) {
    out << (given ? "*" + toUpper(given->role) + "(b, 0, 0)"
                  : std::to_string(most))
        << "\n";
    return;
  }
  out << "all_" << name << "[b]\nconstant int all_" << name << "[] = {";
  for (int32_t length : assumed)
    out << length << ",";
  out << "};\n";
}

Attention::Attention(const AttentionCall &call, Compiler &compiler) {
  call.requireTensors();
  const std::vector<int64_t> &q = call.find("q")->sizes,
                             &k = call.find("k")->sizes;
  const AttentionCall::Tensor *pages = call.find("k_pages"),
                              *bias = call.find("bias"),
                              *ofBias = call.find("dbias");
  int64_t keys = k.at(2) * (pages ? pages->sizes.at(2) : 1);
  std::ostringstream code;
  auto define = [&](const std::string &name, auto value,
                    const char *suffix = "") {
    code << "#define " << name << " " << std::hexfloat << value << suffix
         << "\n";
  };
  for (auto [name, size] :
       std::initializer_list<std::pair<const char *, int64_t>>{
           {"EXAMPLES", q.at(0)},
           {"HEADS", q.at(1)},
           {"QUERIES", q.at(2)},
           {"DEPTH", q.at(3)},
           {"GROUPS", k[1]},
           {"KEYS", keys},
           {"POOL", k[0]},
           {"PAGE", k[2]},
           {"WIDTH", call.find("v")->sizes.at(3)},
           {"WINDOW", std::min<int64_t>(call.window, INT32_MAX)},
           {"CAUSAL", call.causal},
           {"BOTTOM_RIGHT", call.bottomRight},
           {"IS_F16", call.type == "f16"},
           // One that is the same for all keys does not change a softmax.
           {"HAS_BIAS", bias && bias->sizes.at(3) > 1}})
    define(name, size);
  define("SCALE", static_cast<float>(call.scale), "f");
  define("DROPPED", static_cast<uint32_t>(call.dropout * UINT32_MAX), "u");
  define("KEPT",
         static_cast<float>(call.dropout < 1 ? 1 / (1 - call.dropout) : 0),
         "f");
  int64_t biasElements = 1;
  for (size_t dim = 0; ofBias && dim < 4; ++dim) {
    define("BIAS_" + std::to_string(dim), ofBias->sizes.at(dim));
    biasElements *= ofBias->sizes[dim];
  }
  defineTensors(code, call);
  defineLengths(code, "QUERY_COUNT", call.find("q_lengths"), call.queryLengths,
                q[2]);
  defineLengths(code, "KEY_COUNT", call.find("kv_lengths"), call.keyLengths,
                keys);
  code << kKernels;

  int64_t rows = q[0] * q[1] * q[2];
  workspaceBytes =
      static_cast<int64_t>(sizeof(cl_float2)) * (call.backward ? rows : 1);
  auto add = [&](const char *name, int64_t items) {
    kernels.emplace_back(compiler.getKernel(code.str(), name), items);
  };
  add(call.backward ? "prof_attention_queries" : "prof_attention", rows);
  if (call.backward)
    add("prof_attention_keys", q[0] * k[1] * keys);
  if (ofBias)
    add("prof_attention_bias", biasElements);
}

void Attention::launch(Queue &queue, Memory &memory,
                       std::span<const cl::Buffer> buffers) {
  constexpr int64_t kGroupSize = 32;
  for (auto &[kernel, items] : kernels) {
    for (size_t i = 0; i < buffers.size(); ++i)
      kernel.setArg(i, buffers[i]);
    kernel.setArg(buffers.size(), memory.reserveWorkspace(workspaceBytes));
    queue.launch(kernel, (items + kGroupSize - 1) / kGroupSize * kGroupSize,
                 kGroupSize);
  }
}

} // namespace mlir::prof::opencl
