// The instructions that StableHLO or CHLO has an op for.

#include "Importer.h"

#include "prof/Frontend/XlaNames.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace mlir::prof::xla {

using Attributes = SmallVector<NamedAttribute>;

/// A list such as `0_1x2_3`, by column. Missing numbers are zeros.
template <size_t Count>
static std::array<Integers, Count> readColumns(StringRef text) {
  std::array<Integers, Count> columns;
  for (Scanner scanner(text); !scanner.isAtEnd(); scanner.accept("x"))
    for (auto [position, column] : llvm::enumerate(columns))
      column.push_back(
          position == 0 || scanner.accept("_") ? scanner.readInteger() : 0);
  return columns;
}

Window::Window(const HloInstruction &instruction, size_t rank) {
  Fields fields(instruction.attributes.get("window"));
  auto read = [&](Integers values, int64_t otherwise) {
    if (values.empty())
      values.assign(rank, otherwise);
    if (values.size() != rank || llvm::any_of(values, [](int64_t value) {
          return value < INT32_MIN || value > INT32_MAX;
        }))
      instruction.fail("needs a window of " + Twine(rank) +
                       " dimensions, with sizes of 32 bits");
    return values;
  };
  for (auto [list, name] : {std::pair(&sizes, "size"),
                            {&strides, "stride"},
                            {&lhsDilations, "lhs_dilate"},
                            {&rhsDilations, "rhs_dilate"}})
    *list = read(readColumns<1>(fields.get(name))[0], 1);
  reversals = read(readColumns<1>(fields.get("rhs_reversal"))[0], 0);
  auto [before, after] = readColumns<2>(fields.get("pad"));
  low = read(before, 0);
  high = read(after, 0);
}

NamedAttribute Window::getPadding(Builder &b) const {
  Integers pairs;
  for (auto [before, after] : llvm::zip(low, high))
    pairs.append({before, after});
  return {
      "padding",
      DenseIntElementsAttr::get(
          RankedTensorType::get({std::ssize(low), 2}, b.getI64Type()), pairs)};
}

DimLabels::DimLabels(const HloInstruction &instruction) {
  auto [operands, last] = instruction.attributes.get("dim_labels").split("->");
  auto [first, second] = operands.split('_');
  auto take = [&](StringRef labels, StringRef letters) {
    std::string all = letters.str() + "0123456789";
    all.resize(std::clamp<size_t>(first.size(), 2, all.size()));
    if (!std::ranges::is_permutation(labels, all))
      instruction.fail("needs dim_labels such as b01f_01io->b01f");
    return labels.str();
  };
  input = take(first, "bf");
  filter = take(second, "io");
  result = take(last, "bf");
}

Attributes describeConvolution(Importer &importer, const DimLabels &labels,
                               const Window &window, int64_t featureGroups,
                               int64_t batchGroups) {
  auto format = [](StringRef letters) {
    std::string text;
    llvm::raw_string_ostream os(text);
    llvm::interleaveComma(letters, os << "[");
    return text + "]";
  };
  return {importer.makeOpaque("dimension_numbers",
                              "conv<" + format(labels.input) + "x" +
                                  format(labels.filter) + "->" +
                                  format(labels.result) + ">"),
          importer.makeList("window_strides", window.strides),
          window.getPadding(importer.b),
          importer.makeList("lhs_dilation", window.lhsDilations),
          importer.makeList("rhs_dilation", window.rhsDilations),
          {"window_reversal",
           importer.b.getDenseBoolArrayAttr(SmallVector<bool>(
               window.reversals.begin(), window.reversals.end()))},
          importer.makeInteger("feature_group_count", featureGroups),
          importer.makeInteger("batch_group_count", batchGroups)};
}

