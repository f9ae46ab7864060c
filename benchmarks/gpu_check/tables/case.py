"""One thing to measure, as the first columns of a table name it."""

from dataclasses import dataclass
from typing import TypeAlias

Sizes: TypeAlias = dict[str, int]
KEY_COLUMNS = "name", "variant", "mode", "dtype", "sizes"


@dataclass(frozen=True)
class Case:
    name: str
    variant: str
    mode: str
    dtype: str
    sizes: Sizes

    @property
    def series(self) -> tuple[str, ...]:
        """What it shares with the cases that differ only in size."""
        return self.name, self.variant, self.mode, self.dtype

    @property
    def key(self) -> tuple[str, ...]:
        """The cells of `KEY_COLUMNS`."""
        return *self.series, " ".join(f"{name}={size}" for name, size in self.sizes.items())

    @property
    def file_stem(self) -> str:
        return "-".join(self.series)
