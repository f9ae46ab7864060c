"""Turns the text of a call into a function of no arguments, on synthetic tensors."""

import functools
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .. import internals
from ..element_types import find_dtype

# Drawing every element of a large tensor would take a CPU longer than timing the op.
POOL_ELEMENTS = 1 << 20
_POSITIVE = re.compile(
    r"var|_sq|rstd|step|weight$|scale|log|sqrt|pow|multinomial|bernoulli|cross_entropy"
)


@dataclass
class Prepared:
    run: Callable[[], object]
    buffers: dict[int, torch.Tensor]
    """The memory of each operand that is one of the kernel's buffers, by its position in those."""


def count_bytes(call: dict[str, Any]) -> int:
    return sum(_get_span(each) * find_dtype(each["type"]).itemsize for each in call["tensors"])


def _get_span(tensor: dict[str, Any]) -> int:
    reach = sum(
        (size - 1) * step for size, step in zip(tensor["shape"], tensor["strides"], strict=True)
    )
    return int(tensor.get("offset", 0) + reach + 1) if math.prod(tensor["shape"]) else 0


def _find_index_limit(call: dict[str, Any], name: str, entry: int) -> int | None:
    """What an integer argument must stay below. None if it is no index."""
    arguments, op = call["arguments"], call["op"]

    def get_shape(argument: str) -> list[int]:
        return list(call["tensors"][int(arguments[argument][1:])]["shape"]) or [1]

    if name == "indices" and "embedding" in op:
        return int(arguments.get("num_weights") or get_shape("weight")[0])
    if name == "indices" and "pool" in op:
        return math.prod(get_shape("self")[2:])
    if name == "indices" and "index" in op:
        return get_shape("self")[entry]
    if name == "index" and "dim" in arguments:
        return get_shape("self")[int(arguments["dim"])]
    if name == "target" and "nll_loss" in op:
        return get_shape("self")[:2][-1]
    return None if name in ("self", "other", "input") else 1


def _draw(count: int, dtype: torch.dtype, device: str, *, is_positive: bool) -> torch.Tensor:
    size = min(count, POOL_ELEMENTS)
    if dtype == torch.bool:
        pool = torch.rand(size, device=device) < 0.5
    elif dtype.is_floating_point or dtype.is_complex:
        pool = (
            torch.rand(size, device=device) + 0.5
            if is_positive
            else torch.randn(size, device=device)
        )
    else:
        pool = torch.randint(1, 100, (size,), device=device)
    pool = pool.to(dtype)
    return pool.repeat(-(-count // size))[:count] if count > size else pool


def _make_tensor(
    call: dict[str, Any], name: str, entry: int, position: int, device: str
) -> tuple[torch.Tensor, torch.Tensor]:
    """Also returns all of its memory."""
    own = call["tensors"][position]
    dtype, span = find_dtype(own["type"]), _get_span(own)
    device = "cpu" if "place" in own else device
    is_integer = dtype in (torch.int32, torch.int64, torch.uint64)
    limit = _find_index_limit(call, name, entry) if is_integer else None
    if name in call.get("known", ()):
        memory = torch.tensor(call["known"][name], dtype=dtype, device=device)
    elif limit and "pool" in call["op"]:
        # A window's maximum is near the window.
        plane = math.prod(own["shape"][2:])
        memory = (
            torch.arange(span, device=device) // own["strides"][-1] % plane * limit // plane
        ).to(dtype)
    elif limit:
        memory = torch.randint(limit, (span,), device=device).to(dtype)
    else:
        memory = _draw(
            span, dtype, device, is_positive=bool(_POSITIVE.search(f"{call['op']} {name}"))
        )
    if own.get("place") == "pinned":
        memory = memory.pin_memory()
    return memory.as_strided(own["shape"], own["strides"], own.get("offset", 0)), memory


def _decode(text: str, kind: str, device: str) -> Any:
    if "Device" in kind:
        return torch.device("cpu" if text == "cpu" else device)
    if text.startswith("torch."):
        return getattr(torch, text.removeprefix("torch."))
    if "str" in kind:
        return text
    return complex(text) if "j" in text else float(text)


def _choose_flash_attention(name: str | None) -> None:
    attention = torch.nn.attention
    if name and name != attention.current_flash_attention_impl():
        attention.activate_flash_attention_impl(name)
    elif not name and attention.current_flash_attention_impl():
        attention.restore_flash_attention_impl()


def prepare(text: str, device: str) -> Prepared:
    call = json.loads(text)
    op = internals.find_op(call["op"], call["overload"])
    made: dict[object, torch.Tensor] = {}
    buffers: dict[int, torch.Tensor] = {}

    def build(value: Any, name: str, kind: str, entry: int = 0) -> Any:
        if isinstance(value, list):
            return [build(each, name, kind, place) for place, each in enumerate(value)]
        if not isinstance(value, str):
            return value
        if not re.fullmatch(r"%\d+", value):
            return _decode(value, kind, device)
        buffer = call["tensors"][int(value[1:])].get("buffer")
        # A tensor that is given twice has one buffer.
        if (key := value if buffer is None else buffer) not in made:
            made[key], memory = _make_tensor(call, name, entry, int(value[1:]), device)
            if buffer is not None:
                buffers[buffer] = memory
        return made[key]

    arguments = {}
    for argument in internals.get_schema(op).arguments:
        name = argument.name
        # A module may come from anyone, and must not reach files through us.
        if "file" in name:
            raise ValueError("it names a file")
        if name == "dtype" and "type" in call:
            arguments[name] = find_dtype(call["type"])
        elif name in call["arguments"] or not argument.has_default_value():
            arguments[name] = build(call["arguments"].get(name), name, str(argument.type))
    if "flash" in call["op"]:
        _choose_flash_attention(call["arguments"].get("library"))
    internals.allow_tf32(call.get("tf32", False))
    return Prepared(functools.partial(op, **arguments), buffers)
