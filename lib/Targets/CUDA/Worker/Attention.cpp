// Built only with the cuDNN frontend's headers.

#include "Cudnn.h"
#include "Libraries.h"

#include <cudnn_frontend.h>

namespace mlir::prof::worker {

namespace fe = cudnn_frontend;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

namespace {
/// A tensor's id is its buffer's position; those that no buffer holds follow.
class AttentionGraph {
public:
  explicit AttentionGraph(const AttentionCall &call) : call(call) {
    graph
        .set_io_data_type(call.type == "f16" ? fe::DataType_t::HALF
                                             : fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    call.backward ? addBackward() : addForward();
  }

  void run(char *const *buffers, char *workspace);

  fe::graph::Graph graph;

private:
  void addForward();
  void addBackward();
  template <typename Attributes>
  Attributes getOptions();

  bool has(const std::string &role) const { return call.find(role) != nullptr; }
  /// A tensor that no buffer holds, at `memory`.
  Tensor addOwn(const char *name, int64_t count, fe::DataType_t type,
                const Memory &memory);
  /// From its buffer, or else from `assumed`.
  Tensor addLengths(const char *role, const std::vector<int32_t> &assumed,
                    Memory &memory);
  fe::graph::Tensor_attributes &
  describe(const std::string &role, fe::graph::Tensor_attributes &tensor) const;
  Tensor addInput(const std::string &role) {
    fe::graph::Tensor_attributes tensor;
    return graph.tensor(describe(role, tensor));
  }

  AttentionCall call;
  Memory randomState, queryLengths, keyLengths;
  std::vector<char *> ownPointers;
};
} // namespace

fe::graph::Tensor_attributes &
AttentionGraph::describe(const std::string &role,
                         fe::graph::Tensor_attributes &tensor) const {
  const AttentionCall::Tensor *found = call.find(role);
  if (!found)
    throw Error("the attention call lacks its " + role);
  if (role == "stats")
    tensor.set_data_type(fe::DataType_t::FLOAT);
  if (role.ends_with("_lengths") || role.ends_with("_pages"))
    tensor.set_data_type(fe::DataType_t::INT32);
  return tensor.set_name(role)
      .set_uid(found - call.tensors.data())
      .set_dim(found->sizes)
      .set_stride(found->strides);
}

Tensor AttentionGraph::addOwn(const char *name, int64_t count,
                              fe::DataType_t type, const Memory &memory) {
  ownPointers.push_back(memory.get());
  return graph.tensor(
      fe::graph::Tensor_attributes()
          .set_name(name)
          .set_uid(std::ssize(call.tensors) + std::ssize(ownPointers) - 1)
          .set_dim({count, 1, 1, 1})
          .set_stride({1, 1, 1, 1})
          .set_data_type(type));
}

Tensor AttentionGraph::addLengths(const char *role,
                                  const std::vector<int32_t> &assumed,
                                  Memory &memory) {
  if (has(role))
    return addInput(role);
  auto bytes = static_cast<int64_t>(assumed.size() * sizeof(int32_t));
  copyToDevice(memory.reserve(bytes), assumed.data(), bytes);
  return addOwn(role, std::ssize(assumed), fe::DataType_t::INT32, memory);
}

template <typename Attributes>
Attributes AttentionGraph::getOptions() {
  Attributes options;
  options.set_attn_scale(static_cast<float>(call.scale));
  if (call.causal && call.bottomRight)
    options.set_causal_mask_bottom_right(true);
  else
    options.set_causal_mask(call.causal);
  if (has("kv_lengths") || !call.keyLengths.empty())
    options.set_padding_mask(true)
        .set_seq_len_q(addLengths("q_lengths", call.queryLengths, queryLengths))
        .set_seq_len_kv(addLengths("kv_lengths", call.keyLengths, keyLengths));
  if (call.window > 0)
    options.set_sliding_window_length(static_cast<int>(call.window));
  if (has("bias"))
    options.set_bias(addInput("bias"));
  if (call.dropout > 0) {
    randomState.reserve(sizeof(int64_t));
    Tensor seed = addOwn("seed", 1, fe::DataType_t::INT64, randomState);
    options.set_dropout(
        static_cast<float>(call.dropout), seed,
        addOwn("offset", 1, fe::DataType_t::INT64, randomState));
  }
  return options;
}

void AttentionGraph::addForward() {
  auto options = getOptions<fe::graph::SDPA_attributes>();
  options.set_generate_stats(has("stats"));
  if (const AttentionCall::Tensor *pages = call.find("k_pages"))
    options.set_paged_attention_k_table(addInput("k_pages"))
        .set_paged_attention_v_table(addInput("v_pages"))
        .set_paged_attention_max_seq_len_kv(
            static_cast<int>(pages->sizes[2] * call.find("k")->sizes[2]));
  auto [output, stats] =
      graph.sdpa(addInput("q"), addInput("k"), addInput("v"), options);
  describe("o", *output).set_output(true);
  if (has("stats"))
    describe("stats", *stats).set_output(true);
}

void AttentionGraph::addBackward() {
  auto options = getOptions<fe::graph::SDPA_backward_attributes>();
  if (has("dbias"))
    options.set_dbias(addInput("dbias"));
  auto [dq, dk, dv] = graph.sdpa_backward(
      addInput("q"), addInput("k"), addInput("v"), addInput("o"),
      addInput("do"), addInput("stats"), options);
  describe("dq", *dq).set_output(true);
  describe("dk", *dk).set_output(true);
  describe("dv", *dv).set_output(true);
}

void AttentionGraph::run(char *const *buffers, char *workspace) {
  std::unordered_map<int64_t, void *> pointers;
  int64_t count = std::ssize(call.tensors);
  for (int64_t id = 0; id < count; ++id)
    pointers[id] = buffers[id];
  for (char *own : ownPointers)
    pointers[count++] = own;
  if (fe::error_t status = graph.execute(getCudnn(), pointers, workspace);
      status.is_bad())
    throw Error("cuDNN failed: " + status.get_message());
}

std::vector<Candidate> listCandidates(const AttentionCall &call) {
  auto attention = std::make_shared<AttentionGraph>(call);
  // There is no generated kernel to fall back on, so the reason is the result.
  if (fe::error_t status = attention->graph.build(
          getCudnn(), {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK});
      status.is_bad())
    throw Error("cuDNN has no kernel for this attention: " +
                status.get_message().substr(0, 200));
  return {{attention->graph.get_workspace_size(),
           [attention](char *const *buffers, char *workspace) {
             attention->run(buffers, workspace);
           }}};
}

} // namespace mlir::prof::worker
