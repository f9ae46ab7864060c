"""Finds where a program's steps end, and which of them is the steady one."""

import linecache
import re
import sys
import time
import warnings
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import nn
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .. import internals
from .events import Step
from .graphs import Graphs
from .recorder import Recorder, RecordingError
from .scopes import format_path
from .updates import extend_updates

# The first step makes the optimizer's state, and the second may rebuild buckets or log.
MOST_STEPS = 8
# How many of another optimizer's steps one that steps less often is waited for.
MOST_TURNS = 12
# How long a script that evaluates a model gets to start training it.
PATIENCE_SECONDS = 60


def _list_shapes(step: Step) -> list[object]:
    return [use.layout.shape for event in step.events for use in event.results]


def _mentions_training() -> bool:
    path = getattr(sys.modules["__main__"], "__file__", "")
    return bool(re.search(r"optim|backward|Trainer", "".join(linecache.getlines(path))))


class StepFinder:
    """A script's step ends with its rarest optimizer's, or with none, at its model's next call."""

    def __init__(
        self, recorder: Recorder, finish: Callable[[Step], NoReturn], *, watches_script: bool
    ) -> None:
        self._recorder, self._finish, self._watches_script = recorder, finish, watches_script
        self._last: Step | None = None
        self._count = 0
        self._optimizers: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()
        self._started: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()
        # The one whose step ends the program's, and the steps that each has taken since.
        self._closing: int | None = None
        self._turns: Counter[int] = Counter()
        # Those that the last step lacked, and those that have had their try at closing for that.
        self._absent: set[int] = set()
        self._promoted: set[int] = set()
        self._deadline: float | None = None
        self._first_model: weakref.ref[nn.Module] | None = None
        self._graphs = Graphs(recorder, self.end_step)

        nn.modules.module.register_module_forward_pre_hook(self._enter_module)
        nn.modules.module.register_module_forward_hook(self._leave_module, always_call=True)
        internals.hide_from_compiler(
            self._enter_module,
            self._leave_module,
            self._enter_optimizer,
            self._leave_optimizer,
            self._label_gradients,
        )
        warnings.filterwarnings("ignore", ".*when there are global hooks on modules")
        register_optimizer_step_pre_hook(self._enter_optimizer)
        register_optimizer_step_post_hook(self._leave_optimizer)
        internals.wrap(torch.optim.Optimizer, "__init__", self._make_optimizer)
        internals.watch_backward_passes(self._run_backward)

    def _make_optimizer(self, make: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        make(optimizer, *args, **kwargs)
        if not self._optimizers and self._watches_script:
            self._last, self._count = None, 0
        self._optimizers.add(optimizer)

    def _enter_module(self, module: nn.Module, _: object) -> None:
        if torch.compiler.is_compiling() or self._recorder.is_paused:
            return
        if (
            self._watches_script
            and not self._optimizers
            and self._recorder.scopes.is_outside_modules
        ):
            self._call_model(module)
        self._recorder.scopes.enter(module)

    def _leave_module(self, module: nn.Module, *_: object) -> None:
        if not torch.compiler.is_compiling():
            self._recorder.scopes.leave(module)

    def _call_model(self, module: nn.Module) -> None:
        if not self._first_model and any(True for _ in module.parameters()):
            self._first_model = weakref.ref(module)
            if not self._graphs.capturing:
                self._recorder.start_step()
        elif self._first_model and self._first_model() is module:
            self.end_step()

    def _run_backward(self, run: Any, *args: Any, **kwargs: Any) -> Any:
        scopes, storages = self._recorder.scopes, self._recorder.storages
        was = scopes.creates_graph, storages.is_in_backward
        scopes.creates_graph = internals.creates_graph(args, kwargs)
        storages.is_in_backward = not scopes.creates_graph
        scopes.follows_backward = True
        scopes.backward_depth += 1
        scopes.count("backward_pass")
        try:
            return run(*args, **kwargs)
        finally:
            scopes.backward_depth -= 1
            scopes.creates_graph, storages.is_in_backward = was
            self._label_gradients()

    def _list_parameters(self) -> list[tuple[str, torch.Tensor]]:
        named = [each for root in self._recorder.scopes.roots for each in root.named_parameters()]
        groups = (group for optimizer in self._optimizers for group in optimizer.param_groups)
        return [*named, *(("", each) for group in groups for each in group["params"])]

    def _label_gradients(self) -> None:
        if not self._recorder.scopes.is_outside_modules:
            return
        for name, parameter in self._list_parameters():
            if parameter.is_leaf and parameter.grad is not None:
                self._recorder.storages.label(parameter.grad, "gradients", format_path(name))
        self._recorder.storages.label_results_of_backward()

    def _label_state(self) -> None:
        label = self._recorder.storages.label
        names: dict[int, str] = {}
        for name, parameter in self._list_parameters():
            label(parameter, "parameters", names.setdefault(id(parameter), format_path(name)))
        for root in self._recorder.scopes.roots:
            for name, buffer in root.named_buffers():
                label(buffer, "parameters", format_path(name))
        for optimizer in self._optimizers:
            for parameter, state in getattr(optimizer, "state", {}).items():
                for tensor in filter(torch.is_tensor, internals.tree_leaves(state)):
                    label(tensor, "optimizer_state", names.get(id(parameter), ""))

    def _enter_optimizer(self, *_: object) -> None:
        self._recorder.scopes.optimizer_depth += 1
        self._recorder.scopes.follows_backward = False
        self._recorder.scopes.count("optimizer")

    def _leave_optimizer(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        scopes = self._recorder.scopes
        scopes.optimizer_depth -= 1
        scopes.follows_optimizer = True
        is_new = optimizer not in self._started
        self._started.add(optimizer)
        self._turns[own := id(optimizer)] += 1
        if scopes.optimizer_depth or not self._watches_script:
            return
        is_rarer = own in self._absent - self._promoted
        if is_rarer:
            self._promoted.add(own)
        if is_new or is_rarer or self._turns[own] > MOST_TURNS:
            self._closing = own
            self._turns.clear()
            self.end_step(is_whole=False)
        elif own == self._closing:
            self._absent = set(map(id, self._optimizers)) - self._turns.keys()
            self._turns.clear()
            self.end_step()

    def _expects_more(self, step: Step) -> bool:
        """Whether the program may yet show a fuller step. If it does not, the notes say so."""
        if not self._watches_script:
            return False
        if self._absent or any(each not in self._started for each in self._optimizers):
            step.notes["an optimizer took no step, so what it would do is left out"] = None
            return self._count < MOST_TURNS
        if self._optimizers:
            return False
        step.notes["the script made no optimizer, so the step is one call of its model"] = None
        self._deadline = (
            self._deadline or time.monotonic() + PATIENCE_SECONDS * _mentions_training()
        )
        return time.monotonic() < self._deadline

    def end_step(self, *, is_whole: bool = True) -> None:
        """Finishes if the step is like the one before it."""
        if self._graphs.capturing:
            self._graphs.capturing.ends_step = True
            return
        step = self._recorder.start_step()
        self._label_state()
        extend_updates(step, self._recorder.storages.facts, self._recorder.step.held)
        if not is_whole:
            self._last, self._count = None, 0
            return
        self._count += 1
        last, self._last = self._last, step
        is_steady = last and step.is_like(last) and not self._graphs.is_warming_up
        if last and is_steady and _list_shapes(step) != _list_shapes(last):
            step.notes["shapes differ from step to step, and these are one step's"] = None
        if not is_steady:
            step.notes["no step was clearly steady, so this is the last that was recorded"] = None
        if not self._expects_more(step) and (is_steady or self._count >= MOST_STEPS):
            self._finish(step)

    def end_script(self) -> NoReturn:
        if not self._last and not self._closing and self._first_model:
            self.end_step()
        if not self._last:
            raise RecordingError(
                "the script ended before its second optimizer step, and the first is not steady"
                if self._closing
                else "the script ended without an optimizer step or a call of a model"
            )
        self._finish(self._last)
