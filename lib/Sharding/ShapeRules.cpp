// The rules of ops that map, move or reduce along dimensions that they name.

#include "Rules.h"

#include "mlir/IR/Matchers.h"

#include <numeric>

namespace mlir::prof::rules {

/// Operands may be broadcast, as NumPy would.
void addElementwise(ShardingRuleBuilder &b) {
  size_t count = b.getResult(b.op->getNumResults());
  int64_t rank = b.getRank(b.getResult());
  Shape named = getList(b, "broadcast_dimensions");
  for (int64_t dim = 0; dim < rank; ++dim) {
    SmallVector<Dim> dims;
    for (size_t tensor = 0; tensor < count; ++tensor) {
      Dim own{tensor, dim - rank + b.getRank(tensor)};
      if (tensor < b.getResult() && b.getRank(tensor) == std::ssize(named))
        own.dim = llvm::find(named, dim) - named.begin();
      if (own.dim >= 0 && own.dim < b.getRank(tensor) &&
          b.getSize(own) == b.getSize({b.getResult(), dim}))
        dims.push_back(own);
    }
    b.add(Parallel, dims);
  }
}

static void addTranspose(ShardingRuleBuilder &b) {
  for (auto [dim, source] : llvm::enumerate(getList(b, "permutation")))
    b.add(Parallel, {{1, static_cast<int64_t>(dim)}, {0, source}});
}

/// 12x8 as 4x3x8 is ([ij, k])->([i, j, k]).
static void addReshape(ShardingRuleBuilder &b) {
  struct Side {
    Dim at;
    int64_t left = 1;
  } from{{0, -1}}, to{{b.getResult(), -1}};
  auto advance = [&](Side &side) {
    if (++side.at.dim >= b.getRank(side.at.tensor))
      return false;
    side.left *= b.getSize(side.at);
    return true;
  };
  if (llvm::is_contained(b.getShape(0), 0))
    return;
  while (true) {
    for (Side *side : {&from, &to})
      while (side->left == 1)
        if (!advance(*side))
          return;
    if (int64_t common = std::gcd(from.left, to.left); common > 1) {
      b.add(Parallel, {from.at, to.at}, common);
      from.left /= common;
      to.left /= common;
    }
    if (from.left == 1 || to.left == 1)
      continue;
    // The sides have nothing in common until their dimensions end together.
    for (Side *side : {&from, &to})
      b.add(Replicated, side->at, side->left);
    while (from.left != to.left)
      if (!advance(from.left < to.left ? from : to))
        return b.fail();
    from.left = to.left = 1;
  }
}

/// The leading dimensions that all tensors have, less the first operand's last
/// `Inner`.
template <int Inner>
static void addBatch(ShardingRuleBuilder &b) {
  size_t count = b.getResult(b.op->getNumResults());
  int64_t rank = b.getRank(0) - Inner;
  if (b.op->getName().stripDialect() == "fft")
    rank -= std::ssize(getList(b, "fft_length"));
  rank = std::min(rank, b.getRank(b.getResult()));
  for (int64_t dim = 0; dim < rank; ++dim)
    b.add(Parallel, llvm::map_to_vector(llvm::seq(count), [&](size_t tensor) {
            return Dim{tensor, dim};
          }));
}

/// Each device starts from the initial value, so counting that twice must
/// change nothing.
static bool mayRepeatInit(Operation *op) {
  Operation *counting = nullptr;
  size_t ops = 0;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps()) {
      ++ops;
      if (llvm::is_contained({"add", "multiply", "xor"},
                             inner.getName().stripDialect()))
        counting = &inner;
    }
  if (!counting)
    return true;
  Operation *init =
      op->getNumOperands() == 2 ? op->getOperand(1).getDefiningOp() : nullptr;
  auto value = dyn_cast_if_present<SplatElementsAttr>(
      init ? getOpAttribute(init, "value") : nullptr);
  if (!value || ops != 2)
    return false;
  Attribute element = value.getSplatValue<Attribute>();
  return counting->getName().stripDialect() == "multiply"
             ? matchPattern(element, m_OneFloat()) ||
                   matchPattern(element, m_One())
             : matchPattern(element, m_AnyZeroFloat()) ||
                   matchPattern(element, m_Zero());
}

static void addReduce(ShardingRuleBuilder &b) {
  Shape reduced = getList(b, "dimensions");
  int64_t kept = 0;
  for (int64_t dim = 0; dim < b.getRank(0); ++dim) {
    bool isReduced = llvm::is_contained(reduced, dim);
    SmallVector<Dim> dims;
    for (size_t number = 0; number < b.op->getNumResults(); ++number) {
      dims.push_back({number, dim});
      if (!isReduced)
        dims.push_back({b.getResult(number), kept});
    }
    kept += !isReduced;
    b.add(!isReduced            ? Parallel
          : mayRepeatInit(b.op) ? Reduction
                                : Replicated,
          dims);
  }
}

