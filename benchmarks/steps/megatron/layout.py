"""Which of Megatron's features a run has, and its ranks' groups."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from ..notes import UnknownRun
from ..run import Run


def _make_group(size: int, stride: int) -> Any:
    """This rank's, of those that take every `stride`-th rank."""
    world = dist.get_world_size()
    firsts = (each for each in range(world) if each // stride % size == 0)
    groups = [list(range(first, first + size * stride, stride)) for first in firsts]
    return dist.new_subgroups_by_enumeration(groups)[0]


@dataclass(frozen=True)
class Layout:
    run: Run
    dtype: torch.dtype
    has_engine: bool
    """Whether its layers are Transformer Engine's."""
    splits_sequence: bool
    is_from_2021: bool
    """DeepSpeed's fork is. It overlaps no collective, and adds each gradient in another pass."""
    tensor: Any
    context: Any
    experts: Any
    data: Any
    """The ranks that have the same dense weights, and those that have the same experts."""
    expert_data: Any

    @staticmethod
    def make(run: Run) -> "Layout":
        replicas = run.dp * run.cp
        if replicas % run.ep or (run.experts and run.experts.count % run.ep):
            raise UnknownRun("ep must divide the experts, and dp times cp")
        return Layout(
            run,
            {"bf16": torch.bfloat16, "f16": torch.float16}.get(run.type, torch.float32),
            "Transformer Engine" in run.framework,
            run.tp > 1 and (run.splits_sequence or bool(run.experts)),
            "DeepSpeed" in run.framework,
            _make_group(run.tp, 1),
            _make_group(run.cp, run.tp),
            _make_group(run.ep, run.tp),
            _make_group(replicas, run.tp),
            _make_group(replicas // run.ep, run.tp * run.ep),
        )

    @property
    def gradient_type(self) -> torch.dtype:
        return torch.float32 if "f32 gradients" in self.run.dtype else self.dtype
