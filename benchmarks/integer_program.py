"""Solves what `--auto-shard=problem-file=` writes with HiGHS, as a peer for prof's own solver."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, sparse

FORBIDDEN_US = 1e13
MOST_SECONDS = 60


def evaluate(problem: dict[str, Any], choices: Sequence[int]) -> tuple[float, float]:
    """Their time and their bytes."""
    nodes = problem["nodes"]
    terms = list(zip(nodes, choices, strict=True))
    for edge in problem["edges"]:
        first, second = edge["nodes"]
        terms.append((edge, choices[first] * len(nodes[second]["bytes"]) + choices[second]))
    return sum(own["time_us"][at] for own, at in terms), sum(own["bytes"][at] for own, at in terms)


def solve_with_highs(problem: dict[str, Any]) -> float | None:
    """A variable for each choice, and one for each pair along an edge, as Alpa has.

    None if it proves no optimum in time.
    """
    terms = problem["nodes"] + problem["edges"]
    starts = np.cumsum([0, *(len(each["bytes"]) for each in terms)])
    count = len(problem["nodes"])
    entries: list[tuple[Any, Any, float]] = [
        (np.repeat(np.arange(count), np.diff(starts[: count + 1])), np.arange(starts[count]), 1)
    ]
    row = count
    for number, edge in enumerate(problem["edges"], count):
        sizes = [starts[node + 1] - starts[node] for node in edge["nodes"]]
        pairs = np.arange(sizes[0] * sizes[1])
        for node, size, own in zip(edge["nodes"], sizes, np.divmod(pairs, sizes[1]), strict=True):
            entries.append((row + own, starts[number] + pairs, 1))
            entries.append((row + np.arange(size), starts[node] + np.arange(size), -1))
            row += size
    values = np.concatenate([np.full(len(rows), value) for rows, _, value in entries])
    places = tuple(np.concatenate([each[side] for each in entries]) for side in (0, 1))
    sums = np.arange(row) < count
    constraints = [optimize.LinearConstraint(sparse.csr_array((values, places)), sums, sums)]
    times, sizes_of = (np.concatenate([x[name] for x in terms]) for name in ("time_us", "bytes"))
    if budget := problem["budget_bytes"]:
        constraints.append(optimize.LinearConstraint(sizes_of / budget, ub=1))
    is_allowed = times < FORBIDDEN_US
    found = optimize.milp(
        times * is_allowed,
        constraints=constraints,
        integrality=np.arange(starts[-1]) < starts[count],
        bounds=optimize.Bounds(0, is_allowed),
        options={"mip_rel_gap": 1e-7, "time_limit": MOST_SECONDS},
    )
    return float(found.fun) if found.success else None
