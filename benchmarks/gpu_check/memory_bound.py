"""JAX functions whose time should be that of moving their data."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

# Several times any GPU's L2.
ARRAY_BYTES = 256 << 20


def _rms_norm(x: Array) -> Array:
    wide = x.astype("float32")
    return (wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype)


def _differentiate(norm: Callable[[Array], Array], x: Array, dy: Array) -> Array:
    gradient: Array = jax.vjp(norm, x)[1](dy)[0]
    return gradient


def list_functions(
    array_bytes: int = ARRAY_BYTES,
) -> Iterator[tuple[str, Callable[..., Array], list[ShapeDtypeStruct]]]:
    for label, dtype, other in (("f32", "float32", "bfloat16"), ("bf16", "bfloat16", "float32")):
        count = array_bytes // jnp.dtype(dtype).itemsize
        short, long, wide = ((-(-count // width), width) for width in (1024, 50257, 8192))
        functions: dict[str, tuple[Callable[..., Array], list[tuple[int, ...]]]] = {
            "add": (jnp.add, [short, short]),
            "gelu": (jax.nn.gelu, [short]),
            "add a row": (jnp.add, [short, short[1:]]),
            "convert": (partial(jax.lax.convert_element_type, new_dtype=other), [short]),
            "transpose": (jnp.transpose, [wide]),
            "sum rows of 1024": (partial(jnp.sum, axis=1), [short]),
            "sum rows of 50257": (partial(jnp.sum, axis=1), [long]),
            "sum columns": (partial(jnp.sum, axis=0), [short]),
            "sum everything": (jnp.sum, [short]),
            "argmax rows of 50257": (partial(jnp.argmax, axis=1), [long]),
            "softmax rows of 1024": (jax.nn.softmax, [short]),
            "softmax rows of 50257": (jax.nn.softmax, [long]),
            "softmax gradient": (partial(_differentiate, jax.nn.softmax), [short, short]),
            "layer norm": (jax.nn.standardize, [short]),
            "RMS norm": (_rms_norm, [wide]),
            "RMS norm gradient": (partial(_differentiate, _rms_norm), [wide, wide]),
        }
        for name, (function, shapes) in functions.items():
            yield f"{label} {name}", function, [ShapeDtypeStruct(shape, dtype) for shape in shapes]
