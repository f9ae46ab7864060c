"""One token of gpt-fast: compiled, with a static cache, in a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.config
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
from torch import Tensor, nn

from . import llama
from .run import Run


class Block(llama.Block):
    def __init__(self, run: Run, group: Any) -> None:
        super().__init__(run, group)
        self.qkv = nn.Linear(run.hidden, sum(self.heads) * self.depth, bias=False)
        shape = run.micro_batch, self.heads[1], run.seq, self.depth
        self.keys, self.values = nn.Buffer(torch.empty(shape)), nn.Buffer(torch.empty(shape))

    def sum_ranks(self, x: Tensor) -> Tensor:
        return collectives.all_reduce(x, "sum", self.group) if self.group else x

    def forward(self, x: Tensor, position: Tensor, turns: Tensor, mask: Tensor) -> Tensor:
        packed = self.qkv(self.norm1(x)).unflatten(-1, (-1, self.depth))
        query, key, value = packed.split(self.heads, 2)
        self.keys[:, :, position] = llama.rotate(key, turns).transpose(1, 2)
        self.values[:, :, position] = value.transpose(1, 2)
        query = llama.rotate(query, turns).transpose(1, 2)
        x = x + self.sum_ranks(self.attend(query, self.keys, self.values, attn_mask=mask))
        return x + self.sum_ranks(self.feed_forward(self.norm2(x)))


class Model(nn.Module):
    """Every rank has all of the embedding and the head."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.words = nn.Embedding(run.vocab, run.hidden)
        group = dist.group.WORLD if run.tp > 1 else None
        self.layers = nn.ModuleList(Block(run, group) for _ in range(run.layers))
        self.norm, self.head = nn.RMSNorm(run.hidden), nn.Linear(run.hidden, run.vocab, bias=False)
        self.turns = nn.Buffer(torch.empty(run.seq, run.head_dim // 2, 2))
        self.mask = nn.Buffer(torch.empty(run.seq, run.seq, dtype=torch.bool))

    def forward(self, token: Tensor, position: Tensor) -> Tensor:
        x, turns, mask = self.words(token), self.turns[position], self.mask[None, None, position]
        for layer in self.layers:
            x = layer(x, position, turns, mask)
        logits = self.head(self.norm(x))[:, -1] / 0.8
        logits = torch.where(logits < logits.topk(200).values[:, -1:], -torch.inf, logits)
        return (logits.softmax(-1) / torch.empty_like(logits).exponential_()).argmax(-1, True)


def set_up(run: Run) -> Callable[[], object]:
    # With this, Inductor also writes its own kernels for a matrix times a vector.
    torch._inductor.config.coordinate_descent_tuning = True
    with torch.device("meta"):
        model = Model(run).bfloat16()
    model.to_empty(device="cuda").requires_grad_(False)
    for layer in model.layers:
        layer.compile()
    token = torch.zeros(run.micro_batch, 1, dtype=torch.long, device="cuda")
    position, graph = torch.zeros(1, dtype=torch.long, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad(), nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        model(token, position)
        with torch.cuda.graph(graph):
            token.copy_(model(token, position))
    return graph.replay
