#ifndef PROF_DIALECT_PROFOPS_TD
#define PROF_DIALECT_PROFOPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "prof/Dialect/IR/KernelOpInterface.td"
include "prof/Dialect/IR/ProfAttrs.td"

class Prof_Op<string mnemonic, list<Trait> traits = []>
    : Op<Prof_Dialect, mnemonic, traits>;

def Prof_Tensor : Type<CPred<"::mlir::prof::isSupportedTensor($_self)">,
                       "static tensor of floats or signless integers",
                       "::mlir::RankedTensorType">;

// An op that computes one tensor and has a hand-written verifier.
class Prof_TensorOp<string mnemonic, list<Trait> traits = []>
    : Prof_Op<mnemonic, !listconcat([Pure], traits)> {
  let results = (outs Prof_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

// An op whose region computes on scalars, with `arith` and `math` ops.
class Prof_ScalarBodyOp<string mnemonic, list<Trait> traits = []>
    : Prof_Op<mnemonic, !listconcat([Pure, IsolatedFromAbove], traits)> {
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` operands `)` attr-dict `:` functional-type(operands, results) $body
  }];
  let hasRegionVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Free ops
//===----------------------------------------------------------------------===//

def Prof_ConstantOp : Prof_Op<"constant", [Pure,
                                           AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor known before the program runs";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Prof_Tensor:$result);
  let assemblyFormat = "attr-dict $value";
  let builders = [OpBuilder<(ins "::mlir::ElementsAttr":$value), [{
    build($_builder, $_state, value.getShapedType(), value);
  }]>];
}

def Prof_UndefinedOp : Prof_Op<"undefined", [Pure]> {
  let summary = "A tensor whose contents do not matter";
  let results = (outs Prof_Tensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Prof_ReshapeOp : Prof_TensorOp<"reshape"> {
  let summary = "The same memory under another shape";
  let hasFolder = 1;
  let arguments = (ins Prof_Tensor:$input);
}

def Prof_ShardOp : Prof_Op<"shard", [Pure]> {
  let summary = "Crosses between a global tensor and one device's part of it";
  let description = [{
    No data moves, as each device only ever holds its part. The result is
    synthetic when the program runs. In XLA's program, it also takes a tensor's
    bytes as another type.
  }];
  let arguments = (ins AnyType:$input);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$input attr-dict `:` functional-type($input, $result)";
}

def Prof_BarrierOp : Prof_Op<"barrier", [Pure,
                                         AllTypesMatch<["input", "result"]>]> {
  let summary = "The same tensor, hidden from fusion and from merging";
  let description = [{
    Rematerialised ops sit behind barriers, so that they are computed again. In
    XLA's program, it is where the device waits for a collective or a transfer.
  }];
  let arguments = (ins AnyStaticShapeTensor:$input);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

//===----------------------------------------------------------------------===//
// Loop ops
//===----------------------------------------------------------------------===//

def Prof_IotaOp : Prof_Op<"iota", [Pure]> {
  let summary = "Each element's position along one dimension, as an i64";
  let arguments = (ins I64Attr:$dimension);
  let results = (outs Prof_Tensor:$result);
  let assemblyFormat = "$dimension attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Prof_ViewOp : Prof_TensorOp<"view"> {
  let summary = "Reads a tensor through an affine map";
  let description = [{
    `result[i] = input[map(i)]`. This is broadcast, transpose, slice, reverse
    and sliding window.

    ```mlir
    %t = prof.view %x {map = affine_map<(i, j) -> (j, i)>}
        : (tensor<2x3xf32>) -> tensor<3x2xf32>
    ```
  }];
  let arguments = (ins Prof_Tensor:$input, AffineMapAttr:$map);
}

def Prof_GatherOp : Prof_TensorOp<"gather"> {
  let summary = "A view whose position depends on data";
  let description = [{
    `result[i] = input[map(i) + start(i)]`. Each of `starts` is an i64 tensor of
    the result's shape, and moves the input dimension that `start_dims` names.
    Starts are clamped so that all of the map's range stays inside the input.
  }];
  let arguments = (ins Prof_Tensor:$input, Variadic<Prof_Tensor>:$starts,
                       AffineMapAttr:$map, DenseI64ArrayAttr:$start_dims);
}

def Prof_PadOp : Prof_TensorOp<"pad"> {
  let summary = "Surrounds and interleaves a tensor with a scalar";
  let description = [{
    The result's shape implies the high padding. Negative padding crops.
  }];
  let arguments = (ins Prof_Tensor:$input, Prof_Tensor:$padding,
                       DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$interior);
}

def Prof_ConcatOp : Prof_TensorOp<"concat"> {
  let summary = "Joins tensors along one dimension";
  let arguments = (ins Variadic<Prof_Tensor>:$inputs, I64Attr:$dimension);
}

def Prof_MapOp : Prof_ScalarBodyOp<"map"> {
  let summary = "Applies a scalar function to tensors of one shape";
  let description = [{
    ```mlir
    %sum = prof.map(%a, %b) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> {
    ^bb0(%x: f32, %y: f32):
      %0 = arith.addf %x, %y : f32
      prof.yield %0 : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Prof_Tensor>:$inputs);
  let results = (outs Prof_Tensor:$result);
}

def Prof_ReduceOp : Prof_ScalarBodyOp<"reduce"> {
  let summary = "Folds dimensions away";
  let description = [{
    The operands are the inputs, then one initial value per result, of the
    result's shape. The body takes the accumulators, then the inputs' elements.
    Unless `ordered` is set, it may be applied in any order and grouping.
  }];
  let arguments = (ins Variadic<Prof_Tensor>:$values,
                       DenseI64ArrayAttr:$dimensions, UnitAttr:$ordered);
  let results = (outs Variadic<Prof_Tensor>:$results);
  let extraClassDeclaration = [{
    ::mlir::OperandRange getInputs() {
      return getValues().drop_back(getNumResults());
    }
    ::mlir::OperandRange getInits() {
      return getValues().take_back(getNumResults());
    }
  }];
}

def Prof_ScanOp : Prof_ScalarBodyOp<"scan"> {
  let summary = "An inclusive running reduction along one dimension";
  let description = [{
    `init` is a scalar. The body takes the accumulator, then the element.
  }];
  let arguments = (ins Prof_Tensor:$input, Prof_Tensor:$init,
                       I64Attr:$dimension, UnitAttr:$reverse);
  let results = (outs Prof_Tensor:$result);
}

def Prof_ScatterOp : Prof_ScalarBodyOp<"scatter"> {
  let summary = "Updates part of a tensor";
  let description = [{
    The inverse of `gather`: `updates[i]` is combined into
    `input[map(i) + start(i)]`. The body takes the old element, then the update.
    An update whose start is out of range is dropped, or with `clamp`, moved
    into range. Each result of the map is a constant, or one dimension times a
    positive constant plus another.
  }];
  let arguments = (ins Prof_Tensor:$input, Prof_Tensor:$updates,
                       Variadic<Prof_Tensor>:$starts, AffineMapAttr:$map,
                       DenseI64ArrayAttr:$start_dims, UnitAttr:$clamp);
  let results = (outs Prof_Tensor:$result);
}

def Prof_SortOp : Prof_ScalarBodyOp<"sort"> {
  let summary = "Sorts tensors together, stably, along one dimension";
  let description = [{
    The body takes two elements of each input, and says whether the first goes
    before the second. Results that are shorter along the dimension keep only
    the first elements, which is top-k.
  }];
  let arguments = (ins Variadic<Prof_Tensor>:$inputs, I64Attr:$dimension);
  let results = (outs Variadic<Prof_Tensor>:$results);
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

def Prof_ContractOp : Prof_TensorOp<"contract", [Prof_Kernel<>]> {
  let summary = "A matmul, in Einstein notation";
  let description = [{
    Each dimension has a label. A label occurs in at least two of the three
    tensors, and is summed over if the result lacks it. Integer operands are
    sign-extended to the result's type. `precision` is StableHLO's `default`,
    `high`, `highest` or algorithm. Without one, and on a CPU, matmuls are
    computed in full.

    ```mlir
    %c = prof.contract %a, %b {lhs_labels = array<i64: 0, 2>,
        rhs_labels = array<i64: 2, 1>, result_labels = array<i64: 0, 1>}
        : (tensor<4x8xf32>, tensor<8x2xf32>) -> tensor<4x2xf32>
    ```
  }];
  let arguments = (ins Prof_Tensor:$lhs, Prof_Tensor:$rhs,
                       DenseI64ArrayAttr:$lhs_labels,
                       DenseI64ArrayAttr:$rhs_labels,
                       DenseI64ArrayAttr:$result_labels,
                       OptionalAttr<StrAttr>:$precision);
}

def Prof_ConvOp : Prof_TensorOp<"conv", [Prof_Kernel<>]> {
  let summary = "A convolution, or one of its gradients";
  let description = [{
    The semantics are those of `stablehlo.convolution`. `input_dims` and
    `result_dims` give the positions of the batch, feature and spatial
    dimensions; `filter_dims` those of the output feature, input feature and
    spatial ones. The result's shape implies the high padding. `reverse` flips
    the filter along every spatial dimension.
  }];
  let arguments = (ins Prof_Tensor:$input, Prof_Tensor:$filter,
                       DenseI64ArrayAttr:$input_dims,
                       DenseI64ArrayAttr:$filter_dims,
                       DenseI64ArrayAttr:$result_dims,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$low,
                       DenseI64ArrayAttr:$input_dilations,
                       DenseI64ArrayAttr:$filter_dilations,
                       I64Attr:$feature_groups, I64Attr:$batch_groups,
                       UnitAttr:$reverse, OptionalAttr<StrAttr>:$precision);
}

def Prof_GroupedMatmulOp : Prof_TensorOp<"grouped_matmul",
                                         [Prof_Kernel<["findBytes"]>]> {
  let summary = "A matmul with a matrix for each group of rows, as experts have";
  let description = [{
    `sizes` cuts the rows of `lhs` into groups, from the first row on. Each group
    is multiplied by its own matrix of `rhs`, which is `transposed` or not, and
    rows beyond the last group give zeros. With `sums_rows`, `rhs` has the same
    rows as `lhs`, and the result has `lhsᵀ·rhs` for each group.

    The time depends on the sizes, so it is for `assumed_sizes`.

    ```mlir
    %y = prof.grouped_matmul %x, %w, %sizes {assumed_sizes = array<i64: 3, 5>}
        : (tensor<8x4xf32>, tensor<2x4x6xf32>, tensor<2xi32>) -> tensor<8x6xf32>
    ```
  }];
  let arguments = (ins Prof_Tensor:$lhs, Prof_Tensor:$rhs, Prof_Tensor:$sizes,
                       DenseI64ArrayAttr:$assumed_sizes, UnitAttr:$transposed,
                       UnitAttr:$sums_rows, OptionalAttr<StrAttr>:$precision);
  let extraClassDeclaration = [{
    GroupedShape getGroupedShape();
  }];
}

def Prof_AttentionOp : Prof_Op<"attention", [Pure, Prof_Kernel<["findBytes"]>]> {
  let summary = "Fused attention, or its gradients";
  let description = [{
    `softmax(scale * q·kᵀ + bias)·v`. `roles` names each operand and then each
    result: `q`, `k`, `v`, `bias`, `o`, the softmax's `stats`, and the gradients
    `do`, `dq`, `dk`, `dv` and `dbias`. Dimensions are batch, head, position and
    feature; with `positions_first`, head and position change places in all but
    the bias and the statistics. A positive `window` is how many keys a query
    sees. A `causal` mask pairs the first query with the first key, or with
    `bottom_right` the last with the last.

    `q_lengths` and `kv_lengths` say how much of each example is not padding.
    The time is for `query_lengths` and `key_lengths`, or else for no padding.
    With `k_pages` and `v_pages`, the first dimension of `k` and `v` is a pool of
    pages, and these list each example's.
  }];
  let arguments = (ins Variadic<Prof_Tensor>:$inputs,
                       TypedArrayAttrBase<Prof_AttentionRoleAttr, "roles">:$roles,
                       F64Attr:$scale, F64Attr:$dropout, I64Attr:$window,
                       UnitAttr:$causal, UnitAttr:$positions_first,
                       UnitAttr:$bottom_right,
                       OptionalAttr<DenseI64ArrayAttr>:$query_lengths,
                       OptionalAttr<DenseI64ArrayAttr>:$key_lengths);
  let results = (outs Variadic<Prof_Tensor>:$results);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::llvm::SmallVector<AttentionRole> getRoleList();
    /// Null if no tensor has the role.
    ::mlir::Value getTensor(AttentionRole role);
    /// Its sizes and strides along batch, head, position and feature.
    std::pair<Shape, Shape> getLayout(AttentionRole role);
    /// The keys of one example, with any padding.
    int64_t getKeyCount();
    AttentionShape getAttentionShape();
    bool isBackward() { return static_cast<bool>(getTensor(AttentionRole::Do)); }
  }];
}

