"""A row of the table of steps: a model, a plan and a machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields


class UnknownRun(Exception):
    """The row names something for which there is no program or description."""


@dataclass(frozen=True)
class Experts:
    count: int
    width: int
    top: int
    shared_width: int
    dense_layers: int


@dataclass(frozen=True)
class Latents:
    """Of latent attention."""

    query_rank: int
    kv_rank: int
    rotary: int


@dataclass(frozen=True)
class Run:
    """Its fields are the table's columns. Nothing that was measured is among them."""

    framework: str = ""
    gpu: str = ""
    network: str = ""
    family: str = ""
    mode: str = ""
    dtype: str = ""
    attention: str = ""
    recompute: str = ""
    schedule: str = ""
    notes: str = ""
    gpus: int = 1
    gpus_per_host: int = 8
    layers: int = 0
    hidden: int = 0
    heads: int = 0
    kv_heads: int = 0
    head_dim: int = 0
    ffn: int = 0
    vocab: int = 0
    image: int = 0
    global_batch: int = 1
    micro_batch: int = 1
    seq: int = 0
    dp: int = 1
    fsdp: int = 1
    tp: int = 1
    pp: int = 1
    cp: int = 1
    ep: int = 1

    @staticmethod
    def read(row: Mapping[str, str]) -> "Run":
        cells = {each: (row.get(each.name) or "").strip() for each in fields(Run)}
        try:
            values = {
                each.name: int(float(cell)) if each.type is int else cell
                for each, cell in cells.items()
                if cell
            }
        except (ValueError, OverflowError) as error:
            raise UnknownRun(f"a size is no number: {error}") from error
        if heads := values.get("heads"):
            values = {
                "kv_heads": heads,
                "head_dim": int(values.get("hidden", 0)) // int(heads),
            } | values
        run = Run(**values)  # type: ignore[arg-type]
        if run.dp * run.fsdp * run.tp * run.pp * run.cp != run.gpus:
            raise UnknownRun(f"dp, fsdp, tp, pp and cp do not multiply to {run.gpus} GPUs")
        if run.global_batch % (run.micro_batch * run.dp * run.fsdp):
            raise UnknownRun("the batch is no whole number of microbatches")
        return run

    @property
    def microbatches(self) -> int:
        return self.global_batch // (self.micro_batch * self.dp * self.fsdp)

    @property
    def virtual_stages(self) -> int:
        found = re.search(r"interleave (\d+)", self.schedule)
        return int(found[1]) if found else 1

    @property
    def cuts(self) -> list[int]:
        """The layers that the pipeline's later chunks start with."""
        chunks = self.pp * self.virtual_stages
        return [self.layers * chunk // chunks for chunk in range(1, chunks)]

    @property
    def trains(self) -> bool:
        return self.mode in ("train", "forward+backward")

    @property
    def is_gated(self) -> bool:
        """Whether it is of Llama's kind, with rotary positions, RMS norms and no biases."""
        if self.family in ("gpt", "gpt2", "mpt", "bert", "opt"):
            return False
        is_plain = self.ffn == 4 * self.hidden and self.kv_heads == self.heads
        return self.family == "llama" or bool(self.experts) or not is_plain

    @property
    def experts(self) -> Experts | None:
        found = re.search(r"(\d+) experts of (\d+), top (\d+)", self.notes)
        if not found and "expert" in self.notes:
            raise UnknownRun("its experts are not given as `N experts of WIDTH, top K`")
        if not found:
            return None
        shared = re.search(r"shared expert of (\d+)", self.notes)
        dense = re.search(r"layers? (?:0 (?:to|and) )?(\d+) (?:is|are) dense", self.notes)
        count, width, top = map(int, found.groups())
        return Experts(
            count, width, top, int(shared[1]) if shared else 0, int(dense[1]) + 1 if dense else 0
        )

    @property
    def latents(self) -> Latents | None:
        found = re.search(r"ranks (\d+) \(q\) and (\d+) \(kv\), and (\d+) more rotary", self.notes)
        return Latents(*map(int, found.groups())) if found else None
