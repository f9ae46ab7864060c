// Built only with the cuDNN frontend's headers.

#include "Cudnn.h"
#include "Libraries.h"

#include <cudnn_frontend.h>

namespace mlir::prof::worker {

namespace fe = cudnn_frontend;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

namespace {
/// A tensor's id is its buffer's position; dropout's seed and offset follow.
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

  bool has(const std::string &role) const {
    return std::ranges::count(call.tensors, role,
                              &AttentionCall::Tensor::role) > 0;
  }
  fe::graph::Tensor_attributes &
  describe(const std::string &role, fe::graph::Tensor_attributes &tensor) const;
  Tensor addInput(const std::string &role) {
    fe::graph::Tensor_attributes tensor;
    return graph.tensor(describe(role, tensor));
  }

  AttentionCall call;
  Memory randomState;
};
} // namespace

fe::graph::Tensor_attributes &
AttentionGraph::describe(const std::string &role,
                         fe::graph::Tensor_attributes &tensor) const {
  auto found =
      std::ranges::find(call.tensors, role, &AttentionCall::Tensor::role);
  if (found == call.tensors.end())
    throw Error("the attention call lacks its " + role);
  if (role == "stats")
    tensor.set_data_type(fe::DataType_t::FLOAT);
  return tensor.set_name(role)
      .set_uid(found - call.tensors.begin())
      .set_dim(found->sizes)
      .set_stride(found->strides);
}

template <typename Attributes>
Attributes AttentionGraph::getOptions() {
  Attributes options;
  options.set_attn_scale(static_cast<float>(call.scale))
      .set_causal_mask(call.causal);
  if (call.window > 0)
    options.set_sliding_window_length(static_cast<int>(call.window));
  if (has("bias"))
    options.set_bias(addInput("bias"));
  if (call.dropout > 0) {
    auto addState = [&](const char *name, int64_t position) {
      return graph.tensor(fe::graph::Tensor_attributes()
                              .set_name(name)
                              .set_uid(std::ssize(call.tensors) + position)
                              .set_dim({1, 1, 1, 1})
                              .set_stride({1, 1, 1, 1})
                              .set_data_type(fe::DataType_t::INT64));
    };
    options.set_dropout(static_cast<float>(call.dropout), addState("seed", 0),
                        addState("offset", 1));
    randomState.reserve(sizeof(int64_t));
  }
  return options;
}

void AttentionGraph::addForward() {
  auto options = getOptions<fe::graph::SDPA_attributes>();
  options.set_generate_stats(has("stats"));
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
  if (call.dropout > 0)
    pointers[count] = pointers[count + 1] = randomState.get();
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
