"""From torch-mlir's `torch` dialect to one that prof reads."""

import re

from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.passmanager import PassManager

from ..errors import ExportError
from .request import MAX_CONSTANT_ELEMENTS, Request

MAX_NAMED_OPS = 8


def make_context() -> ir.Context:
    context = ir.Context()
    torch_dialect.register_dialect(context)
    return context


def lower(module: ir.Module, first_pipeline: str, request: Request) -> str:
    # XLA takes only StableHLO, but torch-mlir has more ops for linalg.
    backend = "stablehlo" if request.is_for_xla or request.device == "xla" else "linalg-on-tensors"
    pipeline = f"builtin.module({first_pipeline}, torch-backend-to-{backend}-backend-pipeline)"
    try:
        PassManager.parse(pipeline, context=module.context).run(module.operation)
    except ir.MLIRError as error:
        # The first error is often about a constant that the real culprit uses.
        left = sorted(
            set(re.findall(r"torch\.(?:aten|onnx|prims)\.[\w.]+|onnx\.\w+", _print(module)))
        )
        names = f" ({', '.join(left)} left)" if 0 < len(left) <= MAX_NAMED_OPS else ""
        raise ExportError(
            f"torch-mlir cannot lower the model{names}: {str(error)[:2000]}"
        ) from error
    return _print(module)


def _print(module: ir.Module) -> str:
    limits = {"large_elements_limit": MAX_CONSTANT_ELEMENTS, "large_resource_limit": 1 << 20}
    return str(module.operation.get_asm(enable_debug_info=True, **limits))