def Prof_FftOp : Prof_Op<"fft", [Pure, Prof_Kernel<>]> {
  let summary = "A discrete Fourier transform over the last dimensions";
  let description = [{
    `lengths` are those of the signal. If the input or the result is real, the
    other holds only the first `length / 2 + 1` frequencies of the last one.

    ```mlir
    %f = prof.fft %x {lengths = array<i64: 64>}
        : (tensor<8x64xf32>) -> tensor<8x33xcomplex<f32>>
    ```
  }];
  let arguments = (ins StaticShapeTensorOf<[AnyFloat, AnyComplex]>:$input,
                       DenseI64ArrayAttr:$lengths, UnitAttr:$inverse);
  let results = (outs StaticShapeTensorOf<[AnyFloat, AnyComplex]>:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Prof_FusionOp : Prof_Op<"fusion",
    [Pure, IsolatedFromAbove, Prof_Kernel<["getInPlaceCount"]>]> {
  let summary = "Loop ops that run as one generated kernel";
  let description = [{
    With `in_place`, the root is a `scatter` that overwrites its input, which
    is then the first operand.
  }];
  let arguments = (ins Variadic<Prof_Tensor>:$inputs, UnitAttr:$in_place);
  let results = (outs Variadic<Prof_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $results) $body
  }];
  let hasRegionVerifier = 1;
}

