"""All of a model's layers on one stage's ranks. prof cuts them into the pipeline."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ..kernels import BiasDropoutAdd, SplitCrossEntropy, apply
from .attention import Attention, LatentAttention
from .layout import Layout
from .mlp import Mixture, Mlp
from .parallel import all_gather, exchange, multiply_columns, sum_parts, take_part


def make_norm(layout: Layout) -> nn.Module:
    return (nn.RMSNorm if layout.run.is_gated else nn.LayerNorm)(layout.run.hidden)


def count_words(layout: Layout) -> int:
    """This rank's, padded to a multiple of 128."""
    return -(-layout.run.vocab // (128 * layout.run.tp)) * 128


class _WaitForDevice(torch.autograd.Function):
    """The host does so after each exchange between stages, and so has nothing queued."""

    @staticmethod
    def forward(_: Any, x: Tensor) -> Tensor:
        torch.cuda.synchronize()
        return x.view_as(x)

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        torch.cuda.synchronize()
        return gradient


class Layer(nn.Module):
    def __init__(self, layout: Layout, number: int) -> None:
        super().__init__()
        self.layout, run = layout, layout.run
        self.norm1, self.norm2 = make_norm(layout), make_norm(layout)
        self.attention = LatentAttention(layout, run.latents) if run.latents else Attention(layout)
        experts = run.experts
        is_dense = not experts or number < experts.dense_layers
        self.mlp = Mixture(layout, experts) if experts and not is_dense else Mlp(layout, run.ffn)
        # Between stages, each rank sends only its part of a tensor that all have.
        starts = () if layout.splits_sequence else run.cuts
        self.receives, self.sends = number in starts, number + 1 in starts
        self.is_first, self.is_last = number in run.cuts, number + 1 in run.cuts

    def compute(self, x: Tensor, angles: Tensor) -> Tensor:
        if self.layout.run.is_gated:
            x = x + self.attention(self.norm1(x), angles)
            return torch.add(x, self.mlp(self.norm2(x)))
        assert isinstance(self.mlp, Mlp)
        x = apply(BiasDropoutAdd, self.attention(self.norm1(x), angles), self.attention.out.bias, x)
        return apply(BiasDropoutAdd, self.mlp(self.norm2(x)), self.mlp.down.bias, x)

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        x = apply(_WaitForDevice, x) if self.is_first else x
        if self.receives:
            x = exchange(x, self.layout.tensor, all_gather, take_part)
        if self.layout.run.recompute == "full":
            x = checkpoint(self.compute, x, angles, use_reentrant=True, preserve_rng_state=False)
        else:
            x = self.compute(x, angles)
        x = exchange(x, self.layout.tensor, take_part, all_gather) if self.sends else x
        return apply(_WaitForDevice, x) if self.is_last else x


class Embedding(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, run = layout, layout.run
        self.weight = nn.Parameter(torch.empty(count_words(layout), run.hidden))

    def forward(self, tokens: Tensor) -> Tensor:
        return sum_parts(functional.embedding(tokens, self.weight), self.layout)


class Head(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, self.norm = layout, make_norm(layout)
        is_tied = "untied" not in layout.run.notes and not layout.run.is_gated
        shape = count_words(layout), layout.run.hidden
        self.weight = None if is_tied else nn.Parameter(torch.empty(shape))

    def forward(self, x: Tensor, words: Tensor, labels: Tensor) -> Tensor:
        layout, weight = self.layout, words if self.weight is None else self.weight
        logits = multiply_columns(self.norm(x), weight, None, layout)
        is_fused = "fused cross entropy" in layout.run.notes
        return apply(SplitCrossEntropy, logits, labels, layout.tensor, is_fused).mean()


class Model(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.embedding = Embedding(layout)
        self.layers = nn.ModuleList(Layer(layout, number) for number in range(layout.run.layers))
        self.head = Head(layout)

    def forward(self, tokens: Tensor, angles: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, angles)
        result: Tensor = self.head(x, self.embedding.weight, tokens)
        return result
