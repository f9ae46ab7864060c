"""MPT as LLM Foundry and Composer trained it in 2023, under the first FSDP."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.distributed import fsdp
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .kernels import CrossEntropy, SwiGlu, apply
from .notes import UnknownRun
from .run import Run


class Norm(nn.LayerNorm):
    """In bf16, where autocast would choose f32."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cuda", enabled=False):
            x, weight, bias = (each.bfloat16() for each in (x, self.weight, self.bias))
            return functional.layer_norm(x, self.normalized_shape, weight, bias)


class Block(nn.Module):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run, self.heads = run, [run.heads, run.kv_heads, run.kv_heads]
        self.norm1, self.norm2 = Norm(run.hidden), Norm(run.hidden)
        self.qkv = nn.Linear(run.hidden, sum(self.heads) * run.head_dim)
        self.out = nn.Linear(run.heads * run.head_dim, run.hidden)
        self.up = nn.Linear(run.hidden, run.ffn * (1 + run.is_gated))
        self.down = nn.Linear(run.ffn, run.hidden)

    def compute(self, x: Tensor) -> Tensor:
        packed = self.qkv(self.norm1(x)).unflatten(-1, (-1, self.run.head_dim))
        query, key, value = (each.transpose(1, 2) for each in packed.split(self.heads, 2))
        mixed = functional.scaled_dot_product_attention(
            query, key, value, is_causal=True, enable_gqa=True
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        y = self.up(self.norm2(x))
        result: Tensor = x + self.down(
            apply(SwiGlu, y) if self.run.is_gated else functional.gelu(y)
        )
        return result

    def forward(self, x: Tensor) -> Tensor:
        if self.run.recompute == "none":
            return self.compute(x)
        result: Tensor = checkpoint(self.compute, x, use_reentrant=False)
        return result


class Model(nn.Module):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.words = nn.Embedding(run.vocab, run.hidden)
        self.positions = nn.Embedding(run.seq, run.hidden)
        self.blocks = nn.ModuleList(Block(run) for _ in range(run.layers))
        self.norm = Norm(run.hidden)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.positions(torch.arange(tokens.shape[1], device="cuda"))
        for block in self.blocks:
            x = block(x)
        return functional.linear(self.norm(x), self.words.weight)


def set_up(run: Run) -> Callable[[], object]:
    with torch.device("meta"):
        plain = Model(run)
    # Composer's DEFAULT gathered the weights in f32 then.
    weights = torch.bfloat16 if "PURE" in run.dtype else None
    if run.dp > 1 and run.fsdp > 1:
        raise UnknownRun("the program for Composer has replicas or shards, and not both")
    strategy = "NO_SHARD" if run.dp > 1 else run.schedule or "FULL_SHARD"
    model = fsdp.FullyShardedDataParallel(
        plain,
        sharding_strategy=fsdp.ShardingStrategy[strategy],
        auto_wrap_policy=ModuleWrapPolicy([Block]),
        backward_prefetch=fsdp.BackwardPrefetch.BACKWARD_POST,
        mixed_precision=fsdp.MixedPrecision(weights, reduce_dtype=torch.bfloat16),
        param_init_fn=partial(nn.Module.to_empty, device="cuda", recurse=False),
        device_id=0,
    )
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    tokens = torch.zeros(run.micro_batch, run.seq, dtype=torch.long, device="cuda")

    def step() -> None:
        with (
            torch.autocast("cuda", torch.bfloat16),
            nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION),
        ):
            logits = model(tokens).flatten(0, 1)
            loss = apply(CrossEntropy, logits, tokens.flatten()).mean()
            # Composer's two metrics of training: the cross entropy and the perplexity.
            for _ in range(2):
                functional.cross_entropy(logits.detach(), tokens.flatten(), reduction="sum")
            loss.backward()
        model.clip_grad_norm_(1)
        optimizer.step()
        optimizer.zero_grad()

    return step
