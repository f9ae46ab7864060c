"""A program that reads a pickled `Job`, and compiles it. Most are ended before that is over."""

import math
import pickle
import re
import sys
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies
from jax.extend.backend import get_compile_options
from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context
from jaxlib.xla_client import DeviceList

from . import dumps, internals
from .job import Job
from .modules import read_module
from .per_device import print_without_shardings
from .shardings import count_devices, find_main
from .targets import describe_target, describe_topology


def _find_devices(job: Job, count: int) -> list[Any]:
    if not job.gpu:
        jax.config.update("jax_num_cpu_devices", count)
        return list(jax.devices("cpu"))
    # Only on the GPUs themselves does XLA autotune.
    if job.is_local and len(own := jax.local_devices(backend="gpu")) >= count:
        return list(own[:count])
    topology = topologies.get_topology_desc(
        "prof",
        "cuda",
        target_config=describe_target(job.gpu),
        topology=describe_topology(count, job.ranks_per_host),
    )
    return list(topology.devices[:count])


def _lacks_shardings(lists: Any, count: int) -> list[bool]:
    if lists is None:
        return [True] * count
    return ["sdy.sharding" not in each and "mhlo.sharding" not in each for each in lists]


def _make_options(job: Job, module: ir.Module, text: str, overrides: dict[str, Any]) -> Any:
    """As `jax.jit` sets them."""
    replicas, partitions = count_devices(module, text)
    jax.config.update("jax_use_shardy_partitioner", "sdy." in text)
    # Without any, it is a per-device program already.
    if partitions > 1 and not re.search(r"sdy\.(sharding|manual)|mhlo\.sharding", text):
        passes = overrides.get("xla_disable_hlo_passes"), "spmd-partitioner"
        overrides = overrides | {"xla_disable_hlo_passes": ",".join(filter(None, passes))}
    options = get_compile_options(
        num_replicas=replicas,
        num_partitions=partitions,
        device_assignment=np.arange(replicas * partitions).reshape(replicas, partitions),
        env_options_overrides=job.program.options | overrides,
    )
    main, build = find_main(module), options.executable_build_options
    for setting, name, types in (
        ("parameters", "arg_attrs", main.type.inputs),
        ("output", "res_attrs", main.type.results),
    ):
        lists = ir.ArrayAttr(main.attributes[name]) if name in main.attributes else None
        is_free = _lacks_shardings(lists, len(types))
        setattr(build, f"allow_spmd_sharding_propagation_to_{setting}", is_free or [False])
    return options


def _run(job: Job) -> str:
    for name, value in job.config.items():
        jax.config.update(name, value)
    module, text = read_module(job.program)
    if job.only_partitions and count_devices(module, text)[1] == 1:
        return print_without_shardings(module)
    devices = _find_devices(job, math.prod(count_devices(module, text)))
    options = _make_options(job, module, text, dumps.choose_options(job))
    with internals.registering_callbacks(job.program.callbacks, devices):
        client = devices[0].client
        # The CPU's client has no compiler that does not also load.
        compile_module = client.compile if job.gpu else client.compile_and_load
        executable = compile_module(module, DeviceList(tuple(devices)), options)
    if job.only_partitions:
        raise RuntimeError(f"XLA of JAX {jax.__version__} dumped no partitioned module")
    sizes = executable.get_compiled_memory_stats()
    peak_bytes = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes
    peak_bytes += sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return dumps.add_notes(executable.hlo_modules()[0].to_string(), job, peak_bytes)


def main() -> None:
    # The plugin loads while the caller is still lowering.
    if "--plugin" in sys.argv:
        jax.devices("cpu")
    job: Job = pickle.load(sys.stdin.buffer)
    try:
        with make_ir_context(), internals.assume_gpu(lambda: job.gpu):
            (job.folder / "output").write_text(_run(job), encoding="utf-8")
    except Exception as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
