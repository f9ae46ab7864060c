"""PyTorch modules, through `torch.export` and torch-mlir."""

from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch_mlir import ir
from torch_mlir.extras.fx_importer import ContextCache, FxImporter

from ..errors import ExportError
from .request import Request
from .torch_mlir_backend import lower, make_context
from .torch_settings import refuse_tf32, watch_settings
from .torch_step import LABEL, Label, record, trace


class _Locations(ContextCache):
    __slots__ = ()

    def get_node_location(self, node: torch.fx.Node) -> ir.Location:
        scope, position, eager_op = node.meta.get(LABEL) or Label(node.name)
        with self._c:
            location = ir.Location.name(scope, ir.Location.file(*position, 0) if position else None)
            # For `fusion=none`; see docs/models.md.
            mark = "view" if getattr(node.target, "is_view", False) else eager_op
            if mark is None:
                return location
            return ir.Location.fused([location], ir.StringAttr.get(f"prof.eager.{mark}"))


def _export_module(module: torch.nn.Module, request: Request) -> torch.export.ExportedProgram:
    if request.loss and not request.args:
        raise ExportError("with loss=, the last example argument is the target")
    args = request.args[:-1] if request.loss else request.args
    weight = next(module.parameters(), None)

    def place(tensor: torch.Tensor) -> torch.Tensor:
        """Abstract inputs go with real weights too, and the reverse."""
        if weight is None or tensor.device == weight.device:
            return tensor
        return torch.empty_like(tensor, device=weight.device)

    args, kwargs = pytree.tree_map_only(torch.Tensor, place, (args, request.kwargs))
    # Without gradients, PyTorch's own layers would take fused paths that have no lowering.
    with torch.enable_grad():
        return torch.export.export(module, args, kwargs, strict=False)


def _trace_function(function: Any, request: Request) -> torch.fx.GraphModule:
    leaves, tree = pytree.tree_flatten((request.args, request.kwargs))

    def call(*tensors: torch.Tensor) -> list[Any]:
        rest = iter(tensors)
        args, kwargs = tree.unflatten(
            next(rest) if torch.is_tensor(each) else each for each in leaves
        )
        return [
            each for each in pytree.tree_leaves(function(*args, **kwargs)) if torch.is_tensor(each)
        ]

    return trace(call, [each for each in leaves if torch.is_tensor(each)])


def _make_functional(graph: torch.fx.Graph) -> None:
    """Later nodes use what an in-place op returns, so its plain form will do."""
    (output,) = graph.find_nodes(op="output")
    for node in graph.nodes:
        name, _, overload = getattr(node.target, "__name__", "").partition(".")
        if not isinstance(node.target, torch._ops.OpOverload) or not name.endswith("_"):
            continue
        if name == "bernoulli_":
            overload = "p" if overload == "float" else overload
        node.target = getattr(getattr(torch.ops.aten, name[:-1], None), overload, node.target)
        written = node.args[0]
        while getattr(written.target, "is_view", False):
            written = written.args[0]
        # An update of an argument is a result, though it is not returned.
        if not node.users and written.op == "placeholder":
            output.args = ([*output.args[0], node],)
    graph.eliminate_dead_code()


def export(model: Any, request: Request) -> str:
    if isinstance(model, torch.nn.Module):
        with watch_settings(request):
            model = _export_module(model, request)
    if isinstance(model, torch.export.ExportedProgram):
        graph = record(model.run_decompositions({}), request)
    elif request.trains:
        raise ExportError("train=, loss= and optimizer= need a module, not a function")
    else:
        with watch_settings(request):
            graph = _trace_function(model, request)
    refuse_tf32(graph.graph, request)
    _make_functional(graph.graph)
    importer = FxImporter(context=make_context())
    importer._cc.__class__ = _Locations
    importer.import_stateless_graph(graph.graph)
    return lower(importer.module, "torchdynamo-export-to-torch-backend-pipeline", request)
