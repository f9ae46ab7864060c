"""JAX functions and `jax.export` artifacts."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import jax
from jax.extend.mlir import deserialize_portable_artifact, ir
from jax.interpreters.mlir import make_ir_context
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from ..errors import ExportError
from ..gpus import ignoring_absent_driver
from ..plans import Plan
from ..xla import internals
from .request import MAX_CONSTANT_ELEMENTS, Exported, Request


def print_module(module: ir.Module) -> str:
    return str(
        module.operation.get_asm(enable_debug_info=True, large_elements_limit=MAX_CONSTANT_ELEMENTS)
    )


def _separate_state(model: Any, args: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    """Weights that an object holds become arguments, so that they may be abstract."""
    nnx, keras = sys.modules.get("flax.nnx"), sys.modules.get("keras")
    call: Callable[..., Any]
    if nnx and isinstance(model, nnx.Module):
        graph, state = nnx.split(model)

        def call(state: Any, *args: Any, **kwargs: Any) -> Any:
            return nnx.merge(graph, state, copy=True)(*args, **kwargs)

        return call, (state, *args)
    if keras and isinstance(model, keras.Layer):
        lists = model.trainable_variables, model.non_trainable_variables
        specs = ([jax.ShapeDtypeStruct(each.shape, each.dtype) for each in own] for own in lists)
        return model.stateless_call, (*specs, *args)
    return model, args


def _export_artifact(exported: jax.export.Exported, request: Request) -> str:
    """Calling it binds its symbolic sizes and picks one of its platforms."""
    is_static = all(isinstance(size, int) for each in exported.in_avals for size in each.shape)
    if is_static and len(exported.platforms) == 1 and not request.args:
        with make_ir_context():
            return print_module(ir.Module.parse(exported.mlir_module()))
    args, kwargs = request.args, request.kwargs
    if not args and not kwargs:
        specs = []
        for each in exported.in_avals:
            shape = [
                request.batch_size if axis == 0 and not isinstance(size, int) else size
                for axis, size in enumerate(each.shape)
            ]
            if not all(isinstance(size, int) for size in shape):
                raise ExportError(
                    f"the artifact takes {each}; give example arguments or batch_size"
                )
            specs.append(jax.ShapeDtypeStruct(shape, each.dtype))
        args, kwargs = jax.tree.unflatten(exported.in_tree, specs)
    platform = request.platform if request.platform in exported.platforms else exported.platforms[0]
    lowered = jax.jit(exported.call).trace(*args, **kwargs).lower(lowering_platforms=(platform,))
    return print_module(lowered.compiler_ir())


def _choose_platform(request: Request) -> str:
    if request.is_for_xla and request.platform is None:
        return "cuda" if request.gpu else "cpu"
    return request.platform or jax.export.default_export_platform()


def _lower_with_plan(function: Any, args: tuple[object, ...], plan: Plan, request: Request) -> Any:
    """An abstract mesh needs no devices, and leaves the caller's JAX as it is."""
    kinds = (AxisType.Auto,) * len(plan.mesh)
    mesh = AbstractMesh(tuple(plan.mesh.values()), tuple(plan.mesh), kinds)

    def is_spec(value: object) -> bool:
        return value is None or isinstance(value, PartitionSpec)

    def place(spec: Any, values: Any) -> Any:
        sharding = NamedSharding(mesh, spec or PartitionSpec())
        shapes = jax.eval_shape(lambda each: each, values)
        return jax.tree.map(
            lambda each: jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding), shapes
        )

    # Left inside, the function's own shardings would undo the plan's.
    function, options = internals.split_jitted(function)
    inputs, outputs = options.pop("in_shardings"), options.pop("out_shardings")
    inputs = inputs if plan.in_shardings is None else plan.in_shardings
    outputs = outputs if plan.out_shardings is None else plan.out_shardings
    if plan.donate_argnums != ():
        options |= {"donate_argnums": plan.donate_argnums, "donate_argnames": None}
    # As for `jax.jit`, static arguments have no shardings.
    static = {number + len(args) * (number < 0) for number in options["static_argnums"]}
    traced = {number: each for number, each in enumerate(args) if number not in static}
    specs = tuple(inputs) if isinstance(inputs, list) else inputs
    placed = iter(jax.tree.map(place, specs, tuple(traced.values()), is_leaf=is_spec))
    args = tuple(next(placed) if number in traced else each for number, each in enumerate(args))
    outputs = jax.tree.map(lambda spec: NamedSharding(mesh, spec), outputs)
    jitted = jax.jit(function, out_shardings=outputs, **options)
    with jax.sharding.use_abstract_mesh(mesh):
        return internals.lower(jitted.trace(*args, **request.kwargs), _choose_platform(request))


def _lower(model: Any, request: Request) -> Any:
    if isinstance(model, jax.stages.Lowered):
        return model
    if not isinstance(model, jax.stages.Traced):
        function, args = _separate_state(model, request.args)
        if plan := request.plan:
            try:
                return _lower_with_plan(function, args, plan, request)
            except Exception as error:
                raise ExportError(
                    f"the plan '{plan}' does not fit the function: {error}"
                ) from error
        # A jitted function keeps its shardings, static arguments and donations.
        jitted = function if isinstance(function, jax.stages.Wrapped) else jax.jit(function)
        model = jitted.trace(*args, **request.kwargs)
    if request.is_for_xla:
        return internals.lower(model, _choose_platform(request))
    return model.lower(lowering_platforms=(_choose_platform(request),))


@ignoring_absent_driver()
def export(model: Any, request: Request) -> str | Exported:
    if isinstance(model, Path):
        model = model.read_bytes()
    if isinstance(model, bytes) and model.startswith(b"ML\xefR"):
        with make_ir_context() as context:
            return print_module(deserialize_portable_artifact(model, context))
    if isinstance(model, bytes):
        if b"StableHLO_v" not in model:
            raise ExportError("the data is not MLIR, ONNX, a GraphDef or a jax.export artifact")
        model = jax.export.deserialize(bytearray(model))
    if isinstance(model, jax.export.Exported):
        return _export_artifact(model, request)
    is_for_gpu = _choose_platform(request) == "cuda"
    with internals.assume_gpu(lambda: request.gpu) if is_for_gpu else nullcontext():
        try:
            lowered = _lower(model, request)
        except (ValueError, ExportError) as error:
            if "different from the lowering platform" not in str(error):
                raise
            raise ExportError(
                "the function calls back into Python, as jax.debug.print does, and JAX lowers that"
                " only for a device that it has; leave the callback out"
            ) from error
    text = print_module(lowered.compiler_ir())
    if not request.is_for_xla:
        return text
    return Exported(
        text,
        is_bound=True,
        callbacks=internals.pack_callbacks(text),
        compiler_options=internals.get_compiler_options(lowered),
        device_order=internals.find_device_order(lowered),
    )
