"""Synthetic contents, as the protocol's fills describe them."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend.mlir import ir
from numpy.typing import NDArray

# Drawing every float would take longer than the step. It is prime, so that rows differ.
POOL_SIZE = 1_000_003


def get_dtype(element: ir.Type) -> np.dtype[Any]:
    name = str(element)
    if special := {"i1": "bool", "complex<f32>": "complex64", "complex<f64>": "complex128"}.get(
        name
    ):
        return np.dtype(special)
    for prefix, word in (
        ("f8", "float8_"),
        ("f4", "float4_"),
        ("bf", "bfloat"),
        ("f", "float"),
        ("ui", "uint"),
        ("i", "int"),
    ):
        if name.startswith(prefix):
            return np.dtype(word + name.removeprefix(prefix).lower())
    raise ValueError(f"no values can be generated for the type {name}")


def make_up(
    shape: Sequence[int], dtype: np.dtype[Any], fill: dict[str, Any], rng: np.random.Generator
) -> NDArray[Any]:
    if fill["kind"] == "index":
        return rng.integers(0, fill["limit"], shape, endpoint=True).astype(dtype)
    if not jnp.issubdtype(dtype, jnp.inexact):
        return np.ones(shape, dtype)
    pool = rng.standard_normal(min(POOL_SIZE, int(np.prod(shape))), np.float32)
    if fill["kind"] == "positive":
        pool = np.abs(pool) + np.float32(0.5)
    return np.resize((fill["scale"] * pool).astype(dtype), shape)
