"""Walks of a module in jaxlib's MLIR, and edits of its sharding annotations."""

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


def _drop_from(attributes: ir.Attribute) -> ir.DictAttr:
    entries = ir.DictAttr(attributes)
    named = (entries[index] for index in range(len(entries)))
    return ir.DictAttr.get({each.name: each.attr for each in named if each.name not in _ATTRIBUTES})


def drop_shardings(module: ir.Module) -> None:
    """Meshes stay, since collectives may name their axes."""
    for op in list_ops(module):
        if _only_annotates(op):
            op.result.replace_all_uses_with(op.operands[0])
        if _only_annotates(op) or op.name == "sdy.sharding_group":
            op.erase()
            continue
        for name in _ATTRIBUTES:
            if name in op.attributes:
                del op.attributes[name]
        for name in ("arg_attrs", "res_attrs"):
            if name in op.attributes:
                lists = ir.ArrayAttr(op.attributes[name])
                op.attributes[name] = ir.ArrayAttr.get([_drop_from(each) for each in lists])


def find_main(module: ir.Module) -> Any:
    """A `func.FuncOp`, a class that JAX does not export."""
    return ir.SymbolTable(module.operation)["main"]
