import os
import re
from typing import Any

import jax

from ..workers import host


def get_available_bytes() -> int:
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return int(limit)
    return host.get_available_bytes()


def describe_device() -> dict[str, Any]:
    device = jax.local_devices()[0]
    kind = "cuda" if device.platform == "gpu" else device.platform
    model, threads = device.device_kind, getattr(device, "core_count", 1)
    if kind == "cpu":
        model = host.get_cpu_model()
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
