#include "Libraries.h"
#include "OneDnn.h"
#include "prof/Support/Error.h"

#include <array>

using dnnl::memory;

namespace mlir::prof::worker {

using Direction = ConvCall::Direction;
/// Source, weights and destination.
using Layouts = std::array<memory::desc, 3>;

static memory::desc withFormat(const memory::desc &layout,
                               memory::format_tag format,
                               const memory::desc &typed) {
#if DNNL_VERSION_MAJOR >= 3
  return {layout.get_dims(), typed.get_data_type(), format};
#else
  return {layout.dims(), typed.data_type(), format};
#endif
}

static dnnl::primitive_desc describePrimitive(const ConvCall &call,
                                              const Layouts &layouts) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const auto &[source, weights, destination] = layouts;
  memory::dims gaps = call.dilations;
  for (memory::dim &gap : gaps)
    --gap;
  // A gradient takes a forward convolution as a hint, in the inputs' type.
  Layouts hinted = layouts;
  if (call.direction != Direction::Forward)
    for (memory::desc &layout : hinted)
      layout = withFormat(layout, memory::format_tag::any, destination);
  auto forward = describe<dnnl::convolution_forward>()(
      dnnl::prop_kind::forward_training, kDirect, hinted[0], hinted[1],
      hinted[2], call.strides, gaps, call.padLow, call.padHigh);

  if (call.direction == Direction::Forward || !forward)
    return forward;
  if (call.direction == Direction::BackwardData)
    return describe<dnnl::convolution_backward_data>(forward)(
        kDirect, source, weights, destination, call.strides, gaps, call.padLow,
        call.padHigh);
  return describe<dnnl::convolution_backward_weights>(forward)(
      kDirect, source, weights, destination, call.strides, gaps, call.padLow,
      call.padHigh);
}

static bool isHandTuned(const dnnl::primitive_desc &primitive) {
  if (!primitive)
    return false;
  std::string name = primitive.impl_info_str();
  return name.find("jit") != name.npos && name.find("gemm:") == name.npos;
}

/// Keeps channels-last activations where they are if oneDNN has a tuned kernel
/// for that, and otherwise lets it choose every layout.
static dnnl::primitive_desc choosePrimitive(const ConvCall &call,
                                            const Layouts &given) {
  using Tag = memory::format_tag;
  Layouts free;
  for (size_t i = 0; i < given.size(); ++i)
    free[i] = withFormat(given[i], Tag::any, given[i]);

  Tag channelsLast =
      std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}.at(call.strides.size() - 1);
  Layouts kept = free;
  for (size_t i : {0, 2})
    kept[i] = withFormat(given[i], channelsLast, given[i]);
  if (kept[0] == given[0] && kept[2] == given[2])
    if (dnnl::primitive_desc primitive = describePrimitive(call, kept);
        isHandTuned(primitive))
      return primitive;

  dnnl::primitive_desc primitive = describePrimitive(call, free);
  if (!primitive)
    throw Error("oneDNN has no kernel for a convolution");
  return primitive;
}

static memory::desc describeTensor(ConvCall::Tensor tensor, bool isWeights,
                                   memory::data_type type) {
  if (isWeights && tensor.sizes.at(0) == 1) {
    tensor.sizes.erase(tensor.sizes.begin());
    tensor.strides.erase(tensor.strides.begin());
  }
  return {tensor.sizes, type, tensor.strides};
}

LibraryCall prepareConv(const ConvCall &call) {
  if (call.type != "f32" && call.type != "bf16")
    throw Error("no convolution for type " + call.type);
  size_t written = 2;
  std::array arguments{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
  if (call.direction == Direction::BackwardData) {
    written = 0;
    arguments = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST};
  } else if (call.direction == Direction::BackwardWeights) {
    written = 1;
    arguments = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST};
  }

  Layouts given;
  std::array tensors{&call.source, &call.weights, &call.destination};
  for (size_t i = 0; i < given.size(); ++i)
    given[i] = describeTensor(*tensors[i], i == 1,
                              call.type == "bf16" && i != written
                                  ? memory::data_type::bf16
                                  : memory::data_type::f32);
  dnnl::primitive_desc description = choosePrimitive(call, given);

  // Weights change every training step, so reordering them is timed too.
  LibraryCall prepared;
  Layouts wanted;
  std::array<dnnl::reorder, 3> reorders;
  for (size_t i = 0; i < given.size(); ++i) {
    wanted[i] = description.query_md(dnnl::query::exec_arg_md, arguments[i]);
    bool differs = wanted[i] != given[i];
    prepared.workspaceBytes.push_back(
        differs ? static_cast<int64_t>(wanted[i].get_size()) : 0);
    if (differs)
      reorders[i] = dnnl::reorder(dnnl::reorder::primitive_desc(
          getEngine(), i == written ? wanted[i] : given[i], getEngine(),
          i == written ? given[i] : wanted[i]));
  }

  prepared.run = [=, primitive =
                         dnnl::primitive(description)](char *const *buffers) {
    std::array<memory, 3> outer, inner;
    std::unordered_map<int, memory> bound;
    for (size_t i = 0; i < given.size(); ++i) {
      outer[i] = wrap(given[i], buffers[i]);
      inner[i] = reorders[i] ? wrap(wanted[i], buffers[3 + i]) : outer[i];
      bound[arguments[i]] = inner[i];
      if (reorders[i] && i != written)
        reorders[i].execute(getStream(), outer[i], inner[i]);
    }
    primitive.execute(getStream(), bound);
    if (reorders[written])
      reorders[written].execute(getStream(), inner[written], outer[written]);
  };
  return prepared;
}

} // namespace mlir::prof::worker
