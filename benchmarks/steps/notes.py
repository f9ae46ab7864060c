"""What a row's notes say of its model. What they mention and do not give is refused."""

import re
from dataclasses import dataclass


class UnknownRun(Exception):
    """The row names something for which there is no program or description."""


@dataclass(frozen=True)
class Experts:
    count: int
    width: int
    top: int
    shared_width: int
    dense_layers: int
    capacity: float = 1


@dataclass(frozen=True)
class Latents:
    """Of latent attention."""

    query_rank: int
    kv_rank: int
    rotary: int


def _find(notes: str, subject: str, pattern: str, example: str) -> re.Match[str] | None:
    found = re.search(pattern, notes, re.IGNORECASE)
    if not found and re.search(subject, notes, re.IGNORECASE):
        raise UnknownRun(f"its notes do not give that in the form '{example}'")
    return found


def read_experts(notes: str) -> Experts | None:
    pattern = r"(\d+) (?:routed )?experts of (\d+),? top[ -](\d+)"
    if not (found := _find(notes, r"expert|\bmoe\b", pattern, "8 experts of 1536, top 2")):
        return None
    pattern = r"(?:(\d+) )?shared experts? of (\d+)"
    shared = _find(notes, r"(?<!no )shared expert", pattern, "a shared expert of 3072")
    pattern = r"layers? (?:0 ?(?:to|and|-) ?)?(\d+) (?:is|are) dense|first (\d+) layers are dense"
    dense = _find(notes, r"(is|are) dense|(?<!no )dense layer", pattern, "layers 0 to 2 are dense")
    capacity = re.search(r"capacity (?:factor )?(\d+(?:\.\d+)?)", notes)
    count, width, top = map(int, found.groups())
    return Experts(
        count,
        width,
        top,
        int(shared[1] or 1) * int(shared[2]) if shared else 0,
        int(dense[2] or int(dense[1]) + 1) if dense else 0,
        float(capacity[1]) if capacity else 1,
    )


def read_latents(notes: str) -> Latents | None:
    pattern = r"ranks (\d+) \(q\) and (\d+) \(kv\),? and (\d+) more rotary"
    example = "ranks 1536 (q) and 512 (kv), and 64 more rotary dimensions"
    found = _find(notes, r"latent attention|\bmla\b", pattern, example)
    return Latents(*map(int, found.groups())) if found else None
