"""Collectives with their gradients, and the matmuls that tensor parallelism splits."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..kernels import apply, sum_rows
from .layout import Layout

Move = Callable[[Tensor, Any], Tensor]


def keep(x: Tensor, _: Any) -> Tensor:
    return x


def all_reduce(x: Tensor, group: Any) -> Tensor:
    dist.all_reduce(x, group=group)
    return x


def all_gather(x: Tensor, group: Any) -> Tensor:
    whole = x.new_empty(len(x) * group.size(), *x.shape[1:])
    dist.all_gather_into_tensor(whole, x.contiguous(), group)
    return whole


def reduce_scatter(x: Tensor, group: Any) -> Tensor:
    part = x.new_empty(len(x) // group.size(), *x.shape[1:])
    dist.reduce_scatter_tensor(part, x.contiguous(), group=group)
    return part


def all_to_all(x: Tensor, group: Any) -> Tensor:
    result = x.new_empty(x.shape)
    dist.all_to_all_single(result, x.contiguous(), group=group)
    return result


def take_part(x: Tensor, group: Any) -> Tensor:
    return x.chunk(group.size())[int(group.rank())].clone()


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, group: Any, there: Move, back: Move) -> Tensor:
        context.group, context.back = group, back
        return there(x, group).view(-1, *x.shape[1:])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return context.back(gradient, context.group), None, None, None


def exchange(x: Tensor, group: Any, there: Move, back: Move) -> Tensor:
    """`back` is what the gradient goes through."""
    result: Tensor = apply(_Exchange, x, group, there, back) if group.size() > 1 else x
    return result


def sum_parts(x: Tensor, layout: Layout) -> Tensor:
    moves = (reduce_scatter, all_gather) if layout.splits_sequence else (all_reduce, keep)
    return exchange(x, layout.tensor, *moves)


def accumulate(weight: Any, gradient: Tensor, x: Tensor, layout: Layout) -> None:
    """Adds a weight's gradient to its `main_grad`, in the matmul itself if it can."""
    total = weight.main_grad
    multiply = torch.addmm if total.ndim == 2 else torch.baddbmm
    if layout.is_from_2021:
        total.add_(gradient.mT @ x)
    elif total.dtype == x.dtype:
        multiply(total, gradient.mT, x, out=total)
    else:
        multiply(total, gradient.mT, x, total.dtype, out=total)


class _Multiply(torch.autograd.Function):
    """A split of the columns sums its input's gradient, beside the matmul for the weight's."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layout: Layout, sums: bool
    ) -> Tensor:
        context.save_for_backward(x)
        context.settings = weight, bias is not None, layout, sums
        whole = all_gather(x, layout.tensor) if sums and layout.splits_sequence else x
        if layout.has_engine:
            return nn.functional.linear(whole, weight, bias)
        return whole @ weight.T if bias is None else whole @ weight.T + bias

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x,), (weight, has_bias, layout, sums) = context.saved_tensors, context.settings
        group, whole, work = layout.tensor, x, None
        if scatters := sums and layout.splits_sequence:
            whole = x.new_empty(*gradient.shape[:-1], x.shape[-1])
            work = dist.all_gather_into_tensor(whole, x, group, async_op=True)
        gradient = gradient.contiguous()
        result = parts = gradient @ weight
        if scatters and work:
            work.wait()
            result = torch.empty_like(x)
            work = dist.reduce_scatter_tensor(result, parts, group=group, async_op=True)
        elif sums and not layout.is_from_2021:
            work = dist.all_reduce(result, group=group, async_op=True)
        elif sums:
            all_reduce(result, group)
        accumulate(weight, gradient.flatten(0, -2), whole.flatten(0, -2), layout)
        bias_gradient = sum_rows(gradient) if has_bias else None
        if work:
            work.wait()
        return result, None, bias_gradient, None, None


def multiply_columns(x: Tensor, weight: Tensor, bias: Tensor | None, layout: Layout) -> Tensor:
    result: Tensor = apply(_Multiply, x, weight, bias, layout, layout.run.tp > 1)
    return result


class Linear(nn.Module):
    """`split` is "columns", "rows" or "none". The caller adds any bias, in a fused kernel."""

    def __init__(self, layout: Layout, inputs: int, outputs: int, split: str) -> None:
        super().__init__()
        self.layout, self.split, ranks = layout, split, layout.run.tp
        outputs //= ranks if split == "columns" else 1
        self.weight = nn.Parameter(
            torch.empty(outputs, inputs // (ranks if split == "rows" else 1))
        )
        self.bias = None if layout.run.is_gated else nn.Parameter(torch.empty(outputs))

    def forward(self, x: Tensor, adds_bias: bool = False) -> Tensor:
        bias = self.bias if adds_bias else None
        if self.split == "columns":
            return multiply_columns(x, self.weight, bias, self.layout)
        result: Tensor = apply(_Multiply, x, self.weight, bias, self.layout, False)
        return sum_parts(result, self.layout) if self.split == "rows" else result
