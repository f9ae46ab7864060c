#include "Cudnn.h"
#include "Libraries.h"
#include "prof/Targets/CUDA/CudaBackend.h"

#include <algorithm>
#include <array>
#include <optional>

namespace mlir::prof::worker {

/// The source, weights and destination are known by their buffers' positions.
static constexpr std::array<int64_t, 3> kTensorIds{0, 1, 2};

static cudnnDataType_t getCudnnType(const std::string &name) {
  static const std::map<std::string, cudnnDataType_t> types{
      {"f64", CUDNN_DATA_DOUBLE},
      {"f32", CUDNN_DATA_FLOAT},
      {"tf32", CUDNN_DATA_FLOAT},
      {"f16", CUDNN_DATA_HALF},
      {"bf16", CUDNN_DATA_BFLOAT16}};
  if (!types.contains(name))
    throw Error("no convolution for type " + name);
  return types.at(name);
}

/// cuDNN's fast engines need two spatial dimensions, and its weights have the
/// groups within the output channels.
static ConvCall normalize(ConvCall call) {
  size_t spatial = call.strides.size();
  for (const std::vector<int64_t> *list :
       {&call.dilations, &call.padLow, &call.padHigh})
    if (list->size() != spatial)
      throw Error("the convolution is malformed");
  for (const ConvCall::Tensor *tensor :
       {&call.source, &call.weights, &call.destination})
    if (tensor->sizes.size() != spatial + (tensor == &call.weights ? 3 : 2) ||
        tensor->strides.size() != tensor->sizes.size() || spatial == 0)
      throw Error("the convolution is malformed");

  call.weights.sizes[1] *= call.weights.sizes[0];
  call.weights.sizes.erase(call.weights.sizes.begin());
  call.weights.strides.erase(call.weights.strides.begin());
  if (spatial > 1)
    return call;
  for (ConvCall::Tensor *tensor :
       {&call.source, &call.weights, &call.destination}) {
    tensor->strides.insert(tensor->strides.begin() + 2,
                           tensor->sizes[2] * tensor->strides[2]);
    tensor->sizes.insert(tensor->sizes.begin() + 2, 1);
  }
  for (std::vector<int64_t> *list : {&call.strides, &call.dilations})
    list->insert(list->begin(), 1);
  for (std::vector<int64_t> *list : {&call.padLow, &call.padHigh})
    list->insert(list->begin(), 0);
  return call;
}

static Descriptor describeTensor(const ConvCall::Tensor &tensor, int64_t id,
                                 cudnnDataType_t type) {
  constexpr int64_t kAlignment = 128;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .setOne(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, tensor.strides)
      .setOne(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .setOne(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, kAlignment)
      .finalize();
}

/// Not yet finalised.
static Descriptor describeOperation(const ConvCall &call) {
  struct Names {
    cudnnBackendDescriptorType_t operation;
    Descriptor::Attribute source, weights, destination, convolution, alpha,
        beta;
  };
  static constexpr std::array<Names, 3> kDirections{
      {{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
       {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
       {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}}};
  const Names &names = kDirections[static_cast<size_t>(call.direction)];
  cudnnDataType_t type = getCudnnType(call.type);
  bool isDouble = type == CUDNN_DATA_DOUBLE;
  Descriptor convolution =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .setOne(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
                  isDouble ? type : CUDNN_DATA_FLOAT)
          .setOne(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                  CUDNN_CROSS_CORRELATION)
          .setOne(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64,
                  int64_t{std::ssize(call.strides)})
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, call.strides)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, call.dilations)
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, call.padLow)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, call.padHigh)
          .finalize();
  Descriptor operation(names.operation);
  operation.set(names.source, describeTensor(call.source, kTensorIds[0], type))
      .set(names.weights, describeTensor(call.weights, kTensorIds[1], type))
      .set(names.destination,
           describeTensor(call.destination, kTensorIds[2], type))
      .set(names.convolution, convolution);
  if (isDouble)
    return operation.setOne(names.alpha, CUDNN_TYPE_DOUBLE, 1.0)
        .setOne(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
  return operation.setOne(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .setOne(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
}

/// On f32, tensor cores mean TF32, though no note says that inputs are rounded.
static bool keepsPrecision(const Descriptor &engine, const std::string &type) {
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT>
      notes{};
  int64_t count =
      engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                 notes.size(), notes.data());
  return std::none_of(notes.begin(), notes.begin() + count, [&](auto note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && type == "f32");
  });
}

namespace {
struct Plan {
  Descriptor descriptor;
  int64_t engine, workspaceBytes;
};
} // namespace

/// For the current GPU, or else for the one that `device` describes.
static std::vector<Plan> makePlans(const ConvCall &call,
                                   const std::optional<Descriptor> &device,
                                   const Heartbeat &heartbeat) {
  constexpr size_t kMaxConfigs = 128, kMaxPlans = 10;
  constexpr int64_t kMaxWorkspaceBytes = int64_t{4} << 30;
  // One engine's failure matters only if no other works.
  std::string fault;
  auto accepts = [&](const Descriptor &descriptor) {
    try {
      descriptor.finalize();
      return true;
    } catch (const Refusal &) {
      return false;
    } catch (const Error &error) {
      fault = error.what();
      return false;
    }
  };
  Descriptor operation = describeOperation(normalize(call)),
             graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (!device)
    graph.setOne(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE,
                 getCudnn());
  bool isValid = accepts(operation) &&
                 accepts(graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation));

