"""Small programs that cover HLO's instructions, for tests and as the fuzzer's seeds."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

GATHER = """HloModule m, num_partitions={count}
ENTRY main {{
  x = f32[1]{{0}} parameter(0)
  ROOT y = f32[{size}]{{0}} all-gather(x), dimensions={{0}}, channel_id=1,
    use_global_device_ids=true, replica_groups={groups}
}}
"""


def convolve(x, w):
    y = lax.conv_general_dilated(x, w, (2, 1), "SAME", rhs_dilation=(1, 2), feature_group_count=2)
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 1), "VALID")


def loop(x, w):
    def layer(hidden, own):
        return jnp.tanh(hidden @ own), hidden.sum(0)

    return lax.scan(layer, x, w)


def index(x, y):
    rows = jnp.argsort(y)[:4]
    return x[rows], x.at[rows].add(1.5), lax.dynamic_slice(x, (rows[0], 1), (2, 3))


def branch(x, y):
    return lax.switch(jnp.argmax(y) % 3, [jnp.sin, jnp.abs, lambda x: x[::-1]], x)


def with_gradient(function):
    return jax.grad(lambda *args: jnp.sin(jax.tree.leaves(function(*args))[0]).sum(), (0, 1))


FUNCTIONS = {
    "convolution": (with_gradient(convolve), (2, 4, 7, 6), (6, 2, 3, 2)),
    "strided": (
        with_gradient(partial(lax.conv, window_strides=(2, 3), padding="SAME")),
        (2, 4, 8, 7),
        (6, 4, 3, 3),
    ),
    "sound": (with_gradient(lambda x, w: lax.conv(x, w, (2,), "VALID")), (2, 3, 9), (4, 3, 3)),
    "loop": (with_gradient(loop), (5, 4), (3, 4, 4)),
    "indexing": (index, (9, 5), (9,)),
    "branch": (branch, (3, 5), (7,)),
    "einsum": (lambda a, b: jax.nn.softmax(jnp.einsum("bik,kbj->jbi", a, b)), (2, 3, 4), (4, 2, 5)),
    "layout": (lambda a, b: jnp.pad(jnp.concatenate([a.T, b])[1::2], (1, 2)), (3, 4), (2, 3)),
}