Attributes describePrecision(Importer &importer, StringRef precisions,
                             StringRef algorithm) {
  // Such as dot_bf16_bf16_f32_x3, or dot_any_f8_any_f8_f32_fast_accum.
  if (algorithm.consume_front("dot_")) {
    StringRef type = algorithm.split('_').first;
    if (!llvm::is_contained({"f16", "bf16", "tf32", "f32", "f64"}, type))
      type = "f8E4M3FN";
    int passes = 1;
    algorithm.split("_x").second.getAsInteger(10, passes);
    return {importer.makeOpaque(
        "algorithm",
        "dot_algorithm<lhs_precision_type = " + type +
            ", rhs_precision_type = " + type +
            ", accumulation_type = " + (type == "f64" ? "f64" : "f32") +
            ", lhs_component_count = 1, rhs_component_count = 1, "
            "num_primitive_operations = " +
            Twine(passes) + ", allow_imprecise_accumulation = " +
            (algorithm.ends_with("fast_accum") ? "true" : "false") + ">")};
  }
  if (!precisions.contains("high"))
    return {};
  Attribute level = importer
                        .makeOpaque("level", precisions.contains("highest")
                                                 ? "precision HIGHEST"
                                                 : "precision HIGH")
                        .getValue();
  return {{"precision_config", importer.b.getArrayAttr({level, level})}};
}

static Attributes describeMatmul(Importer &importer, const Call &call) {
  const Fields &fields = call.instruction.attributes;
  Attributes attributes = describePrecision(
      importer, call.get("operand_precision"), call.get("algorithm"));
  if (call.opcode == "convolution") {
    DimLabels labels(call.instruction);
    attributes.append(describeConvolution(
        importer, labels, Window(call.instruction, labels.input.size() - 2),
        fields.getInteger("feature_group_count", 1),
        fields.getInteger("batch_group_count", 1)));
    return attributes;
  }
  std::string numbers = formatLists(
      {{"lhs_batching_dimensions", fields.getIntegers("lhs_batch_dims")},
       {"rhs_batching_dimensions", fields.getIntegers("rhs_batch_dims")},
       {"lhs_contracting_dimensions",
        fields.getIntegers("lhs_contracting_dims")},
       {"rhs_contracting_dimensions",
        fields.getIntegers("rhs_contracting_dims")},
       {"lhs_ragged_dimensions", fields.getIntegers("lhs_ragged_dims")},
       {"rhs_group_dimensions", fields.getIntegers("rhs_group_dims")}});
  attributes.push_back(
      call.opcode == "dot"
          ? importer.makeOpaque("dot_dimension_numbers", "dot<" + numbers + ">")
          : importer.makeOpaque("ragged_dot_dimension_numbers",
                                "ragged_dot<" + numbers + ">", "chlo"));
  return attributes;
}

static Attributes describeIndexing(Importer &importer, const Call &call) {
  const Fields &fields = call.instruction.attributes;
  bool gathers = call.opcode == "gather";
  auto same = [&](StringRef ofGather, StringRef ofScatter) {
    StringRef name = gathers ? ofGather : ofScatter;
    return std::pair(name, fields.getIntegers(name));
  };
  std::string lists = formatLists(
      {same("offset_dims", "update_window_dims"),
       same("collapsed_slice_dims", "inserted_window_dims"),
       same("operand_batching_dims", "input_batching_dims"),
       same("start_indices_batching_dims", "scatter_indices_batching_dims"),
       same("start_index_map", "scatter_dims_to_operand_dims")});
  Attributes attributes{importer.makeOpaque(
      gathers ? "dimension_numbers" : "scatter_dimension_numbers",
      call.opcode + "<" + lists + (lists.empty() ? "" : ", ") +
          "index_vector_dim = " +
          Twine(fields.getInteger("index_vector_dim", 0)) + ">")};
  if (gathers)
    attributes.push_back(
        importer.makeList("slice_sizes", fields.getIntegers("slice_sizes")));
  for (StringRef name : {"indices_are_sorted", "unique_indices"})
    if (call.get(name) == "true")
      attributes.emplace_back(name, importer.b.getBoolAttr(true));
  return attributes;
}

static Attributes describeSlice(Importer &importer, const Call &call) {
  Integers starts, limits, strides;
  Scanner scanner(call.get("slice"));
  if (!scanner.accept("{"))
    call.instruction.fail("needs slice=");
  for (; !scanner.accept("}"); scanner.accept(",")) {
    scanner.expect("[");
    starts.push_back(scanner.readInteger());
    scanner.expect(":");
    limits.push_back(scanner.readInteger());
    strides.push_back(scanner.accept(":") ? scanner.readInteger() : 1);
    scanner.expect("]");
  }
  return {importer.makeList("start_indices", starts),
          importer.makeList("limit_indices", limits),
          importer.makeList("strides", strides)};
}

