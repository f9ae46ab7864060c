// The format of each op that has custom syntax. The ops that are missing here
// have only the generic form.

#include "Syntax.h"

#include "llvm/ADT/StringMap.h"

namespace mlir::prof::syntax {
namespace {

class FormatTable {
public:
  FormatTable() {
    addStablehlo();
    addChlo();
    addSdy();
  }

  const Format *lookup(StringRef opName) const {
    auto found = formats.find(opName);
    return found == formats.end() ? nullptr : &found->second;
  }

private:
  /// `names` is separated by spaces.
  void add(StringRef names, Types types, const std::vector<Piece> &pieces) {
    for (StringRef name : llvm::split(names, ' '))
      formats[(dialect + "." + name).str()] = {pieces, types};
  }
  void addStablehlo();
  void addChlo();
  void addSdy();

  StringRef dialect;
  llvm::StringMap<Format> formats;
};

} // namespace

void FormatTable::addStablehlo() {
  using enum Types;
  dialect = "stablehlo";
  add("abs add after_all and atan2 cbrt ceil clamp convert cosine "
      "count_leading_zeros create_token divide exponential "
      "exponential_minus_one floor imag log log_plus_one logistic maximum "
      "minimum multiply negate not or partition_id popcnt power real remainder "
      "replica_id round_nearest_afz round_nearest_even rsqrt shift_left "
      "shift_right_arithmetic shift_right_logical sign sine sqrt subtract tan "
      "tanh uniform_dequantize uniform_quantize xor",
      Same, {operands()});
  add("bitcast_convert dynamic_pad dynamic_reshape dynamic_update_slice "
      "is_finite real_dynamic_slice reshape",
      Function, {operands()});
  add("complex", Complex, {operands()});
  add("optimization_barrier", Pairwise, {operands()});
  add("return", Operands, {operands()});
  add("select", Select, {operands()});
  add("tuple", Tuple, {operands()});

  add("broadcast", Function,
      {operands(), integers("sizes", "broadcast_sizes")});
  add("broadcast_in_dim dynamic_broadcast_in_dim", Function,
      {operands(), integers("dims", "broadcast_dimensions")});
  add("cholesky", Same, {operands(), boolean("lower", "lower").ifPresent()});
  add("compare", Function,
      {enumeration("", "comparison_direction", "comparison_direction"),
       operands(),
       enumeration("", "compare_type", "comparison_type").ifPresent()});
  add("composite", Function, {string("name"), operands().after(" ")});
  add("concatenate get_dimension_size set_dimension_size", Function,
      {operands(), integer("dim", "dimension")});
  add("convolution", Function,
      {operandsInParentheses(), convolutionDimensions(), convolutionWindow()});
  add("custom_call", Function,
      {symbol("call_target_name"), operandsInParentheses()});
  add("dot", Function, {operands(), precisions()});
  add("dot_general", Function,
      {operands(), dotDimensions("batching_dims", "batching"),
       dotDimensions("contracting_dims", "contracting"), precisions(),
       group("algorithm", "algorithm", "dot_algorithm").ifPresent()});
  add("dynamic_iota", Function, {operands(), integer("dim", "iota_dimension")});
  add("dynamic_slice", Function,
      {operands(), integers("sizes", "slice_sizes")});
  Piece config = string("einsum_config");
  config.key = "config";
  add("einsum unary_einsum", Function, {operands(), config});
  add("fft", Function,
      {operands(), enumeration("type", "fft_type", "fft_type"),
       integers("length", "fft_length")});
  add("get_tuple_element", Function,
      {operands(), punctuation("["), integer("", "index", 32).after(""),
       punctuation("]")});
  add("iota", Same, {integer("dim", "iota_dimension")});
  add("pad", Function,
      {operands(), integers("low", "edge_padding_low"),
       integers("high", "edge_padding_high"),
       integers("interior", "interior_padding")});
  add("reduce_precision", Same, {operands(), floatFormat()});
  add("reverse", Same, {operands(), integers("dims", "dimensions")});
  add("rng", Function,
      {operands(),
       enumeration("distribution", "rng_distribution", "rng_distribution")});
  add("rng_bit_generator", Function,
      {operands(), enumeration("algorithm", "rng_algorithm", "rng_algorithm")});
  add("slice", Function, {operands(), sliceRanges()});
  add("transpose", Function, {operands(), integers("dims", "permutation")});
}

void FormatTable::addChlo() {
  using enum Types;
  dialect = "chlo";
  add("_asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e conj cosh "
      "digamma erf erf_inv erfc is_inf is_neg_inf is_pos_inf lgamma mulhi "
      "next_after polygamma sinh square tan zeta",
      Arrow, {operands()});
  add("broadcast_add broadcast_and broadcast_atan2 broadcast_compare "
      "broadcast_complex broadcast_divide broadcast_maximum broadcast_minimum "
      "broadcast_multiply broadcast_next_after broadcast_or "
      "broadcast_polygamma broadcast_power broadcast_remainder "
      "broadcast_select broadcast_shift_left broadcast_shift_right_arithmetic "
      "broadcast_shift_right_logical broadcast_subtract broadcast_xor "
      "broadcast_zeta",
      Function, {operands()});
  add("top_k", Arrow,
      {punctuation("("), operands().after(""), integer("k", "k"),
       boolean("is_stable", "is_stable").ifPresent(), punctuation(")")});
}

void FormatTable::addSdy() {
  using enum Types;
  dialect = "sdy";
  auto sharding = [](StringRef key, StringRef attribute) {
    return group(key, attribute, "sharding").after(" ");
  };
  auto shardings = [](StringRef name) {
    return group(name, name, "sharding_per_value<", ">").after(" ");
  };
  add("mesh", None,
      {symbol("sym_name"), punctuation("=").after(" "),
       group("", "mesh", "mesh").after(" ")});
  add("return", Operands, {operands()});
  add("func_data_flow_edge", Same, {operands()});
  add("sharding_constraint reshard", Same,
      {operands(), sharding("", "sharding")});
  add("data_flow_edge", Same,
      {operands(), sharding("sharding", "sharding").ifPresent()});
  add("sharding_group", Operands,
      {operands(), integer("group_id", "group_id").after(" ")});
  add("propagation_barrier", Same,
      {operands(), numberedKeyword("allowed_direction", "allowed_direction",
                                   {"NONE", "FORWARD", "BACKWARD", "BOTH"})
                       .after(" ")});
  add("manual_computation", Function,
      {operandsInParentheses(), shardings("in_shardings"),
       shardings("out_shardings"),
       group("manual_axes", "manual_axes", "manual_axes").after(" "),
       regionWithArguments()});
  add("named_computation", Function,
      {punctuation("<"), string("name").after(""), punctuation(">"),
       operandsInParentheses(), shardings("in_shardings").ifPresent(),
       shardings("out_shardings").ifPresent(), regionWithArguments()});

  Piece result = sharding("out_sharding", "out_sharding");
  add("collective_permute", Same, {operands(), result});
  for (auto [name, attribute, prefix] :
       {std::tuple{"all_reduce", "reduction_axes", "axis_ref_list"},
        {"reduce_scatter", "reduce_scatter_axes", "list_of_axis_ref_lists"}})
    add(name, Same,
        {numberedKeyword("", "reduction_op", {"sum", "max", "min"}).ifPresent(),
         group("", attribute, prefix).after(" "), operands().after(" "),
         result});
  for (auto [name, attribute, prefix] :
       {std::tuple{"all_gather", "gathering_axes", "list_of_axis_ref_lists"},
        {"all_slice", "slicing_axes", "list_of_axis_ref_lists"},

        {"sharded_to_unreduced", "axes", "list_of_axis_ref_lists"},

        {"replicated_to_unreduced", "axes", "axis_ref_list"},
        {"all_to_all", "params", "all_to_all_param_list"}})
    add(name, Same,
        {group("", attribute, prefix), operands().after(" "), result});
}

const Format *lookupFormat(StringRef opName) {
  static const FormatTable table;
  return table.lookup(opName);
}

} // namespace mlir::prof::syntax
