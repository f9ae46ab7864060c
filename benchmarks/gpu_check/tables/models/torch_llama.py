"""Llama, with a mixture of experts in place of its MLP if the sizes name one."""
# Without PyTorch installed, the base classes have no type.
# mypy: disallow-subclassing-any=False

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ..case import Sizes


def _rotate(x: Tensor, rotation: Tensor) -> Tensor:
    cos, sin = rotation.to(x.dtype).unbind()
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


class Attention(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        hidden = sizes["hidden"]
        self.head_dim = hidden // sizes["heads"]
        self.query, self.output = (nn.Linear(hidden, hidden, bias=False) for _ in range(2))
        width = sizes["kv_heads"] * self.head_dim
        self.key, self.value = (nn.Linear(hidden, width, bias=False) for _ in range(2))

    def forward(self, x: Tensor, rotation: Tensor, cache: Tensor | None) -> Tensor:
        query, key, value = (
            project(x).unflatten(-1, (-1, self.head_dim)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        query, key = _rotate(query, rotation), _rotate(key, rotation)
        if cache is not None:
            cache[0, :, :, -1:], cache[1, :, :, -1:] = key, value
            key, value = cache
        mixed = functional.scaled_dot_product_attention(
            query, key, value, is_causal=cache is None, enable_gqa=True
        )
        result: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return result


class Mlp(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.gate, self.up = (
            nn.Linear(sizes["hidden"], sizes["ffn"], bias=False) for _ in range(2)
        )
        self.down = nn.Linear(sizes["ffn"], sizes["hidden"], bias=False)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.down(functional.silu(self.gate(x)) * self.up(x))
        return result


class Experts(nn.Module):
    """Sorts the tokens by expert, and drops none. A subclass runs the experts."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.top_k = sizes["top_k"]
        self.router = nn.Linear(sizes["hidden"], sizes["experts"], bias=False)

    def run(self, tokens: Tensor, ends: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(0, 1)
        scores, chosen = self.router(tokens).topk(self.top_k)
        experts, order = chosen.flatten().sort()
        numbers = torch.arange(self.router.out_features, device=x.device)
        ends = torch.searchsorted(experts, numbers, right=True, out_int32=True)
        sources = order // self.top_k
        results = self.run(tokens[sources], ends) * scores.softmax(-1).flatten()[order, None]
        return torch.zeros_like(tokens).index_add(0, sources, results).view_as(x)


class LoopedExperts(Experts):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.experts = nn.ModuleList(Mlp(sizes) for _ in range(sizes["experts"]))

    def run(self, tokens: Tensor, ends: Tensor) -> Tensor:
        # The host waits here for the routing.
        counts = ends.diff(prepend=ends.new_zeros(1)).tolist()
        groups = zip(self.experts, torch.split(tokens, counts), strict=True)
        return torch.cat([expert(group) for expert, group in groups])


class GroupedExperts(Experts):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        hidden, ffn = sizes["hidden"], sizes["ffn"]
        self.gate, self.up, self.down = (
            nn.Parameter(torch.randn(sizes["experts"], outputs, inputs) * inputs**-0.5)
            for outputs, inputs in ((ffn, hidden), (ffn, hidden), (hidden, ffn))
        )

    def run(self, tokens: Tensor, ends: Tensor) -> Tensor:
        gate, up = (functional.grouped_mm(tokens, w.mT, offs=ends) for w in (self.gate, self.up))
        return functional.grouped_mm(functional.silu(gate) * up, self.down.mT, offs=ends)


class Layer(nn.Module):
    def __init__(self, sizes: Sizes, variant: str) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = (nn.RMSNorm(sizes["hidden"], 1e-5) for _ in range(2))
        self.attention = Attention(sizes)
        kinds: dict[str, type[nn.Module]] = {"looped": LoopedExperts, "grouped": GroupedExperts}
        self.mlp = kinds.get(variant, Mlp)(sizes)

    def forward(self, x: Tensor, rotation: Tensor, cache: Tensor | None) -> Tensor:
        x = x + self.attention(self.attention_norm(x), rotation, cache)
        result: Tensor = x + self.mlp(self.mlp_norm(x))
        return result


class Llama(nn.Module):
    def __init__(self, sizes: Sizes, variant: str) -> None:
        super().__init__()
        self.is_checkpointed = variant == "checkpointed"
        self.embedding = nn.Embedding(sizes["vocabulary"], sizes["hidden"])
        self.layers = nn.ModuleList(Layer(sizes, variant) for _ in range(sizes["layers"]))
        self.norm = nn.RMSNorm(sizes["hidden"], 1e-5)
        self.head = nn.Linear(sizes["hidden"], sizes["vocabulary"], bias=False)
        half = sizes["hidden"] // sizes["heads"] // 2
        frequencies = 500_000 ** -(torch.arange(half).float() / half)
        angles = torch.outer(torch.arange(sizes["sequence"]).float(), frequencies.repeat(2))
        self.rotation = torch.stack([angles.cos(), angles.sin()]).to(self.head.weight.dtype)

    def forward(self, tokens: Tensor, caches: Sequence[Tensor] = ()) -> Tensor:
        """With caches, the tokens take the last position. Inference gives the last logits alone."""
        x, rotation = self.embedding(tokens), self.rotation[:, -tokens.shape[1] :]
        for number, layer in enumerate(self.layers):
            if self.is_checkpointed:
                x = checkpoint(layer, x, rotation, None, use_reentrant=False)
            else:
                x = layer(x, rotation, caches[number] if caches else None)
        logits: Tensor = self.head(self.norm(x if self.training else x[:, -1:]))
        return logits
