"""From the HLO that XLA has partitioned to a per-device StableHLO module."""

from jax.extend.mlir import ir

from ..exporters.mhlo import respell_mhlo
from .modules import convert_hlo
from .shardings import drop_shardings, find_main, list_ops

DONATIONS = ("jax.buffer_donor", "tf.aliasing_output")


def _copy_donations(source: ir.Module, module: ir.Module) -> None:
    """The way through HLO loses them, and peak memory depends on them."""
    before, after = find_main(source), find_main(module)
    if "arg_attrs" in before.attributes and len(before.arguments) == len(after.arguments):
        donor: dict[str, ir.Attribute] = {DONATIONS[0]: ir.BoolAttr.get(True)}
        after.arg_attrs = [
            ir.DictAttr.get(donor if any(name in own for name in DONATIONS) else {})
            for own in before.arg_attrs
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


def make_per_device(hlo: str, source: ir.Module, devices: int) -> str:
    module = convert_hlo(hlo)
    _drop_copies(module)
    _copy_donations(source, module)
    module.operation.attributes["mhlo.num_partitions"] = ir.Attribute.parse(f"{devices} : i32")
    return respell_mhlo(print_without_shardings(module))
