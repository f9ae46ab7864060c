"""GPT-2 and BERT, from PyTorch's own transformer layer."""
# Without PyTorch installed, the base classes have no type.
# mypy: disallow-subclassing-any=False

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..case import Sizes


class Encoder(nn.Module):
    """A causal one is GPT-2, which gives logits. The other is BERT, which gives features."""

    def __init__(self, sizes: Sizes, is_causal: bool) -> None:
        super().__init__()
        hidden, sequence = sizes["hidden"], sizes["sequence"]
        self.is_causal = is_causal
        self.embedding = nn.Parameter(0.02 * torch.randn(sizes["vocabulary"], hidden))
        self.positions = nn.Parameter(0.02 * torch.randn(sequence, hidden))
        widths = hidden, sizes["heads"], sizes["ffn"]
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                *widths, activation="gelu", batch_first=True, norm_first=is_causal
            )
            for _ in range(sizes["layers"])
        )
        self.norm = nn.LayerNorm(hidden)
        # The layer demands it beside `is_causal`, and then does not read it.
        self.mask = torch.full((sequence, sequence), -torch.inf).triu(1) if is_causal else None

    def forward(self, tokens: Tensor) -> Tensor:
        x = functional.embedding(tokens, self.embedding) + self.positions
        if not self.is_causal:
            x = self.norm(x)
        for layer in self.layers:
            x = layer(x, self.mask, is_causal=self.is_causal)
        return functional.linear(self.norm(x), self.embedding) if self.is_causal else x
