"""The frameworks' hand-written kernels, each as one custom op with its own gradient."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional

import mlir_prof

F = TypeVar("F", bound=Callable[..., Any])
DROPOUT = 0.1


def kernel(function: F) -> F:
    """The tag tells prof that it reads and writes each of its tensors once."""
    op = torch.library.custom_op(
        f"steps::{function.__name__}", function, mutates_args=(), tags=(torch.Tag.pointwise,)
    )
    op.register_fake(function)
    return cast(F, op)


def apply(function: Any, *args: object) -> Tensor:
    """For an `autograd.Function`, whose own `apply` has no annotations."""
    result: Tensor = function.apply(*args)
    return result


def sum_rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2).sum(0)


@kernel
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(x + bias, approximate="tanh")


@kernel
def bias_gelu_backward(gradient: Tensor, x: Tensor, bias: Tensor) -> Tensor:
    result: Tensor = torch.ops.aten.gelu_backward(gradient, x + bias, approximate="tanh")
    return result


class BiasGelu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, bias)
        return bias_gelu(x, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        result = bias_gelu_backward(gradient, *context.saved_tensors)
        return result, sum_rows(result)


@kernel
def bias_dropout_add(x: Tensor, bias: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
    dropped, mask = torch.native_dropout(x + bias, DROPOUT, True)
    return residual + dropped, mask


class BiasDropoutAdd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, bias: Tensor, residual: Tensor) -> Tensor:
        result, mask = bias_dropout_add(x, bias, residual)
        context.save_for_backward(mask)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (mask,) = context.saved_tensors
        own = torch.ops.aten.native_dropout_backward(gradient, mask, 1 / (1 - DROPOUT))
        return own, sum_rows(own), gradient


@kernel
def causal_softmax(scores: Tensor) -> Tensor:
    return (scores + torch.full_like(scores, -torch.inf).triu(1)).softmax(-1)


@kernel
def causal_softmax_backward(gradient: Tensor, result: Tensor) -> Tensor:
    return result * (gradient - (gradient * result).sum(-1, keepdim=True))


def register_costs() -> None:
    """The softmaxes read only the lower triangle, and write all of their result."""
    for name, passes in ("causal_softmax", 1.5), ("causal_softmax_backward", 2):
        mlir_prof.register_op_cost(
            f"steps::{name}",
            lambda x, *_, passes=passes: mlir_prof.OpCost(bytes=int(passes * x.nbytes)),
        )


class CausalSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, scores: Tensor) -> Tensor:
        context.save_for_backward(result := causal_softmax(scores))
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return causal_softmax_backward(gradient, *context.saved_tensors)


@kernel
def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return functional.silu(gate) * up


@kernel
def swiglu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    parts = torch.ops.aten.silu_backward(gradient * up, gate), gradient * functional.silu(gate)
    return torch.cat(parts, -1)


class SwiGlu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return swiglu(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return swiglu_backward(gradient, *context.saved_tensors)


@kernel
def rotate(x: Tensor, angles: Tensor, sign: int) -> Tensor:
    first, second = x.chunk(2, -1)
    cos, sin = angles.cos(), sign * angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


class Rotate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, angles: Tensor) -> Tensor:
        context.angles = angles
        return rotate(x, angles, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return rotate(gradient, context.angles, -1), None


@kernel
def find_losses(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    sums = logits.float().logsumexp(-1)
    return sums - logits.gather(-1, labels[..., None])[..., 0], sums


@kernel
def find_losses_backward(gradient: Tensor, logits: Tensor, sums: Tensor, labels: Tensor) -> Tensor:
    shares = (logits - sums[..., None]).exp()
    shares = shares.scatter_add(-1, labels[..., None], -torch.ones_like(sums)[..., None])
    return (shares * gradient[..., None]).to(logits.dtype)


class CrossEntropy(torch.autograd.Function):
    """FlashAttention's, which makes one pass each way."""

    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor) -> Tensor:
        losses, sums = find_losses(logits, labels)
        context.save_for_backward(logits, sums, labels)
        return losses

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return find_losses_backward(gradient.contiguous(), *context.saved_tensors), None


@kernel
def exponentiate(logits: Tensor, greatest: Tensor) -> tuple[Tensor, Tensor]:
    powers = (logits.float() - greatest[..., None]).exp()
    return powers, powers.sum(-1)


@kernel
def scale_shares(shares: Tensor, gradient: Tensor, labels: Tensor, like: Tensor) -> Tensor:
    ones = torch.ones_like(gradient)[..., None]
    return (shares.scatter_add(-1, labels[..., None], -ones) * gradient[..., None]).to(like.dtype)


class SplitCrossEntropy(torch.autograd.Function):
    """Megatron's, over a vocabulary that ranks share. It keeps the softmax, in f32."""

    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, group: Any, is_fused: bool) -> Tensor:
        wide = logits if is_fused else logits.float()
        greatest = wide.amax(-1).float()
        dist.all_reduce(greatest, dist.ReduceOp.MAX, group)
        chosen = wide.gather(-1, labels[..., None])[..., 0] - greatest
        if is_fused:
            shares, sums = exponentiate(wide, greatest)
        else:
            shares = wide.sub_(greatest[..., None]).exp_()
            sums = shares.sum(-1)
        for each in chosen, sums:
            dist.all_reduce(each, group=group)
        context.save_for_backward(shares.div_(sums[..., None]), labels, logits.new_empty(0))
        context.is_fused = is_fused
        return sums.log() - chosen

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        shares, labels, like = context.saved_tensors
        if context.is_fused:
            return scale_shares(shares, gradient.contiguous(), labels, like), None, None, None
        shares.scatter_add_(-1, labels[..., None], -torch.ones_like(gradient)[..., None])
        return shares.mul_(gradient[..., None]).to(like.dtype), None, None, None
