"""Reads and edits the sharding annotations of a module in jaxlib's MLIR."""

import math
import re
from collections.abc import Callable
from typing import Any

from jax.extend.mlir import ir

_ATTRIBUTES = (
    "mhlo.sharding",
    "mhlo.spmd_output_sharding",
    "mhlo.spmd_parameters_shardings",
    "sdy.sharding",
)


def list_ops(module: ir.Module) -> list[ir.Operation]:
    """Each op comes after those that it holds."""
    ops: list[ir.Operation] = []

    def add(op: ir.Operation) -> ir.WalkResult:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(add)
    return ops


def _only_annotates(op: ir.Operation) -> bool:
    if op.name == "stablehlo.custom_call":
        return bool(ir.StringAttr(op.attributes["call_target_name"]).value == "Sharding")
    return op.name in ("sdy.sharding_constraint", "sdy.reshard")


def drop_attributes(module: ir.Module, is_unwanted: Callable[[str], bool]) -> None:
    """From ops, and from functions' arguments and results."""

    def keep(attributes: ir.Attribute) -> ir.DictAttr:
        entries = ir.DictAttr(attributes)
        named = (entries[index] for index in range(len(entries)))
        return ir.DictAttr.get({x.name: x.attr for x in named if not is_unwanted(x.name)})

    for op in list_ops(module):
        names = [op.attributes[index].name for index in range(len(op.attributes))]
        for name in names:
            if is_unwanted(name):
                del op.attributes[name]
            elif name in ("arg_attrs", "res_attrs"):
                lists = ir.ArrayAttr(op.attributes[name])
                op.attributes[name] = ir.ArrayAttr.get([keep(each) for each in lists])


def drop_shardings(module: ir.Module) -> None:
    """Meshes stay, since collectives may name their axes."""
    for op in list_ops(module):
        if _only_annotates(op):
            op.result.replace_all_uses_with(op.operands[0])
        if _only_annotates(op) or op.name == "sdy.sharding_group":
            op.erase()
    drop_attributes(module, _ATTRIBUTES.__contains__)


def count_devices(module: ir.Module, text: str) -> tuple[int, int]:
    """Replicas and partitions. Only JAX writes the counts, so they may have to be worked out."""
    attributes = module.operation.attributes
    replicas, partitions = (
        ir.IntegerAttr(attributes[name]).value if name in attributes else 0
        for name in ("mhlo.num_replicas", "mhlo.num_partitions")
    )
    meshes = [op.attributes["mesh"] for op in module.body if op.operation.name == "sdy.mesh"]
    for mesh in meshes:
        partitions = max(partitions, math.prod(map(int, re.findall(r'"=(\d+)', str(mesh)))))
    if not replicas and not partitions:
        tiles = set(re.findall(r"\{devices=\[([\d,]+)\]", text))
        partitions = max((math.prod(map(int, each.split(","))) for each in tiles), default=0)
    if not replicas and not partitions:
        groups = set(re.findall(r"replica_groups = dense<[^>]*> : tensor<(\d+)x(\d+)x", text))
        count = max((int(rows) * int(size) for rows, size in groups), default=0)
        replicas, partitions = (0, count) if "use_global_device_ids" in text else (count, 0)
    return replicas or 1, partitions or 1


def is_per_device(text: str) -> bool:
    """Whether it has collectives that no manual region explains, as the partitioner leaves."""
    return "use_global_device_ids" in text and not re.search(
        r"manual_computation|SPMDFullToShardShape|\{manual\}", text
    )


def find_main(module: ir.Module) -> Any:
    """A `func.FuncOp`, a class that JAX does not export."""
    return ir.SymbolTable(module.operation)["main"]
