"""A decoder's training step under FSDP and tensor parallelism. The tests use it too."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import AbstractMesh
from jax.sharding import PartitionSpec as P

Tree = Any
HEAD_WIDTH = 128
# For each of a layer's matrices, the dimension that FSDP splits. The other is the model's.
SPLIT_DIMENSIONS = {"qkv": 0, "out": 1, "up": 0, "down": 1}


def normalize(x: Array) -> Array:
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + 1e-6)).astype(x.dtype)


@dataclass(frozen=True)
class Decoder:
    """Weights are f32, with momentum, and are gathered in bf16. `batch` is each replica's."""

    layers: int = 8
    width: int = 2048
    length: int = 2048
    batch: int = 1
    vocabulary: int = 4096
    data: int = 1
    model: int = 1
    scan: bool = False

    def gather(self, weight: Array, dimension: int) -> Array:
        narrow = weight.astype(jnp.bfloat16)
        if self.data == 1:
            return narrow
        return jnp.asarray(lax.all_gather(narrow, "data", axis=dimension, tiled=True))

    def run_layer(self, x: Array, layer: Tree) -> Array:
        def project(y: Array, name: str) -> Array:
            return y @ self.gather(layer[name], SPLIT_DIMENSIONS[name])

        def add_parts(y: Array) -> Array:
            return y if self.model == 1 else jnp.asarray(lax.psum(y, "model"))

        with jax.named_scope("attention"):
            heads = project(normalize(x), "qkv").reshape(*x.shape[:2], -1, HEAD_WIDTH)
            q, k, v = jnp.split(heads, 3, axis=2)
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
            x = x + add_parts(project(mixed.reshape(*x.shape[:2], -1), "out"))
        with jax.named_scope("mlp"):
            return x + add_parts(project(jax.nn.silu(project(normalize(x), "up")), "down"))

    def get_loss(self, weights: Tree, tokens: Array) -> Array:
        with jax.named_scope("embed"):
            x = self.gather(weights["embed"], 0)[tokens]
        if self.scan:
            x, _ = lax.scan(lambda y, own: (self.run_layer(y, own), None), x, weights["layers"])
        for number, layer in enumerate([] if self.scan else weights["layers"]):
            with jax.named_scope(f"layer{number}"):
                x = self.run_layer(x, layer)
        with jax.named_scope("head"):
            logits = (normalize(x) @ self.gather(weights["head"], 0)).astype(jnp.float32)
            chosen = jnp.take_along_axis(logits, tokens[..., None], -1)[..., 0]
            return jnp.mean(jax.nn.logsumexp(logits, -1) - chosen)

    def step(self, weights: Tree, momentum: Tree, tokens: Array) -> tuple[Tree, Tree]:
        gradients = jax.grad(self.get_loss)(weights, tokens)
        with jax.named_scope("optimizer"):
            momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, gradients)
            return jax.tree.map(lambda w, m: w - 0.01 * m, weights, momentum), momentum

    def make_weights(self) -> tuple[Tree, Tree]:
        """Their shapes, and how they are split."""
        d, lead = self.width, (self.layers,) if self.scan else ()
        sizes = {"qkv": (d, 3 * d), "out": (d, d), "up": (d, 4 * d), "down": (4 * d, d)}
        model = "model" if self.model > 1 else None
        layer = {name: jax.ShapeDtypeStruct(lead + own, jnp.float32) for name, own in sizes.items()}
        splits = {
            name: P(*[None] * len(lead), *(("data", model) if first == 0 else (model, "data")))
            for name, first in SPLIT_DIMENSIONS.items()
        }
        shapes: Tree = {
            "embed": jax.ShapeDtypeStruct((self.vocabulary, d), jnp.float32),
            "head": jax.ShapeDtypeStruct((d, self.vocabulary), jnp.float32),
            "layers": layer if self.scan else [layer] * self.layers,
        }
        all_layers = splits if self.scan else [splits] * self.layers
        return shapes, {"embed": P("data"), "head": P("data"), "layers": all_layers}

    def export(self, locations: bool = True) -> str:
        shapes, splits = self.make_weights()
        tokens = jax.ShapeDtypeStruct((self.batch * self.data, self.length), jnp.int32)
        step: Any = self.step
        if self.data * self.model > 1:
            step = jax.shard_map(
                step,
                mesh=AbstractMesh((self.data, self.model), ("data", "model")),
                in_specs=(splits, splits, P("data")),
                out_specs=(splits, splits),
            )
        traced = jax.jit(step, donate_argnums=(0, 1)).trace(shapes, shapes, tokens)
        return str(traced.lower(lowering_platforms=("cpu",)).as_text(debug_info=locations))
