"""`prof-worker-xla [--device D]`; see docs/worker-protocol.md.

With a device, it times a scheduled module's kernels one by one. Without, it compiles and profiles
whole modules, for `device=xla`.
"""

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any

from ..gpus import ignoring_absent_driver
from ..version import __version__
from ..workers import host
from ..workers.channel import Channel

# Takes a request and its payload, and gives a timing and the reply's payload.
Handler = Callable[[dict[str, Any], bytes], tuple[dict[str, Any], bytes]]


def _serve_modules(channel: Channel) -> Handler:
    from .device import describe_device
    from .program import Program

    def profile(message: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
        if "module" not in message:
            raise ValueError("this worker runs whole modules; use it with device=xla")
        request = message["module"]
        with channel.beating():
            program = Program(payload.decode(), request["arguments"], request["seed"])
        return program.profile(request["samples"], channel.beat)

    channel.send({"device": describe_device()})
    return profile


def _serve_kernels(channel: Channel, name: str) -> Handler:
    from .device import describe_for_kernels, get_lock_name, open_device
    from .kernels import KernelTimer

    device = open_device(name)
    timer, lock_name = KernelTimer(device), get_lock_name(device)

    def time(message: dict[str, Any], _: bytes) -> tuple[dict[str, Any], bytes]:
        if "call" not in message:
            raise ValueError("this worker times only the kernels of a scheduled HLO module")
        with channel.beating(), host.lock_device(lock_name):
            return timer.time(message["call"]), b""

    channel.send({"device": describe_for_kernels(device)})
    return time


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="prof-worker-xla", description="Times XLA's kernels for prof-opt."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s (prof) {__version__}")
    parser.add_argument("--device", help="auto, cpu or cuda:N, to time kernels one by one")
    device = parser.parse_args().device
    channel = Channel()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # The caller may hold most of the GPU's memory already.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        from .device import MEMORY_SHARE

        # JAX refuses to see both names of this variable.
        if "XLA_CLIENT_MEM_FRACTION" not in os.environ:
            os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", str(MEMORY_SHARE))
        with ignoring_absent_driver():
            handle = _serve_kernels(channel, device) if device else _serve_modules(channel)
    except Exception as error:
        needs = f"{'XLA' if device else 'device=xla'} needs JAX; install it, or name a Python"
        needs += f" that has it in PROF_PYTHON ({sys.executable}: {error})"
        is_missing = not device or isinstance(error, ImportError)
        channel.send(
            {
                "error": needs
                if is_missing
                else f"JAX cannot open it: {str(error) or 'it finds no such device'}"
            }
        )
        sys.exit(1)
    for message, payload in channel.receive():
        result: dict[str, Any] = {
            "status": "ok",
            "message": "",
            "timings": [],
            "refusedKernels": [],
        }
        reply = b""
        try:
            timing, reply = handle(message, payload)
            result["timings"] = [timing]
        except Exception as error:
            status = "out-of-memory" if isinstance(error, MemoryError) else "failed"
            result |= {"status": status, "message": str(error)[:2000]}
        channel.send({"result": result}, reply)


if __name__ == "__main__":
    main()
