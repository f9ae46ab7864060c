"""Matmuls and convolutions match JAX over shapes, layouts and types."""

from functools import partial

import numpy as np
import pytest
from jax import lax

from op_cases import is_float, over, with_gradients

pytest_plugins = ["op_cases"]


def add_random_dots(cases, dtype, count, result_type=None):
    for _ in range(count):
        batch, summed, left, right = (
            [(role, n, size) for n, size in enumerate(cases.shape(cases.integer(0, 2), limit))]
            for role, limit in (("batch", 8), ("summed", 150), ("left", 70), ("right", 70))
        )
        lhs, rhs = (
            [dims[i] for i in cases.permutation(len(dims))]
            for dims in (batch + summed + left, batch + summed + right)
        )
        numbers = tuple(
            tuple(tuple(side.index(dim) for dim in dims) for side in (lhs, rhs))
            for dims in (summed, batch)
        )
        dot = partial(
            lax.dot_general, dimension_numbers=numbers, preferred_element_type=result_type
        )
        # Mostly positive, so that a lone result does not cancel to nearly nothing.
        within = (-1, 2) if is_float(dtype) else None
        args = (cases.array([size for *_, size in side], dtype, within) for side in (lhs, rhs))
        cases.add(f"dot_general {numbers}", dot, *args, compare="norm")


@pytest.mark.parametrize(
    ("dtype", "result_type", "count"),
    [
        ("float32", None, 40),
        ("float64", None, 15),
        ("bfloat16", None, 10),
        ("bfloat16", "float32", 6),
        ("float16", None, 6),
        ("float8_e4m3fn", "float32", 4),
        ("int8", "int32", 6),
        ("int32", None, 6),
    ],
)
def test_dot_general(cases, dtype, result_type, count):
    add_random_dots(cases, dtype, count, result_type)
    cases.check()


CONVOLUTIONS = ["plain", "strided", "grouped", "depthwise", "dilated", "transposed", "cropped"]


def add_random_convolution(cases, dtype, kind, rank):
    groups = {"grouped": cases.integer(2, 3), "depthwise": cases.pick((3, 16))}.get(kind, 1)
    inputs = 1 if kind == "depthwise" else cases.pick((2, 3, 8, 17))
    outputs = cases.integer(1, 2) if kind == "depthwise" else cases.pick((1, 4, 16, 19))
    ones = (1,) * rank
    options = {
        "window_strides": ones if kind == "plain" else cases.integers(rank, 1, 3),
        "padding": [cases.integers(2, -2 if kind == "cropped" else 0, 2) for _ in range(rank)],
        "lhs_dilation": cases.integers(rank, 2, 3) if kind == "transposed" else ones,
        "rhs_dilation": cases.integers(rank, 2, 3) if kind == "dilated" else ones,
        "feature_group_count": groups,
        "dimension_numbers": lax.ConvDimensionNumbers(
            *(cases.permutation(rank + 2) for _ in range(3))
        ),
    }
    image = (cases.integer(1, 3), groups * inputs, *cases.integers(rank, 7, 18 - 3 * rank))
    weights = (groups * outputs, inputs, *cases.integers(rank, 1, 3))
    args = (
        cases.array([sizes[role] for role in np.argsort(layout)], dtype)
        for sizes, layout in zip((image, weights), options["dimension_numbers"][:2], strict=True)
    )
    convolve = with_gradients(partial(lax.conv_general_dilated, **options))
    cases.add(f"{kind} {options}", convolve, *args, compare="norm")


@pytest.mark.parametrize("rank", [1, 2, 3])
@over(["float32", "float64", "bfloat16"])
def test_convolution_and_gradients(cases, dtype, rank):
    for kind in CONVOLUTIONS:
        add_random_convolution(cases, dtype, kind, rank)
    cases.check()


def test_convolution_in_common_layouts(cases):
    for layout, image, weights in (
        (("NHWC", "HWIO", "NHWC"), (2, 14, 13, 32), (3, 3, 32, 48)),
        (("NHWC", "HWIO", "NHWC"), (2, 14, 13, 32), (1, 1, 32, 48)),
        (("NCHW", "OIHW", "NCHW"), (2, 3, 23, 23), (16, 3, 7, 7)),
    ):
        for strides in ((1, 1), (2, 2)):
            options = {"window_strides": strides, "padding": "SAME", "dimension_numbers": layout}
            convolve = with_gradients(partial(lax.conv_general_dilated, **options))
            args = cases.array(image, "float32"), cases.array(weights, "float32")
            cases.add(f"convolution {options}", convolve, *args, compare="norm")
    cases.check()


def test_emulated_bf16_library_calls(cases, monkeypatch):
    # Takes the path of a CPU with bf16 instructions, on any that has AVX-512.
    monkeypatch.setenv("PROF_EMULATE_BF16", "1")
    add_random_dots(cases, "bfloat16", 10)
    add_random_dots(cases, "bfloat16", 4, "float32")
    for kind in CONVOLUTIONS:
        add_random_convolution(cases, "bfloat16", kind, 2)
    cases.check()
