"""Builds a case's JAX step from shapes alone, and then its synthetic inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from ...peers.jax_common import make_up
from ..case import Case, Sizes
from ..step_cases import LEARNING_RATE
from . import jax_llama, jax_resnet

Tree: TypeAlias = Any


@dataclass(frozen=True)
class Step:
    function: Callable[[Tree, Tree], tuple[Tree, Array]]
    """Takes the state and the constants, and returns the next state and the loss or logits."""
    state: Tree
    constants: Tree
    classes: int
    """The limit of the integers among the constants."""

    @property
    def weights(self) -> Tree:
        return (self.state | self.constants)["weights"]


def _update_adamw(state: Tree, gradients: Tree) -> Tree:
    def average(decay: float, power: int, old: Array, gradient: Array) -> Array:
        return decay * old + (1 - decay) * gradient**power

    count = state["count"] + 1

    def descend(weight: Array, mean: Array, square: Array) -> Array:
        direction = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.95**count)) + 1e-8)
        updated: Array = weight - LEARNING_RATE * (direction + 0.01 * weight)
        return updated.astype(weight.dtype)

    means = jax.tree.map(partial(average, 0.9, 1), state["means"], gradients)
    squares = jax.tree.map(partial(average, 0.95, 2), state["squares"], gradients)
    weights = jax.tree.map(descend, state["weights"], means, squares)
    return {"weights": weights, "means": means, "squares": squares, "count": count}


def _update_sgd(state: Tree, gradients: Tree) -> Tree:
    means = jax.tree.map(lambda mean, gradient: 0.9 * mean + gradient, state["means"], gradients)
    weights = jax.tree.map(lambda old, mean: old - LEARNING_RATE * mean, state["weights"], means)
    return {"weights": weights, "means": means}


def _make_training_function(
    compute_logits: Callable[[Tree, Array], Array], update: Callable[[Tree, Tree], Tree]
) -> Callable[[Tree, Tree], tuple[Tree, Array]]:
    def compute_loss(weights: Tree, batch: Tree) -> Array:
        logits = compute_logits(weights, batch["inputs"]).astype(jnp.float32)
        return -jnp.take_along_axis(
            jax.nn.log_softmax(logits), batch["labels"][..., None], -1
        ).mean()

    def train(state: Tree, batch: Tree) -> tuple[Tree, Array]:
        loss, gradients = jax.value_and_grad(compute_loss)(state["weights"], batch)
        with jax.named_scope("optimizer"):
            return update(state, gradients), loss

    return train


def _build_resnet(case: Case) -> Step:
    sizes = case.sizes
    weights = jax_resnet.describe_weights(sizes)
    images = ShapeDtypeStruct((sizes["batch"], sizes["side"], sizes["side"], 3), jnp.bfloat16)
    batch = {"inputs": images, "labels": ShapeDtypeStruct((sizes["batch"],), jnp.int32)}
    train = _make_training_function(partial(jax_resnet.compute_logits, sizes), _update_sgd)
    return Step(train, {"weights": weights, "means": weights}, batch, sizes["classes"])


def _build_decoding(case: Case) -> Step:
    sizes = case.sizes

    def decode(state: Tree, constants: Tree) -> tuple[Tree, Array]:
        weights, tokens = constants["weights"], constants["inputs"]
        caches, logits = jax_llama.decode(sizes, weights, tokens, state["caches"])
        return {"caches": caches}, logits

    tokens = ShapeDtypeStruct((sizes["batch"], 1), jnp.int32)
    constants = {"weights": jax_llama.describe_weights(sizes, False), "inputs": tokens}
    return Step(
        decode, {"caches": jax_llama.describe_caches(sizes)}, constants, sizes["vocabulary"]
    )


def build(case: Case, device: str) -> Step:
    if case.name == "resnet50":
        return _build_resnet(case)
    if case.mode == "decode":
        return _build_decoding(case)
    is_scanned = case.variant == "scanned"
    # The scanned step spells its attention out, so that the table has both forms.
    return build_llama(case.sizes, is_scanned, is_fused=device == "cuda" and not is_scanned)


def build_llama(sizes: Sizes, is_scanned: bool, is_fused: bool) -> Step:
    weights = jax_llama.describe_weights(sizes, is_scanned)
    state = dict.fromkeys(("weights", "means", "squares"), weights)
    state["count"] = ShapeDtypeStruct((), jnp.float32)
    tokens = ShapeDtypeStruct((sizes["batch"], sizes["sequence"]), jnp.int32)
    compute_logits = partial(jax_llama.compute_logits, sizes, "cudnn" if is_fused else "xla")
    train = _make_training_function(compute_logits, _update_adamw)
    return Step(train, state, {"inputs": tokens, "labels": tokens}, sizes["vocabulary"])


def make_inputs(step: Step) -> tuple[Tree, Tree]:
    """Compiles nothing, so that it leaves the allocator's peak alone."""
    rng = np.random.default_rng(0)

    def make(path: tuple[Any, ...], spec: ShapeDtypeStruct) -> Array:
        group, name = path[0].key, jax.tree_util.keystr(path[-1:])
        if spec.dtype == jnp.int32:
            values = rng.integers(step.classes, size=spec.shape, dtype=np.int32)
        elif group in ("means", "squares", "count"):
            values = np.zeros(spec.shape, spec.dtype)
        elif "scale" in name:
            values = np.ones(spec.shape, spec.dtype)
        else:
            # Small embeddings would drown in the first layer's output, and all tokens route alike.
            return make_up(spec, 0.02 if group == "weights" and "embedding" not in name else 1)
        array: Array = jax.device_put(values)
        return array

    return jax.tree.map_with_path(make, step.state), jax.tree.map_with_path(make, step.constants)
