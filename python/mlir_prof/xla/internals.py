"""All of prof's use of JAX's private APIs. It is tested on JAX 0.10 and 0.11."""

import copy
import dataclasses
import io
import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import jax
from jax.extend.core import jaxpr_as_fun
from jax.interpreters import mlir

from ..errors import ExportError
from ..gpus import Gpu
from ..pickling import import_cloudpickle
from .targets import CUDNN_VERSION


@contextmanager
def _using_internals() -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError, TypeError) as error:
        raise ExportError(
            f"prof does not know the internals of JAX {jax.__version__}: {error}"
        ) from error


@contextmanager
def assume_gpu(find_gpu: Callable[[], Gpu | None]) -> Iterator[None]:
    """Has cuDNN's attention check that GPU, and not the one that JAX has."""

    def get_capability() -> tuple[int, int]:
        gpu = find_gpu()
        return divmod(gpu.compute_capability if gpu else 0, 10)

    def parse(text: str) -> tuple[int, ...]:
        return tuple(map(int, text.split(".")))

    with ExitStack() as stack:
        with _using_internals():
            from jax._src.cudnn import fused_attention_stablehlo

            patches = mock.patch.multiple(
                fused_attention_stablehlo,
                create=True,
                check_cudnn_version=lambda: 10_000 * CUDNN_VERSION[0] + 100 * CUDNN_VERSION[1],
                check_compute_capability=lambda least: get_capability() >= parse(least),
                is_cuda_compute_capability_equal=lambda own: get_capability() == parse(own),
            )
            stack.enter_context(patches)
        yield


@dataclasses.dataclass(frozen=True)
class _AbsentDevice:
    id: int


def _lower_custom_partitioning_with(rule: Any, traced: Any, platform: str) -> Any:
    with _using_internals():
        from jax._src import custom_partitioning, dispatch
        from jax._src.interpreters.mlir import LoweringParameters

        rules = ((custom_partitioning.custom_partitioning_p, rule),)
        parameters = LoweringParameters(override_lowering_rules=rules)
        needs_none = mock.patch.object(
            dispatch, "jaxpr_has_prim_requiring_devices", return_value=False
        )
    with needs_none:
        return traced.lower(lowering_platforms=(platform,), _private_parameters=parameters)


def _lower_without_devices(traced: Any, platform: str) -> Any:
    with _using_internals():
        from jax._src import custom_partitioning

        rule = custom_partitioning._custom_partitioning_lowering_rule
        meshes = [jax.sharding.get_abstract_mesh()]
        meshes += [each.sharding.mesh for each in traced.jaxpr.in_avals]
        mesh = next((each for each in meshes if not each.empty), None)

        def lower_on_absent_devices(context: Any, *values: Any, **parameters: Any) -> Any:
            axes = context.module_context.axis_context
            if getattr(axes, "device_assignment", ()) is None:
                devices = tuple(map(_AbsentDevice, range(axes.num_devices)))
                axes = dataclasses.replace(axes, device_assignment=devices, abstract_mesh=mesh)
                module_context = context.module_context.replace(axis_context=axes)
                context = context.replace(module_context=module_context)
            return rule(context, *values, **parameters)

    return _lower_custom_partitioning_with(lower_on_absent_devices, traced, platform)


def lower(traced: Any, platform: str) -> Any:
    """JAX itself lowers custom partitioning only on a concrete mesh."""
    try:
        return traced.lower(lowering_platforms=(platform,))
    except ValueError as error:
        if "require devices to be present" not in str(error):
            raise
    return _lower_without_devices(traced, platform)


def lower_unpartitioned(traced: Any, platform: str) -> Any:
    """A function with custom partitioning becomes its own body, as it does on one device."""

    def lower_body(context: Any, *values: Any, call: Any, **_: Any) -> Any:
        return mlir.lower_fun(jaxpr_as_fun(call), multiple_results=True)(context, *values)

    return _lower_custom_partitioning_with(lower_body, traced, platform)


