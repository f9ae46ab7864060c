"""A row of the table of steps: a model, a plan and a machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from .notes import Experts, Latents, UnknownRun, read_experts, read_latents

# For each column of words: what the programs call each thing, and how tables spell it.
_WORDS = {
    "mode": {
        "forward+backward": r"forward.*backward",
        "train": "train",
        "decode": "decod",
        "inference": "inference|forward",
    },
    "recompute": {"none": "none|no$|$", "full": "full", "selective": "selective|attention|minimal"},
}


def _choose_word(column: str, cell: str) -> str:
    for word, pattern in _WORDS[column].items():
        if re.match(pattern, cell, re.IGNORECASE):
            return word
    raise UnknownRun(f"its {column}, '{cell}', is none of: {', '.join(_WORDS[column])}")


@dataclass(frozen=True)
class Run:
    """Its fields but the last are the table's columns. Nothing that was measured is among them."""

    framework: str = ""
    gpu: str = ""
    network: str = ""
    family: str = ""
    model: str = ""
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
    splits_sequence: bool = False

    @staticmethod
    def read(row: Mapping[str, str]) -> "Run":
        named = {name.strip().lower(): cell for name, cell in row.items()}
        cells = {each: (named.get(each.name) or "").strip() for each in fields(Run)[:-1]}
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
        if small := [name for name, size in values.items() if isinstance(size, int) and size < 1]:
            raise UnknownRun(f"its {small[0]} is not above 0")
        run = Run(**values)  # type: ignore[arg-type]
        needed = ["image"] if run.image else ["layers", "hidden", "heads", "ffn", "vocab", "seq"]
        if missing := [name for name in needed if name not in values]:
            raise UnknownRun(f"it has no {missing[0]}")
        if run.heads % (run.tp * run.cp):
            raise UnknownRun(f"tp and cp cannot share {run.heads} heads equally")
        if run.dp * run.fsdp * run.tp * run.pp * run.cp != run.gpus:
            raise UnknownRun(f"dp, fsdp, tp, pp and cp do not multiply to {run.gpus} GPUs")
        if run.global_batch % (run.micro_batch * run.dp * run.fsdp):
            raise UnknownRun("the batch is no whole number of microbatches")
        return replace(
            run,
            mode=_choose_word("mode", run.mode),
            recompute=_choose_word("recompute", run.recompute),
            attention=run.attention.lower(),
            splits_sequence="sequence parallel" in f"{run.recompute} {run.notes}".lower(),
        )

    @property
    def type(self) -> str:
        """Of its matmuls: "bf16", "f16", "tf32" or "f32"."""
        found = re.match(r"(?:amp[ _])?(?:(bf|tf)|fp?)(?:loat)?(16|32)\b", self.dtype.lower())
        if not found:
            raise UnknownRun(f"its dtype, '{self.dtype}', is none of bf16, fp16, tf32 and fp32")
        return f"{found[1] or 'f'}{found[2]}"

    @property
    def microbatches(self) -> int:
        return self.global_batch // (self.micro_batch * self.dp * self.fsdp)

    @property
    def virtual_stages(self) -> int:
        found = re.search(r"interleave (\d+)|(\d+) virtual", self.schedule)
        if not found and "interleave" in self.schedule:
            raise UnknownRun("its schedule is not given as `1f1b, interleave N`")
        return int(found[1] or found[2]) if found else 1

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
        return read_experts(self.notes)

    @property
    def latents(self) -> Latents | None:
        return read_latents(self.notes)
