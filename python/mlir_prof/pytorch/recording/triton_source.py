"""Reads the work of a kernel that Inductor has generated from its Triton source."""

import ast
import math
import re
from collections import defaultdict
from typing import Any

import torch

_SLOW = re.compile(r"exp|log|sqrt|sigmoid|tanh|erf|sin|cos|pow|softmax")
_SUMS = re.compile(
    r"(sum|prod|any|max2|min2|max_with_index|min_with_index|welford|online_softmax_reduce|sort_with_index|associative_scan)$"
)
_FREE = "to", "full", "broadcast_to", "zeros", "arange", "program_id", "device_assert"
# Philox's rounds.
RANDOM_OPERATIONS = 80
# A second loop over a longer row finds that the first one's loads have left the cache.
MOST_CACHED_ROW_BYTES = 128 << 10


def _name_call(node: ast.Call) -> str:
    return getattr(node.func, "attr", "")


class TritonSource:
    def __init__(self, name: str, text: str) -> None:
        function = next(
            node
            for node in ast.parse(text).body
            if isinstance(node, ast.FunctionDef) and node.name == name
        )
        self.parameters = [each.arg for each in function.args.args]
        # By pointer: each index, with the loops over a row that use it.
        self._loads: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        self._stores: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        self._assigned = {
            ast.unparse(
                node.targets[0] if isinstance(node, ast.Assign) else node.target
            ): node.value
            for node in function.body
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        }
        self._counts = {"operations": 0, "slow_operations": 0, "sums": 0}
        for statement in function.body:
            for node in ast.walk(statement):
                self._count(node, statement.lineno * isinstance(statement, ast.For))

    def _count(self, node: ast.AST, loop: int) -> None:
        name = _name_call(node) if isinstance(node, ast.Call) else ""
        if isinstance(node, ast.Call) and name in ("load", "store", "atomic_add"):
            index = ast.unparse(node.args[0])
            pointer = re.split(r"\W", index.lstrip("("), maxsplit=1)[0]
            (self._loads if name == "load" else self._stores)[pointer][index].add(loop)
        elif name.startswith("rand"):
            self._counts["operations"] += RANDOM_OPERATIONS
        elif isinstance(node, ast.BinOp | ast.Compare) or name not in ("", *_FREE):
            self._counts["operations"] += 1
            self._counts["slow_operations"] += bool(_SLOW.search(name))
            self._counts["sums"] += bool(_SUMS.match(name))

    def has_size(self, name: str) -> bool:
        return name in self._assigned

    def evaluate(self, names: str, arguments: dict[str, Any]) -> int:
        """A size that the kernel gives one of these names, which may depend on its arguments."""
        name = next(each for each in names.split() if each in self._assigned)
        return int(eval(ast.unparse(self._assigned[name]), {}, arguments))

    def writes(self, parameter: str) -> bool:
        return parameter in self._stores or parameter.startswith(("out_ptr", "in_out_ptr"))

    def describe(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The attributes of one launch."""
        sizes = {name: size for name, size in arguments.items() if name.endswith("numel")}
        length = math.prod(size for name, size in sizes.items() if name.startswith("r"))
        tensors = {name: each for name, each in arguments.items() if torch.is_tensor(each)}
        # Several small kernels that are launched as one have their sizes in their code.
        elements = (
            math.prod(sizes.values()) if sizes else max(each.numel() for each in tensors.values())
        )
        moved = 0
        for name, tensor in tensors.items():
            size = tensor.element_size()
            for uses in (self._loads.get(name), self._stores.get(name)):
                passes = len(set.union(*uses.values())) if uses else 0
                once = min(
                    tensor.numel() * size,
                    tensor.untyped_storage().nbytes(),
                    len(uses or ()) * elements * size,
                )
                moved += once * (passes if length * size > MOST_CACHED_ROW_BYTES else 1)
        counts = self._counts if sizes else {"operations": 1}
        return {"rows": elements // max(length, 1), "length": length, "bytes": moved} | counts