  std::vector<Plan> plans;
  for (cudnnBackendHeurMode_t mode :
       {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (!isValid || !plans.empty())
      break;
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .setOne(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (device)
      heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *device);
    if (!accepts(heuristics))
      continue;
    for (const Descriptor &config : heuristics.getDescriptors(
             CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
             kMaxConfigs)) {
      heartbeat();
      Descriptor engine =
          config
              .getDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE,
                              CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
              .at(0);
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
      if (device)
        plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *device);
      else
        plan.setOne(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE,
                    getCudnn());
      if (!keepsPrecision(engine, call.type) || !accepts(plan))
        continue;
      int64_t workspaceBytes =
          plan.getInteger(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
      if (workspaceBytes <= kMaxWorkspaceBytes)
        plans.push_back({plan,
                         engine.getInteger(CUDNN_ATTR_ENGINE_GLOBAL_INDEX),
                         workspaceBytes});
      if (plans.size() == kMaxPlans)
        break;
    }
  }
  if (plans.empty() && !fault.empty())
    throw Error(fault);
  return plans;
}

std::vector<Candidate> listCandidates(const ConvCall &call,
                                      const Heartbeat &heartbeat) {
  std::vector<Candidate> candidates;
  for (const Plan &plan : makePlans(call, std::nullopt, heartbeat))
    candidates.push_back(
        {plan.workspaceBytes, [plan](char *const *buffers, char *workspace) {
           Descriptor arguments =
               Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                   .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                        kTensorIds.size(), kTensorIds.data())
                   .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                        CUDNN_TYPE_VOID_PTR, kTensorIds.size(),
                        static_cast<const void *>(buffers))
                   .setOne(CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                           CUDNN_TYPE_VOID_PTR, workspace)
                   .finalize();
           checkCudnn(cudnnBackendExecute(getCudnn(), plan.descriptor.getRaw(),
                                          arguments.getRaw()));
         }});
  return candidates;
}

std::vector<int64_t> planConvolution(const ConvCall &call,
                                     const std::string &description) {
  Descriptor device =
      Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
          .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
               description.size() + 1, description.c_str())
          .finalize();
  std::vector<int64_t> engines;
  for (const Plan &plan : makePlans(call, device, [] {}))
    engines.push_back(plan.engine);
  return engines;
}

} // namespace mlir::prof::worker
