import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax


def _read_field(path: str, name: str) -> str:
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
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return int(limit)
    available = 1024 * int(_read_field("/proc/meminfo", "MemAvailable").split()[0])
    return min([available, *read_cgroup_limits()])


def describe_device() -> dict[str, Any]:
    device = jax.local_devices()[0]
    kind = "cuda" if device.platform == "gpu" else device.platform
    model, threads = device.device_kind, getattr(device, "core_count", 1)
    if kind == "cpu":
        model = _read_field("/proc/cpuinfo", "model name") or platform.machine()
        threads = len(os.sched_getaffinity(0))
    libraries = {"jax": jax.__version__}
    if flags := os.environ.get("XLA_FLAGS"):
        libraries["xla_flags"] = flags
    words = re.findall(r"[a-z0-9.]+", re.sub(r"\((r|tm)\)|processor|nvidia", "", model.lower()))
    return {
        "name": "-".join(["xla", kind, *words]),
        "kind": kind,
        "model": model,
        "threads": threads,
        "availableBytes": get_available_bytes(),
        "nativeBf16": kind != "cpu",
        "libraries": libraries,
        "files": [],
        "computeCapability": 0,
    }