// Kernels that run as one. They keep their parts whole, so the parts' code
// generation serves them too.
class Prof_CompoundOp<string mnemonic>
    : Prof_Op<mnemonic, [Pure, IsolatedFromAbove, Prof_Kernel<>]> {
  let results = (outs Variadic<Prof_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $results) $body
  }];
  let hasRegionVerifier = 1;
}

def Prof_NormOp : Prof_CompoundOp<"norm"> {
  let summary = "A softmax, a norm or the gradient of one, as one kernel";
  let description = [{
    The body has fusions that reduce `rows` rows of `length` elements, and others
    that use the sums on the same rows. So a row is read once. It may also have
    fusions that sum the columns, as the gradients of a norm's weights do.
  }];
  let arguments = (ins Variadic<Prof_Tensor>:$inputs, I64Attr:$rows,
                       I64Attr:$length);
}

def Prof_FusedMatmulOp : Prof_CompoundOp<"fused_matmul"> {
  let summary = "A matmul with the work before and after it folded in";
  let description = [{
    The body has one `contract`. A fusion before it slices or converts an
    operand, which is then read in place. A fusion after it is elementwise, such
    as a bias and an activation.
  }];
  let arguments = (ins Variadic<Prof_Tensor>:$inputs);
}

def Prof_LoopNestOp : Prof_Op<"loop_nest",
    [Pure, IsolatedFromAbove, Prof_Kernel<["getInPlaceCount"]>]> {
  let summary = "Hand-written loops over memrefs, compiled as they are";
  let description = [{
    The body sees each operand as a memref. It overwrites the first operands,
    one per result, and only reads the others. It may hold only ops that
    compute or that access those memrefs, so it cannot call outside code.
  }];
  let arguments = (ins Variadic<Prof_Tensor>:$inputs);
  let results = (outs Variadic<Prof_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $results) $body
  }];
  let hasRegionVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Frameworks' own programs
