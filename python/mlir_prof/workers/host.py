"""Describes the machine as the C++ programs do."""

import fcntl
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def read_field(path: str, name: str) -> str:
    found = re.search(rf"^{name}\s*: *(.*)", Path(path).read_text(), re.MULTILINE)
    return found[1] if found else ""


def read_cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limits of this process's control groups, and of those around them."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            for name in ("memory.max", "memory.limit_in_bytes"):
                file = root / "sys/fs/cgroup" / controllers / group / name
                if file.exists() and (limit := file.read_text().strip()).isdigit():
                    yield int(limit)


def get_available_bytes() -> int:
    available = 1024 * int(read_field("/proc/meminfo", "MemAvailable").split()[0])
    return min([available, *read_cgroup_limits()])


def get_cpu_model() -> str:
    return read_field("/proc/cpuinfo", "model name") or platform.machine()


def make_device_name(kind: str, model: str) -> str:
    plain = re.sub(r"\((r|tm)\)|processor|cpu|nvidia", "", model.lower())
    return "-".join([kind, *re.findall(r"[a-z0-9.]+", plain)])


def describe_cpu() -> dict[str, Any]:
    model, generation = get_cpu_model(), read_field("/proc/cpuinfo", "model")
    threads = len(os.sched_getaffinity(0))
    return {
        "name": make_device_name(
            "cpu", f"{model} {f'm{generation}' * bool(generation)} {threads}t"
        ),
        "kind": "cpu",
        "model": model,
        "threads": threads,
        "nativeBf16": "bf16" in read_field("/proc/cpuinfo", "(?:flags|Features)"),
        "computeCapability": 0,
    }


@contextmanager
def lock_device(name: str) -> Iterator[None]:
    """Takes turns with prof's other workers, on the same file."""
    file = os.open(f"/tmp/prof-{name}-{os.getuid()}.lock", os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
    finally:
        os.close(file)
