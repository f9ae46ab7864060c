"""Records a PyTorch module's forward pass or training step as a graph of ATen ops."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensorMode
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree as pytree
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from ..errors import ExportError
from ..pytorch.model_step import find_loss
from .request import Request
from .torch_optimizers import Update

# The key of a node's label in its `meta`.
LABEL = "prof_label"


class Label(NamedTuple):
    scope: str
    position: tuple[str, int] | None = None
    eager_op: int | None = None
    """Nodes with one number are parts of one op of PyTorch's."""


def _find_position(node: torch.fx.Node) -> tuple[str, int] | None:
    """The innermost line that is not PyTorch's own, if there is one."""
    frames = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0] + "/")] or frames
    return (own[-1][0], int(own[-1][1])) if own else None


def _find_scope(node: torch.fx.Node) -> str:
    """Such as `encoder/layer.0/output/linear`."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    layers = re.sub(r"\.(?!\d)", "/", paths[-1]) if paths else ""
    return f"{layers}/{node.name}".lstrip("/")


class _Recorder(torch.fx.Interpreter):
    """Runs an exported graph while `make_fx` traces, and labels the nodes that this makes."""

    def __init__(self, module: torch.fx.GraphModule, prefix: str) -> None:
        super().__init__(module)
        self._prefix = prefix
        mode: Any = get_proxy_mode()
        self._traced = mode.tracer.graph
        self._label = Label("")
        self._numbers = itertools.count()
        self._seen: set[object] = set()

    def switch(self, label: Label) -> None:
        for node in reversed(self._traced.nodes):
            if LABEL in node.meta:
                break
            node.meta[LABEL] = self._label
        self._label = label

    @contextmanager
    def labelled(self, scope: str, position: tuple[str, int] | None = None) -> Iterator[list[Any]]:
        """The gradients of what is put in the list get the same name, under `backward`."""
        self.switch(Label(self._prefix + scope, position, next(self._numbers)))
        results: list[Any] = []
        yield results
        pending = [getattr(each, "grad_fn", None) for each in pytree.tree_leaves(results)]
        while pending:
            if (function := pending.pop()) is not None and function not in self._seen:
                self._seen.add(function)
                label = Label(f"backward/{scope}", position, next(self._numbers))
                function.register_prehook(lambda _, label=label: self.switch(label))
                pending += [each for each, _ in function.next_functions]

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is torch.ops.aten._assert_tensor_metadata.default:
            return None
        # The export may have seen other strides, from another kind of attention.
        if target is torch.ops.aten.view.default:
            target = torch.ops.aten.reshape.default
        args, kwargs = pytree.tree_map_only(
            torch.device, lambda _: torch.device("cpu"), (args, kwargs)
        )
        return target(*args, **kwargs)

    def run_node(self, node: torch.fx.Node) -> Any:
        if node.op != "call_function":
            return super().run_node(node)
        with self.labelled(_find_scope(node), _find_position(node)) as results:
            results.append(super().run_node(node))
        return results[0]


def trace(function: Callable[..., Any], values: Sequence[Any]) -> torch.fx.GraphModule:
    """Every tensor becomes a fake one on the CPU, so nothing is read or allocated."""
    mode = FakeTensorMode(allow_non_fake_inputs=True)

    def make_fake(tensor: torch.Tensor) -> torch.Tensor:
        with mode:
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")

    fakes = pytree.tree_map_only(torch.Tensor, make_fake, values)
    # The other kinds of attention have no lowering.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
        return make_fx(function, get_decomposition_table(), "fake", _allow_non_fake_inputs=True)(
            *fakes
        )


def record(program: torch.export.ExportedProgram, request: Request) -> torch.fx.GraphModule:
    """Weights, buffers, the target and the optimizer's state all become inputs."""
    specs = program.graph_signature.input_specs
    inputs = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder")]
    trained = {
        position: program.state_dict[spec.target]
        for position, spec in enumerate(specs)
        if request.trains
        and spec.kind == InputKind.PARAMETER
        and program.state_dict[spec.target].requires_grad
    }
    if request.trains and not trained:
        raise ExportError("the module has no parameter that requires a gradient")
    update = Update(request.optimizer)
    target = request.args[-1] if request.loss else ()

    def step(inputs: list[Any], target: Any, states: dict[int, list[torch.Tensor]]) -> list[Any]:
        recorder = _Recorder(program.graph_module, "forward/" * request.trains)
        inputs = [
            each.detach().requires_grad_(position in trained) if torch.is_tensor(each) else each
            for position, each in enumerate(inputs)
        ]
        results = list(recorder.run(*inputs, enable_io_processing=False))
        if request.trains:
            kinds = [spec.kind for spec in program.graph_signature.output_specs]
            own = [
                each
                for each, kind in zip(results, kinds, strict=True)
                if kind == OutputKind.USER_OUTPUT
            ]
            outputs = pytree.tree_unflatten(own, program.call_spec.out_spec)
            with recorder.labelled("loss") as losses:
                losses.append(find_loss(request.loss(outputs, target) if request.loss else outputs))
            recorder.switch(Label("backward/loss"))
            # On the calling thread, where the tracing is.
            with torch.autograd.set_multithreading_enabled(False):
                gradients = torch.autograd.grad(
                    losses, [inputs[each] for each in trained], allow_unused=True
                )
            results = losses + results[: len(results) - len(own)]
            for (position, weight), gradient in zip(trained.items(), gradients, strict=True):
                recorder.switch(Label(f"optimizer/{specs[position].target}"))
                if gradient is not None:
                    results += update.apply(
                        weight, inputs[position].detach(), gradient, states[position]
                    )
        recorder.switch(Label(""))
        return [each for each in results if torch.is_tensor(each)]

    states = {position: update.make_state(weight) for position, weight in trained.items()}
    return trace(step, [inputs, target, states])
