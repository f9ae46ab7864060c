"""Says where an op is: in which pass, in which module, and on which line of the user's source."""

import re
import sys
import weakref
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch
from torch import nn

from .. import internals
from .events import Site

_OWN_FOLDERS = tuple(
    f"{folder}/" for folder in (Path(torch.__file__).parent, Path(__file__).parents[2])
)
# What wrappers call the module that they hold.
_WRAPPED = re.compile(r"(^module|_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)(\.|$)")


def format_path(name: str) -> str:
    """`encoder.layer.0.output` becomes `encoder/layer.0/output`."""
    return re.sub(r"\.(?!\d)", "/", _WRAPPED.sub("", name).strip("."))


class Scopes:
    def __init__(self) -> None:
        self.host: dict[str, int] = {}
        """What the host has done that is no op, as counts."""
        self.roots: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self.optimizer_depth = 0
        self.creates_graph = False
        """Whether the backward pass is itself differentiated, and so has gradients on."""
        self.backward_depth = 0
        self.follows_backward = False
        """Whether a backward pass has started, and since then no forward pass or optimizer."""
        self.follows_optimizer = False
        self._paths: weakref.WeakKeyDictionary[nn.Module, str] = weakref.WeakKeyDictionary()
        # Each with whether it runs in the backward pass.
        self._stack: list[tuple[nn.Module, str, bool]] = []
        # By the number of an autograd node, where its forward op was.
        self._forward_sites: dict[int, Site] = {}
        self._nodes = internals.count_autograd_nodes()
        self._last_node = -1
        self._backward = Site()
        self._is_users: dict[CodeType, bool] = {}

    def count(self, what: str, times: int = 1) -> None:
        self.host[what] = self.host.get(what, 0) + times

    @property
    def is_outside_modules(self) -> bool:
        return not self._stack and internals.get_autograd_node() is None

    def name_modules(self, root: nn.Module) -> None:
        """The first model's layers need no prefix. Another's get its class's name."""
        inner = dict(root.named_modules())
        for each in inner.values():
            self.roots.discard(each)
        has_weights = any(True for _ in root.parameters())
        has_twin = any(type(other) is type(root) for other in self.roots)
        is_first = not any(any(True for _ in other.parameters()) for other in self.roots)
        prefix = "" if has_weights and (is_first or has_twin) else type(root).__name__
        self.roots.add(root)
        for name, module in inner.items():
            self._paths[module] = "/".join(filter(None, [prefix, format_path(name)]))

    def enter(self, module: nn.Module) -> None:
        self.count("module")
        if module not in self._paths and not self._stack:
            self.name_modules(module)
        if (path := self._paths.get(module)) is None:
            # It is no model's part, and any layer may call it.
            outer, name = self._stack[-1][1], type(module).__name__
            path = outer if outer.split("/")[-1] == name else f"{outer}/{name}".lstrip("/")
        is_in_backward = internals.get_autograd_node() is not None
        self.follows_backward &= is_in_backward
        self.follows_optimizer = False
        self._stack.append((module, path, is_in_backward))

    def leave(self, module: nn.Module) -> None:
        if self._stack and self._stack[-1][0] is module:
            self._stack.pop()

    def _find_line(self) -> tuple[str, int]:
        frame: FrameType | None = sys._getframe(2)
        while frame:
            code = frame.f_code
            if (is_users := self._is_users.get(code)) is None:
                is_users = not code.co_filename.startswith((*_OWN_FOLDERS, "<"))
                self._is_users[code] = is_users
            if is_users:
                return code.co_filename, frame.f_lineno
            frame = frame.f_back
        return "", 0

    def _find_backward_site(self, node: Any, path: str) -> Site:
        number = internals.get_node_number(node)
        if number != self._last_node:
            self._last_node = number
            self.count("backward_node")
            # A node that stores a gradient has no forward op, and goes with the one before it.
            self._backward = self._forward_sites.get(number, self._backward)
        is_in_module = bool(self._stack) and self._stack[-1][2]
        if is_in_module or (torch.is_grad_enabled() and not self.creates_graph):
            scope = path if is_in_module else self._backward.scope
            return Site(f"backward/recompute/{scope}", *self._find_line())
        return Site(f"backward/{self._backward.scope}", self._backward.file, self._backward.line)

    def find_site(self) -> Site:
        """Its scope starts with the pass, and has no name for the op yet."""
        path = self._stack[-1][1] if self._stack else ""
        nodes = internals.count_autograd_nodes()
        if self.optimizer_depth:
            site = Site("optimizer", *self._find_line())
        elif (node := internals.get_autograd_node()) is not None:
            site = self._find_backward_site(node, path)
        elif self.follows_backward and nodes == self._nodes:
            # Gradients are reduced and clipped after the last node has run.
            site = Site("backward/", *self._find_line(), not self.backward_depth)
        else:
            self.follows_backward = False
            self.follows_optimizer &= nodes == self._nodes
            site = Site(f"forward/{path}", *self._find_line(), False, self.follows_optimizer)
        if nodes != self._nodes:
            self.count("forward_node", nodes - self._nodes)
            forward = Site(path, site.file, site.line)
            self._forward_sites |= dict.fromkeys(range(self._nodes, nodes), forward)
            self._nodes = nodes
        return site
