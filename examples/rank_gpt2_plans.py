"""Ranks data-parallel, tensor-parallel and mixed plans for GPT-2's training step on H100s.

It needs no GPU: matmuls are timed from a table, and collectives from nccl-tests logs.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P

import mlir_prof

# GPT-2 medium, whose sixteen heads split over up to sixteen devices.
WIDTH, HEADS, CONTEXT, VOCABULARY = 1024, 16, 1024, 50304
# Each weight's shape, and the dimension that tensor parallelism splits.
BLOCK: dict[str, tuple[tuple[int, ...], int | None]] = {
    "norm1": ((2, WIDTH), None),
    "qkv": ((WIDTH, 3, HEADS, WIDTH // HEADS), 2),
    "out": ((HEADS, WIDTH // HEADS, WIDTH), 0),
    "norm2": ((2, WIDTH), None),
    "up": ((WIDTH, 4 * WIDTH), 1),
    "down": ((4 * WIDTH, WIDTH), 0),
}
OUTER: dict[str, tuple[tuple[int, ...], int | None]] = {
    "tokens": ((VOCABULARY, WIDTH), 0),
    "positions": ((CONTEXT, WIDTH), None),
    "norm": ((2, WIDTH), None),
}
Tree = Any


def normalize(x: jax.Array, weights: jax.Array) -> jax.Array:
    return jax.nn.standardize(x.astype(jnp.float32)).astype(x.dtype) * weights[0] + weights[1]


def block(x: jax.Array, weights: Tree) -> tuple[jax.Array, None]:
    with jax.named_scope("attention"):
        q, k, v = jnp.einsum("btd,dnhe->nbthe", normalize(x, weights["norm1"]), weights["qkv"])
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x += jnp.einsum("bthe,hed->btd", mixed, weights["out"])
    with jax.named_scope("mlp"):
        hidden = jax.nn.gelu(normalize(x, weights["norm2"]) @ weights["up"])
        return x + hidden @ weights["down"], None


def compute_loss(weights: Tree, tokens: jax.Array) -> jax.Array:
    x, _ = jax.lax.scan(block, weights["tokens"][tokens] + weights["positions"], weights["blocks"])
    with jax.named_scope("head"):
        logits = (normalize(x, weights["norm"]) @ weights["tokens"].T).astype(jnp.float32)
        targets = jax.nn.one_hot(jnp.roll(tokens, -1, 1), VOCABULARY)
        return -(jax.nn.log_softmax(logits) * targets).sum(-1).mean()


def step(state: Tree, tokens: jax.Array) -> Tree:
    weights, means, squares = state
    gradients = jax.grad(compute_loss)(jax.tree.map(jnp.bfloat16, weights), tokens)
    with jax.named_scope("optimizer"):
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda v, g: 0.95 * v + 0.05 * g * g, squares, gradients)
        weights = jax.tree.map(
            lambda w, m, v: w - 1e-4 * m / (jnp.sqrt(v) + 1e-8), weights, means, squares
        )
    return weights, means, squares


def describe_state(layers: int) -> tuple[Tree, Tree]:
    """The shapes of the weights and Adam's moments, and their shardings."""

    def split(dimension: int | None, lead: int) -> P:
        return P() if dimension is None else P(*[None] * (lead + dimension), "model")

    shapes: Tree = {
        name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, (shape, _) in OUTER.items()
    }
    shapes["blocks"] = {
        name: jax.ShapeDtypeStruct((layers, *shape), jnp.float32)
        for name, (shape, _) in BLOCK.items()
    }
    specs: Tree = {name: split(dimension, 0) for name, (_, dimension) in OUTER.items()}
    specs["blocks"] = {name: split(dimension, 1) for name, (_, dimension) in BLOCK.items()}
    return (shapes,) * 3, (specs,) * 3


def list_plans(gpus: int, specs: Tree) -> Iterator[mlir_prof.Plan]:
    for ways in range(1, gpus + 1):
        if gpus % ways == 0 and HEADS % ways == 0:
            kind = "data" if ways == 1 else "tensor" if ways == gpus else "mixed"
            mesh = {"data": gpus // ways, "model": ways}
            name = f"{kind}: data={gpus // ways} x model={ways}"
            yield mlir_prof.Plan(mesh, (specs, P("data")), specs, donate_argnums=(0,), name=name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a CSV table of matmuls' times")
    parser.add_argument("logs", nargs="+", type=Path, help="nccl-tests logs or sweeps")
    parser.add_argument("--gpus", type=int, nargs="+", default=[8, 80])
    parser.add_argument("--sequences-per-gpu", type=int, default=4)
    parser.add_argument("--layers", type=int, default=24)
    options = parser.parse_args()
    state, specs = describe_state(options.layers)
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "costs.db")
        mlir_prof.import_gemm_table(options.table, "h100", db)
        cluster = mlir_prof.Cluster.fit(*options.logs)
        for gpus in options.gpus:
            tokens = jax.ShapeDtypeStruct((options.sequences_per_gpu * gpus, CONTEXT), jnp.int32)
            plans = list_plans(gpus, specs)
            ranking = mlir_prof.rank(
                step, state, tokens, plans=plans, cluster=cluster, device="h100", db=db
            )
            print(f"{gpus} H100s, {tokens.shape[0]} sequences a step (estimates)\n{ranking}\n")


if __name__ == "__main__":
    try:
        main()
    except mlir_prof.ProfError as error:
        sys.exit(str(error))
