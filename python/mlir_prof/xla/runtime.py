"""From a model to what XLA's compiler makes of it."""

import gzip
import json
import re
import zlib
from dataclasses import replace
from pathlib import Path

from ..errors import ProfError
from ..exporters import Request, export_request
from ..exporters.request import Exported
from ..gpus import Gpu, find_gpu, is_local
from ..programs import as_argument, run_program, warn
from .compiling import start_compiler
from .job import Program

# More than any module's attributes before the one that tells.
HEAD_BYTES = 1 << 16


def _read_hlo(path: Path) -> str | None:
    """None for any other file, and for a damaged one, which prof-opt explains."""
    try:
        with path.open("rb") as file:
            is_gzip = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if is_gzip else path.open("rb") as file:
            head = file.read(HEAD_BYTES)
            encoding = json.detect_encoding(head)
            if head.decode(encoding, errors="ignore").lstrip().startswith("HloModule"):
                return (head + file.read()).decode(encoding)
    except (OSError, EOFError, UnicodeError, zlib.error):
        pass
    return None


def _read_text(module: str | Path) -> str:
    if isinstance(module, str):
        return module
    return _read_hlo(module) or run_program("prof-opt", as_argument(module))


def _make_program(exported: Exported, text: str) -> Program:
    if found := re.search(r"prof\.(given_us|trip_count|group_sizes|sequence_lengths)", text):
        warn(f"{found[0]} has no effect, since XLA's compiler drops it")
    settings = exported.compiler_options, exported.device_order
    return Program(text, exported.callbacks, exported.shapes, *settings)


def _is_scheduled(text: str) -> bool:
    return bool(
        re.search(r"^\s*(HloModule .*is_scheduled=true|module .*xla\.schedule)", text, re.M)
    )


def schedule(
    model: object, request: Request, options: dict[str, object], ranks_per_host: int = 8
) -> str | Path:
    """Returns HLO. `options` are those that it will be measured with."""
    if isinstance(model, str | Path) and not request.plan:
        module = export_request(model, request, "xla", options).module
        if _is_scheduled(_read_text(module)):
            return module
    gpu = find_gpu(request.device, options, "xla")
    request = replace(request, is_for_xla=True, target=gpu)
    own = bool(gpu) and is_local(request.device, options)
    with start_compiler(gpu, own, ranks_per_host, only_partitions=False) as compile_program:
        exported = export_request(model, request, "xla", options)
        program = _make_program(exported, _read_text(exported.module))
        return compile_program(replace(program, batch_size=request.batch_size))


def run_partitioner(model: object, request: Request, gpu: Gpu | None) -> str:
    """With the pipeline for that GPU, or with none the CPU's."""
    with start_compiler(gpu, False, 8, only_partitions=True) as compile_program:
        exported = export_request(model, request, "xla", {})
        program = _make_program(exported, _read_text(exported.module))
        text = compile_program(program)
    if program.device_order:
        raise ProfError(
            "the mesh has its devices out of order, which a module cannot say; use"
            ' runtime="xla", or put the axes in the order of the devices'
        )
    if not text.startswith("HloModule"):
        return text
    from .per_device import make_per_device

    return make_per_device(text)
