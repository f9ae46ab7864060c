"""Says why a parallel plan is slow or too large."""

import math
import re
from collections import defaultdict
from typing import Any

from .plans import Plan
from .result import Result

# Below these, a plan is not blamed for its communication, or for the work that it repeats.
NOTABLE_SHARE = 0.2
NOTABLE_RATIO = 1.2
_COLLECTIVE = r"all_(reduce|gather|to_all)|reduce_scatter|collective_|\.(send|recv)$"


def _format_gib(size: float) -> str:
    return f"{size / 2**30:.1f} GiB"


def count_matmul_flops(result: Result) -> float:
    """On one device, in a step."""
    return float(
        sum(
            (row["flops"] or 0) * (row["executions"] or 0)
            for row in result.rows
            if re.search("dot|convolution|custom_call", row["op"])
        )
    )


def _list_sizes(tensor: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"(?<=[<x])(\d+)x", tensor)))


def _count_parts(plan: Plan, args: tuple[object, ...], batch: object) -> list[int]:
    """How many parts the plan cuts each of the batch's dimensions into."""
    import jax

    def is_spec(value: object) -> bool:
        return value is None or isinstance(value, jax.sharding.PartitionSpec)

    specs = tuple(plan.in_shardings) if isinstance(plan.in_shardings, list) else plan.in_shardings
    pairs: list[tuple[Any, object]] = []
    jax.tree.map(lambda *pair: pairs.append(pair), specs, args, is_leaf=is_spec)
    spec = [own for own, tree in pairs if any(x is batch for x in jax.tree.leaves(tree))][-1]
    return [math.prod(plan.mesh[axis] for axis in jax.tree.leaves(axes)) for axes in spec or ()]


def explain_batch(result: Result, plan: Plan, args: tuple[object, ...], is_bad: bool) -> str | None:
    """Whether the largest activations have a row for every example, or for every token.

    The batch is taken to be the last argument, and the others to be weights.
    """
    import jax

    *weights, last = [jax.tree.leaves(each) for each in (None, *args)]
    arrays = [each for each in last if len(getattr(each, "shape", ())) > 0]
    if not arrays or math.prod(plan.mesh.values()) == 1:
        return None
    batch = max(arrays, key=lambda each: math.prod(each.shape))
    parts = _count_parts(plan, args, batch)
    is_split = math.prod(parts) > 1
    # Tensor parallelism has the whole batch everywhere, and means to.
    if batch.shape[0] == 1 or not (is_split or is_bad):
        return None
    has_tokens = batch.dtype.kind in "iu" or len(batch.shape) == 3
    rows = math.prod(batch.shape[: 1 + has_tokens])
    local = batch.shape[0] // math.prod(parts[:1])
    weight_sizes = {
        tuple(sorted(getattr(each, "shape", ())[start:]))
        for leaves in weights
        for each in leaves
        for start in (0, 1)
    }

    def is_whole(sizes: tuple[int, ...]) -> bool:
        # A loop over layers stacks them along a first dimension.
        return tuple(sorted(sizes)) not in weight_sizes and any(
            math.prod(sizes[start:end]) == rows and sizes[start] in (rows, batch.shape[0])
            for start in range(1 if sizes[:1] == (local,) else 2)
            for end in range(start + 1, min(start + 3, len(sizes)))
        )

    largest = result.step["peak_memory"]["largest"]
    tensors = [each for each in largest if each["role"] in ("activations", "communication")]
    whole = [each for each in tensors if is_whole(_list_sizes(each["type"]))]
    if not whole or 2 * sum(x["bytes"] for x in whole) < sum(x["bytes"] for x in tensors):
        return None
    advice = "keep the activations split along it with jax.lax.with_sharding_constraint"
    return (
        f"each device holds the whole batch of {batch.shape[0]}, as in {whole[0]['type']}"
        f" at {whole[0]['name'] or 'an op with no name'};"
        f" {advice if is_split else 'the plan does not split it'}"
    )


def explain_repeats(flops: float, least_flops: float) -> str | None:
    """Both are over all devices."""
    if not least_flops or flops < NOTABLE_RATIO * least_flops:
        return None
    return f"its devices repeat work: {flops / least_flops:.1f} times the least plan's matmuls"


def explain_communication(result: Result) -> str | None:
    share = result.exposed_communication_us / (result.step_time_us or 1)
    times: dict[tuple[str, str], float] = defaultdict(float)
    for row in result.rows:
        if re.search(_COLLECTIVE, row["op"]):
            # Layers that differ only in their numbers count as one.
            place = row["op"].rpartition(".")[2], re.sub(r"\d+", "N", row["scope"])
            times[place] += (row["run_time_us"] or 0) * (row["executions"] or 0)
    if share < NOTABLE_SHARE or not times:
        return None
    op, scope = max(times, key=times.__getitem__)
    return (
        f"{share:.0%} of the step is communication that nothing hides; the costliest is {op}"
        f"{f' at {scope}' * bool(scope)}, with {times[op, scope] / 1e3:.1f} ms"
    )


def explain_memory(result: Result) -> str | None:
    step = result.step
    if step["fits"] is not False:
        return None
    roles = step["peak_memory"]["bytes_by_role"]
    role = max(roles, key=roles.__getitem__)
    return (
        f"it needs {_format_gib(step['peak_memory_bytes'] + step['communicator_bytes'])} of"
        f" {_format_gib(step['device_memory_bytes'])}, with {_format_gib(roles[role])} of"
        f" {role.replace('_', ' ')}"
    )
