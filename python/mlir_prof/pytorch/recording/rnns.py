"""Recurrent layers, as the kernels of cuDNN's standard algorithm. cuDNN itself needs a GPU.

It multiplies all of a layer's inputs at once. Each time step is then a matmul and a map.
"""

from typing import Any

import torch
from torch import Tensor

from .. import internals
from .recorder import Recorder


def _take_steps(recorder: Recorder, gates: Tensor, weight: Tensor, sizes: list[int]) -> None:
    states, products = (
        gates.new_empty(sizes[0], len(weight)),
        gates.new_empty(sizes[0], weight.shape[1]),
    )
    for size in sizes:
        recorder.scopes.count("launch", 2)
        torch.mm(states[:size], weight, out=products[:size])
        gates[:size].mul_(gates[-size:])


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, recorder: Recorder, sizes: list[int], inputs: Tensor, *weights: Tensor
    ) -> Tensor:
        gates, outputs = inputs @ weights[0].T, inputs.new_empty(len(inputs), weights[1].shape[1])
        with recorder.replaying():
            _take_steps(recorder, gates, weights[1].T, sizes)
        context.save_for_backward(inputs, gates, outputs, *weights)
        context.recorder, context.sizes = recorder, sizes
        return outputs

    @staticmethod
    def backward(context: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        inputs, gates, outputs, *weights = context.saved_tensors
        gradients = torch.empty_like(gates)
        with context.recorder.replaying():
            _take_steps(context.recorder, gradients, weights[1], context.sizes)
        data = gradients @ weights[0] if context.needs_input_grad[2] else None
        rest = map(torch.zeros_like, weights[2:])
        return None, None, data, gradients.T @ inputs, gradients.T @ outputs, *rest


def _run(recorder: Recorder, run: Any, inputs: Tensor, *args: Any) -> tuple[Tensor, ...]:
    if not inputs.is_cuda or not torch.backends.cudnn.enabled:
        return tuple(run(inputs, *args))
    recorder.note("an RNN is taken to run cuDNN's standard algorithm")
    if isinstance(args[3], bool):
        batch_sizes, starts, weights, _, layers, _, _, is_two_way = args
        sizes = batch_sizes.tolist()
    else:
        starts, weights, _, layers, _, _, is_two_way, is_batch_first = args
        sizes = [inputs.shape[not is_batch_first]] * inputs.shape[is_batch_first]
    rows = inputs.flatten(0, -2)
    if torch.is_autocast_enabled("cuda"):
        rows, *weights = (each.to(torch.get_autocast_dtype("cuda")) for each in (rows, *weights))
    ways = 1 + is_two_way
    each = len(weights) // layers // ways
    groups = (weights[first : first + each] for first in range(0, len(weights), each))
    apply: Any = _Layer.apply
    for _ in range(layers):
        parts = [apply(recorder, sizes, rows, *next(groups)) for _ in range(ways)]
        rows = torch.cat(parts, 1) if is_two_way else parts[0]
    ends = (rows[0, 0] + start.to(rows.dtype) for start in internals.tree_leaves(starts))
    return rows.view(*inputs.shape[:-1], -1), *ends


def imitate_cudnn_rnns(recorder: Recorder) -> None:
    internals.watch_rnns(lambda *args: _run(recorder, *args))
