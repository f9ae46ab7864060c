"""From the HLO that XLA has partitioned to a per-device StableHLO module."""

import re

from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context

from ..exporters.mhlo import respell_mhlo
from .modules import convert_hlo
from .shardings import drop_shardings, find_main, list_ops


def _mark_donations(hlo: str, module: ir.Module) -> None:
    """The converter loses them, and peak memory depends on them."""
    lists = re.findall(r"(?:input_output_alias|buffer_donor)=\{ (.*?) \}, ", hlo.partition("\n")[0])
    donated = set(map(int, re.findall(r"\((\d+), \{\}", " ".join(lists))))
    donor: dict[str, ir.Attribute] = {"jax.buffer_donor": ir.BoolAttr.get(True)}
    main = find_main(module)
    main.arg_attrs = [
        ir.DictAttr.get(donor if number in donated else {}) for number in range(len(main.arguments))
    ]


def _drop_copies(module: ir.Module) -> None:
    """They are where a manual region began or ended, and XLA's next pass drops them too."""
    for op in list_ops(module):
        if op.name == "mhlo.copy":
            op.result.replace_all_uses_with(op.operands[0])
            op.erase()


def print_without_shardings(module: ir.Module) -> str:
    drop_shardings(module)
    return str(module.operation.get_asm(enable_debug_info=True))


def make_per_device(hlo: str) -> str:
    with make_ir_context():
        module = convert_hlo(hlo)
        _drop_copies(module)
        _mark_donations(hlo, module)
        return respell_mhlo(print_without_shardings(module))
