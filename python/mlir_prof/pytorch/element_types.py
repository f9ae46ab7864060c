"""PyTorch's element types, by MLIR's names."""

import torch

_NAMES = {
    torch.bool: "i1",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e4m3fnuz: "f8E4M3FNUZ",
    torch.float8_e5m2: "f8E5M2",
    torch.float8_e5m2fnuz: "f8E5M2FNUZ",
    torch.float8_e8m0fnu: "f8E8M0FNU",
    **{getattr(torch, f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    **{getattr(torch, f"complex{2 * bits}"): f"complex<f{bits}>" for bits in (16, 32, 64)},
    **{getattr(torch, f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)},
}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}


def name_dtype(dtype: torch.dtype) -> str:
    """A packed type is named as its bytes are."""
    return _NAMES.get(dtype, f"ui{8 * dtype.itemsize}")


def find_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = _DTYPES[name]
    return dtype