static Attributes describeWindow(Importer &importer, const Call &call) {
  Window window(call.instruction, call.getOperandShape(0).sizes.size());
  Attributes attributes{importer.makeList("window_dimensions", window.sizes),
                        importer.makeList("window_strides", window.strides),
                        window.getPadding(importer.b)};
  if (call.opcode == "reduce-window")
    attributes.append(
        {importer.makeList("base_dilations", window.lhsDilations),
         importer.makeList("window_dilations", window.rhsDilations)});
  return attributes;
}

namespace {
/// An attribute that StableHLO has too.
struct Spelling {
  /// `Only` is the one element of a list.
  enum Kind : uint8_t { List, Only, Integer, Integer32, Float, Flag, Enum };

  StringLiteral opcode, from, to;
  Kind kind;
};
} // namespace

static constexpr Spelling kSpellings[] = {
    {"batch-norm", "epsilon", "epsilon", Spelling::Float},
    {"batch-norm", "feature_index", "feature_index", Spelling::Integer},
    {"broadcast", "dimensions", "broadcast_dimensions", Spelling::List},
    {"cholesky", "lower", "lower", Spelling::Flag},
    {"compare", "direction", "comparison_direction", Spelling::Enum},
    {"compare", "type", "compare_type", Spelling::Enum},
    {"concatenate", "dimensions", "dimension", Spelling::Only},
    {"dynamic-slice", "dynamic_slice_sizes", "slice_sizes", Spelling::List},
    {"fft", "fft_length", "fft_length", Spelling::List},
    {"fft", "fft_type", "fft_type", Spelling::Enum},
    {"get-dimension-size", "dimensions", "dimension", Spelling::Only},
    {"iota", "iota_dimension", "iota_dimension", Spelling::Integer},
    {"map", "dimensions", "dimensions", Spelling::List},
    {"reduce", "dimensions", "dimensions", Spelling::List},
    {"reduce-precision", "exponent_bits", "exponent_bits", Spelling::Integer32},
    {"reduce-precision", "mantissa_bits", "mantissa_bits", Spelling::Integer32},
    {"reverse", "dimensions", "dimensions", Spelling::List},
    {"rng", "distribution", "rng_distribution", Spelling::Enum},
    {"rng-bit-generator", "algorithm", "rng_algorithm", Spelling::Enum},
    {"scan", "dimensions", "dimension", Spelling::Only},
    {"scan", "is_associative", "is_associative", Spelling::Flag},
    {"scan", "is_reverse", "is_reverse", Spelling::Flag},
    {"set-dimension-size", "dimensions", "dimension", Spelling::Only},
    {"sort", "dimensions", "dimension", Spelling::Only},
    {"sort", "is_stable", "is_stable", Spelling::Flag},
    {"topk", "k", "k", Spelling::Integer},
    {"transpose", "dimensions", "permutation", Spelling::List},
};

static NamedAttribute respell(Importer &importer, const Spelling &spelling,
                              StringRef value) {
  Scanner scanner(value);
  switch (spelling.kind) {
  case Spelling::List:
    return importer.makeList(spelling.to, scanner.readIntegers());
  case Spelling::Only:
    scanner.expect("{");
    [[fallthrough]];
  case Spelling::Integer:
  case Spelling::Integer32:
    return importer.makeInteger(spelling.to, scanner.readInteger(),
                                spelling.kind == Spelling::Integer32 ? 32 : 64);
  case Spelling::Float:
    if (double number = 0; !value.getAsDouble(number))
      return {spelling.to,
              importer.b.getF32FloatAttr(static_cast<float>(number))};
    scanner.fail("a number");
  case Spelling::Flag:
    return {spelling.to, importer.b.getBoolAttr(value == "true")};
  case Spelling::Enum:
    break;
  }
  StringRef word = scanner.readWord();
  word.consume_front("rng_");
  return importer.makeOpaque(spelling.to, (spelling.to == "compare_type"
                                               ? "comparison_type"
                                               : StringRef(spelling.to)) +
                                              " " + word.upper());
}

