"""Rewrites a module so that one device can run it with nothing from outside."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from ..xla.modules import STAND_IN, bind_shapes, make_up_weights
from ..xla.shardings import drop_shardings, list_ops

COLLECTIVES = {
    f"stablehlo.{name}"
    for name in (
        "all_gather",
        "all_reduce",
        "all_to_all",
        "collective_broadcast",
        "collective_permute",
        "reduce_scatter",
    )
}


def _communicates(op: ir.Operation) -> bool:
    if op.name == "stablehlo.custom_call":
        target = ir.StringAttr(op.attributes["call_target_name"]).value
        return target in ("SPMDFullToShardShape", "SPMDShardToFullShape")
    return op.name in COLLECTIVES


def _hold(value: ir.Value[Any]) -> ir.Value[Any]:
    held: ir.Value[Any] = stablehlo.OptimizationBarrierOp([value]).results[0]
    return held


def _stand_in(value: ir.Value[Any], wanted: ir.Type) -> ir.Value[Any]:
    """Gives `value` another shape. Like a collective, it ends fusion and keeps its operand."""
    value = _hold(value)
    if value.type == wanted:
        return value
    result = ir.RankedTensorType(wanted)
    have, want = math.prod(ir.RankedTensorType(value.type).shape), math.prod(result.shape)

    def of_shape(*shape: int) -> ir.Type:
        return ir.RankedTensorType.get(shape, result.element_type)

    copies = -(-want // have)
    value = stablehlo.reshape(of_shape(have), value)
    value = stablehlo.broadcast_in_dim(of_shape(copies, have), value, [1])
    value = stablehlo.slice(stablehlo.reshape(of_shape(copies * have), value), [0], [want], [1])
    return _hold(stablehlo.reshape(result, value))


def _replace(olds: Sequence[ir.Value[Any]], news: Sequence[ir.Value[Any]]) -> None:
    for old, new in zip(olds, news, strict=True):
        old.replace_all_uses_with(_stand_in(new, old.type))


def _inline_manual_region(op: ir.Operation) -> None:
    block = op.regions[0].blocks[0]
    _replace(list(block.arguments), list(op.operands))
    *body, terminator = block.operations
    for inner in body:
        inner.move_before(op)
    _replace(list(op.results), list(terminator.operands))


def make_standalone(
    module: ir.Module, shapes: Sequence[Sequence[int]], rng: np.random.Generator
) -> ir.Module:
    for op in list_ops(module):
        if _communicates(op) or op.name == "sdy.manual_computation":
            with ir.InsertionPoint(op), ir.Location.name(STAND_IN):
                if _communicates(op):
                    _replace(list(op.results), list(op.operands))
                else:
                    _inline_manual_region(op)
            op.erase()
        elif op.name == "sdy.mesh":
            op.erase()
    make_up_weights(module, rng)
    drop_shardings(module)
    for name in ("mhlo.num_partitions", "mhlo.num_replicas"):
        module.operation.attributes[name] = ir.Attribute.parse("1 : i32")
    return bind_shapes(module, shapes)
