"""Writes StableHLO as text, for benchmarks that must run with no framework installed."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    element: str

    @property
    def type(self) -> str:
        return "tensor<" + "".join(f"{size}x" for size in self.shape) + f"{self.element}>"


def _array(values: Sequence[int]) -> str:
    return "array<i64" + (": " if values else "") + ", ".join(map(str, values)) + ">"


class Function:
    """Each op gets `scope` as its location, which is how its time is found again."""

    def __init__(self) -> None:
        self.scope = ""
        self.results: list[Tensor] = []
        self._arguments: list[str] = []
        self._lines: list[str] = []

    def argument(self, element: str, *shape: int, donated: bool = False) -> Tensor:
        tensor = Tensor(f"%a{len(self._arguments)}", shape, element)
        mark = " {jax.buffer_donor = true}" if donated else ""
        self._arguments.append(f"{tensor.name}: {tensor.type}{mark}")
        return tensor

    def call(
        self, op: str, operands: Sequence[Tensor], like: Sequence[Tensor], rest: str = ""
    ) -> list[Tensor]:
        """`like` has the results' types, and `rest` any regions and attributes."""
        name = f"%v{len(self._lines)}"
        self._lines.append(
            f'{name}:{len(like)} = "{op if "." in op else "stablehlo." + op}"'
            f"({', '.join(each.name for each in operands)}) {rest}"
            f" : ({', '.join(each.type for each in operands)})"
            f' -> ({", ".join(each.type for each in like)}) loc("{self.scope}")'
        )
        return [Tensor(f"{name}#{i}", each.shape, each.element) for i, each in enumerate(like)]

    def apply(
        self, op: str, *operands: Tensor, shape: Sequence[int] | None = None, rest: str = ""
    ) -> Tensor:
        first = operands[0]
        like = Tensor("", first.shape if shape is None else tuple(shape), first.element)
        return self.call(op, operands, [like], rest)[0]

    def convert(self, x: Tensor, element: str) -> Tensor:
        return self.call("convert", [x], [Tensor("", x.shape, element)])[0]

    def splat(self, value: float, like: Tensor) -> Tensor:
        return self.call("constant", [], [like], f"{{value = dense<{value!r}> : {like.type}}}")[0]

    def broadcast(self, x: Tensor, shape: Sequence[int], *dims: int) -> Tensor:
        rest = f"{{broadcast_dimensions = {_array(dims)}}}"
        return self.apply("broadcast_in_dim", x, shape=shape, rest=rest)

    def reduce(self, x: Tensor, dim: int, op: str = "add") -> Tensor:
        scalar = Tensor("", (), x.element)
        t = scalar.type
        rest = (
            f"({{^bb0(%l: {t}, %r: {t}): %s = stablehlo.{op} %l, %r : {t}"
            f" stablehlo.return %s : {t}}}) {{dimensions = {_array([dim])}}}"
        )
        shape = x.shape[:dim] + x.shape[dim + 1 :]
        return self.apply("reduce", x, self.splat(0.0, scalar), shape=shape, rest=rest)

    def take_columns(self, x: Tensor, start: int, end: int) -> Tensor:
        rest = (
            f"{{start_indices = {_array([0, start])}, strides = {_array([1, 1])},"
            f" limit_indices = {_array([x.shape[0], end])}}}"
        )
        return self.apply("slice", x, shape=(x.shape[0], end - start), rest=rest)

    def __str__(self) -> str:
        types = ", ".join(each.type for each in self.results)
        return (
            f"func.func @main({', '.join(self._arguments)}) -> ({types}) {{\n"
            + "\n".join(self._lines)
            + f"\nreturn {', '.join(each.name for each in self.results)} : {types}\n}}\n"
        )
