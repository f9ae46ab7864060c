"""Makes a module fit for XLA, which needs static shapes and its constants' values."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.mlir import hlo_to_stablehlo, ir, refine_polymorphic_shapes
from jax.extend.mlir.dialects import stablehlo
from jaxlib import xla_client

from ..xla_worker.inputs import get_dtype, make_up
from .job import Program
from .shardings import (
    count_devices,
    drop_attributes,
    drop_shardings,
    find_main,
    is_per_device,
    list_ops,
)

# With `device=xla`, kernels of this name are left out of the step.
STAND_IN = "prof.stand_in"


def parse_hlo(text: str) -> Any:
    """An `HloModule`, a class that jaxlib's annotations lack."""
    return xla_client.hlo.hlo_module_from_text(text)  # type: ignore[attr-defined]


def _list_groups(found: re.Match[str]) -> str:
    """For such as `mesh['x'=2,'y'=8], device_ids=([8,2]T(1,0)) {'y':(2)4,'x'}`."""
    sizes = {name: int(size) for name, size in re.findall(r"'([^']*)'=(\d+)", found[1])}
    numbers, _, order = (list(map(int, re.findall(r"\d+", x))) for x in found[2].partition("T"))
    devices = np.array(numbers)
    if found[2].startswith("["):
        devices = (
            np.arange(devices.prod())
            .reshape(numbers)
            .transpose(order or range(len(numbers)))
            .ravel()
        )
    firsts, members = np.arange(len(devices)), np.zeros(1, int)
    for name, before, part in re.findall(r"'([^']*)'(?::\((\d+)\)(\d+))?", found[3]):
        size = int(part or sizes[name])
        step = (
            math.prod(list(sizes.values())[list(sizes).index(name) :]) // int(before or 1) // size
        )
        firsts = firsts[firsts // step % size == 0]
        members = np.add.outer(members, step * np.arange(size)).ravel()
    return str(devices[np.add.outer(firsts, members)].tolist()).translate(str.maketrans("[]", "{}"))


def convert_hlo(text: str) -> ir.Module:
    # The converter drops a mesh's order of devices, and so would join the wrong ones.
    text = re.sub(r"mesh\[([^]]*)\], device_ids=\((.*?)\) \{([^}]*)\}", _list_groups, text)
    module = ir.Module.parse(hlo_to_stablehlo(parse_hlo(text).as_serialized_hlo_module_proto()))
    # The converter drops the counts of devices.
    header = text.lstrip().partition("\n")[0]
    for own, name in (("num_partitions", "num_partitions"), ("replica_count", "num_replicas")):
        if found := re.search(rf"\b{own}=(\d+)", header):
            module.operation.attributes[f"mhlo.{name}"] = ir.Attribute.parse(f"{found[1]} : i32")
    return module


def _make_up_constant(op: ir.Operation, rng: np.random.Generator) -> None:
    tensor = ir.RankedTensorType(op.result.type)
    fill = (
        {"kind": "gaussian", "scale": 0.02} if tensor.rank > 1 else {"kind": "positive", "scale": 1}
    )
    values = make_up(tensor.shape, get_dtype(tensor.element_type), fill, rng)
    op.attributes["value"] = ir.DenseElementsAttr.get(
        values.reshape(-1).view(np.uint8).data, type=tensor.element_type, shape=tensor.shape
    )


def make_up_weights(module: ir.Module, rng: np.random.Generator) -> None:
    for op in list_ops(module):
        if op.name == "stablehlo.constant" and not isinstance(
            op.attributes["value"], ir.DenseElementsAttr
        ):
            _make_up_constant(op, rng)


def bind_shapes(module: ir.Module, shapes: Sequence[Sequence[int]]) -> ir.Module:
    main = find_main(module)
    block = main.regions[0].blocks[0]
    if all(ir.RankedTensorType(each.type).has_static_shape for each in block.arguments):
        return module
    with ir.InsertionPoint.at_block_begin(block), ir.Location.name(STAND_IN):
        for argument, shape in zip(block.arguments, shapes, strict=True):
            dynamic = ir.RankedTensorType(argument.type)
            argument.set_type(ir.RankedTensorType.get(shape, dynamic.element_type))
            cast = stablehlo.ConvertOp(dynamic, argument)
            argument.replace_all_uses_except(cast.result, cast.operation)
    signature = ir.FunctionType.get([each.type for each in block.arguments], main.type.results)
    main.attributes["function_type"] = ir.TypeAttr.get(signature)
    text = str(module.operation.get_asm(enable_debug_info=True))
    return ir.Module.parse(refine_polymorphic_shapes(text.encode(), validate_static_shapes=True))


def _inline_meshes(text: str) -> str:
    """XLA writes replica groups by the name of a Shardy mesh, and then cannot read them."""
    for name, mesh in re.findall(r"sdy\.mesh (@\w+) = <\[([^]]*)\]>", text):
        axes = ", ".join(
            f"#stablehlo.mesh_axis<name = {axis}, size = {size}>"
            for axis, size in re.findall(r'("[^"]*")=(\d+)', mesh)
        )
        start = "replica_group_mesh_axes<mesh = "
        text = text.replace(f"{start}{name},", f"{start}#stablehlo.mesh<axes = [{axes}]>,")
    return text


def _parse(text: str) -> ir.Module:
    """Other compilers' notes on a module mean nothing to XLA, which cannot read them."""
    ir.Context.current.allow_unregistered_dialects = True
    module = ir.Module.parse(_inline_meshes(text))
    if foreign := set(re.findall(r"= #(\w+)\.", text)) - {"chlo", "mhlo", "sdy", "stablehlo"}:
        drop_attributes(module, lambda name: name.partition(".")[0] in foreign)
    return module


def read_module(program: Program) -> tuple[ir.Module, str]:
    """Returns it with its text as StableHLO. It says how many devices it is for."""
    text = program.text
    is_hlo = text.lstrip().startswith("HloModule")
    module = convert_hlo(text) if is_hlo else _parse(text)
    is_partitioned = is_hlo and re.search(r"^ENTRY \S*_spmd", text, re.MULTILINE)
    text = str(module) if is_hlo else text
    for name, count in zip(("replicas", "partitions"), count_devices(module, text), strict=True):
        module.operation.attributes[f"mhlo.num_{name}"] = ir.Attribute.parse(f"{count} : i32")
    # The shardings that were applied already are still there.
    if is_partitioned or is_per_device(text):
        drop_shardings(module)
        text = str(module)
    if "dense_resource" in text:
        make_up_weights(module, np.random.default_rng(0))
    if "?" in str(types := find_main(module).type.inputs):
        shapes = program.shapes or [
            (program.batch_size or -1, *shape[1:]) if shape and shape[0] < 0 else tuple(shape)
            for shape in (ir.RankedTensorType(each).shape for each in types)
        ]
        if len(shapes) != len(types) or any(size < 0 for each in shapes for size in each):
            raise ValueError("its sizes are dynamic; give example arguments, or batch_size")
        module = bind_shapes(module, shapes)
    return module, text
