import os
import re
import subprocess
from typing import Any

import jax

from ..workers import host

# Of a GPU's memory, what XLA may take. By default it stops at 75%.
MEMORY_SHARE = 0.98


def get_available_bytes(device: Any) -> int:
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        return int(limit)
    return host.get_available_bytes()


def describe_device(device: Any = None) -> dict[str, Any]:
    device = device or jax.local_devices()[0]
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
        "availableBytes": get_available_bytes(device),
        "nativeBf16": kind != "cpu",
        "libraries": libraries,
        "files": [],
        "computeCapability": 0,
    }


def open_device(name: str) -> Any:
    """`name` is "auto", "cpu" or "cuda:N"."""
    if name == "auto":
        return jax.local_devices()[0]
    kind, _, index = name.partition(":")
    jax.config.update("jax_platforms", kind)
    return jax.local_devices()[int(index or 0)]


def describe_for_kernels(device: Any) -> dict[str, Any]:
    """Under the name that prof's own worker gives it, so that its description applies."""
    own = describe_device(device) | {"files": [jax.version.__file__]}
    if device.platform == "cpu":
        return own | host.describe_cpu()
    major, minor = map(int, device.compute_capability.split("."))
    return own | {
        "name": host.make_device_name("cuda", device.device_kind),
        "nativeBf16": major >= 8,
        "computeCapability": 10 * major + minor,
        "totalBytes": round(get_available_bytes(device) / MEMORY_SHARE),
    }


def get_lock_name(device: Any) -> str:
    """JAX does not tell a GPU's address."""
    if device.platform == "cpu":
        return "cpu"
    visible = [each for each in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if each]
    number = device.local_hardware_id
    query = "--query-gpu=pci.bus_id", "--format=csv,noheader"
    address = subprocess.run(
        ["nvidia-smi", *query, f"--id={visible[number] if visible else number}"],
        capture_output=True,
        text=True,
        check=True,
    )
    return f"cuda-{address.stdout.strip()[-12:]}"
