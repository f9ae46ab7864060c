"""GPT-2, BERT and other decoders, op for op as Transformers 4.38 runs them with eager attention."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .notes import UnknownRun
from .run import Run


class Gpt2Block(nn.Module):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.heads, width = run.heads, run.heads * run.head_dim
        self.norm1, self.norm2 = nn.LayerNorm(run.hidden), nn.LayerNorm(run.hidden)
        self.qkv, self.out = nn.Linear(run.hidden, 3 * width), nn.Linear(width, run.hidden)
        self.up, self.down = nn.Linear(run.hidden, run.ffn), nn.Linear(run.ffn, run.hidden)
        self.dropout = nn.Dropout(0.1)
        self.visible = nn.Buffer(torch.ones(run.seq, run.seq, dtype=torch.bool).tril())

    def forward(self, x: Tensor, _: Tensor) -> Tensor:
        packed = self.qkv(self.norm1(x)).chunk(3, -1)
        query, key, value = (
            each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in packed
        )
        scores = query @ key.mT / x.new_full((), math.sqrt(query.shape[-1]))
        scores = torch.where(self.visible, scores, x.new_full((), torch.finfo(x.dtype).min))
        mixed = self.dropout(scores.softmax(-1)) @ value
        x = x + self.dropout(self.out(mixed.transpose(1, 2).flatten(2)))
        y = self.up(self.norm2(x))
        y = 0.5 * y * (1 + torch.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y.pow(3))))
        result: Tensor = x + self.dropout(self.down(y))
        return result


class BertBlock(nn.Module):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.heads = run.heads
        self.q, self.k, self.v, self.out = (nn.Linear(run.hidden, run.hidden) for _ in range(4))
        self.up, self.down = nn.Linear(run.hidden, run.ffn), nn.Linear(run.ffn, run.hidden)
        self.norm1, self.norm2 = nn.LayerNorm(run.hidden), nn.LayerNorm(run.hidden)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            each(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for each in (self.q, self.k, self.v)
        )
        scores = query @ key.mT / math.sqrt(query.shape[-1]) + mask
        mixed = self.dropout(scores.softmax(-1)) @ value
        x = self.norm1(x + self.dropout(self.out(mixed.transpose(1, 2).flatten(2))))
        result: Tensor = self.norm2(x + self.dropout(self.down(functional.gelu(self.up(x)))))
        return result


class DecoderBlock(nn.Module):
    """OPT's, or with a gate, Llama's."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run, bias = run, not run.is_gated
        norm = nn.RMSNorm if run.is_gated else nn.LayerNorm
        self.norm1, self.norm2 = norm(run.hidden), norm(run.hidden)
        self.q, self.k, self.v = (
            nn.Linear(run.hidden, heads * run.head_dim, bias)
            for heads in (run.heads, run.kv_heads, run.kv_heads)
        )
        self.out = nn.Linear(run.heads * run.head_dim, run.hidden, bias)
        self.gate = nn.Linear(run.hidden, run.ffn, bias) if run.is_gated else None
        self.up, self.down = (
            nn.Linear(run.hidden, run.ffn, bias),
            nn.Linear(run.ffn, run.hidden, bias),
        )
        self.dropout = nn.Dropout(0.1 * bias)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        y, run = self.norm1(x), self.run
        query, key, value = (
            each.unflatten(-1, (-1, run.head_dim)).transpose(1, 2).contiguous()
            for each in (self.q(y) * run.head_dim**-0.5, self.k(y), self.v(y))
        )
        if run.kv_heads < run.heads:
            key, value = (x.repeat_interleave(run.heads // run.kv_heads, 1) for x in (key, value))
        scores = query @ key.mT + mask
        if not self.gate:
            scores = torch.max(scores, x.new_full((), torch.finfo(x.dtype).min))
        x = x + self.dropout(self.out((scores.softmax(-1) @ value).transpose(1, 2).flatten(2)))
        y = self.norm2(x)
        y = functional.silu(self.gate(y)) * self.up(y) if self.gate else self.up(y).relu()
        result: Tensor = x + self.dropout(self.down(y))
        return result


class Model(nn.Module):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self.words = nn.Embedding(run.vocab, run.hidden)
        self.positions = nn.Embedding(run.seq, run.hidden)
        block = {"gpt2": Gpt2Block, "gpt": Gpt2Block, "bert": BertBlock}.get(
            run.family, DecoderBlock
        )
        self.layers = nn.ModuleList(block(run) for _ in range(run.layers))
        self.norm, self.pool = nn.LayerNorm(run.hidden), nn.Linear(run.hidden, run.hidden)
        queries = 1 if run.family == "bert" else run.seq
        self.mask = nn.Buffer(torch.zeros(run.micro_batch, 1, queries, run.seq))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.positions.weight
        for layer in self.layers:
            run = partial(checkpoint, layer, use_reentrant=False)
            x = (run if self.run.recompute == "full" else layer)(x, self.mask)
        if self.run.family == "bert" and not self.training:
            return torch.tanh(self.pool(x[:, 0]))
        if self.run.family == "bert":
            x = functional.gelu(self.pool(x))
        return functional.linear(self.norm(x), self.words.weight)


def set_up(run: Run) -> Callable[[], object]:
    torch.backends.cuda.matmul.allow_tf32 = run.type == "tf32"
    dtype = {"bf16": torch.bfloat16, "f16": torch.float16}.get(run.type, torch.float32)
    if "flash" in run.attention or "sdpa" in run.attention:
        raise UnknownRun("the program for Transformers has no fused attention")
    with torch.device("cuda"):
        model = Model(run).to(dtype).train(run.trains)
        tokens = torch.ones(run.micro_batch, run.seq, dtype=torch.long)
    for layer in model.layers if "compile" in run.framework else ():
        layer.compile()
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        with torch.set_grad_enabled(run.trains):
            logits = model(tokens)
        if run.trains:
            functional.cross_entropy(logits.flatten(0, 1), tokens.flatten()).backward()
        if run.mode == "train":
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()

    return step
