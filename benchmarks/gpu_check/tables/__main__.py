"""A recorder's process: `python -m gpu_check.tables MODULE cpu|cuda`.

It answers each line of JSON with one. `{}` asks for the module's `describe(device)`, and
`{"case": ..., "folder": ...}` for the rows of its `record(case, device, folder)`. It leaves the GPU
alone until it is asked, so it can start while another is measuring.
"""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from ..peers import PeerUnavailable
from ..programs import Json
from .case import Case


def _is_usable(recorder: ModuleType, device: str) -> bool:
    """After a sticky error, such as an illegal address, every CUDA call fails."""
    try:
        recorder.describe(device)
    except Exception:
        return False
    return True


def _answer(recorder: ModuleType, device: str, request: Json) -> Json:
    if not request:
        return {"setup": recorder.describe(device)}
    try:
        return {"rows": recorder.record(Case(**request["case"]), device, Path(request["folder"]))}
    except Exception as error:
        traceback.print_exc()
        return {"error": repr(error), "usable": _is_usable(recorder, device)}


def _serve(module: str, device: str) -> None:
    # Libraries print too, and that belongs in the log.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    try:
        recorder = importlib.import_module(module)
        for line in sys.stdin:
            print(json.dumps(_answer(recorder, device, json.loads(line))), file=answers)
    except ModuleNotFoundError as error:
        print(json.dumps({"unavailable": f"{error.name} is not installed"}), file=answers)
    except PeerUnavailable as error:
        print(json.dumps({"unavailable": str(error)}), file=answers)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
