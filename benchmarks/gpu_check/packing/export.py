"""Writes the timed functions as StableHLO: `python -m gpu_check.packing.export FILE.json`."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from ..memory_bound import list_functions
from ..workloads import DIRECTIONS, LIBRARY_CALLS, PRODUCT_STORAGE, STORAGE, Conv, Gemm


def lower(function: Callable[..., Array], args: Sequence[ShapeDtypeStruct]) -> str:
    return jax.jit(function).lower(*args).as_text()


def _get_precision(call: Gemm | Conv) -> lax.Precision:
    return lax.Precision.HIGHEST if call.type == "f32" else lax.Precision.DEFAULT


def _multiply(call: Gemm, lhs: Array, rhs: Array) -> Array:
    formula = "...{},...{}->...mn".format(*call.layout.split(","))
    dtype, precision = PRODUCT_STORAGE[call.type], _get_precision(call)
    return jnp.einsum(formula, lhs, rhs, precision=precision, preferred_element_type=dtype)


def _convolve(call: Conv, source: Array, weights: Array, destination: Array) -> Array:
    forward = partial(
        lax.conv_general_dilated,
        window_strides=[call.stride] * 2,
        padding=[(call.window // 2, call.window // 2)] * 2,
        dimension_numbers=("NHWC", "OHWI", "NHWC"),
        feature_group_count=call.groups,
        precision=_get_precision(call),
    )
    result, pull_back = jax.vjp(forward, source, weights)
    results: tuple[Array, ...] = result, *pull_back(destination)
    return results[DIRECTIONS.index(call.direction)]


def lower_call(call: Gemm | Conv) -> str:
    function = partial(_multiply, call) if isinstance(call, Gemm) else partial(_convolve, call)
    with jax.enable_x64(call.type == "f64"):
        args = [ShapeDtypeStruct(shape, STORAGE[call.type]) for shape in call.shapes]
        return lower(function, args)


if __name__ == "__main__":
    modules = {
        "libraries": {call.name: lower_call(call) for call in LIBRARY_CALLS},
        "bandwidth": {name: lower(function, args) for name, function, args in list_functions()},
    }
    Path(sys.argv[1]).write_text(json.dumps(modules))
