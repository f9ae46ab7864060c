"""Ops that select by a mask, as the ops that PyTorch makes of them.

Then only the mask's values are needed, and not those of the large tensor that it selects from.
"""

from collections.abc import Callable
from typing import Any

import torch

_aten: Any = torch.ops.aten
Body = Callable[[], torch.Tensor]


def _is_mask(index: torch.Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _index(source: torch.Tensor, indices: list[Any]) -> Body | None:
    def run() -> torch.Tensor:
        parts = (each.nonzero().unbind(1) if _is_mask(each) else [each] for each in indices)
        result: torch.Tensor = _aten.index(source, [each for part in parts for each in part])
        return result

    return run if any(map(_is_mask, indices)) else None


def _masked_select(source: torch.Tensor, mask: torch.Tensor) -> Body | None:
    shape = torch.Size(torch.atleast_1d(source.to("meta") + mask.to("meta")).shape)
    return lambda: source.expand(shape)[mask.expand(shape)]


REWRITES: dict[Any, Callable[..., Body | None]] = {
    _aten.index.Tensor: _index,
    _aten.masked_select.default: _masked_select,
}
"""Each takes an op's arguments, and returns None if the op is one kernel as it is."""
