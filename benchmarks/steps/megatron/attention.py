"""Megatron's attention, on tensors of positions by examples by features."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ..kernels import DROPOUT, CausalSoftmax, Rotate, apply
from ..notes import Latents
from .layout import Layout
from .parallel import Linear, all_gather, all_to_all, exchange, reduce_scatter


def attend_in_steps(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    length, batch, heads, _ = query.shape
    if key.shape[2] < heads:
        key, value = (each.repeat_interleave(heads // each.shape[2], 2) for each in (key, value))
    query, key, value = (each.flatten(1, 2).transpose(0, 1) for each in (query, key, value))
    scores = torch.bmm(query, key.mT)
    if scores.dtype == torch.float32:
        # The fused kernel takes only 16 bits.
        hidden = torch.ones(length, length, dtype=torch.bool, device="cuda").triu(1)
        shares = scores.masked_fill_(hidden, -1e4).softmax(-1)
    else:
        shares = apply(CausalSoftmax, scores)
    mixed = torch.bmm(functional.dropout(shares, DROPOUT), value)
    return mixed.view(batch, heads, length, -1).permute(2, 0, 1, 3).contiguous()


def attend_at_once(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    heads = (each.contiguous().permute(1, 2, 0, 3) for each in (query, key, value))
    fused = torch.ops.aten._scaled_dot_product_cudnn_attention
    result: Tensor = fused(*heads, None, True, is_causal=True)[0].permute(2, 0, 1, 3)
    return result


def _gather_positions(x: Tensor, layout: Layout) -> Tensor:
    """Trades heads for positions. Ranks hold positions in an order that balances the mask."""
    parts = x.unflatten(2, (layout.run.cp, -1)).movedim(2, 0).contiguous()
    return exchange(parts, layout.context, all_to_all, all_to_all).flatten(0, 1).clone()


def _gather_heads(x: Tensor, layout: Layout) -> Tensor:
    parts = x.clone(memory_format=torch.contiguous_format).unflatten(0, (layout.run.cp, -1))
    return exchange(parts, layout.context, all_to_all, all_to_all).movedim(0, 2).flatten(2, 3)


def attend(query: Tensor, key: Tensor, value: Tensor, layout: Layout) -> Tensor:
    run, heads = layout.run, (query, key, value)
    function = attend_at_once if "flash" in run.attention else attend_in_steps
    if run.cp > 1:
        repeats = -(-run.cp // key.shape[2])
        pair = (x.repeat_interleave(repeats, 2) if repeats > 1 else x for x in (key, value))
        mixed = function(*(_gather_positions(each, layout) for each in (query, *pair)))
        mixed = _gather_heads(mixed, layout)
    elif run.recompute == "selective":
        mixed = checkpoint(function, *heads, use_reentrant=True, preserve_rng_state=False)
    else:
        mixed = function(*heads)
    return mixed.flatten(2)


class Attention(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, run = layout, layout.run
        self.groups = max(run.kv_heads // run.tp, 1)
        width = (run.heads + 2 * self.groups * run.tp) * run.head_dim
        self.qkv = Linear(layout, run.hidden, width, "columns")
        self.out = Linear(layout, run.heads * run.head_dim, run.hidden, "rows")

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        run = self.layout.run
        packed = self.qkv(x, adds_bias=True).unflatten(-1, (self.groups, -1, run.head_dim))
        query, key, value = (
            each.flatten(2, 3) for each in packed.split([packed.shape[3] - 2, 1, 1], 3)
        )
        if run.is_gated:
            query, key = apply(Rotate, query, angles), apply(Rotate, key, angles)
        result: Tensor = self.out(attend(query, key, value, self.layout))
        return result


def rotate_in_steps(x: Tensor, angles: Tensor) -> Tensor:
    """The fused kernel cannot pair neighbouring features, as latent attention does."""
    x = torch.cat([x[..., ::2], x[..., 1::2]], -1)
    first, second = x.chunk(2, -1)
    cos, sin = (each.repeat(1, 1, 1, 2).to(x.dtype) for each in (angles.cos(), angles.sin()))
    turned = x * cos + torch.cat([-second, first], -1) * sin
    # It joins on the features that do not turn, of which there are none.
    return turned.clone()


class LatentAttention(nn.Module):
    def __init__(self, layout: Layout, sizes: Latents) -> None:
        super().__init__()
        self.layout, self.sizes, run = layout, sizes, layout.run
        self.q_down = Linear(layout, run.hidden, sizes.query_rank, "none")
        self.kv_down = Linear(layout, run.hidden, sizes.kv_rank + sizes.rotary, "none")
        self.q_norm, self.kv_norm = nn.RMSNorm(sizes.query_rank), nn.RMSNorm(sizes.kv_rank)
        widths = run.heads * (run.head_dim + sizes.rotary), run.heads * 2 * run.head_dim
        self.q_up = Linear(layout, sizes.query_rank, widths[0], "columns")
        self.kv_up = Linear(layout, sizes.kv_rank, widths[1], "columns")
        self.out = Linear(layout, run.heads * run.head_dim, run.hidden, "rows")

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        run, rotary = self.layout.run, self.sizes.rotary
        queries = self.q_up(self.q_norm(self.q_down(x))).unflatten(-1, (-1, run.head_dim + rotary))
        query, turning = queries.split([run.head_dim, rotary], -1)
        latent, shared = self.kv_down(x).split([self.sizes.kv_rank, rotary], -1)
        if self.layout.splits_sequence:
            shared = exchange(shared, self.layout.tensor, all_gather, reduce_scatter)
        pairs = self.kv_up(self.kv_norm(latent)).unflatten(-1, (-1, 2 * run.head_dim))
        key, value = pairs.chunk(2, -1)
        query = torch.cat([query, rotate_in_steps(turning, angles)], -1)
        shared = rotate_in_steps(shared[:, :, None], angles).expand(*key.shape[:3], -1)
        key = torch.cat([key, shared], -1)
        result: Tensor = self.out(attend(query, key, value, self.layout))
        return result
