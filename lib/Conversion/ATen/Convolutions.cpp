#include "Rules.h"
#include "prof/Dialect/IR/Work.h"
#include "prof/Support/Error.h"

namespace mlir::prof::aten {

namespace {
enum class Pass : uint8_t { Forward, Data, Weights };
} // namespace

static int64_t countPositions(const Tensor &tensor) {
  return tensor.getElements() / std::max<int64_t>(tensor.getSize(1), 1);
}

/// `input` and `output` are those of the forward pass.
static void addConvolution(Planner &p, Call call, const Tensor &input,
                           const Tensor &output, Pass pass) {
  const Tensor weight = call.get("weight");
  auto groups =
      static_cast<int64_t>(std::clamp(call.getNumber("groups", 1), 1.0, 1e9));
  bool isStrided = llvm::any_of(call.getIntegers("stride"),
                                [](int64_t step) { return step > 1; });
  // A transposed convolution is the gradient of a plain one.
  bool isTransposed = call.getNumber("transposed") != 0;
  const Tensor &large = isTransposed ? output : input,
               &small = isTransposed ? input : output;
  if (isTransposed && pass != Pass::Weights)
    pass = pass == Pass::Forward ? Pass::Data : Pass::Forward;
  if (weight.getElements() == 0 || small.getElements() == 0 ||
      large.getElements() == 0)
    return;
  int64_t outputs = std::max<int64_t>(weight.getSize(0) / groups, 1),
          inputs = weight.getSize(1),
          taps = countPositions(weight) / weight.getSize(0);
  ConvShape shape{groups, countPositions(small), outputs, inputs, taps};
  if (pass == Pass::Data)
    shape = {
        groups,
        countPositions(large),
        inputs,
        outputs,
        llvm::divideCeilSigned(multiplySaturating(taps, countPositions(small)),
                               countPositions(large)),
        isStrided};
  else if (pass == Pass::Weights)
    shape = {groups, inputs * taps, outputs, countPositions(small),
             1,      isStrided};

  bool isChannelsFirst = !input.isChannelsLast() && !weight.isChannelsLast();
  bool isDepthwise = groups > 1 && inputs == 1;
  std::string kernels = isDepthwise ? "depthwise" : "conv";
  kernels += isChannelsFirst ? "" : "-nhwc";
  kernels += pass == Pass::Forward ? ""
             : pass == Pass::Data  ? "-data"
                                   : "-weights";
  bool onTensorCores = input.elementBytes == 2 || call.allowsTf32;
  call.allowsTf32 &= !isDepthwise;
  KernelKey &key = p.add(std::move(call), KernelKind::Conv, kernels);
  key.operandType = input.type;
  key.flops =
      multiplySaturating(2 * countPositions(small), weight.getElements());
  key.shape.conv = shape;
  // Tensor cores take the channels last, so cuDNN transposes all three tensors.
  if (p.isOnGpu() && isChannelsFirst && onTensorCores && !isDepthwise &&
      (taps > 1 || isStrided))
    key.shape.conversions.storedBytes = key.bytes;
}

static void planForward(Planner &p) {
  Call call = p.call;
  const Tensor *bias = p.call.find("bias"), &output = p.call.getOutput();
  bool addsBiasApart = bias && p.isOnGpu() && output.getRank() > 1;
  if (addsBiasApart) {
    call.setUnread("bias");
    call.arguments.erase("bias");
  }
  addConvolution(p, std::move(call), p.call.get("input"), output,
                 Pass::Forward);
  if (!addsBiasApart)
    return;
  Tensor sum = output, column = *bias;
  sum.isRead = true;
  column.shape.append(output.getRank() - 2, 1);
  column.strides.append(output.getRank() - 2, 1);
  Call add{.name = "aten.add_", .overload = "Tensor"};
  add.arguments = {{"self", add.addOperand(sum)},
                   {"other", add.addOperand(column)}};
  addMap(p, std::move(add));
}

/// Each gradient is a call of the library's own.
static void planBackward(Planner &p) {
  Shape wanted = p.call.getIntegers("output_mask");
  if (wanted.size() != 3 || std::ssize(p.call.results) < llvm::count(wanted, 1))
    throw Error("it needs a result for each gradient in its output_mask");
  const Tensor &gradient = p.call.get("grad_output"),
               &input = p.call.get("input");
  for (Pass pass : {Pass::Data, Pass::Weights}) {
    bool isData = pass == Pass::Data;
    if (!wanted[isData ? 0 : 1])
      continue;
    Call call = p.call;
    call.results = {p.call.results[isData ? 0 : wanted[0] != 0]};
    call.arguments["output_mask"] = {isData, !isData,
                                     !isData && wanted[2] && !p.isOnGpu()};
    call.setUnread(isData ? "input" : "weight");
    addConvolution(p, std::move(call), input, gradient, pass);
  }
  if (!wanted[2] || (wanted[1] && !p.isOnGpu()))
    return;
  Shape dims = llvm::to_vector_of<int64_t>(llvm::seq(gradient.getRank()));
  llvm::erase(dims, 1);
  Call sum{.name = "aten.sum",
           .overload = "dim_IntList",
           .results = {p.call.results.back()}};
  sum.arguments = {{"self", sum.addOperand(gradient)}, {"dim", dims}};
  addReduction(p, std::move(sum));
}

bool planConvolution(Planner &p) {
  if (p.name == "convolution" || p.name == "_convolution")
    planForward(p);
  else if (p.name == "convolution_backward")
    planBackward(p);
  else
    return false;
  return true;
}

} // namespace mlir::prof::aten
