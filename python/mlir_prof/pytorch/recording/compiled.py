"""Lets Inductor generate its kernels, and notes their launches. Nothing is compiled or run."""

import re
from collections.abc import Callable
from typing import Any

import torch

from .. import internals
from .block_masks import find_density, keep_block_masks_known
from .calls import Operand, describe_given_cost
from .recorder import Recorder, list_tensors
from .triton_source import TritonSource

_FUSION = "torch.compile's kernels are Inductor's own fusions, without autotuning"


def _add_launch(
    recorder: Recorder,
    name: str,
    tensors: list[torch.Tensor],
    writes: list[int],
    attributes: dict[str, Any],
) -> None:
    recorder.read_log()
    with internals.without_modes():
        recorder.values.forget(tensors[each] for each in writes)
    event = recorder.add_op(name, tensors, [])
    event.attributes, event.writes = attributes, tuple(writes)


def _add_users_kernel(recorder: Recorder, name: str, args: Any, kwargs: Any) -> None:
    """Nothing says which tensors it writes, or how much of them it reads."""
    tensors = list_tensors((*args, *kwargs.values()))
    with internals.without_modes():
        given = describe_given_cost(f"triton::{name}", args, kwargs)
        recorder.values.forget(each for each in tensors if each.is_floating_point())
    _add_launch(recorder, f"triton.{name}", tensors, [], given)


class _TritonKernel:
    """What Inductor's generated module calls."""

    def __init__(self, recorder: Recorder, name: str, text: str) -> None:
        self._recorder, self._name = recorder, name
        self._source = TritonSource(name, text)
        self._is_users = "triton_heuristics.user_autotune" in text
        self._is_template = "triton_heuristics.template" in text

    def _describe_attention(self, arguments: dict[str, Any]) -> dict[str, Any]:
        batch, kv_heads, group, queries, keys, width, value_width = (
            self._source.evaluate(names, arguments)
            for names in (
                "ZQ Z",
                "HKV HQ",
                "GQA_SHARED_HEADS",
                "Q_LEN",
                "KV_LEN",
                "QK_HEAD_DIM",
                "V_HEAD_DIM",
            )
        )
        # The forward kernel names only the queries' heads.
        kv_heads //= 1 if self._source.has_size("HKV") else group
        density = find_density(self._recorder, arguments)
        return dict.fromkeys(("query", "key", "value"), Operand(0)) | {
            "query_shape": [batch, kv_heads * group, queries, width],
            "key_shape": [batch, kv_heads, keys, width],
            "value_shape": [batch, kv_heads, keys, value_width],
            "density": density,
        }

    def run(self, *args: Any, **_: object) -> None:
        with internals.without_modes():
            self._add(args)

    def _add(self, args: tuple[Any, ...]) -> None:
        recorder, source = self._recorder, self._source
        if self._is_users:
            _add_users_kernel(recorder, self._name, args[:-3], {})
            return
        arguments = dict(zip(source.parameters, args, strict=False))
        names = [name for name, value in arguments.items() if torch.is_tensor(value)]
        writes = [place for place, name in enumerate(names) if source.writes(name)]
        # The number only counts the kernels.
        name, attributes = re.sub(r"_+\d+$", "", self._name), {}
        if "arg_KV_IDX" in arguments:
            name = "flex_attention" + "_backward" * ("arg_DO" in arguments)
            attributes = {"arguments": self._describe_attention(arguments)}
        elif not self._is_template:
            attributes = source.describe(arguments)
        recorder.step.notes[_FUSION] = None
        _add_launch(
            recorder, f"inductor.{name}", [arguments[each] for each in names], writes, attributes
        )


def _make_cpu_kernel(recorder: Recorder, types: list[str]) -> Callable[..., None]:
    pointers = [each for each in types if "*" in each]
    writes = [place for place, each in enumerate(pointers) if not each.startswith("const")]

    def run(*args: Any) -> None:
        recorder.step.notes[_FUSION] = None
        _add_launch(
            recorder, "inductor.cpp_fused", list_tensors(args), writes, {"tags": ["pointwise"]}
        )

    return run


def _replay(recorder: Recorder, run: Callable[..., Any]) -> Callable[..., Any]:
    """For `mode="reduce-overhead"`."""

    def replay(*args: Any) -> Any:
        recorder.scopes.count("graph_launch")
        with recorder.replaying():
            return run(*args)

    return replay


def record_compiled_kernels(recorder: Recorder) -> None:
    internals.replace_inductors_kernels(
        lambda name, text: _TritonKernel(recorder, name, text),
        lambda types: _make_cpu_kernel(recorder, types),
        lambda run: _replay(recorder, run),
        lambda: recorder.scopes.count("compiled_graph"),
    )
    internals.replace_tritons_launches(lambda *call: _add_users_kernel(recorder, *call))
    internals.when_imported(
        "torch.nn.attention.flex_attention", lambda _: keep_block_masks_known(recorder)
    )
