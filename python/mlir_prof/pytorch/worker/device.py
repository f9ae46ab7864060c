"""Opens the device, and says what it is."""

import os
import re
from contextlib import AbstractContextManager
from typing import Any

import torch

from ...workers import host


class Device:
    def __init__(self, name: str, threads: int) -> None:
        """`name` is "auto", "cpu", "cuda" or "cuda:N". Zero threads leaves PyTorch's default."""
        if name == "auto":
            name = "cuda" if torch.cuda.is_available() else "cpu"
        self.is_gpu = name != "cpu"
        self.name = "cuda:0" if name == "cuda" else name
        if self.is_gpu:
            if not torch.cuda.is_available():
                raise RuntimeError(f"PyTorch {torch.__version__} sees no GPU")
            torch.cuda.set_device(self.name)
        elif threads:
            torch.set_num_threads(threads)

    def get_available_bytes(self) -> int:
        if not self.is_gpu:
            return host.get_available_bytes()
        return int(torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved())

    def greet(self) -> dict[str, Any]:
        own = {"availableBytes": self.get_available_bytes(), "files": [torch.version.__file__]}
        libraries = {"torch": str(torch.__version__)}
        if not self.is_gpu:
            # Another allocator has other page faults.
            if found := re.search(r"\w*malloc", os.environ.get("LD_PRELOAD", "")):
                libraries["allocator"] = found[0]
            own |= host.describe_cpu() | {"threads": torch.get_num_threads()}
            return {"device": own | {"libraries": libraries}}
        gpu = torch.cuda.get_device_properties(self.name)
        own |= {
            "name": host.make_device_name("cuda", gpu.name),
            "kind": "cuda",
            "model": gpu.name,
            "threads": gpu.multi_processor_count,
            "nativeBf16": gpu.major >= 8,
            "computeCapability": 10 * gpu.major + gpu.minor,
            "totalBytes": gpu.total_memory,
        }
        cudnn: Any = torch.backends.cudnn
        libraries["cudnn"] = str(cudnn.version())
        return {"device": own | {"libraries": libraries}, "cacheBytes": gpu.L2_cache_size}

    def lock(self) -> AbstractContextManager[None]:
        name = "cpu"
        if self.is_gpu:
            gpu: Any = torch.cuda.get_device_properties(self.name)
            name = f"cuda-{gpu.pci_domain_id:04X}:{gpu.pci_bus_id:02X}:{gpu.pci_device_id:02X}.0"
        return host.lock_device(name)
