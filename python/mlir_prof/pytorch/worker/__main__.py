"""`prof-worker-pytorch [--device D] [--threads N]`; see docs/worker-protocol.md."""

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any

from ...version import __version__
from ...workers.channel import Channel

if TYPE_CHECKING:
    from .device import Device


def _serve(channel: Channel, device: "Device") -> None:
    import torch

    from .calls import count_bytes, prepare
    from .timers import CpuTimer, GpuTimer

    timer = GpuTimer(device.name) if device.is_gpu else CpuTimer()
    torch.set_grad_enabled(False)

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        # Its results need about as much again.
        if 2 * count_bytes(json.loads(request["text"])) > device.get_available_bytes():
            return {"status": "out-of-memory", "message": "its tensors do not fit in memory"}
        torch.manual_seed(request["seed"])
        with channel.beating(), device.lock():
            call = prepare(request["text"], device.name)
            timing = timer.time(
                call, request["cache"], request["samples"], request["budgetSeconds"]
            )
        return {"timings": [timing]}

    for message, _ in channel.receive():
        result: dict[str, Any] = {
            "status": "ok",
            "message": "",
            "timings": [],
            "refusedKernels": [],
        }
        try:
            if "call" not in message:
                raise ValueError("this worker times only the ops of a PyTorch recording")
            result |= answer(message["call"])
        except Exception as error:
            # After such an error, every later call on the GPU would fail.
            status = "fatal" if isinstance(error, torch.AcceleratorError) else "failed"
            result |= {
                "status": status,
                "message": str(error).partition("\n")[0][:500] or repr(error),
            }
        channel.send({"result": result})
        if result["status"] == "fatal":
            sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="prof-worker-pytorch", description="Times PyTorch's ops for prof-opt."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s (prof) {__version__}")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda:N")
    parser.add_argument("--threads", type=int, default=0, help="on a CPU (default: PyTorch's own)")
    options = parser.parse_args()
    channel = Channel()
    try:
        from .device import Device

        device = Device(options.device, options.threads)
        channel.send(device.greet())
    except Exception as error:
        advice = "; install PyTorch, or name a Python that has it in PROF_PYTHON"
        channel.send({"error": f"{error}" + advice * isinstance(error, ImportError)})
        sys.exit(1)
    _serve(channel, device)


if __name__ == "__main__":
    main()
