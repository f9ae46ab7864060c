"""Ops that are large enough to be split among a GPU's warps and blocks match JAX.

`scripts/gpu-check` carries these inputs and results to a GPU, so large arrays repeat a short
pattern, which compresses. Sums are of whole numbers, so that one lost element shows.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import models
from op_cases import is_float, over, with_gradients

pytest_plugins = ["op_cases"]

# A prime, so that no wrong stride or tile lands on an equal element.
PERIOD = 1009
# Makes f32's tolerance 2e-3, for matmuls whose inputs a GPU may round to 10 bits.
TF32_SLACK = 100


def pattern(cases, shape, dtype, within=None):
    return np.resize(cases.array(PERIOD, dtype, within), shape)


def whole(cases, shape, dtype, within=(-3, 4)):
    return pattern(cases, shape, "int8", within).astype(jnp.dtype(dtype))


def with_peaks(cases, shape, dtype, axis):
    """Has its maximum twice in each line along `axis`, anywhere, and its minimum likewise."""
    x = whole(cases, shape, dtype)
    lines = (*shape[:axis], 1, *shape[axis + 1 :])
    for value in (9, 9, -9, -9):
        np.put_along_axis(x, pattern(cases, lines, "int32", (0, shape[axis] - 1)), value, axis)
    return x


@over(["float64", "float32", "bfloat16", "int8"])
def test_flat_maps(cases, dtype):
    for size in (255, 1024, 4099, 65536, 300_007):
        x, y = whole(cases, size, dtype), whole(cases, size, dtype)
        cases.add("multiply_add", lambda x, y: x * y + x, x, y, compare="exact")
    x = whole(cases, 70_001, dtype)
    cases.add("unaligned_slices", lambda x: x[1:-2] - x[3:], x, compare="exact")
    cases.add("strided_slice", lambda x: -lax.slice(x, (1,), x.shape, (3,)), x, compare="exact")
    cases.add("reverse", lambda x: x[::-1] + x, x, compare="exact")
    cases.add("two_results", lambda x: (x + x, x > 0), x, compare="exact")
    cases.add("select", jnp.where, pattern(cases, x.shape, "bool"), x, -x, compare="exact")
    for target in ("float16", "int32"):
        convert = partial(lax.convert_element_type, new_dtype=target)
        cases.add(f"convert to {target}", convert, x, compare="exact")
    if is_float(dtype):
        cases.add("gelu", jax.nn.gelu, pattern(cases, x.shape, dtype, (-0.5, 3)), slack=2)
    cases.check()


@over(["float32", "bfloat16", "int8"])
def test_broadcasts(cases, dtype):
    for shape in ((64, 768), (257, 130), (5003, 3), (7, 4097)):
        x = whole(cases, shape, dtype)
        row, column = whole(cases, shape[1], dtype), whole(cases, (shape[0], 1), dtype)
        cases.add("row", jnp.add, x, row, compare="exact")
        cases.add("column", jnp.multiply, x, column, compare="exact")
        cases.add("outer", jnp.subtract, column, row, compare="exact")
    for shape in ((4, 24, 16, 16), (3, 10, 7, 9)):
        x, channels = whole(cases, shape, dtype), whole(cases, (shape[1], 1, 1), dtype)
        args = x, channels, whole(cases, (), dtype)
        cases.add("middle_and_scalar", lambda x, c, s: x * c + s, *args, compare="exact")
    cases.check()


@over(["int8", "bfloat16", "float32", "float64"])
def test_transposes(cases, dtype):
    for shape, order in (
        ((256, 512), (1, 0)),
        ((515, 259), (1, 0)),
        ((132, 1000), (1, 0)),
        ((3, 5001), (1, 0)),
        ((5001, 17), (1, 0)),
        ((6, 64, 96), (0, 2, 1)),
        ((5, 67, 33), (0, 2, 1)),
        ((33, 7, 65), (2, 1, 0)),
        ((2, 40, 14, 13), (0, 2, 3, 1)),
        ((2, 16, 16, 64), (0, 3, 1, 2)),
        ((3, 3, 48, 70), (3, 0, 1, 2)),
        ((2, 37, 6, 64), (0, 2, 1, 3)),
        ((35, 4, 5, 34), (2, 3, 1, 0)),
    ):
        transpose = partial(lax.transpose, permutation=order)
        cases.add(f"transpose {order}", transpose, pattern(cases, shape, dtype), compare="exact")
    for rows, columns in ((128, 192), (131, 77)):
        x, y = whole(cases, (rows, columns), dtype), whole(cases, (columns, rows), dtype)
        cases.add("add_transposed", lambda x, y: x.T + y, x, y, compare="exact")
        cases.add("transposed_product", lambda x, r: (x * r).T, x, x[0], compare="exact")
        cases.add("convert_transposed", lambda x: x.T.astype("float16"), x, compare="exact")
        cases.add("transposed_slice", lambda x: x[1:, 3:].T, x, compare="exact")
    cases.add("symmetrize", lambda x: x + x.T, whole(cases, (97, 97), dtype), compare="exact")
    cases.check()


REDUCTIONS = {
    "rows": [
        *(((rows, 3), (1,)) for rows in (5, 20_001)),
        *(((rows, 33), (1,)) for rows in (2, 3001)),
        *(((rows, 768), (1,)) for rows in (3, 600)),
        *(((rows, 1000), (1,)) for rows in (1, 257)),
        *(((rows, 50_257), (1,)) for rows in (2, 19)),
        ((300, 64), (1,)),
        ((70, 4096), (1,)),
    ],
    "columns": [
        *(((rows, 3), (0,)) for rows in (40, 100_003)),
        *(((rows, 64), (0,)) for rows in (7, 8192)),
        *(((rows, 130), (0,)) for rows in (33, 3001)),
        *(((rows, 768), (0,)) for rows in (2, 256)),
        *(((rows, 5003), (0,)) for rows in (5, 129)),
    ],
    "everything": [((size,), (0,)) for size in (257, 4096, 70_001, 1 << 19, 1_000_003)],
    "inner_axes": [
        ((9, 301, 40), (1,)),
        ((130, 70, 3), (1,)),
        ((4, 28, 28, 64), (0, 1, 2)),
        ((6, 24, 15, 15), (0, 2, 3)),
        ((3, 14, 14, 130), (1, 2)),
        ((17, 5, 33, 12), (0, 2)),
        ((17, 5, 33, 12), (1, 3)),
    ],
}


@pytest.mark.parametrize("kind", REDUCTIONS)
@over(["float32", "bfloat16"])
def test_reductions(cases, dtype, kind):
    for shape, axes in REDUCTIONS[kind]:
        x = whole(cases, shape, dtype)
        cases.add(f"sum {axes}", partial(jnp.sum, axis=axes, dtype="float32"), x, compare="exact")
        if len(axes) == 1:
            op = cases.pick((jnp.argmax, jnp.argmin))
            x = with_peaks(cases, shape, dtype, axes[0])
            cases.add(f"{op.__name__} {axes}", partial(op, axis=axes[0]), x)
    cases.check()


@over(["float64", "float16", "int8", "int64"])
def test_reductions_of_other_types(cases, dtype):
    for shape, axis in (((37, 1000), 1), ((2, 50_257), 1), ((3001, 130), 0), ((70_001,), 0)):
        x = with_peaks(cases, shape, dtype, axis)
        for op in (jnp.sum, jnp.max, jnp.argmin):
            cases.add(f"{op.__name__} {axis}", partial(op, axis=axis), x, compare="exact")
        cases.add(f"any {axis}", lambda x, axis=axis: jnp.any(x > 8, axis), x)
    cases.check()


@over(["float32", "bfloat16"])
def test_fused_reductions(cases, dtype):
    def layer_norm(x, scale):
        return jax.nn.standardize(x.astype("float32")).astype(x.dtype) * scale

    for shape in ((40, 33), (9, 768), (1, 50_257)):
        x = pattern(cases, shape, dtype)
        cases.add("softmax", jax.nn.softmax, x, compare="norm")
    args = cases.array((11, 768), dtype), cases.array(768, dtype)
    cases.add("layer_norm", with_gradients(layer_norm), *args, compare="norm")
    x, y = whole(cases, (300, 520), dtype), whole(cases, (520, 300), dtype)
    for axis in (0, 1, None):
        total = partial(jnp.sum, axis=axis, dtype="float32")
        cases.add(f"transposed {axis}", lambda x, y, f=total: f(x * y.T), x, y, compare="exact")
        cases.add(f"moments {axis}", lambda x, f=total: (f(x), f(x * x)), x, compare="exact")
    # Per-example gradients' sums, with rows that whole vectors fill and rows that they do not.
    for width in (64, 10):
        x, y = whole(cases, (24, 50), dtype), whole(cases, (24, width), dtype)
        for axis in (0, 1):

            def sum_products(x, y, axis=axis):
                return (x[:, :, None] * y[:, None]).reshape(24, -1).sum(axis, "float32")

            cases.add(f"flattened {width} {axis}", sum_products, x, y, compare="exact")
    cases.check()


@over(["float32", "bfloat16"])
def test_pooling(cases, dtype):
    for shape, window, strides, padding in (
        ((2, 28, 28, 64), (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
        ((3, 27, 25, 19), (1, 3, 3, 1), (1, 2, 2, 1), "VALID"),
        ((2, 12, 30, 32), (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
        ((2, 7, 7, 130), (1, 7, 7, 1), (1, 1, 1, 1), "VALID"),
    ):
        options = {"window_dimensions": window, "window_strides": strides, "padding": padding}
        for initial, op in ((-np.inf, lax.max), (0.0, lax.add)):
            pool = partial(lax.reduce_window, init_value=initial, computation=op, **options)
            x = whole(cases, shape, dtype)
            cases.add(f"{op.__name__} {options}", with_gradients(pool), x, compare="exact")
    cases.check()


@over(["float32", "int32"])
def test_scans(cases, dtype):
    for shape, axis in (
        ((3001, 5), 1),
        ((33, 256), 1),
        ((5, 1000), 1),
        ((4096,), 0),
        ((70_001,), 0),
        ((300, 70), 0),
        ((5003, 3), 0),
        ((4, 130, 33), 1),
    ):
        x = whole(cases, shape, dtype, (-3, 3))
        for reverse in (False, True):
            scan = partial(lax.cumsum, axis=axis, reverse=reverse)
            cases.add(f"cumsum {axis} {reverse=}", scan, x, compare="exact")
        x = with_peaks(cases, shape, dtype, axis)
        cases.add(f"cummax {axis}", partial(lax.cummax, axis=axis), x, compare="exact")
    cases.check()


@over(["float32", "bfloat16", "float16", "int32", "int8"])
def test_colliding_scatters(cases, dtype):
    def update(x, indices, updates, *, how):
        return getattr(x.at[indices], how)(updates, mode="drop")

    for rows, count, row in ((50, 700, (64,)), (37, 301, (33,)), (1001, 20_003, ()), (3, 200, ())):
        shape = (count, *row)
        x, indices = whole(cases, (rows, *row), dtype), cases.array(count, "int32", (-2, rows + 1))
        # Each gives one result in any order. For `set`, updates that collide are equal.
        for how, updates in (
            ("add", whole(cases, shape, dtype, (-1, 1))),
            ("max", whole(cases, shape, dtype, (-100, 100))),
            ("multiply", (whole(cases, shape, "int8", (0, 1)) * 2 - 1).astype(x.dtype)),
            ("set", whole(cases, x.shape, dtype, (-100, 100))[indices % rows]),
        ):
            cases.add(how, partial(update, how=how), x, indices, updates, compare="exact")
    cases.check()


@over(["float32", "bfloat16", "int8"])
def test_gathers_and_pieces(cases, dtype):
    def add(name, function, *args):
        cases.add(name, function, *args, compare="exact")

    for rows, width in ((500, 256), (301, 77)):
        x = pattern(cases, (rows, width), dtype)
        add("rows", lambda x, i: x[i], x, cases.array((3, 43), "int32", (0, rows - 1)))
        add("columns", lambda x, i: x[:, i], x, cases.array(20, "int32", (0, width - 1)))
        picks = cases.array((rows, 1), "int32", (0, width - 1))
        add("take_along_axis", partial(jnp.take_along_axis, axis=1), x, picks)
        starts = cases.array(2, "int32", (1, 9))
        add("dynamic_slice", partial(lax.dynamic_slice, slice_sizes=(200, 64)), x, starts)
        add("dynamic_update_slice", lax.dynamic_update_slice, x, x[:200, :64], starts)
        for axis in (0, 1):
            pieces = x, x[:, :5] if axis else x[:5], x
            add(f"concatenate {axis}", lambda *each, a=axis: lax.concatenate(each, a), *pieces)
        for padding in (((0, 3, 0), (8, 8, 0)), ((2, -1, 0), (-3, 2, 0)), ((1, 0, 1), (0, 1, 2))):
            add(f"pad {padding}", partial(lax.pad, padding_config=padding), x, x[0, 0])
    cases.check()


@over(["float32", "bfloat16", "int32"])
def test_sorts(cases, dtype):
    for shape, axis in (
        ((1001, 5), 1),
        ((37, 100), 1),
        ((4, 1024), 1),
        ((3, 3000), 1),
        ((20_000,), 0),
        ((130, 35), 0),
    ):
        x = pattern(cases, shape, dtype)
        cases.add(f"sort {axis}", partial(jnp.sort, axis=axis), x, compare="exact")
        # With so few different keys, only a stable sort puts the positions in order.
        cases.add(f"argsort {axis}", partial(jnp.argsort, axis=axis), whole(cases, shape, dtype))
    shape = (2, 3000)
    args = whole(cases, shape, dtype), whole(cases, shape, "int8"), pattern(cases, shape, "float64")
    cases.add("two_keys", lambda *each: lax.sort(each, num_keys=2), *args, compare="exact")
    for k, shape in ((5, (2, 50_257)), (40, (33, 1000)), (2, (1001, 8))):
        x = with_peaks(cases, shape, dtype, 1)
        cases.add(f"top_k {k}", partial(lax.top_k, k=k), x, compare="exact")
    cases.check()


def get_precision(dtype):
    """The storage type, the precision and the slack, where `dtype` may be `tf32`."""
    if dtype == "tf32":
        return "float32", lax.Precision.DEFAULT, TF32_SLACK
    return dtype, lax.Precision.HIGHEST if dtype == "float32" else lax.Precision.DEFAULT, 1


@pytest.mark.parametrize(
    ("dtype", "result_type"),
    [
        ("float64", "float64"),
        ("float32", "float32"),
        ("tf32", "float32"),
        ("float16", "float16"),
        ("float16", "float32"),
        ("bfloat16", "bfloat16"),
        ("bfloat16", "float32"),
        ("float8_e4m3fn", "bfloat16"),
        ("float8_e4m3fn", "float32"),
        ("float8_e5m2", "float32"),
        ("int8", "int32"),
    ],
)
def test_matmuls(cases, dtype, result_type):
    dtype, precision, slack = get_precision(dtype)

    def operand(letters, sizes):
        shape = [sizes[letter] for letter in letters]
        # Tensor cores add fp8 products with fewer bits than f32 has.
        if dtype.startswith("float8"):
            return whole(cases, shape, dtype, (-3, 3))
        return pattern(cases, shape, dtype)

    # Only the first sizes suit tensor cores in every type.
    for m, n, k in ((48, 32, 80), (35, 21, 67)):
        sizes = {"m": m, "n": n, "k": k, "a": 2, "b": 3}
        plain = [f"{lhs},{rhs}->mn" for lhs in ("mk", "km") for rhs in ("kn", "nk")]
        for formula in (*plain, "abmk,abkn->abmn", "makb,nabk->abmn"):
            args = (operand(letters, sizes) for letters in formula.split("->")[0].split(","))
            options = {"precision": precision, "preferred_element_type": result_type}
            product = partial(jnp.einsum, formula, **options)
            cases.add(formula, product, *args, compare="norm", slack=slack)
    cases.check()


@pytest.mark.parametrize("layout", ["NHWC,HWIO", "NHWC,OHWI", "NCHW,OIHW"])
@over(["float64", "float32", "tf32", "float16", "bfloat16"])
def test_convolutions(cases, dtype, layout):
    dtype, precision, slack = get_precision(dtype)
    image_layout, filter_layout = layout.split(",")
    for name, inputs, outputs, window, stride, groups in (
        ("plain", 16, 24, 3, 1, 1),
        ("pointwise", 32, 8, 1, 2, 1),
        ("stem", 3, 8, 7, 2, 1),
        ("grouped", 16, 32, 3, 2, 2),
        ("depthwise", 16, 16, 3, 1, 16),
    ):
        image = {"N": 2, "H": 8, "W": 7, "C": inputs}
        weights = {"H": window, "W": window, "I": inputs // groups, "O": outputs}
        convolve = partial(
            lax.conv_general_dilated,
            window_strides=(stride, stride),
            padding="SAME",
            dimension_numbers=(image_layout, filter_layout, image_layout),
            feature_group_count=groups,
            precision=precision,
        )
        x = pattern(cases, [image[letter] for letter in image_layout], dtype)
        w = pattern(cases, [weights[letter] for letter in filter_layout], dtype)
        cases.add(name, with_gradients(convolve), x, w, compare="norm", slack=slack)
    cases.check()


SMALL_GPT = partial(models.gpt, length=40, layers=2, width=32, heads=2, vocabulary=301)
# Each with its slack. Rounding flips ReLUs and pooling choices in f32 convolutional networks.
STEPS = {
    "gpt": (SMALL_GPT, 50),
    "gpt-scan": (partial(SMALL_GPT, scan=True), 50),
    "dpsgd": (partial(models.dpsgd, batch=9, widths=(40, 33, 24, 10), clip=13.0), 50),
    "resnet50": (partial(models.resnet50, batch=3, image=64, width=2, classes=10, dtype="f8"), 1e4),
}


@pytest.mark.parametrize("name", STEPS)
def test_gradient_steps(cases, name):
    build, slack = STEPS[name]
    step = build()
    cases.add(name, step.function, *step.args, compare="norm", slack=slack)
    cases.check()
