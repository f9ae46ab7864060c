"""The step that `measure` takes of a PyTorch model."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from ..errors import ExportError
from ..exporters.request import Request
from . import internals
from .exported import SavedProgram

Step = Callable[[], object]


def find_loss(outputs: Any) -> torch.Tensor:
    found = getattr(outputs, "loss", None)
    found = outputs.get("loss") if isinstance(outputs, dict) else found
    found = next(iter(internals.tree_leaves(outputs)), None) if found is None else found
    if not isinstance(found, torch.Tensor) or found.numel() != 1:
        raise ExportError("the module returns no scalar loss; give loss=function(outputs, target)")
    return found


def _find_optimizer_class(name: str) -> type[torch.optim.Optimizer]:
    for own, kind in vars(torch.optim).items():
        if own.lower() == name.lower() and isinstance(kind, type):
            return kind
    raise ExportError(f"torch.optim has no optimizer '{name}'")


@dataclass(frozen=True)
class ModelStep:
    """It is pickled, and called in the process that records."""

    model: Any
    request: Request

    @staticmethod
    def make(model: Any, request: Request) -> "ModelStep":
        is_exported = isinstance(model, torch.export.ExportedProgram)
        if request.trains and not is_exported and not isinstance(model, torch.nn.Module):
            raise ExportError("train=, loss= and optimizer= need a module, not a function")
        if request.trains and not any(each.requires_grad for each in model.parameters()):
            raise ExportError("the module has no parameter that requires a gradient")
        if request.loss and not request.args:
            raise ExportError("with loss=, the last example argument is the target")
        if is_exported and isinstance(given := request.optimizer, torch.optim.Optimizer):
            # Its parameters will be others.
            known = inspect.signature(type(given)).parameters
            options = {name: value for name, value in given.defaults.items() if name in known}
            request = replace(request, optimizer=functools.partial(type(given), **options))
        if isinstance(request.optimizer, str):
            _find_optimizer_class(request.optimizer)
        return ModelStep(SavedProgram.make(model) if is_exported else model, request)

    def _make_optimizer(self, model: Any) -> Any:
        given = self.request.optimizer
        if given is None or isinstance(given, torch.optim.Optimizer):
            return given
        make: Any = _find_optimizer_class(given) if isinstance(given, str) else given
        return make([each for each in model.parameters() if each.requires_grad])

    def __call__(self) -> Step:
        model, request = self.model, self.request
        if isinstance(model, SavedProgram):
            model = model.load(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        optimizer = self._make_optimizer(model)

        def infer() -> None:
            with torch.no_grad():
                model(*request.args, **request.kwargs)

        def differentiate() -> None:
            if request.loss:
                outputs = request.loss(
                    model(*request.args[:-1], **request.kwargs), request.args[-1]
                )
            else:
                outputs = model(*request.args, **request.kwargs)
            loss = find_loss(outputs)
            del outputs
            torch.autograd.backward(loss)

        def train() -> None:
            differentiate()
            if optimizer:
                optimizer.step()
            for parameter in model.parameters():
                parameter.grad = None

        return train if request.trains else infer
