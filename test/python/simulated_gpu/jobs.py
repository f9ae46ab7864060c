"""Runs a job's steps."""

from functools import cache
from itertools import count

import numpy as np

from .attention import run_attention
from .fault import Fault, require
from .libraries import run_conv, run_fused_gemm, run_gemm, run_grouped_gemm
from .machine import launch
from .memory import Storage
from .parser import parse
from .program import Program

_parse = cache(parse)


@cache
def _load(code, function):
    return Program(_parse(code), function)


def _fill(buffer, payload):
    storage, fill = Storage(buffer["bytes"]), buffer["fill"]
    require(fill["kind"] in ("none", "data"), "the simulated GPU generates no contents")
    if fill["kind"] == "data":
        pattern = np.frombuffer(payload, np.uint8, fill["length"], fill["offset"])
        repeats = -(-storage.size // max(len(pattern), 1))
        storage.contents[:] = np.tile(pattern, repeats)[: storage.size]
    return storage


class JobRun:
    def __init__(self, job, payload, compute_capability, after_launch):
        self._job, self._after_launch = job, after_launch
        self._compute_capability = compute_capability
        self._buffers = [_fill(buffer, payload) for buffer in job["buffers"]]

    def run(self):
        """Returns the outputs, end to end."""
        with np.errstate(all="ignore"):
            self._run_steps(self._job["steps"])
        return b"".join(self._buffers[number].contents for number in self._job["outputs"])

    def _run_steps(self, steps):
        buffers = self._buffers
        for step in steps:
            numbers, bodies = step["buffers"], step["bodies"]
            if step["kind"] == "launch":
                self._launch(step["kernel"], numbers)
                self._after_launch()
            elif step["kind"] == "swap":
                a, b = numbers
                require(buffers[a].size == buffers[b].size, "swapped buffers differ in size")
                buffers[a], buffers[b] = buffers[b], buffers[a]
            elif step["kind"] == "while":
                for trip in count():
                    self._run_steps(bodies[0])
                    counted = step["trips"] >= 0
                    if trip == step["trips"] if counted else not buffers[numbers[0]].contents[0]:
                        break
                    self._run_steps(bodies[1])
            else:
                index = buffers[numbers[0]].data.view(np.uint32)[0]
                self._run_steps(bodies[min(index, len(bodies) - 1)])

    def _launch(self, number, buffers):
        kernel = self._job["kernels"][number]
        table = [self._buffers[each] for each in buffers]
        table += map(Storage, kernel["scratchBytes"])
        for position, stage in enumerate(kernel["stages"]):
            named = [(f"buffer {each}", table[each]) for each in stage["buffers"]]
            try:
                self._run_stage(kernel["code"], stage, named)
            except Fault as fault:
                name = f" ({stage['ptx']['function']})" if "ptx" in stage else ""
                raise Fault(f"kernel {number}, stage {position}{name}: {fault}") from None

    def _run_stage(self, code, stage, buffers):
        capability = self._compute_capability
        if call := stage.get("ptx"):
            target = _parse(code).target
            require(target <= capability, f"PTX for sm_{target} cannot run on sm_{capability}")
            program = _load(code, call["function"])
            launch(program, call["blocks"], call["threads"], call["arguments"], buffers)
        elif call := stage.get("gemm"):
            run_gemm(call, buffers, capability)
        elif call := stage.get("fusedGemm"):
            run_fused_gemm(call, buffers, capability)
        elif call := stage.get("groupedGemm"):
            run_grouped_gemm(call, buffers, capability)
        elif call := stage.get("attention"):
            run_attention(call, buffers)
        elif call := stage.get("conv"):
            run_conv(call, buffers)
        elif call := stage.get("copy"):
            (_, source), (_, target), size = *buffers, call["bytes"]
            require(size <= min(source.size, target.size), "the copy goes outside a buffer")
            target.contents[:size] = source.contents[:size]
        else:
            raise Fault(f"the simulated GPU cannot run a stage of {sorted(stage)}")
