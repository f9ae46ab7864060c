"""The kernels of the published tables, as a user's program has them."""

import math

from stablehlo_text import Function, Tensor


def matmul(f: Function, types: tuple[str, str, str], batch: int, m: int, n: int, k: int) -> None:
    """As a linear layer has it, with the weights' rows along k. An f32 is not rounded."""
    lhs, rhs, result = ("f32" if name == "tf32" else name for name in types)
    level = "HIGHEST" if types[0] == "f32" else "DEFAULT"
    rest = (
        "{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0],"
        " rhs_batching_dimensions = [0], lhs_contracting_dimensions = [2],"
        " rhs_contracting_dimensions = [2]>, precision_config ="
        f" [#stablehlo<precision {level}>, #stablehlo<precision {level}>]}}"
    )
    operands = f.argument(lhs, batch, m, k), f.argument(rhs, batch, n, k)
    f.results += f.call("dot_general", operands, [Tensor("", (batch, m, n), result)], rest)


def attention(
    f: Function, q: Tensor, k: Tensor, v: Tensor, causal: bool, window: int, backward: bool
) -> None:
    """Transformer Engine's call. The queries are the last of the tokens."""
    batch, queries, heads, _ = q.shape
    output = Tensor("", (batch, queries, heads, v.shape[3]), q.element)
    stats, state = Tensor("", (batch, heads, queries, 1), "f32"), Tensor("", (2, 4), "ui32")
    saved = [stats, state, output, output] if backward else [Tensor("", (2,), "ui32")]
    others = [Tensor("", (0,), q.element), *saved, *[Tensor("", (batch + 1,), "i32")] * 2]
    direction = "backward" if backward else "forward"
    rest = (
        f'{{call_target_name = "te_fused_attn_{direction}_ffi", mhlo.backend_config ='
        f" {{mask_type = {4 if causal else 0}, qkv_layout = 9, window_size_left = {window - 1}}}}}"
    )
    operands = [q, k, v, *(f.argument(each.element, *each.shape) for each in others)]
    like = [q, k, v] if backward else [output, stats, state]
    f.results += f.call("custom_call", operands, like, rest)[:1]


def write_cache(f: Function, k: Tensor, v: Tensor, tokens: int) -> None:
    """A server adds the new tokens' keys and values to its cache."""
    batch, keys, heads, _ = k.shape
    width = heads * (k.shape[3] + v.shape[3])
    cache = f.argument(k.element, batch, keys + 1, width, donated=True)
    new, position = f.argument(k.element, batch, tokens, width), f.argument("i32")
    zero = f.splat(0, position)
    f.results.append(f.apply("dynamic_update_slice", cache, new, zero, position, zero))


def route(tokens: int, chosen: int, experts: int, ranks: int, exponent: float) -> list[int]:
    """The rows of each expert on the busiest rank, as docs/devices.md has them."""
    total = tokens * chosen
    least, most = (1, 0.8 * tokens) if total > experts else (0.01, 2)
    power = 1 - exponent
    loads = [
        (most**power + (least**power - most**power) * (i + 0.5) / experts) ** (1 / power)
        if exponent
        else 1
        for i in range(experts)
    ]
    own = loads[::ranks]
    spread = max(experts * sum(load * load for load in loads) / sum(loads) ** 2 - 1, 0)
    excess = 0.8 * math.sqrt(2 * math.log(ranks) * spread * len(own) * (1 - 1 / ranks))
    scale = math.ceil(min(total / experts * (len(own) + excess), total) - 1e-9) / sum(own)
    sizes, wanted, given = [], 0.0, 0
    for load in own:
        wanted += load * scale
        sizes.append(min(max(math.floor(wanted + 0.5 + 1e-6) - given, 0), tokens))
        given += sizes[-1]
    return sizes


def activate(f: Function, x: Tensor, gated: bool) -> Tensor:
    width = x.shape[1] // (2 if gated else 1)
    gate = f.take_columns(x, 0, width)
    active = f.apply("multiply", gate, f.apply("logistic", gate))
    return f.apply("multiply", active, f.take_columns(x, width, 2 * width)) if gated else active


