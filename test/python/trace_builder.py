"""Builds Chrome traces as the profilers write them, and reads prof-trace's answers.

Traces take microseconds, and the helpers that read answers give microseconds back.
"""

import csv
import io
import itertools
import json

from harness import run_tool

COLUMNS = (
    "device_compute",
    "device_to_device",
    "device_collectives",
    "host_compute",
    "kernel_launch",
    "input",
    "output",
    "compile",
    "other",
)
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)"
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
TO_DEVICE = "Memcpy HtoD (Pinned -> Device)"
TO_HOST = "Memcpy DtoH (Device -> Pinned)"
ON_DEVICE = "Memcpy DtoD (Device -> Device)"


class Trace:
    def __init__(self, **header):
        self.header = header
        self.events = []
        self.ids = itertools.count(1)

    def add(self, name, start, end, pid, tid, args, **fields):
        times = {"ts": start, "dur": round(end - start, 3)}
        self.events.append(
            {"ph": "X", **fields, "name": name, "pid": pid, "tid": tid, **times, "args": args}
        )
        return self

    def text(self):
        return json.dumps(self.header | {"traceEvents": self.events})

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text())
        return path


class Kineto(Trace):
    def __init__(self, rank=None, world_size=None, **header):
        if rank is not None:
            header["distributedInfo"] = {"rank": rank, "world_size": world_size}
        super().__init__(schemaVersion=1, **header)
        self.numbers = itertools.count()

    def step(self, start, end):
        return self.annotation(f"ProfilerStep#{next(self.numbers)}", start, end)

    def annotation(self, name, start, end, thread=1):
        return self.add(name, start, end, 4000, thread, {}, cat="user_annotation")

    def op(self, name, start, end, thread=1, args=None):
        return self.add(name, start, end, 4000, thread, args or {}, cat="cpu_op")

    def call(self, name, start, end, number=None):
        """One of CUDA's that launches nothing."""
        link = {"correlation": number or next(self.ids)}
        return self.add(name, start, end, 4000, 1, link, cat="cuda_runtime")

    def kernel(self, name, start, end, launch, launch_us=0, thread=1, device=0, stream=7):
        """A kernel, copy or memset, by its name. With `launch=None`, the launch is missing."""
        category, call = {
            "Memcpy": ("gpu_memcpy", "cudaMemcpyAsync"),
            "Memset": ("gpu_memset", "cudaMemsetAsync"),
        }.get(name[:6], ("kernel", "cudaLaunchKernel"))
        link = {"correlation": next(self.ids)}
        if launch is not None:
            self.add(call, launch, launch + launch_us, 4000, thread, link, cat="cuda_runtime")
        args = link | {"device": device, "stream": stream}
        return self.add(name, start, end, device, stream, args, cat=category)


class XProf(Trace):
    """TensorFlow 2's and JAX's format, in which lanes go by name and arguments are strings."""

    def __init__(self, device="GPU"):
        super().__init__(displayTimeUnit="ns")
        self.device = device
        self.pids, self.tids = {}, {}

    def on(self, process, thread, label, start, end, **args):
        if process not in self.pids:
            self.pids[process] = 700 + len(self.pids)
            self._name("process_name", process, pid=self.pids[process])
        pid = self.pids[process]
        if (pid, thread) not in self.tids:
            self.tids[pid, thread] = 50 + len(self.tids)
            self._name("thread_name", thread, pid=pid, tid=self.tids[pid, thread])
        args = {key: str(value) for key, value in args.items()}
        return self.add(label, start, end, pid, self.tids[pid, thread], args)

    def _name(self, kind, name, **lane):
        self.events.append({"ph": "M", **lane, "name": kind, "args": {"name": name}})

    def host(self, label, start, end, **args):
        return self.on("/host:CPU", "python", label, start, end, **args)

    def lane(self, thread, label, start, end, device=0, **args):
        return self.on(f"/device:{self.device}:{device}", thread, label, start, end, **args)

    def step(self, number, start, end):
        return self.host("train", start, end, step_num=number)

    def kernel(self, label, start, end, stream=13, device=0, **args):
        """It is launched as it starts."""
        link = next(self.ids)
        self.host(label, start, start, correlation_id=link)
        thread = f"Stream #{stream}(Compute)"
        return self.lane(thread, label, start, end, device, correlation_id=link, **args)


def ask(command, *arguments):
    return json.loads(run_tool("prof-trace", command, *arguments, "--format", "json").stdout)


def ask_csv(command, *arguments):
    return read_csv(run_tool("prof-trace", command, *arguments, "--format", "csv").stdout)


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def to_us(times_ms):
    """Leaves out the zeros."""
    return {name: round(1e3 * float(ms), 3) for name, ms in times_ms.items() if float(ms)}


def columns(step):
    return to_us({column: step[f"{column}_ms"] for column in COLUMNS})


def lengths(report):
    return [round(1e3 * step["step_ms"], 3) for step in report["steps"]]


def phases(*arguments):
    return to_us(ask("phases", *arguments)["phases"])
