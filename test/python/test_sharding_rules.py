"""prof's sharding rules, against those of Shardy in jaxlib."""

import math
import re

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.extend.mlir import ir, passmanager
from jax.interpreters.mlir import make_ir_context

from harness import run_tool, shared_file
from mlir_prof.xla.shardings import list_ops

LAYOUTS = "NHWC", "HWIO", "NHWC"


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def integers(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def with_gradients(function, *numbers):
    return jax.value_and_grad(lambda *args: (function(*args) ** 2).sum(), numbers or 0)


def convolve(groups, stride):
    def run(x, w):
        return lax.conv_general_dilated(x, w, (stride,) * 2, "SAME", None, None, LAYOUTS, groups)

    return with_gradients(run, 0, 1), floats(8, 16, 16, 12), floats(3, 3, 12 // groups, 24)


def move(x, i):
    slices = x[:, 2:6], x[::2], x[:, ::-1], lax.dynamic_slice(x, (i, 0), (1, 8)), x.T
    joins = jnp.pad(x, ((0, 0), (1, 1))), jnp.concatenate([x, x], 1), x.at[i].set(x[0])
    return slices, joins, jnp.broadcast_to(x[:, None, :1], (5, 12, 3, 8))


def reshape(x):
    shapes = (4, 3, 8), (96,), (2, 48), (1, 12, 1, 8), (8, 12), (6, 2, 2, 4)
    return [x.reshape(shape) for shape in shapes], lax.bitcast_convert_type(x, jnp.int8)


def pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def solve(a, b):
    return lax.linalg.triangular_solve(a, b, left_side=True), jnp.linalg.cholesky(a)


CASES = {
    "dot": (
        with_gradients(lambda a, b: jnp.einsum("bthd,bshd->bhts", a, b), 0, 1),
        floats(2, 6, 4, 8),
        floats(2, 10, 4, 8),
    ),
    "convolution": convolve(1, 2),
    "grouped": convolve(3, 1),
    "depthwise": convolve(12, 1),
    "embedding": (with_gradients(lambda w, i: w[i]), floats(32, 6), integers(4, 10)),
    "labels": (
        with_gradients(lambda x, i: jnp.take_along_axis(x, i, -1)),
        floats(4, 10, 32),
        integers(4, 10, 2),
    ),
    "moves": (move, floats(12, 8), integers()),
    "reshapes": (reshape, floats(12, 8)),
    "rows": (lambda x: (x.sort(), x.cumsum(1), x.argmax(1), jnp.fft.rfft(x)), floats(12, 8)),
    "pool": (with_gradients(pool), floats(8, 16, 16, 6)),
    "maps": (lambda x, p: jnp.where(p > 0, jnp.tanh(x), x.clip(0, 1)), floats(4, 6), floats()),
    "solvers": (solve, floats(4, 6, 6), floats(4, 6, 10)),
}


def read_rule(text):
    """The factors that split freely, each as whether it is summed, its size and its places."""
    tensors, _, rest = text.partition("{")
    sizes = {name: int(size) for name, size in re.findall(r"(\w+)=(\d+)", rest)}
    kinds = {
        name: kind
        for kind, names in re.findall(r"(\w+)=\{(.*?)\}", rest)
        for name in names.split(", ")
    }
    places, hidden = {}, set()
    for tensor, dims in enumerate(re.findall(r"\[(.*?)\]", tensors)):
        for dim, symbols in enumerate(dims.split(", ")):
            names = re.findall(r"z_\d+|[i-z]", symbols)
            for depth, name in enumerate(names):
                places.setdefault(name, set()).add(
                    (tensor, dim, math.prod(map(sizes.get, names[:depth])))
                )
                if any(kinds.get(x, "reduction") != "reduction" for x in names[: depth + 1]):
                    hidden.add(name)
    return {
        (name in kinds, sizes[name], frozenset(own))
        for name, own in places.items()
        if name not in hidden and sizes[name] > 1
    }


def list_rules(path):
    """For each op that Shardy has a rule for: its name, Shardy's, and prof's."""
    with make_ir_context():
        module = ir.Module.parse(run_tool("prof-opt", path, "--annotate-sharding-rules").stdout)
        pipeline = "builtin.module(func.func(sdy-populate-op-sharding-rules))"
        passmanager.PassManager.parse(pipeline).run(module.operation)
        for op in list_ops(module):
            if "sdy.sharding_rule" in op.attributes:
                rules = (op.attributes.get(f"{each}.sharding_rule", "") for each in ("sdy", "prof"))
                yield op.name.removeprefix("stablehlo."), *(read_rule(str(x)) for x in rules)


def check(path):
    found = list(list_rules(path))
    for name, theirs, ours in found:
        if name == "convolution":
            # Shardy also splits a window. prof leaves all of an image's dimensions whole.
            assert ours <= theirs
            assert len(theirs - ours) <= 2
            assert all(is_summed for is_summed, _, _ in theirs - ours)
        elif name in ("dynamic_update_slice", "reshape"):
            # Shardy has factors for what one side alone can split, which takes a reshard.
            assert ours <= theirs
            assert all(name == "reshape" or len(own) == 2 for _, _, own in theirs - ours)
            assert name != "reshape" or all(
                len(x) == 1 or min(x)[2] > 1 for _, _, x in theirs - ours
            )
        else:
            assert ours == theirs, name
    return found


@pytest.mark.parametrize("name", CASES)
def test_rules_are_shardys(prof, name):
    function, *args = CASES[name]
    text = jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",)).as_text()
    assert any(ours for _, _, ours in check(prof.write("module.mlir", text)))


@pytest.mark.parametrize("name", ["gpt2_scan_remat_train", "alexnet_train", "dpsgd_train"])
def test_rules_of_shared_models(name):
    assert len(check(shared_file(f"models/{name}.mlir"))) > 100