static Attributes describe(Importer &importer, const Call &call) {
  StringRef opcode = call.opcode;
  if (opcode == "dot" || opcode == "ragged-dot" || opcode == "convolution")
    return describeMatmul(importer, call);
  if (opcode == "gather" || opcode == "scatter")
    return describeIndexing(importer, call);
  if (opcode == "reduce-window" || opcode == "select-and-scatter")
    return describeWindow(importer, call);
  if (opcode == "slice")
    return describeSlice(importer, call);
  if (opcode == "pad") {
    auto [low, high, interior] = readColumns<3>(call.get("padding"));
    return {importer.makeList("edge_padding_low", low),
            importer.makeList("edge_padding_high", high),
            importer.makeList("interior_padding", interior)};
  }
  Attributes attributes;
  for (const Spelling &spelling : kSpellings)
    if (spelling.opcode ==
        (opcode.starts_with("batch-norm") ? "batch-norm" : opcode))
      if (StringRef value = call.get(spelling.from); !value.empty())
        attributes.push_back(respell(importer, spelling, value));
  return attributes;
}

static std::string getOpName(StringRef opcode) {
  std::string name = llvm::StringSwitch<StringRef>(opcode)
                         .Case("broadcast", "broadcast_in_dim")
                         .Case("copy", "mhlo.copy")
                         .Case("dot", "dot_general")
                         .Case("opt-barrier", "optimization_barrier")
                         .Case("stochastic-convert", "convert")
                         .Case("topk", "chlo.top_k")
                         .Default(opcode)
                         .str();
  llvm::replace(name, '-', '_');
  if (llvm::is_contained({"acos", "acosh", "asin", "asinh", "atanh", "cosh",
                          "sinh", "erf", "mulhi", "ragged-dot", "scan"},
                         opcode))
    return "chlo." + name;
  return name;
}

/// The same bytes under another shape, layout or type.
static Value importBitcast(Importer &importer, const Call &call) {
  const HloShape &from = call.getOperandShape(0);
  HloShape to = call.shape;
  to.memorySpace = 0;
  Type type = importer.getType(to, /*isScheduled=*/true);
  Value value = importer.toMemoryOrder(call.operands[0], from);
  auto wanted = dyn_cast<ShapedType>(type),
       own = dyn_cast<ShapedType>(value.getType());
  auto getWidth = [](ShapedType tensor) {
    return tensor && tensor.getElementType().isIntOrFloat()
               ? tensor.getElementTypeBitWidth()
               : 0;
  };
  auto apply = [&](StringRef op, Type result) {
    if (value.getType() != result)
      value = importer.create(op, result, value)->getResult(0);
  };
  if (getWidth(own) > 0 && getWidth(own) == getWidth(wanted))
    apply("bitcast_convert", own.clone(wanted.getElementType()));
  apply(getElementTypeOrSelf(value) == getElementTypeOrSelf(type)
            ? "reshape"
            : StringRef(kBitcastOp),
        type);
  return importer.fromMemoryOrder(value, to);
}

Values Importer::importInstruction(const Call &call) {
  StringRef opcode = call.opcode;
  if (opcode.contains('.'))
    call.instruction.fail("is no instruction of HLO");
  if (opcode == "constant" && !call.shape.isTuple())
    return {importConstant(call)};
  if (opcode == "constant" || opcode == "rng-get-and-update-state")
    return Values(call.shape.leafCount);
  if (opcode == "custom-call")
    return importCustomCall(call);
  if (opcode == "fusion")
    return importBody(call.instruction.getCallee("calls"), call.operands,
                      /*isScheduled=*/false);
  if (opcode == "bitcast")
    return {importBitcast(*this, call)};
  // XLA removes copies, and then adds those that it needs.
  if (opcode == "copy" && !isInKernel)
    return call.operands;
  Call own = call;
  if (opcode == "stochastic-convert")
    own.operands.truncate(std::min<size_t>(own.operands.size(), 1));
  if (opcode == "rng") {
    ElementsAttr shape = b.getI64TensorAttr(call.shape.sizes);
    own.operands.push_back(
        create("constant", shape.getType(), {}, NamedAttribute("value", shape))
            ->getResult(0));
  }
  Operation *op = create(getOpName(opcode), own, describe(*this, call),
                         call.instruction.callees.size());
  for (auto [region, callee] :
       llvm::zip(op->getRegions(), call.instruction.callees))
    importRegion(region,
                 opcode == "select-and-scatter"
                     ? call.instruction.getCallee(
                           region.getRegionNumber() == 0 ? "select" : "scatter")
                     : *callee.second,
                 /*isScheduled=*/false);
  return op->getResults();
}

} // namespace mlir::prof::xla
