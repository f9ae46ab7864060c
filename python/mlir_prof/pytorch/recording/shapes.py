"""The results' shapes of CUDA ops that PyTorch has no fake kernels for."""

import contextlib
from typing import Any

import torch
from torch import Tensor


def _gru_cell(_: Tensor, __: Tensor, state: Tensor, *___: object) -> tuple[Tensor, Tensor]:
    return torch.empty_like(state), state.new_empty(len(state), 5 * state.shape[1])


def _gru_gradients(gradient: Tensor, _: Tensor, has_bias: bool) -> tuple[Any, ...]:
    rows, width = gradient.shape
    gates = (gradient.new_empty(rows, 3 * width) for _ in range(2))
    biases = (gradient.new_empty(3 * width) if has_bias else None for _ in range(2))
    return *gates, torch.empty_like(gradient), *biases


def _statistics(inputs: Tensor, *_: object) -> tuple[Tensor, ...]:
    dtype = torch.promote_types(inputs.dtype, torch.float32)
    return tuple(inputs.new_empty(inputs.shape[1], dtype=dtype) for _ in range(2))


def _gradient_sums(
    _: Tensor, inputs: Tensor, mean: Tensor, __: Tensor, weight: Tensor | None, *___: object
) -> tuple[Tensor, ...]:
    return *_statistics(inputs), *(
        torch.empty_like(mean if weight is None else weight) for _ in range(2)
    )


def _attention(
    query: Tensor, _: Tensor, value: Tensor, *args: Any, **__: object
) -> tuple[Any, ...]:
    """For packed sequences."""
    result = query.new_empty(*query.shape[:-1], value.shape[-1])
    sums = query.new_empty(query.shape[1], len(query), dtype=torch.float32)
    seeds = (query.new_empty((), dtype=torch.int64) for _ in range(2))
    return result, sums, *map(torch.empty_like, args[1:3]), *args[3:5], *seeds, query.new_empty(0)


def _attention_gradients(_: Tensor, *args: Tensor, **__: object) -> tuple[Tensor, ...]:
    return tuple(map(torch.empty_like, args[:3]))


def _like_first(first: Tensor, *_: object) -> Tensor:
    return torch.empty_like(first)


_SHAPES: dict[str, Any] = {
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_gru_cell_backward": _gru_gradients,
    "_cudnn_attention_forward": _attention,
    "_cudnn_attention_backward": _attention_gradients,
    "batch_norm_stats": _statistics,
    "batch_norm_gather_stats_with_counts": _statistics,
    "batch_norm_elemt": _like_first,
    "batch_norm_backward_reduce": _gradient_sums,
    "batch_norm_backward_elemt": _like_first,
}


def register_missing_shapes() -> None:
    for name, describe in _SHAPES.items():
        # A later version may have its own.
        with contextlib.suppress(RuntimeError):
            torch.library.register_fake(f"aten::{name}", describe)
