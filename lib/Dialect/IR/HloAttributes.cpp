#include "prof/Dialect/IR/HloAttributes.h"

#include "prof/Support/FieldText.h"

namespace mlir::prof::hlo {

std::optional<Shape> readList(Operation *op, StringRef name) {
  Attribute value = getOpAttribute(op, name);
  if (auto list = dyn_cast_if_present<DenseI64ArrayAttr>(value))
    return Shape(list.asArrayRef());
  if (auto flags = dyn_cast_if_present<DenseBoolArrayAttr>(value))
    return Shape(flags.asArrayRef());
  Shape values;
  if (auto dense = dyn_cast_if_present<DenseIntElementsAttr>(value);
      dense && dense.size() < 4096)
    for (const APInt &element : dense)
      values.push_back(element.sextOrTrunc(64).getSExtValue());
  else if (auto array = dyn_cast_if_present<ArrayAttr>(value);
           array && llvm::all_of(array, llvm::IsaPred<IntegerAttr>))
    for (const APInt &element : array.getAsValueRange<IntegerAttr>())
      values.push_back(element.sextOrTrunc(64).getSExtValue());
  else if (value)
    return std::nullopt;
  return values;
}

std::optional<Shape> readField(StringRef text, StringRef name) {
  auto values = parseIntegers(getField(text, name));
  return values ? std::optional(Shape(ArrayRef(*values))) : std::nullopt;
}

/// The positions of the two lettered dimensions, then of the spatial ones.
static std::optional<Shape> readLayout(StringRef text, unsigned group,
                                       StringRef letters,
                                       std::array<StringRef, 3> rawFields) {
  if (text.contains("spatial_dimensions") || text.contains("raw")) {
    Shape dims;
    for (auto [i, field] : llvm::enumerate(rawFields)) {
      std::optional<Shape> values = readField(text, field);
      if (!values)
        return std::nullopt;
      dims.append(values->empty() && i < 2 ? Shape{0} : *values);
    }
    return dims;
  }
  for (unsigned i = 0; i <= group; ++i)
    text = text.split('[').second;
  SmallVector<StringRef> names;
  text.split(']').first.split(names, ',');
  Shape dims(names.size(), -1);
  for (auto [position, name] : llvm::enumerate(names)) {
    size_t role = letters.find(name.trim());
    if (!name.trim().getAsInteger(10, role))
      role += 2;
    if (role < dims.size())
      dims[role] = static_cast<int64_t>(position);
  }
  return dims;
}

std::optional<ConvolutionDims> ConvolutionDims::read(Operation *op) {
  std::string text = getAttributeText(op, "dimension_numbers");
  auto input = readLayout(text, 0, "bf",
                          {"input_batch_dimension", "input_feature_dimension",
                           "input_spatial_dimensions"});
  auto filter = readLayout(text, 1, "oi",
                           {"kernel_output_feature_dimension",
                            "kernel_input_feature_dimension",
                            "kernel_spatial_dimensions"});
  auto result =
      readLayout(text, 2, "bf",
                 {"output_batch_dimension", "output_feature_dimension",
                  "output_spatial_dimensions"});
  if (!input || !filter || !result)
    return std::nullopt;
  return ConvolutionDims{*input, *filter, *result};
}

std::optional<Addressing> Addressing::read(Operation *op) {
  bool scatters = op->getName().stripDialect() == "scatter";
  std::string text = getAttributeText(op, scatters ? "scatter_dimension_numbers"
                                                   : "dimension_numbers");
  bool isValid = true;
  auto get = [&](StringRef ofGather, StringRef ofScatter) {
    std::optional<Shape> dims =
        readField(text, scatters ? ofScatter : ofGather);
    isValid &= dims.has_value();
    return dims.value_or(Shape());
  };
  Shape vectorDim = get("index_vector_dim", "index_vector_dim");
  Addressing own{
      get("offset_dims", "update_window_dims"),
      get("collapsed_slice_dims", "inserted_window_dims"),
      get("operand_batching_dims", "input_batching_dims"),
      get("start_index_map", "scatter_dims_to_operand_dims"),
      get("start_indices_batching_dims", "scatter_indices_batching_dims"),
      vectorDim.empty() ? 0 : vectorDim[0]};
  return isValid ? std::optional(own) : std::nullopt;
}

std::optional<CudnnAttention> CudnnAttention::read(Operation *op) {
  auto target =
      dyn_cast_if_present<StringAttr>(getOpAttribute(op, "call_target_name"));
  auto text =
      dyn_cast_if_present<StringAttr>(getOpAttribute(op, "backend_config"));
  if (!target || !target.getValue().starts_with("__cudnn$fmha") || !text)
    return std::nullopt;
  llvm::json::Value parsed =
      llvm::expectedToOptional(llvm::json::parse(text.getValue()))
          .value_or(nullptr);
  llvm::json::Object *fields = parsed.getAsObject();
  if (!fields || !fields->getObject("cudnn_fmha_backend_config"))
    return std::nullopt;
  CudnnAttention own{std::move(*fields),
                     target.getValue().ends_with("Backward"),
                     target.getValue().contains("Bias")};
  const llvm::json::Object *numbers = own.getConfig().getObject(
      own.isBackward ? "bmm2_grad_gemm2_dot_dimension_numbers"
                     : "bmm1_dot_dimension_numbers");
  const llvm::json::Array *batch =
      numbers ? numbers->getArray("lhs_batch_dimensions") : nullptr;
  own.hasPositionsFirst = batch && batch->size() == 2 &&
                          (batch->back() == "2" || batch->back() == 2);
  return own;
}

} // namespace mlir::prof::hlo
