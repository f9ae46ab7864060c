"""Fits one constant for each device and type, and says how it does on a model that it left out."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import ROOT

from .machines import find_device
from .run import Run

# A step grows almost in line with one over the constant, so two steps give it at any value.
NUDGE = 0.2


@dataclass(frozen=True)
class Constant:
    """How much of its arithmetic rate a device keeps in a step of that type."""

    device: str
    type: str

    @staticmethod
    def find(run: Run) -> "Constant":
        return Constant(find_device(run), run.type)

    def _read(self) -> Any:
        return json.loads((ROOT / f"share/prof/devices/{self.device}.json").read_text())

    @property
    def is_borrowed(self) -> bool:
        """No table has this card's f32 matmuls, so they may also be faster than a relative's."""
        return self.type == "f32" and "models" not in self._read()

    @property
    def value(self) -> float:
        if self.is_borrowed:
            return float(self._read().get("power_share", 1))
        return float(self._read().get("sustained_share", {}).get(self.type, 1))

    def write_nudged(self, path: Path) -> None:
        figures, value = self._read(), 1 / (1 / self.value + NUDGE)
        if self.is_borrowed:
            figures["power_share"] = value
        else:
            figures["sustained_share"] = figures.get("sustained_share", {}) | {self.type: value}
        path.write_text(json.dumps(figures))

    def __str__(self) -> str:
        return "`power_share`" if self.is_borrowed else f"`sustained_share` of {self.type}"


@dataclass(frozen=True)
class Sample:
    """Times are shares of the real step's."""

    run: Run
    predicted: float
    nudged: float

    @property
    def model(self) -> tuple[int, int, int]:
        return self.run.layers, self.run.hidden, self.run.image

    def at(self, value: float, built_in: float) -> float:
        return self.predicted + (self.nudged - self.predicted) * (1 / value - 1 / built_in) / NUDGE


@dataclass(frozen=True)
class Fit:
    constant: Constant
    models: int
    value: float
    """The built-in one, if there is only one model."""


def _fit(constant: Constant, samples: Sequence[Sample]) -> float:
    built_in = constant.value
    values = [each / 100 for each in range(30, 131 if constant.is_borrowed else 101)]
    return min(values, key=lambda x: statistics.mean(abs(s.at(x, built_in) - 1) for s in samples))


def leave_models_out(samples: Sequence[Sample]) -> tuple[list[Fit], list[float]]:
    """The fits to all the samples, and each one's prediction from a fit to the other models."""
    by_constant = defaultdict(list)
    for sample in samples:
        by_constant[Constant.find(sample.run)].append(sample)
    fits = []
    unseen: dict[Sample, float] = {}
    for constant, own in by_constant.items():
        models, built_in = {each.model for each in own}, constant.value
        fits.append(
            Fit(constant, len(models), _fit(constant, own) if len(models) > 1 else built_in)
        )
        for model in models:
            others = [each for each in own if each.model != model]
            value = _fit(constant, others) if others else built_in
            unseen |= {each: each.at(value, built_in) for each in own if each.model == model}
    return fits, [unseen[each] for each in samples]
