"""Norms and fused matmuls match JAX, and are one kernel each."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from gpu_check.comparison import relative_error
from harness import run_tool
from op_cases import over, with_gradients

pytest_plugins = ["op_cases"]


def list_kernels(prof):
    """Those of the latest run, but not the parts of any."""
    text = run_tool("prof-opt", prof.last_run / "module.mlir", "--convert-to-prof").stdout
    text = re.sub(r"(?ms)^( +)[^\n]*= (prof\.(norm|fused_matmul))\(.*?^\1\}", r"= \2", text)
    return re.findall(r"= prof\.(norm|fused_matmul|fusion|contract)\b", text)


def rms_norm(x, weights):
    wide = x.astype(jnp.promote_types(x.dtype, "float32"))
    return (wide * lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-6) * weights).astype(
        x.dtype
    )


def layer_norm(x, weights):
    wide = x.astype(jnp.promote_types(x.dtype, "float32"))
    centred = wide - wide.mean(-1, keepdims=True)
    return rms_norm(centred, weights).astype(x.dtype) + weights


def softmax(x, weights):
    return jax.nn.softmax(x * weights)


def log_softmax(x, weights):
    return jax.nn.log_softmax(x + weights)


NORMS = [rms_norm, layer_norm, softmax, log_softmax]


@pytest.mark.parametrize("norm", NORMS)
@over(["float32", "bfloat16", "float64"])
def test_norms_and_their_gradients(cases, norm, dtype):
    # Rows for part of a warp, for several warps, and too long for registers.
    for shape in (1, 5), (3, 2, 33), (67, 128), (5, 1000), (2, 4104), (1, 16383):
        args = cases.array(shape, dtype), cases.array(shape[-1:], dtype, (0.5, 2))
        cases.add(norm.__name__, with_gradients(norm), *args, compare="norm", slack=8)
    cases.check()


@pytest.mark.parametrize("norm", NORMS)
def test_a_norm_is_one_kernel_each_way(cases, norm):
    x, weights = cases.array((4, 8, 64), "float32"), cases.array((64,), "float32")
    cases.prof.run_beside_jax(norm, x, weights)
    assert list_kernels(cases.prof) == ["norm"]
    cases.prof.run_beside_jax(lambda x, dy: jax.vjp(lambda x: norm(x, weights), x)[1](dy), x, x)
    assert list_kernels(cases.prof) == ["norm"]


def test_a_norm_converts_its_own_weights(cases):
    x, weights = cases.array((8, 64), "bfloat16"), cases.array((64,), "bfloat16")
    ours, theirs = cases.prof.run_beside_jax(rms_norm, x, weights)
    assert list_kernels(cases.prof) == ["norm"]
    assert relative_error(ours, theirs) < 1e-2
    costs = cases.prof.measure(cases.prof.last_run / "module.mlir", device="h100")
    assert [op["source"] for op in costs["ops"] if op["run_time_us"]] == ["modelled"]


def test_random_programs_over_rows(cases):
    """Whatever is merged, and whatever has to move out of its way, the values stay."""
    steps = [
        lambda a, b: a - b.max(-1, keepdims=True),
        lambda a, b: a * jnp.tanh(b.sum(-1, keepdims=True)),
        lambda a, b: a + b.mean(0),
        lambda a, b: jnp.sin(a) + b,
        lambda a, b: a - b.mean(-1, keepdims=True)[::-1],
        lambda a, b: jnp.roll(a, 1, -1) * jnp.cos(b),
        lambda a, b: a + b.min(-1)[None, :],
        lambda a, b: jnp.tanh(a @ b) + a,
        lambda a, b: a.T + b.sum() / 100,
        lambda a, b: a.at[1].set(b[2]),
    ]

    def program(plan, kept, *values):
        values = list(values)
        for step, first, second in plan:
            values.append(steps[step](values[first], values[second]))
        return [values[number] for number in kept]

    for _ in range(25):
        plan = [
            (cases.integer(0, len(steps) - 1), *cases.integers(2, max(count - 4, 0), count - 1))
            for count in range(2, 10)
        ]
        function = partial(program, plan, [9, *cases.integers(2, 2, 8)])
        args = (cases.array((12, 12), "float32") for _ in range(2))
        cases.add(f"plan {plan}", function, *args, compare="norm", slack=50)
    cases.check()
    assert {"norm", "fused_matmul"} <= set(list_kernels(cases.prof))


@over(["float32", "bfloat16"])
def test_epilogues(cases, dtype):
    functions = {
        "bias": lambda x, w, b, r: x @ w + b,
        "relu": lambda x, w, b, r: jax.nn.relu(x @ w),
        "bias_relu": lambda x, w, b, r: jax.nn.relu(b + x @ w),
        "gelu": lambda x, w, b, r: jax.nn.gelu(x @ w + b),
        "residual": lambda x, w, b, r: r + x @ w + b,
        "row_bias": lambda x, w, b, r: x @ w + b[:, None],
        "difference": lambda x, w, b, r: b - x @ w,
        "transposed": lambda x, w, b, r: jnp.einsum("bmk,kn->bnm", x, w) + b,
    }
    for name, function in functions.items():
        args = (cases.array(shape, dtype) for shape in ((2, 24, 40), (40, 24), (24,), (2, 24, 24)))
        cases.add(name, function, *args, compare="norm", slack=2)
    cases.check()
    assert list_kernels(cases.prof) == ["fused_matmul"] * len(functions)


@pytest.mark.parametrize("rows", [1, 4, 40])
def test_quantized_weights(cases, rows):
    def by_column(x, weights, scales):
        return x @ (weights.astype(x.dtype) * scales[0])

    def by_block(x, weights, scales):
        return x @ (weights.astype(x.dtype).reshape(4, 16, 48) * scales[:, None]).reshape(64, 48)

    for dtype in "int8", "uint8", "float8_e4m3fn":
        for function in by_column, by_block:
            args = cases.array((rows, 64), "float32"), cases.array((64, 48), dtype)
            cases.add(dtype, function, *args, cases.array((4, 48), "float32"), compare="norm")
    cases.check()
    assert list_kernels(cases.prof) == ["fused_matmul"] * 6


@over(["int4", "uint4", "float4_e2m1fn"])
def test_4_bit_weights(cases, dtype):
    def read(packed):
        return lax.bitcast_convert_type(packed, jnp.dtype(dtype)).reshape(*packed.shape[:-1], -1)

    def multiply(x, packed, layer):
        return x @ read(packed)[layer].astype(x.dtype)

    packed = cases.array((3, 32, 12), "uint8")
    cases.add("values", lambda packed: read(packed).astype("float32"), packed, compare="exact")
    cases.add("moved", lambda p: read(p).swapaxes(1, 2)[1:].astype("float32"), packed)
    for rows in 2, 20:
        cases.add(
            "dot", multiply, cases.array((rows, 32), "float32"), packed, np.int32(2), compare="norm"
        )
    if "int" in dtype:
        for source in cases.array((5, 6), "int32"), cases.array((5, 6), "float32", (-20, 20)):
            cases.add("rounded", lambda x: x.astype(dtype).astype("int32"), source, compare="exact")
    cases.check()


def test_scaled_fp8(cases):
    def scaled(a, b, first, second, bias):
        return (a.astype("float32") * first) @ (b.astype("float32") / second).T + bias

    def by_block(a, b, exponents):
        scales = lax.bitcast_convert_type(exponents, jnp.float8_e8m0fnu)[None]
        return lax.scaled_dot(a[None], b.T[None], lhs_scale=scales, rhs_scale=scales.mT)

    for depth in 64, 30:
        a, b = (cases.array((32, depth), "float8_e4m3fn") for _ in range(2))
        scales = np.float32(0.5), np.float32(0.125)
        cases.add("scaled", scaled, a, b, *scales, cases.array((32,), "float32"), compare="norm")
    a, b = (cases.array((32, 64), "float8_e4m3fn") for _ in range(2))
    cases.add("blocks", by_block, a, b, cases.array((32, 2), "uint8", (120, 130)), compare="norm")
    cases.check()


@over(["float32", "bfloat16"])
def test_slices_are_read_in_place(cases, dtype):
    def layers(x, weights):
        return lax.scan(lambda x, w: (jnp.tanh(x @ w / 4), None), x, weights)[0]

    def window(x, weights, start):
        return lax.dynamic_slice_in_dim(x, start, 5) @ weights[1]

    for side in 16, 7:
        x, weights = cases.array((12, side), dtype), cases.array((3, side, side), dtype)
        cases.add("layers", with_gradients(layers), x, weights, compare="norm", slack=4)
        for start in 3, 99:
            cases.add("window", window, x, weights, np.int32(start), compare="norm")
    cases.check()


def test_an_outer_product_is_never_stored(prof):
    def sum_squares(x, y):
        return (jnp.einsum("bi,bj->bij", x, y) ** 2).sum((1, 2))

    rng = np.random.default_rng(0)
    args = (rng.standard_normal(shape, np.float32) for shape in ((3, 17), (3, 33)))
    np.testing.assert_allclose(*prof.run_beside_jax(sum_squares, *args), rtol=1e-5)
    assert list_kernels(prof) == ["fusion"]


def test_a_product_with_one_is_no_kernel(prof):
    x = np.random.default_rng(0).standard_normal((16, 16), np.float32)
    np.testing.assert_allclose(*prof.run_beside_jax(lambda x: (x * 1) @ x, x), atol=1e-5)
    assert list_kernels(prof) == ["contract"]


def test_a_loop_copies_the_values_that_it_moves(prof):
    def add_up(x, y):
        return lax.fori_loop(0, 5, lambda _, pair: (pair[1], pair[0] + pair[1]), (x, y))

    x = np.arange(64, dtype=np.float32)
    np.testing.assert_array_equal(*prof.run_beside_jax(add_up, x, x + 1))
    rows = prof.measure(prof.last_run / "module.mlir", device="h100")["ops"]
    loop, add = (
        next(row for row in rows if row["op"].endswith(op) and row["flops"] != 1)
        for op in ("while", "add")
    )
    # Two copies before the loop, and one in each trip.
    assert loop["run_time_us"] == pytest.approx(7 * add["run_time_us"], rel=0.1)
