"""A Llama in PyTorch's own style, as torchtitan, fms-fsdp and gpt-fast have it.

Its tensors have one rank's sizes, and it calls the collectives of tensor parallelism itself.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .run import Run


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    """`turns` has a cosine and a sine for each position and pair."""
    pairs, turns = x.float().unflatten(-1, (-1, 2)), turns[:, None]
    (real, imaginary), (cos, sin) = pairs.unbind(-1), turns.unbind(-1)
    rotated = torch.stack([real * cos - imaginary * sin, imaginary * cos + real * sin], -1)
    return rotated.flatten(-2).type_as(x)


def rotate_as_complex(x: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * torch.view_as_complex(turns)[:, None]).flatten(-2).type_as(x)


class Norm(nn.RMSNorm):
    """Spelled out, as it was before PyTorch had a kernel for it."""

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()).type_as(x) * self.weight


class Block(nn.Module):
    def __init__(self, run: Run, group: Any) -> None:
        super().__init__()
        self.group, self.depth, self.tp = group, run.head_dim, run.tp
        self.heads = run.heads // run.tp, *[max(run.kv_heads // run.tp, 1)] * 2
        self.norm1, self.norm2 = Norm(run.hidden), Norm(run.hidden)
        self.out = nn.Linear(self.heads[0] * self.depth, run.hidden, bias=False)
        self.gate, self.up = (nn.Linear(run.hidden, run.ffn // run.tp, bias=False) for _ in "gu")
        self.down = nn.Linear(run.ffn // run.tp, run.hidden, bias=False)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        repeats = self.heads[0] // self.heads[1]
        key, value = (x.repeat_interleave(repeats, 1) if repeats > 1 else x for x in (key, value))
        mixed = functional.scaled_dot_product_attention(query, key, value, **options)
        result: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return result

    def feed_forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.down(functional.silu(self.gate(x)) * self.up(x))
        return result
