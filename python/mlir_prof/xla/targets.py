"""A GPU as XLA's compiler wants it described: a `GpuTargetConfigProto`, as text."""

from ..gpus import Gpu

# XLA's rewrites ask for these releases, and so does JAX's fused attention.
CUDA_VERSION = 13, 0
CUDNN_VERSION = 9, 19

# By compute capability, from CUDA's programming guide: a multiprocessor's KiB of shared memory, its
# threads and its f32 units. A later GPU is taken to be like the last before it.
_MULTIPROCESSORS = {
    0: (96, 2048, 64),
    75: (64, 1024, 64),
    80: (164, 2048, 64),
    86: (100, 1536, 128),
    90: (228, 2048, 128),
    120: (100, 1536, 128),
}


def describe_target(gpu: Gpu) -> str:
    major, minor = divmod(gpu.compute_capability, 10)
    shared_kib, threads, units = _MULTIPROCESSORS[
        max(each for each in _MULTIPROCESSORS if each <= gpu.compute_capability)
    ]
    # A unit does a multiplication and an addition in each cycle.
    clock_ghz = gpu.f32_tflop_per_s * 1e3 / (2 * units * gpu.multiprocessors)
    features = "feature_extension: ACCELERATED_FEATURES" * (major >= 9)
    name = "".join(each for each in gpu.model if each.isalnum() or each in " -")
    return f"""
        platform_name: "CUDA"
        device_description_str: "{name}"
        runtime_version {{ major: {CUDA_VERSION[0]} minor: {CUDA_VERSION[1]} }}
        dnn_version_info {{ major: {CUDNN_VERSION[0]} minor: {CUDNN_VERSION[1]} }}
        gpu_device_info {{
          cuda_compute_capability {{ major: {major} minor: {minor} {features} }}
          core_count: {gpu.multiprocessors}
          fpus_per_core: {units}
          clock_rate_ghz: {clock_ghz:.2f}
          device_memory_size: {gpu.memory_bytes}
          memory_bandwidth: {round(gpu.memory_gb_per_s * 1e9)}
          l2_cache_size: {gpu.cache_bytes}
          threads_per_core_limit: {threads}
          shared_memory_per_core: {shared_kib << 10}
          shared_memory_per_block_optin: {shared_kib - (major >= 8) << 10}
          shared_memory_per_block: {48 << 10}
          threads_per_block_limit: 1024
          threads_per_warp: 32
          registers_per_core_limit: 65536
          registers_per_block_limit: 65536
          block_dim_limit_x: {2**31 - 1}
          block_dim_limit_y: 65535
          block_dim_limit_z: 65535
        }}"""


def describe_topology(devices: int, ranks_per_host: int) -> str:
    """NVLink domains, by hosts in each, by GPUs in each of those."""
    return f"{-(-devices // ranks_per_host)}x1x{min(devices, ranks_per_host)}"
