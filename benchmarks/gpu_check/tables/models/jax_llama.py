"""Llama, with a mixture of experts in place of its MLP if the sizes name one."""

from functools import partial
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax
from jax.extend.core import Primitive

from ..case import Sizes

Tree: TypeAlias = Any
Implementation: TypeAlias = Literal["xla", "cudnn"]


def describe_weights(sizes: Sizes, is_scanned: bool) -> Tree:
    hidden, ffn, vocabulary = sizes["hidden"], sizes["ffn"], sizes["vocabulary"]
    kv_width = hidden // sizes["heads"] * sizes["kv_heads"]
    experts = (sizes["experts"],) if "experts" in sizes else ()
    shapes = {
        "attention_scale": (hidden,),
        "query": (hidden, hidden),
        "key": (hidden, kv_width),
        "value": (hidden, kv_width),
        "output": (hidden, hidden),
        "mlp_scale": (hidden,),
        "gate": (*experts, hidden, ffn),
        "up": (*experts, hidden, ffn),
        "down": (*experts, ffn, hidden),
    }
    if experts:
        shapes["router"] = hidden, *experts
    weight = partial(ShapeDtypeStruct, dtype=jnp.bfloat16)
    stack = (sizes["layers"],) if is_scanned else ()
    layer = {name: weight((*stack, *shape)) for name, shape in shapes.items()}
    return {
        "embedding": weight((vocabulary, hidden)),
        "layers": layer if is_scanned else [layer] * sizes["layers"],
        "scale": weight((hidden,)),
        "head": weight((hidden, vocabulary)),
    }


def describe_caches(sizes: Sizes) -> Tree:
    shape = sizes["batch"], sizes["sequence"], sizes["kv_heads"], sizes["hidden"] // sizes["heads"]
    return [[ShapeDtypeStruct(shape, jnp.bfloat16)] * 2] * sizes["layers"]


def _split_batch(x: Array, is_wide: bool = False) -> Array:
    """Left to itself, the partitioner would give each device all of the batch under FSDP.

    Tensor parallelism also splits the features of a tensor that `is_wide`.
    """
    axes = jax.sharding.get_abstract_mesh().axis_names
    if "data" not in axes:
        return x
    features = "model" if is_wide and "model" in axes else None
    split: Array = lax.with_sharding_constraint(x, jax.P("data", *[None] * (x.ndim - 2), features))
    return split


def _normalize(x: Array, scale: Array) -> Array:
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt(jnp.mean(wide**2, -1, keepdims=True) + 1e-5)).astype(x.dtype) * scale


def _rotate(x: Array, first_position: int) -> Array:
    half = x.shape[-1] // 2
    positions = first_position + jnp.arange(x.shape[1])
    angles = positions[:, None, None] * 500_000.0 ** -(jnp.arange(half) / half)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    first, second = jnp.split(x, 2, -1)
    rotated = jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)
    return rotated.astype(x.dtype)


def run_experts(x: Array, weights: Tree, top_k: int) -> Array:
    """Sorts the tokens by expert, and drops none."""
    tokens = x.reshape(-1, x.shape[-1])
    scores, chosen = lax.top_k(tokens @ weights["router"], top_k)
    order = jnp.argsort(chosen.ravel())
    counts = jnp.bincount(chosen.ravel(), length=len(weights["gate"]))
    sources = order // top_k
    gate, up = (lax.ragged_dot(tokens[sources], weights[name], counts) for name in ("gate", "up"))
    results = lax.ragged_dot(jax.nn.silu(gate) * up, weights["down"], counts)
    results *= jax.nn.softmax(scores).ravel()[order, None]
    return jnp.zeros_like(tokens).at[sources].add(results).reshape(x.shape)


def run_padded_experts(x: Array, weights: Tree, top_k: int) -> Array:
    """As GShard does: each expert takes a fixed number of each example's tokens."""
    experts = len(weights["gate"])
    shares = jax.nn.softmax(x @ weights["router"])
    is_chosen = jax.nn.one_hot(lax.top_k(shares, top_k)[1], experts, dtype=jnp.int32).sum(-2)
    slots = jnp.cumsum(is_chosen, 1) * is_chosen - 1
    routes = jax.nn.one_hot(slots, x.shape[1] * top_k // experts, dtype=x.dtype)
    rows = _split_batch(jnp.einsum("bsec,bsh->bech", routes, x))
    gate, up = (
        _split_batch(jnp.einsum("bech,ehf->becf", rows, weights[name]), True)
        for name in ("gate", "up")
    )
    rows = _split_batch(jnp.einsum("becf,efh->bech", jax.nn.silu(gate) * up, weights["down"]))
    return _split_batch(jnp.einsum("bsec,bech->bsh", routes * shares[..., None], rows))


def _run_layer(
    sizes: Sizes, implementation: Implementation, x: Array, weights: Tree, cache: Tree = None
) -> tuple[Array, Tree]:
    with jax.named_scope("attention"):
        normal = _normalize(x, weights["attention_scale"])
        shape = *x.shape[:2], -1, sizes["hidden"] // sizes["heads"]
        query, key, value = (
            _split_batch(normal @ weights[n], True).reshape(shape)
            for n in ("query", "key", "value")
        )
        position = sizes["sequence"] - x.shape[1]
        query, key = _rotate(query, position), _rotate(key, position)
        if cache:
            key, value = cache = [
                lax.dynamic_update_slice_in_dim(old, new, position, 1)
                for old, new in zip(cache, (key, value), strict=True)
            ]
        mixed = jax.nn.dot_product_attention(
            query, key, value, is_causal=not cache, implementation=implementation
        )
        x += _split_batch(mixed.reshape(x.shape) @ weights["output"])
    with jax.named_scope("mlp"):
        normal = _normalize(x, weights["mlp_scale"])
        if "router" in weights:
            run = run_padded_experts if sizes.get("pads") else run_experts
            return x + run(normal, weights, sizes["top_k"]), cache
        gate, up = (_split_batch(normal @ weights[name], True) for name in ("gate", "up"))
        return x + _split_batch((jax.nn.silu(gate) * up) @ weights["down"]), cache


def _compute_head(weights: Tree, x: Array) -> Array:
    return _split_batch(_normalize(x, weights["scale"]) @ weights["head"], True)


def _is_product(primitive: Primitive, *_: object, **__: object) -> bool:
    return primitive.name == "dot_general" or "attention" in primitive.name


def compute_logits(
    sizes: Sizes, implementation: Implementation, weights: Tree, tokens: Array
) -> Array:
    """Stacked layers are scanned, and computed again in the backward pass, as others may be."""
    x = _split_batch(weights["embedding"][tokens])
    run_layer = partial(_run_layer, sizes, implementation)
    if isinstance(weights["layers"], list):
        if sizes.get("recomputes"):
            policy = _is_product if sizes.get("saves_products") else None
            run_layer = partial(jax.checkpoint(run_layer, policy=policy))
        for layer in weights["layers"]:
            x, _ = run_layer(x, layer)
    else:
        x, _ = lax.scan(jax.checkpoint(run_layer, prevent_cse=False), x, weights["layers"])
    return _compute_head(weights, x)


def decode(sizes: Sizes, weights: Tree, tokens: Array, caches: Tree) -> tuple[Tree, Array]:
    """The tokens take the caches' last position. Returns the new caches, and the logits."""
    x, updated = weights["embedding"][tokens], []
    for layer, cache in zip(weights["layers"], caches, strict=True):
        x, cache = _run_layer(sizes, "xla", x, layer, cache)
        updated.append(cache)
    return updated, _compute_head(weights, x)
