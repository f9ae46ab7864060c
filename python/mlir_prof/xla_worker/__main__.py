"""Compiles and profiles whole modules, for `device=xla`."""

import os
import sys
from typing import Any

from ..workers.channel import Channel


def main() -> None:
    channel = Channel()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # The caller may hold most of the GPU's memory already.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Even then XLA stops at 75% of it. JAX refuses to see both names of this variable.
    if "XLA_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.98")
    try:
        from .device import describe_device
        from .program import Program

        channel.send({"device": describe_device()})
    except Exception as error:
        needs = "device=xla needs JAX; install it, or name a Python that has it in PROF_PYTHON"
        channel.send({"error": f"{needs} ({sys.executable}: {error})"})
        sys.exit(1)
    for message, payload in channel.receive():
        result: dict[str, Any] = {
            "status": "ok",
            "message": "",
            "timings": [],
            "refusedKernels": [],
        }
        trace = b""
        try:
            if "module" not in message:
                raise ValueError("this worker runs whole modules; use it with device=xla")
            request = message["module"]
            with channel.beating():
                program = Program(payload.decode(), request["arguments"], request["seed"])
            timing, trace = program.profile(request["samples"], channel.beat)
            result["timings"] = [timing]
        except Exception as error:
            status = "out-of-memory" if isinstance(error, MemoryError) else "failed"
            result |= {"status": status, "message": str(error)[:2000]}
        channel.send({"result": result}, trace)


if __name__ == "__main__":
    main()
