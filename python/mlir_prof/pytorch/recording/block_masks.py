"""Gives flex attention's block masks their values, which decide how many blocks it visits."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .recorder import Recorder


def _list_edges(length: int, block: int, device: torch.device) -> torch.Tensor:
    """Each block's first and last position."""
    starts = torch.arange(0, length, block, device=device)
    return torch.stack([starts, (starts + block - 1).clamp(max=length - 1)], 1).flatten()


def _fill(recorder: Recorder, mask: Any) -> None:
    """A whole mask is too large to compute, so a block counts if any of its corners is kept."""
    from torch.nn.attention.flex_attention import create_mask

    counts = mask.kv_num_blocks
    with recorder.paused():
        queries, keys = (
            _list_edges(length, block, counts.device)
            for length, block in zip(mask.seq_lengths, mask.BLOCK_SIZE, strict=True)
        )
        corners = create_mask(
            lambda batch, head, query, key: mask.mask_mod(batch, head, queries[query], keys[key]),
            counts.shape[0],
            counts.shape[1],
            len(queries),
            len(keys),
            counts.device,
        )
        kept = corners.view(*counts.shape, 2, -1, 2).sum((3, 5)) > 0
        if recorder.values.is_known(corners):
            counts.copy_(kept.sum(-1))
            if mask.full_kv_num_blocks is not None:
                mask.full_kv_num_blocks.zero_()


def keep_block_masks_known(recorder: Recorder) -> None:
    """Call it once `flex_attention` has been imported."""
    from torch.nn.attention import flex_attention

    create, compile_function = flex_attention.create_block_mask, torch.compile

    def fill_after(make: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            mask = make(*args, **kwargs)
            if not torch.compiler.is_compiling() and not recorder.values.is_known(
                mask.kv_num_blocks
            ):
                _fill(recorder, mask)
            return mask

        return functools.update_wrapper(run, make, updated=())

    def compile_any(model: Any = None, **options: Any) -> Any:
        if model is flex_attention.create_block_mask:
            return fill_after(compile_function(create, **options))
        return compile_function(model, **options)

    flex_attention.create_block_mask = fill_after(create)
    torch.compile = functools.update_wrapper(compile_any, compile_function)


def find_density(recorder: Recorder, arguments: dict[str, Any]) -> float | None:
    """The share of blocks that a kernel of flex attention visits, from its arguments."""
    parts = [arguments[name] for name in ("arg_KV_NUM_BLKS", "arg_FULL_KV_NUM_BLKS")]
    counts = [recorder.values.read(each) for each in parts if each.numel()]
    if arguments["arg_KV_IDX"].shape[-2:] == (1, 1):
        return 1.0
    known = [each for each in counts if each is not None]
    if len(known) < len(counts):
        return None
    return float(sum(each.sum().item() for each in known) / arguments["arg_KV_IDX"].numel())
