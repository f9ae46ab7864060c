"""A JAX function on its way into the search for a sharding, and out again."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from ..errors import ExportError, ProfError
from ..exporters import Request
from ..gpus import ignoring_absent_driver
from ..views import Json
from . import internals


@dataclass(frozen=True)
class Signature:
    """The shapes of a function's arguments and results, as trees."""

    arguments: Any
    results: Any
    donate_argnums: tuple[int, ...]

    def make_specs(self, report: Json) -> tuple[Any, Any]:
        def make(shapes: Any, shardings: list[list[list[str]]]) -> Any:
            leaves, tree = jax.tree.flatten(shapes)
            # A key has dimensions in the module that JAX hides.
            return jax.tree.unflatten(
                tree,
                (
                    PartitionSpec(*(tuple(axes) or None for axes in dims[: len(leaf.shape)]))
                    for leaf, dims in zip(leaves, shardings, strict=True)
                ),
            )

        return make(self.arguments, report["arguments"]), make(self.results, report["results"])

    def make_function(self, module: str) -> Callable[..., Any]:
        results, tree = jax.tree.flatten(self.results)
        call = Primitive("auto_sharded")
        call.multiple_results = True
        call.def_abstract_eval(lambda *_: [jax.core.ShapedArray(x.shape, x.dtype) for x in results])
        call.def_impl(lambda *leaves: jax.jit(call.bind)(*leaves))
        mlir.register_lowering(call, lambda context, *values: _call(context, module, values))

        def run(*args: Any) -> Any:
            given, known = (
                jax.tree.map(lambda x: (jax.typeof(x).shape, jax.typeof(x).dtype), each)
                for each in (args, self.arguments)
            )
            if given != known:
                raise ProfError("the plan is for arguments of other shapes or types")
            return jax.tree.unflatten(tree, call.bind(*jax.tree.leaves(args)))

        return run


def _call(context: Any, text: str, values: tuple[Any, ...]) -> list[Any]:
    module = ir.Module.parse(text)
    main: Any = ir.SymbolTable(module.operation)["main"]
    # Only the outermost function can have donations.
    if "arg_attrs" in main.attributes:
        del main.attributes["arg_attrs"]
    name = internals.merge_module(context, module)
    callee: dict[str, ir.Attribute] = {"callee": ir.FlatSymbolRefAttr.get(name)}
    return list(ir.Operation.create("func.call", main.type.results, list(values), callee).results)


def _describe(leaf: Any, mesh: AbstractMesh | None) -> jax.ShapeDtypeStruct:
    """A sharding is kept if it is on a mesh, and so was asked for."""
    shape, sharding = jax.eval_shape(lambda each: each, leaf), getattr(leaf, "sharding", None)
    if not isinstance(sharding, NamedSharding) or sharding.mesh.size <= 1:
        return jax.ShapeDtypeStruct(shape.shape, shape.dtype, weak_type=shape.weak_type)
    if not mesh or list(sharding.mesh.shape.items()) != list(mesh.shape.items()):
        raise ProfError(f"an argument is sharded on another mesh, {dict(sharding.mesh.shape)}")
    return jax.ShapeDtypeStruct(
        shape.shape, shape.dtype, sharding=NamedSharding(mesh, sharding.spec)
    )


@ignoring_absent_driver()
def lower_for_search(
    function: Any, request: Request, axes: Mapping[str, int] | None, donated: tuple[int, ...]
) -> tuple[str, Signature]:
    """The module has all of the arguments, and the values of its constants."""
    for leaf in jax.tree.leaves(request.args):
        if not axes and isinstance(own := getattr(leaf, "sharding", None), NamedSharding):
            axes = own.mesh.shape if own.mesh.size > 1 else None
    kinds = (AxisType.Auto,) * len(axes or ())
    mesh = AbstractMesh(tuple(axes.values()), tuple(axes), kinds) if axes else None
    args = jax.tree.map(lambda leaf: _describe(leaf, mesh), request.args)
    platform = request.platform or jax.export.default_export_platform()
    with (
        internals.assume_gpu(lambda: request.gpu) if platform == "cuda" else nullcontext(),
        jax.sharding.use_abstract_mesh(mesh) if mesh else nullcontext(),
    ):
        try:
            donated = donated or internals.split_jitted(function)[1]["donate_argnums"]
            inner = internals.split_compiler_options(function)[0]
            traced = jax.jit(inner, donate_argnums=donated, keep_unused=True).trace(*args)
            lowered = internals.lower_unpartitioned(traced, platform)
        except ProfError:
            raise
        except Exception as error:
            raise ExportError(f"the jax export failed: {error}") from error
    text = lowered.as_text(debug_info=True)
    return text, Signature(args, traced.out_info, donated)
