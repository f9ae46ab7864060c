"""Takes a model or a function to the process that records, without its weights."""

import io
import pickle
from typing import Any

import torch
from torch.nn.utils import parametrize

from ..errors import ExportError
from ..pickling import import_cloudpickle
from .recording.values import is_small

# Stands for the device's name, which the other process knows.
_DEVICE = object()


def _make(
    place: str, layout: tuple[Any, Any, Any], data: bytes | None, kind: type, requires_grad: bool
) -> torch.Tensor:
    dtype, shape, strides = layout
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device=place)
    if data:
        tensor.copy_(torch.frombuffer(bytearray(data), dtype=dtype).view(shape))
    if kind is torch.nn.Parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


def _reduce(tensor: torch.Tensor, place: object) -> Any:
    """Small inputs keep their values, since a mask's decide which kernels run."""
    data, strides = None, tensor.stride()
    if 0 in strides:
        strides = torch.empty(tensor.shape, device="meta").stride()
    if (
        type(tensor) is torch.Tensor
        and not tensor.is_meta
        and is_small(tensor.dtype, tensor.numel())
    ):
        flat = tensor.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
        data = flat.view(torch.uint8).numpy().tobytes()
    layout = tensor.dtype, tuple(tensor.shape), strides
    return _make, (place, layout, data, type(tensor), tensor.requires_grad)


def pack(value: object, *, moves_tensors: bool) -> bytes:
    """With `moves_tensors`, every tensor arrives on the device, wherever it is here."""
    cloudpickle = import_cloudpickle("a PyTorch model", "torch")

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc, name-defined]
        def persistent_id(self, value: object) -> str | None:
            return "device" if value is _DEVICE else None

        def reducer_override(self, value: object) -> Any:
            # It refuses to be pickled only because its class has no name that can be imported.
            if isinstance(value, torch.nn.Module) and parametrize.is_parametrized(value):
                return object.__new__, (type(value),), vars(value)
            if type(value) not in (torch.Tensor, torch.nn.Parameter):
                return super().reducer_override(value)
            assert isinstance(value, torch.Tensor)
            return _reduce(value, _DEVICE if moves_tensors or value.is_cuda else value.device.type)

    file = io.BytesIO()
    try:
        Pickler(file).dump(value)
    except Exception as error:
        raise ExportError(
            "the model is recorded in a process of its own, and cannot be pickled for it:"
            f" {str(error).rstrip('.')}. Build it inside the setup() of measure_torch"
        ) from error
    return file.getvalue()


def unpack(data: bytes, device: str) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _: object) -> str:
            return device

    return Unpickler(io.BytesIO(data)).load()
