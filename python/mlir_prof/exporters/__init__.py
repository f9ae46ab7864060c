"""Tells what a model is, and hands it to its framework's own exporter."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..errors import ExportError, ProfError
from ..programs import as_argument, run_program
from .request import Exported, Request

__all__ = ["Request", "export", "export_request"]

# Enough to find what a file is.
HEAD_BYTES = 4096


def _is(value: object, module: str, name: str) -> bool:
    """Without importing the module: if nothing has, it made no such value."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def _list_leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _list_leaves(each)
    else:
        yield value


def _find_framework_of_bytes(data: bytes) -> str | None:
    """None for MLIR and HLO."""
    if data.startswith(b"ML\xefR"):
        return "jax" if b"StableHLO_v" in data[:64] else None
    if data.startswith((b"\xff\xfe", b"\xfe\xff", b"\x1f\x8b")):
        return None
    # A ModelProto starts with its version, and a GraphDef with a node's name.
    if data.startswith(b"\x08"):
        return "onnx"
    if re.match(rb"\n[\x80-\xff]*[\x00-\x7f]\n.{1,300}?\x12[\x01-\x1f][A-Z]", data, re.DOTALL):
        return "tensorflow"
    if data.startswith(b"PK"):
        return "torch"
    return "jax" if b"\0" in data[:64] else None


def _find_framework(model: object, request: Request) -> str:
    if _is(model, "torch.nn", "Module") or _is(model, "torch.export", "ExportedProgram"):
        return "torch"
    if _is(model, "keras", "Layer"):
        return str(sys.modules["keras"].backend.backend())
    origins = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if _is(model, "onnx", "ModelProto") or _is(model, "tensorflow.compat.v1", "GraphDef"):
        return "onnx" if type(model).__name__ == "ModelProto" else "tensorflow"
    if "tensorflow" in origins:
        return "tensorflow"
    if origins & {"jax", "jaxlib"}:
        return "jax"
    if not callable(model):
        raise ExportError(
            f"a {type(model).__name__} is no model; give a JAX function, a PyTorch module, a"
            " tf.function, a GraphDef, an ONNX model, a jax.export artifact, or MLIR"
        )
    for leaf in _list_leaves([request.args, request.kwargs]):
        if _is(leaf, "torch", "Tensor"):
            return "torch"
        if type(leaf).__module__.startswith("tensorflow."):
            return "tensorflow"
    return "jax"


def _choose_runtime(asked: str | None, framework: str | None, device: str | Path) -> str:
    usual = "xla" if device == "xla" else "pytorch" if framework == "torch" else "prof"
    if asked not in (None, "prof", "xla", "pytorch"):
        raise ProfError(f"runtime is {asked!r}, and must be 'prof', 'xla' or 'pytorch'")
    if device == "xla" and asked not in (None, "xla"):
        raise ProfError("device='xla' goes only with runtime='xla'")
    if asked == "pytorch" and framework not in ("torch", None):
        raise ProfError("runtime='pytorch' needs a PyTorch model")
    return asked or usual


def export_request(
    model: object, request: Request, runtime: str | None, options: dict[str, object]
) -> Exported:
    """`options` are those that it will be measured with."""
    if isinstance(model, str) and not re.search(r"[{\n]", model):
        model = Path(model)
    framework: str | None = None
    if isinstance(model, os.PathLike):
        model = Path(model)
        try:
            with model.open("rb") as file:
                framework = _find_framework_of_bytes(file.read(HEAD_BYTES))
        except OSError as error:
            raise ExportError(f"cannot read the model: {error}") from error
    elif isinstance(model, bytes | bytearray):
        model = bytes(model)
        framework = _find_framework_of_bytes(model[:HEAD_BYTES])
        if not framework:
            model = run_program("prof-opt", text=model)
    elif not isinstance(model, str):
        framework = _find_framework(model, request)
    if request.trains and framework != "torch":
        raise ExportError(
            "train=, loss= and optimizer= are for PyTorch modules; for others, measure the function"
            " that takes the whole step"
        )
    if request.plan and not (framework == "jax" and callable(model)):
        raise ExportError("a plan is for a JAX function; a module has its shardings in it")
    runtime = _choose_runtime(runtime, framework, request.device)
    if framework == "torch" and isinstance(model, Path | bytes):
        raise ExportError("loading a PyTorch archive can run code; call torch.export.load yourself")
    if framework == "torch" and runtime == "pytorch":
        from ..pytorch.predicting import record_model

        return Exported(record_model(model, request, options), is_bound=True)
    if not framework:
        assert isinstance(model, str | Path)
        return Exported(model, [getattr(leaf, "shape", ()) for leaf in _list_leaves(request.args)])
    try:
        exporter = importlib.import_module(f".from_{framework}", __name__)
    except ImportError as error:
        advice = f"pip install 'mlir-prof[{'torch-mlir' if framework == 'torch' else framework}]'"
        raise ExportError(f"this model needs {error.name or framework}: {advice}") from error
    try:
        module = exporter.export(model, request)
    except ProfError:
        raise
    except Exception as error:
        raise ExportError(f"the {framework} export failed: {error}") from error
    return module if isinstance(module, Exported) else Exported(module, is_bound=True)


def export(
    model: object,
    /,
    *example_args: object,
    runtime: str | None = None,
    device: str = "auto",
    kwargs: Mapping[str, object] | None = None,
    train: bool = False,
    loss: Callable[..., object] | None = None,
    optimizer: object = None,
    batch_size: int | None = None,
) -> str:
    """Returns a model's MLIR, as it suits `device`, with layer names as locations.

    Only the shapes and types of `example_args` and `kwargs` matter. For a PyTorch module, `train`,
    `loss` or `optimizer` makes it a training step, and `runtime="pytorch"` gives PyTorch's own
    program in place of torch-mlir's. `runtime="xla"` gives the HLO that XLA has scheduled.
    """
    request = Request(example_args, dict(kwargs or {}), device, train, loss, optimizer, batch_size)
    usual = "xla" if device == "xla" else "prof"
    if runtime == "xla" and device != "xla":
        from ..xla.runtime import schedule

        module = schedule(model, request, {})
    else:
        module = export_request(model, request, runtime or usual, {}).module
    return run_program("prof-opt", as_argument(module)) if isinstance(module, Path) else module