//===----------------------------------------------------------------------===//

def Prof_LaunchOp : Prof_Op<"launch",
    [Prof_Kernel<["findBytes", "getInPlaceCount"]>]> {
  let summary = "A framework's own kernel";
  let description = [{
    prof has no code for it. `call` is what the framework's worker runs, and
    alone identifies the kernel. `key` tells the models its kind and its work.
    Both are JSON. The operands are the storages that it touches, and it
    overwrites the first ones, one for each result but the last `new_results`.
    With a `reason`, no model knows it.
  }];
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$storages, StrAttr:$summary,
                       StrAttr:$call, StrAttr:$key,
                       OptionalAttr<StrAttr>:$reason,
                       OptionalAttr<I64Attr>:$new_results,
                       OptionalAttr<I64Attr>:$workspace_bytes);
  let results = (outs Variadic<AnyStaticShapeTensor>:$results);
  let assemblyFormat = [{
    $summary `(` $storages `)` attr-dict `:` functional-type($storages, $results)
  }];
  let hasVerifier = 1;
}

def Prof_HostOp : Prof_Op<"host"> {
  let summary = "What the host of an eager program does between kernels";
  let description = [{
    A program with these runs in its own order, and nothing in it is fused or
    removed.

    | Action | Means |
    |---|---|
    | `rank` | What follows is the program of rank `number`, which stands for `count` ranks. |
    | `hold` | The rank starts with these storages, which have that `role`. |
    | `allocate`, `free` | The result's life begins, or the operands' ends. |
    | `work` | The host is busy for `time_us`. |
    | `stream` | What follows goes to stream `number`. |
    | `record`, `wait` | The stream reaches event `number`, or waits for it. |
    | `synchronize` | The host waits for event `number`, or with none for all streams. |
  }];
  let arguments = (ins Prof_HostActionAttr:$action,
                       Variadic<AnyStaticShapeTensor>:$storages,
                       OptionalAttr<I64Attr>:$number,
                       OptionalAttr<I64Attr>:$count,
                       OptionalAttr<F64Attr>:$time_us,
                       OptionalAttr<StrAttr>:$role);
  let results = (outs Optional<AnyStaticShapeTensor>:$result);
  let assemblyFormat = [{
    $action `(` $storages `)` attr-dict `:` functional-type($storages, results)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Ops that are not run
//===----------------------------------------------------------------------===//

def Prof_CollectiveOp : Prof_Op<"collective"> {
  let summary = "Communication between devices";
  let description = [{
    `kind` is such as `all_reduce`. `groups` has one row of device numbers per
    group, or per pair for a permutation; -1 pads a shorter group. It is absent
    if they are not known. The other devices wait for it, so it has effects.
    In an eager program it takes storages as `launch` does, and `bytes` is what
    each device puts in.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Prof_CollectiveKindAttr:$kind,
                       OptionalAttr<I64ElementsAttr>:$groups,
                       OptionalAttr<I64Attr>:$bytes);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    $kind `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)
  }];
}

def Prof_ExchangeOp : Prof_Op<"exchange", [Prof_Kernel<>]> {
  let summary = "One rank's part in a collective that is run";
  let description = [{
    Only `prof-run` under a launcher makes these. The tensors are taken as flat,
    and are split and joined in the order of `group`. For `send_recv`, `group`
    has the source and the target, either of which may be -1. For `send`, which
    does not wait for its `receive`, it has the peer and a channel; the result of
    the one and the input of the other are unused. A `reduction` is `sum`,
    `product`, `min` or `max`, on elements of type `element`.
  }];
  let arguments = (ins Prof_Tensor:$input, Prof_ExchangeKindAttr:$kind,
                       DenseI64ArrayAttr:$group, Prof_ReductionAttr:$reduction,
                       StrAttr:$element);
  let results = (outs Prof_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Prof_OpaqueOp : Prof_Op<"opaque"> {
  let summary = "Stands for an op that cannot be run, and says why";
  let description = [{
    With `side_effects`, it is live even when its results are not.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$reason,
                       UnitAttr:$side_effects);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    $reason `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)
  }];
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

def Prof_WhileOp : Prof_Op<"while", [RecursiveMemoryEffects]> {
  let summary = "A loop over tensors";
  let description = [{
    Both regions take the carried values. `condition` yields a `tensor<i1>`,
    and `body` the next values.
  }];
  let arguments = (ins Variadic<AnyType>:$inits,
                       OptionalAttr<I64Attr>:$trip_count);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$condition, SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inits `)` attr-dict `:` functional-type($inits, $results)
    $condition `do` $body
  }];
  let hasRegionVerifier = 1;
}

def Prof_CaseOp : Prof_Op<"case", [RecursiveMemoryEffects]> {
  let summary = "Runs the branch that a `tensor<i32>` picks, or else the last";
  let arguments = (ins Prof_Tensor:$index);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
  let assemblyFormat = [{
    $index attr-dict `:` functional-type($index, $results) $branches
  }];
  let hasRegionVerifier = 1;
}

def Prof_YieldOp : Prof_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a region";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // PROF_DIALECT_PROFOPS_TD