/// For an op that moves elements along the dimensions whose sizes it changes,
/// and along those where an attribute is not as it would be for a plain copy.
static void addMoves(ShardingRuleBuilder &b,
                     ArrayRef<std::pair<StringRef, int64_t>> plain) {
  llvm::SmallDenseSet<int64_t> moved;
  for (auto [name, value] : plain)
    for (auto [position, own] : llvm::enumerate(getList(b, name)))
      if (own != value)
        moved.insert(static_cast<int64_t>(position) /
                     (name == "padding" ? 2 : 1));
  b.addAligned([&](int64_t dim) {
    return moved.contains(dim) ||
                   b.getSize({0, dim}) != b.getSize({b.getResult(), dim})
               ? Permutation
               : Parallel;
  });
}

static void addWindows(ShardingRuleBuilder &b) {
  addMoves(b, {{"window_dimensions", 1},
               {"window_strides", 1},
               {"base_dilations", 1},
               {"padding", 0}});
}

static void addAlongOne(ShardingRuleBuilder &b) {
  int64_t along = getInteger(b, "dimension", -1);
  along += along < 0 ? b.getRank(0) : 0;
  b.addAligned(
      [&](int64_t dim) { return dim == along ? Replicated : Parallel; });
}

/// Statistics are over all dimensions but the features, so training splits only
/// those freely.
static void addBatchNorm(ShardingRuleBuilder &b) {
  int64_t feature = getInteger(b, "feature_index"), rank = b.getRank(0);
  bool infers = b.op->getName().stripDialect().ends_with("inference");
  for (int64_t dim = 0; dim < rank; ++dim) {
    SmallVector<Dim> dims;
    for (size_t tensor = 0; tensor < b.getResult(b.op->getNumResults());
         ++tensor)
      if (b.getRank(tensor) == rank)
        dims.push_back({tensor, dim});
      else if (dim == feature)
        dims.push_back({tensor, 0});
    // XLA sums the statistics over devices, within the op.
    b.add(infers || dim == feature ? Parallel : Permutation, dims);
  }
}

void addShapeRules(RuleTable &table) {
  table.add(
      "abs add and atan2 cbrt ceil clamp compare complex convert cosine "
      "count_leading_zeros divide exponential exponential_minus_one floor imag "
      "is_finite log log_plus_one logistic map maximum minimum multiply negate "
      "not "
      "or popcnt power real reduce_precision remainder round_nearest_afz "
      "round_nearest_even rsqrt select shift_left shift_right_arithmetic "
      "shift_right_logical sign sine sqrt subtract tan tanh xor "
      "acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf "
      "erf_inv "
      "erfc is_inf is_neg_inf is_pos_inf lgamma mulhi next_after polygamma "
      "sinh "
      "uniform_dequantize uniform_quantize square zeta constant_like "
      "broadcast broadcast_in_dim constant iota arith.constant tensor.empty "
      "@mhlo.erf @mhlo.tan tosa.cast sdy.propagation_barrier sdy.reshard "
      "sdy.sharding_constraint",
      addElementwise);
  table.add("transpose", addTranspose);
  table.add("reshape tensor.collapse_shape tensor.expand_shape", addReshape);
  table.add("bitcast_convert fft", addBatch<0>);
  table.add("top_k @mhlo.topk", addBatch<1>);
  table.add("cholesky triangular_solve", addBatch<2>);
  table.add("reduce", addReduce);
  table.add("reduce_window select_and_scatter", addWindows);
  table.add("concatenate sort", addAlongOne);
  table.add("batch_norm_grad batch_norm_inference batch_norm_training",
            addBatchNorm);
  table.add("slice", [](ShardingRuleBuilder &b) { addMoves(b, {}); });
  table.add("pad", [](ShardingRuleBuilder &b) {
    addMoves(b, {{"edge_padding_low", 0},
                 {"edge_padding_high", 0},
                 {"interior_padding", 0}});
  });
  table.add("reverse", [](ShardingRuleBuilder &b) {
    Shape reversed = getList(b, "dimensions");
    b.addAligned([&](int64_t dim) {
      return llvm::is_contained(reversed, dim) ? Permutation : Parallel;
    });
  });
  // Every device draws the same numbers, or has the same token or tuple.
  table.add(
      "after_all create_token get_tuple_element rng rng_bit_generator tuple",
      [](ShardingRuleBuilder &) {});
}

} // namespace mlir::prof::rules