def experts(
    f: Function, tokens: int, rows: int, hidden: int, inner: int, gated: bool, sizes: list[int]
) -> None:
    """A rank's experts, on rows that are sorted by expert already, and each token's weighed sum."""
    rest = (
        "{ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1],"
        " rhs_contracting_dimensions = [2], lhs_ragged_dimensions = [0],"
        f" rhs_group_dimensions = [0]>, prof.group_sizes = array<i64: {str(sizes)[1:-1]}>}}"
    )
    counts = f.argument("i32", len(sizes))

    def multiply(x: Tensor, width: int) -> Tensor:
        weights = f.argument("bf16", len(sizes), width, x.shape[1])
        return f.apply("chlo.ragged_dot", x, weights, counts, shape=(x.shape[0], width), rest=rest)

    up = multiply(f.argument("bf16", rows, hidden), inner * (2 if gated else 1))
    f.results.append(multiply(activate(f, up, gated), hidden))
    outputs = f.argument("bf16", tokens, math.ceil(rows / tokens), hidden)
    f.results.append(f.reduce(f.apply("multiply", outputs, f.splat(0.5, outputs)), 1))


def _mean(f: Function, x: Tensor) -> Tensor:
    sums = f.reduce(x, 1)
    return f.apply("multiply", sums, f.splat(1 / 1024, sums))


def _along_rows(f: Function, op: str, x: Tensor, of_rows: Tensor) -> Tensor:
    return f.apply(op, x, f.broadcast(of_rows, x.shape, 0))


def _weigh(f: Function, op: str, x: Tensor, element: str) -> Tensor:
    weights = f.convert(f.argument(element, x.shape[1]), "f32")
    return f.apply(op, x, f.broadcast(weights, x.shape, 1))


def norm(f: Function, element: str, rows: int, length: int, centred: bool) -> None:
    x = f.convert(f.argument(element, rows, length), "f32")
    if centred:
        x = _along_rows(f, "subtract", x, _mean(f, x))
    scale = f.apply("rsqrt", _mean(f, f.apply("multiply", x, x)))
    y = _weigh(f, "multiply", _along_rows(f, "multiply", x, scale), element)
    f.results.append(f.convert(_weigh(f, "add", y, element) if centred else y, element))


def norm_gradients(f: Function, element: str, rows: int, length: int, centred: bool) -> None:
    x, dy = (f.convert(f.argument(element, rows, length), "f32") for _ in range(2))
    scale = f.argument("f32", rows)
    if centred:
        x = _along_rows(f, "subtract", x, f.argument("f32", rows))
    x = _along_rows(f, "multiply", x, scale)
    weighed = _weigh(f, "multiply", dy, element)
    along = _along_rows(f, "multiply", x, _mean(f, f.apply("multiply", weighed, x)))
    dx = f.apply("subtract", weighed, along)
    if centred:
        dx = _along_rows(f, "subtract", dx, _mean(f, weighed))
        f.results.append(f.reduce(dy, 0))
    f.results.append(f.convert(_along_rows(f, "multiply", dx, scale), element))
    f.results.append(f.reduce(f.apply("multiply", dy, x), 0))


def softmax(f: Function, element: str, rows: int, length: int) -> None:
    x = f.argument(element, rows, length)
    powers = f.apply("exponential", _along_rows(f, "subtract", x, f.reduce(x, 1, "maximum")))
    f.results.append(_along_rows(f, "divide", powers, f.reduce(powers, 1)))


def elementwise(f: Function, name: str, element: str, rows: int, length: int) -> None:
    """By PyTorch's name. With a final u, the second operand is a scalar."""
    x = f.argument(element, rows, length)
    ops = {"add": "add", "mul": "multiply", "div": "divide", "pow": "power"}
    if name in ops:
        y = f.apply(ops[name], x, f.argument(element, rows, length))
    elif name[:-1] in ops:
        y = f.apply(ops[name[:-1]], x, f.splat(3.0, x))
    elif name == "relu":
        y = f.apply("maximum", x, f.splat(0.0, x))
    elif name == "gelu":
        y = f.apply("multiply", x, f.apply("add", f.apply("chlo.erf", x), f.splat(1.0, x)))
    else:
        y = f.apply(name, x)
    f.results.append(y)


def embedding(f: Function, element: str, tokens: int, words: int, hidden: int) -> None:
    rest = (
        "{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],"
        f" start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, {hidden}>}}"
    )
    table, ids = f.argument(element, words, hidden), f.argument("i32", tokens, 1)
    f.results.append(f.apply("gather", table, ids, shape=(tokens, hidden), rest=rest))


def rotary(f: Function, element: str, tokens: int, heads: int, depth: int) -> None:
    x = f.argument(element, tokens, heads, 2, depth // 2)
    turned = f.apply("reverse", x, rest="{dimensions = array<i64: 2>}")
    cos, sin = (
        f.broadcast(f.argument(element, tokens, depth // 2), x.shape, 0, 3) for _ in range(2)
    )
    f.results.append(f.apply("add", f.apply("multiply", x, cos), f.apply("multiply", turned, sin)))
