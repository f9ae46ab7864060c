"""ResNet-50 in training, with f32 weights and bf16 activations."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax

from ..case import Sizes
from ..step_cases import list_resnet50_blocks

Tree: TypeAlias = Any


def _describe_layer(*shape: int) -> Tree:
    vector = ShapeDtypeStruct(shape[-1:], jnp.float32)
    layer = {"kernel": ShapeDtypeStruct(shape, jnp.float32), "bias": vector}
    return layer | {"scale": vector} if len(shape) == 4 else layer


def describe_weights(sizes: Sizes) -> Tree:
    blocks = []
    for inputs, width, _ in list_resnet50_blocks(sizes["width"]):
        shapes = {"in": (1, 1, inputs, width), "middle": (3, 3, width, width)}
        shapes["out"] = 1, 1, width, 4 * width
        if inputs != 4 * width:
            shapes["shortcut"] = 1, 1, inputs, 4 * width
        blocks.append({name: _describe_layer(*shape) for name, shape in shapes.items()})
    head = _describe_layer(32 * sizes["width"], sizes["classes"])
    return {"stem": _describe_layer(7, 7, 3, sizes["width"]), "blocks": blocks, "head": head}


def _convolve(x: Array, layer: Tree, stride: int = 1) -> Array:
    """With its batch norm, which keeps no running averages."""
    kernel, layouts = layer["kernel"].astype(x.dtype), ("NHWC", "HWIO", "NHWC")
    padding = [(len(kernel) // 2, len(kernel) // 2)] * 2
    y = lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layouts)
    normal = jax.nn.standardize(y.astype(jnp.float32), (0, 1, 2))
    result: Array = (normal * layer["scale"] + layer["bias"]).astype(x.dtype)
    return result


def compute_logits(sizes: Sizes, weights: Tree, images: Array) -> Array:
    x = jax.nn.relu(_convolve(images, weights["stem"], 2))
    padding = (0, 0), (1, 1), (1, 1), (0, 0)
    x = lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
    strides = (stride for _, _, stride in list_resnet50_blocks(sizes["width"]))
    for block, stride in zip(weights["blocks"], strides, strict=True):
        y = jax.nn.relu(_convolve(x, block["in"]))
        y = _convolve(jax.nn.relu(_convolve(y, block["middle"], stride)), block["out"])
        x = jax.nn.relu(y + (_convolve(x, block["shortcut"], stride) if "shortcut" in block else x))
    head = weights["head"]
    logits: Array = x.mean((1, 2)) @ head["kernel"].astype(x.dtype) + head["bias"]
    return logits