def merge_module(context: Any, module: Any) -> str:
    """Moves it into the module that is being lowered, and returns its main function's name."""
    with _using_internals():
        own = context.module_context
        return str(mlir.merge_mlir_modules(own.module, "auto_sharded", module, own.symbol_table))


def get_compiler_options(lowered: Any) -> dict[str, Any]:
    with _using_internals():
        return dict(lowered._lowering._compiler_options_kvs)


def split_compiler_options(function: Any) -> tuple[Any, dict[str, Any]]:
    """Only the outermost `jax.jit` may have them."""
    if not isinstance(function, jax.stages.Wrapped):
        return function, {}
    jitted: Any = function
    with _using_internals():
        options = dict(jitted._jit_info.compiler_options_kvs)
        return jitted._fun if options else function, options


def _get_specs(structure: Any, shardings: Sequence[object]) -> Any:
    """None if the function has none."""
    specs = [getattr(each, "spec", each) for each in shardings]
    specs = [each if isinstance(each, jax.sharding.PartitionSpec) else None for each in specs]
    return None if all(each is None for each in specs) else structure.unflatten(specs)


def split_jitted(function: Any) -> tuple[Any, dict[str, Any]]:
    """The function inside a `jax.jit`, and its options, with `PartitionSpec`s for shardings."""
    jitted: Any = function if isinstance(function, jax.stages.Wrapped) else jax.jit(function)
    names = "donate_argnums", "donate_argnames", "static_argnums", "static_argnames"
    with _using_internals():
        info = jitted._jit_info
        return jitted._fun, {name: tuple(getattr(info, name)) for name in names} | {
            "compiler_options": dict(info.compiler_options_kvs),
            "in_shardings": _get_specs(info.in_shardings_treedef, info.in_shardings_leaves),
            "out_shardings": _get_specs(info.out_shardings_treedef, info.out_shardings_leaves),
        }


def find_device_order(lowered: Any) -> list[int]:
    """Each of the program's devices' place among them all. Empty if they are in order."""
    with _using_internals():
        devices = list(lowered._lowering._device_list or ())
    places = {own: place for place, own in enumerate(sorted(each.id for each in devices))}
    order = [places[each.id] for each in devices]
    return [] if order == sorted(order) else order


def pack_callbacks(text: str) -> bytes:
    """The partitioner calls back into Python by these keys, which only this process knows."""
    keys = re.findall(r'CustomSPMDPartitioning.*?backend_config = "(\d+)"', text)
    if not keys:
        return b""
    with _using_internals():
        from jax._src.custom_partitioning import _sharding_callbacks

        if not all(key.encode() in _sharding_callbacks for key in keys):
            raise ExportError(
                "the module has custom partitioning, as cuDNN's attention on a mesh does, and its"
                " text lacks the functions for that; give the JAX function itself"
            )
        callbacks = {key: copy.copy(_sharding_callbacks[key]) for key in map(str.encode, keys)}
        for each in callbacks.values():
            each.module_context = SimpleNamespace(
                platforms=each.module_context.platforms, backend=None
            )

    class Pickler(import_cloudpickle("custom partitioning", "jax").Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> int | None:
            return value.id if isinstance(value, _AbsentDevice | jax.Device) else None

    data = io.BytesIO()
    try:
        Pickler(data).dump(callbacks)
    except Exception as error:
        raise ExportError(f"custom partitioning's functions cannot be pickled: {error}") from error
    return data.getvalue()


@contextmanager
def registering_callbacks(data: bytes, devices: Sequence[Any]) -> Iterator[None]:
    places: dict[int, int] = {}

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            # Only their order matters, and the caller's devices may be any of its own.
            return devices[places.setdefault(number, len(places)) % len(devices)]

    callbacks = Unpickler(io.BytesIO(data)).load() if data else {}
    with _using_internals():
        from jax._src.custom_partitioning import _sharding_callbacks

        # It holds them only for as long as this function does.
        _sharding_callbacks.update(callbacks)
    yield
