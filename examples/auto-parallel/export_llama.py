"""Writes the training step of a small Llama, with its layers scanned, to standard output."""

import jax
import jax.numpy as jnp
from jax import Array, lax

import mlir_prof

LAYERS, WIDTH, HEADS, HIDDEN, WORDS, BATCH, LENGTH = 16, 2048, 32, 8192, 32768, 8, 1024
Weights = dict[str, Array]


def normalize(x: Array) -> Array:
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5)


def run_layer(x: Array, own: Weights) -> tuple[Array, None]:
    y = normalize(x)
    heads = ((y @ own[name]).reshape(BATCH, LENGTH, HEADS, -1) for name in "qkv")
    mixed = jax.nn.dot_product_attention(next(heads), next(heads), next(heads), is_causal=True)
    x += mixed.reshape(x.shape) @ own["out"]
    y = normalize(x)
    return x + (jax.nn.silu(y @ own["gate"]) * (y @ own["up"])) @ own["down"], None


def find_loss(layers: Weights, words: Array, tokens: Array) -> Array:
    x, _ = lax.scan(jax.checkpoint(run_layer), words[tokens], layers)
    scores = jax.nn.log_softmax(normalize(x) @ words.T)
    return -jnp.take_along_axis(scores, jnp.roll(tokens, -1, 1)[..., None], -1).mean()


def train(layers: Weights, words: Array, tokens: Array) -> object:
    gradients = jax.grad(find_loss, (0, 1))(layers, words, tokens)
    return jax.tree.map(lambda old, slope: old - 1e-3 * slope, (layers, words), gradients)


def main() -> None:
    shapes = dict.fromkeys(("q", "k", "v", "out"), (WIDTH, WIDTH))
    shapes |= {"gate": (WIDTH, HIDDEN), "up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
    layers = {n: jax.ShapeDtypeStruct((LAYERS, *own), jnp.bfloat16) for n, own in shapes.items()}
    words = jax.ShapeDtypeStruct((WORDS, WIDTH), jnp.bfloat16)
    tokens = jax.ShapeDtypeStruct((BATCH, LENGTH), jnp.int32)
    step = jax.jit(train, donate_argnums=(0, 1))
    print(mlir_prof.export(step, layers, words, tokens, device="h100"))


if __name__ == "__main__":
    main()
