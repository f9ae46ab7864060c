"""Megatron's dense MLP, and its mixture of experts."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ..kernels import BiasGelu, SwiGlu, apply
from ..notes import Experts
from .layout import Layout
from .parallel import Linear, accumulate, all_gather, all_to_all, exchange, reduce_scatter


class Mlp(nn.Module):
    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.up = Linear(layout, layout.run.hidden, width * (1 + layout.run.is_gated), "columns")
        self.down = Linear(layout, width, layout.run.hidden, "rows")

    def forward(self, x: Tensor) -> Tensor:
        x, bias = self.up(x), self.up.bias
        result: Tensor = self.down(apply(SwiGlu, x) if bias is None else apply(BiasGelu, x, bias))
        return result


class _MultiplyEach(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weights: Tensor, layout: Layout) -> Tensor:
        context.save_for_backward(x)
        context.settings = weights, layout
        return x @ weights.mT

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (x,), (weights, layout) = context.saved_tensors, context.settings
        accumulate(weights, gradient, x, layout)
        return gradient @ weights, None, None


class Mixture(nn.Module):
    """Each expert gets as many tokens as its capacity, so routing does not change the work."""

    def __init__(self, layout: Layout, sizes: Experts) -> None:
        super().__init__()
        self.layout, self.sizes, run = layout, sizes, layout.run
        own, width = sizes.count // run.ep, sizes.width // run.tp
        self.router = nn.Linear(run.hidden, sizes.count, bias=False)
        self.expert_up = nn.Parameter(torch.empty(own, 2 * width, run.hidden))
        self.expert_down = nn.Parameter(torch.empty(own, run.hidden, width))
        self.shared = Mlp(layout, sizes.shared_width) if sizes.shared_width else None

    def receive(self, rows: Tensor) -> Tensor:
        """Returns them by expert. Each rank that has a part of an expert gets all of its rows."""
        layout = self.layout
        rows = exchange(rows, layout.experts, all_to_all, all_to_all)
        rows = exchange(rows, layout.tensor, all_gather, reduce_scatter)
        shape = layout.run.ep * layout.run.tp, len(self.expert_up), -1, rows.shape[-1]
        return rows.view(shape).transpose(0, 1).flatten(1, 2)

    def run_experts(self, rows: Tensor, weights: Tensor) -> Tensor:
        layout, ranks = self.layout, self.layout.run.ep * self.layout.run.tp
        rows, weights = (self.receive(each) for each in (rows, weights[:, None].to(rows.dtype)))
        inner = apply(SwiGlu, apply(_MultiplyEach, rows, self.expert_up, layout)) * weights
        rows = apply(_MultiplyEach, inner, self.expert_down, layout)
        rows = rows.unflatten(1, (ranks, -1)).transpose(0, 1).flatten(0, 2)
        rows = exchange(rows, layout.tensor, reduce_scatter, all_gather)
        return exchange(rows, layout.experts, all_to_all, all_to_all)

    def forward(self, x: Tensor) -> Tensor:
        tokens, sizes = x.flatten(0, 1), self.sizes
        weights, chosen = self.router(tokens).float().softmax(-1).topk(sizes.top)
        routes = weights.new_zeros(len(tokens), sizes.count).scatter(1, chosen, weights)
        capacity = min(
            math.ceil(len(tokens) * sizes.top * sizes.capacity / sizes.count), len(tokens)
        )
        weights, sources = (each.flatten() for each in routes.T.topk(capacity))
        rows = self.run_experts(tokens.index_select(0, sources), weights)
        places = sources[:, None].expand_as(rows)
        mixed = torch.zeros_like(tokens).scatter_add(0, places, rows).view_as(x)
        result: Tensor = mixed + self.shared(x) if self.shared else mixed
        return result
