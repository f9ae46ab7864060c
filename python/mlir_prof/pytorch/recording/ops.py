"""What each of PyTorch's ops is to the recorder."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch

from .. import internals
from ..op_costs import REGISTERED


class Kind(Enum):
    KERNEL = auto()
    VIEW = auto()
    """It only makes or changes tensors' descriptions, so it can really run."""
    QUERY = auto()
    """It can really run, and is no part of the recording."""
    COMPOSITE = auto()
    """Its own code runs, and the ops in that are recorded."""
    COLLECTIVE = auto()


_ALLOCATIONS = re.compile(r"aten::(new_)?empty(_like|_strided|_permuted)?$")
_VIEWS = re.compile(r"aten::(_unsafe_view|unsafe_split.*|set_|resize_|resize_as_|lift_fresh)$")
_QUERIES = re.compile(
    r"(profiler|prim)::|c10d::check_for_nan|aten::(is_(?!nonzero)|sym_|_has_|_assert_|_fused_sdp_choice|_use_cudnn"
    r"|_?pin_memory|record_stream|dim$|size$|stride$|numel$|_debug|_cufft)"
)
# Their ops are made of ATen's and c10d's.
_WRAPPERS = (
    "_c10d_functional",
    "_c10d_functional_autograd",
    "_dtensor",
    "fsdp",
    "inductor",
    "torch_attn",
)
_DECIDING = "offs", "cum_seq_q", "cum_seq_k"

# Of the ATen ops that have no kernel of their own for any device, the ones that have rules.
_WHOLE = re.compile(
    r"conv|clone|copy_?$|embedding|foreach|fused|norm|attention|mm|dot|pool|upsample|_like|::new_"
    r"|zeros|ones|full|range|linspace|eye|rand|bernoulli|scalar|sort|unique|index_put_|unsafe_index"
    r"|::cum|median|kthvalue|::relu|::rsub|::fill"
)


@dataclass(frozen=True, slots=True)
class OpInfo:
    kind: Kind
    name: str
    """Such as "aten.add"."""
    qualified_name: str
    """Such as "aten::add"."""
    overload: str
    arguments: tuple[str, ...]
    defaults: dict[str, Any]
    written: frozenset[str]
    returned: tuple[str | None, ...]
    """For each result, the argument that it is, if any."""
    tags: frozenset[str]
    body: Callable[..., Any] | None
    ignores_scalars: bool
    """Whether its floats, such as a learning rate, change neither its shapes nor its time."""
    precision: str
    """Whose TF32 setting it follows, if any's."""
    deciding: tuple[str, ...]
    """The arguments whose values decide how much work it is."""

    @property
    def allocates(self) -> bool:
        return bool(_ALLOCATIONS.match(self.qualified_name))

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """In the order of the schema."""
        given = dict(zip(self.arguments, args, strict=False)) | kwargs
        return {name: given.get(name, self.defaults.get(name)) for name in self.arguments}


def _concatenate_chunks(*args: Any, **kwargs: Any) -> None:
    torch.ops.aten._chunk_cat.out(*args, **kwargs)


def _classify(op: internals.Op, name: str, device: str) -> tuple[Kind, Callable[..., Any] | None]:
    if _QUERIES.match(name):
        return Kind.QUERY, None
    # It launches that op's kernel itself.
    if name == "fsdp::chunk_cat_mixed_dtype":
        return Kind.COMPOSITE, _concatenate_chunks
    if op.namespace == "c10d":
        return Kind.COLLECTIVE, None
    body = internals.find_body(op, device, is_implicit=op.namespace not in _WRAPPERS)
    if body and name not in REGISTERED:
        return Kind.COMPOSITE, body
    if (
        op.is_view
        or torch.Tag.inplace_view in op.tags
        or _VIEWS.match(name)
        or _ALLOCATIONS.match(name)
    ):
        return Kind.VIEW, None
    body = internals.find_body(op, device, is_implicit=False)
    if op.namespace != "aten" or name in REGISTERED or internals.has_device_kernel(op, device):
        return Kind.KERNEL, body

    is_whole = _WHOLE.search(name) or {torch.Tag.pointwise, torch.Tag.reduction} & set(op.tags)
    if body and (not is_whole or name == "aten::masked_fill"):
        return Kind.COMPOSITE, body
    return Kind.KERNEL, body


def describe_op(op: internals.Op, device: str) -> OpInfo:
    schema = internals.get_schema(op)
    kind, body = _classify(op, schema.name, device)
    written = [each for each in schema.arguments if each.alias_info and each.alias_info.is_write]

    def find_argument(result: Any) -> str | None:
        sets = result.alias_info and result.alias_info.before_set
        return next((each.name for each in written if each.alias_info.before_set == sets), None)

    short = schema.name.partition("::")[2]
    tags = {tag.name for tag in op.tags}
    is_map = "pointwise" in tags or short.startswith(("_foreach_", "_fused_", "fill", "full"))
    return OpInfo(
        kind,
        schema.name.replace("::", "."),
        schema.name,
        schema.overload_name or "default",
        tuple(each.name for each in schema.arguments),
        {each.name: each.default_value for each in schema.arguments if each.has_default_value()},
        frozenset(each.name for each in written),
        tuple(map(find_argument, schema.returns)),
        frozenset(tags),
        body,
        ignores_scalars=is_map and "pow" not in short,
        precision="conv" if "conv" in short or "rnn" in short else "matmul" * ("mm" in short),
        deciding=tuple(each.name for each in schema.arguments if each.name in _DECIDING),
    )
