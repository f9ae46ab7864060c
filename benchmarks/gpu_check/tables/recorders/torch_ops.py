"""Turns an op's case into a PyTorch call on synthetic inputs."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from ...workloads import STORAGE
from ..case import Case
from ..op_cases import get_padding

Call: TypeAlias = Callable[[], object]
HEAD_DIM = 64


class _Inputs:
    """Makes a case's tensors, and remembers those whose gradients it wants."""

    def __init__(self, case: Case, device: str) -> None:
        self.case, self.device = case, device
        self.dtype: torch.dtype = getattr(torch, STORAGE[case.dtype])
        self.differentiated: list[Tensor] = []

    def get_sizes(self, names: str) -> list[int]:
        return [self.case.sizes[name] for name in names.split()]

    def draw(self, *shape: int) -> Tensor:
        """Zeros would draw less power, and so run faster, than real data."""
        if self.dtype == torch.int8:
            return torch.randint(-127, 128, shape, dtype=torch.int8, device=self.device)
        drawn = torch.bfloat16 if self.dtype.itemsize == 1 else self.dtype
        return torch.randn(shape, dtype=drawn, device=self.device).to(self.dtype)

    def draw_images(self, *shape: int) -> Tensor:
        layout = torch.channels_last if self.case.variant == "nhwc" else torch.contiguous_format
        return self.draw(*shape).contiguous(memory_format=layout)

    def draw_matrix(self) -> Tensor:
        return self.draw(*self.get_sizes("rows columns"))

    def draw_indices(self, count: int, limit: int) -> Tensor:
        return torch.randint(limit, (count,), device=self.device)

    def track(self, tensor: Tensor) -> Tensor:
        if self.case.mode != "forward":
            self.differentiated.append(tensor.requires_grad_())
        return tensor


def _elementwise(inputs: _Inputs) -> Call:
    x = inputs.track(inputs.draw_matrix())
    match inputs.case.variant:
        case "fill":
            return partial(x.fill_, 1)
        case "scale":
            return partial(x.mul, 0.5)
        case "add" | "mul" as name:
            return partial(getattr(torch, name), x, inputs.draw_matrix())
        case "add-bias":
            return partial(torch.add, x, inputs.draw(x.shape[1]))
        case "where":
            return partial(torch.where, x > 0, x, inputs.draw_matrix())
        case "exp":
            return partial(torch.exp, x)
        case "dropout":
            return partial(functional.dropout, x, 0.1)
        case name:
            return partial(getattr(functional, name), x)


def _cast(inputs: _Inputs) -> Call:
    target = getattr(torch, STORAGE[inputs.case.variant.removeprefix("to-")])
    return partial(inputs.draw_matrix().to, target)


def _copy(inputs: _Inputs) -> Call:
    """Each writes `rows` times `columns` elements, in order."""
    rows, columns = inputs.get_sizes("rows columns")
    match inputs.case.variant:
        case "dense":
            source = inputs.draw(rows, columns)
        case "transpose":
            source = inputs.draw(columns, rows).T
        case "heads":
            source = inputs.draw(rows, columns // HEAD_DIM, HEAD_DIM).transpose(0, 1)
        case "slice":
            source = inputs.draw(rows, 3 * columns)[:, :columns]
        case "repeat":
            source = inputs.draw(rows // 4, 1, columns).expand(-1, 4, -1)
        case _:
            return partial(torch.cat, [inputs.draw(rows, columns // 2) for _ in range(2)], 1)
    return partial(source.clone, memory_format=torch.contiguous_format)


def _view(inputs: _Inputs) -> Call:
    x = inputs.draw_matrix()
    calls: dict[str, Call] = {
        "empty": partial(torch.empty_like, x),
        "reshape": partial(x.reshape, -1),
        "transpose": partial(x.transpose, 0, 1),
        "slice": lambda: x[:, :2],
    }
    return calls[inputs.case.variant]


def _sum(inputs: _Inputs) -> Call:
    return partial(inputs.draw_matrix().sum, 1 if inputs.case.variant == "rows" else 0)


def _norm(inputs: _Inputs) -> Call:
    x = inputs.track(inputs.draw_matrix())
    weight = inputs.track(inputs.draw(x.shape[1]))
    if inputs.case.variant == "rms":
        return partial(functional.rms_norm, x, [x.shape[1]], weight, 1e-5)
    bias = inputs.track(inputs.draw(x.shape[1]))
    return partial(functional.layer_norm, x, [x.shape[1]], weight, bias)


def _batch_norm(inputs: _Inputs) -> Call:
    x = inputs.track(inputs.draw_images(*inputs.get_sizes("batch channels side side")))
    # These stay in f32, as under autocast.
    mean, variance, weight, bias = (torch.ones(x.shape[1], device=x.device) for _ in range(4))
    weight, bias = inputs.track(weight), inputs.track(bias)
    return partial(functional.batch_norm, x, mean, variance, weight, bias, training=True)


def _softmax(inputs: _Inputs) -> Call:
    return partial(inputs.track(inputs.draw_matrix()).softmax, 1)


def _cross_entropy(inputs: _Inputs) -> Call:
    logits = inputs.track(inputs.draw_matrix())
    return partial(functional.cross_entropy, logits, inputs.draw_indices(*logits.shape))


def _embedding(inputs: _Inputs) -> Call:
    table = inputs.track(inputs.draw(*inputs.get_sizes("vocabulary columns")))
    tokens = inputs.draw_indices(*inputs.get_sizes("tokens vocabulary"))
    return partial(functional.embedding, tokens, table)


def _optimizer(inputs: _Inputs) -> Call:
    tensors, elements = inputs.get_sizes("tensors elements")
    parameters = [inputs.draw(elements).requires_grad_() for _ in range(tensors)]
    for parameter in parameters:
        parameter.grad = inputs.draw(elements)
    step: Call
    match inputs.case.variant:
        case "clip-norm":
            step = partial(torch.nn.utils.clip_grad_norm_, parameters, 1.0)
        case "sgd-foreach":
            step = torch.optim.SGD(parameters, momentum=0.9, foreach=True).step
        case "adamw-fused":
            step = torch.optim.AdamW(parameters, fused=True).step
        case variant:
            step = torch.optim.AdamW(parameters, foreach=variant == "adamw-foreach").step
    return step


def _convolution(inputs: _Inputs) -> Call:
    outputs, window, stride, groups = inputs.get_sizes("outputs window stride groups")
    x = inputs.draw_images(*inputs.get_sizes("batch inputs side side"))
    weights = inputs.draw_images(outputs, x.shape[1] // groups, window, window)
    inputs.track(x if inputs.case.mode == "backward-data" else weights)
    return partial(torch.conv2d, x, weights, None, stride, get_padding(window, stride), 1, groups)


def _attention(inputs: _Inputs) -> Call:
    backend, mask = inputs.case.variant.split("-")
    # Not with `sdpa_kernel`, whose own time would count as the host's.
    torch.backends.cuda.enable_flash_sdp(backend == "flash")
    torch.backends.cuda.enable_cudnn_sdp(backend == "cudnn")
    torch.backends.cuda.enable_mem_efficient_sdp(backend == "efficient")
    torch.backends.cuda.enable_math_sdp(inputs.device == "meta")
    # Laid out as a projection leaves them.
    query, key, value = (
        inputs.track(inputs.draw(*inputs.get_sizes(f"batch {sizes} head_dim")).transpose(1, 2))
        for sizes in ("queries heads", "keys kv_heads", "keys kv_heads")
    )
    attend, is_grouped = functional.scaled_dot_product_attention, key.shape[1] < query.shape[1]
    return partial(attend, query, key, value, is_causal=mask == "causal", enable_gqa=is_grouped)


def _matmul(inputs: _Inputs) -> Call:
    m, n, k = inputs.get_sizes("m n k")
    # As a linear layer keeps its weights, and as 8-bit operands must lie.
    lhs, rhs = inputs.draw(m, k), inputs.draw(n, k).T
    torch.backends.cuda.matmul.fp32_precision = "tf32" if inputs.case.dtype == "tf32" else "ieee"
    if inputs.case.dtype != "fp8":
        return partial(torch._int_mm if inputs.case.dtype == "int8" else torch.mm, lhs, rhs)
    shapes = ((m, 1), (1, n)) if inputs.case.variant == "row-scaled" else ((), ())
    lhs_scale, rhs_scale = (torch.ones(shape, device=inputs.device) for shape in shapes)
    return partial(torch._scaled_mm, lhs, rhs, lhs_scale, rhs_scale, out_dtype=torch.bfloat16)


def _linear(inputs: _Inputs) -> Call:
    tensors = (inputs.draw(*inputs.get_sizes(sizes)) for sizes in ("m k", "n k", "n"))
    return partial(functional.linear, *map(inputs.track, tensors))


_BUILDERS: dict[str, Callable[[_Inputs], Call]] = {
    "attention": _attention,
    "batch-norm": _batch_norm,
    "cast": _cast,
    "convolution": _convolution,
    "copy": _copy,
    "cross-entropy": _cross_entropy,
    "elementwise": _elementwise,
    "embedding": _embedding,
    "linear": _linear,
    "matmul": _matmul,
    "norm": _norm,
    "optimizer": _optimizer,
    "softmax": _softmax,
    "sum": _sum,
    "view": _view,
}


def prepare(case: Case, device: str) -> Call:
    """A backward call runs the backward pass alone, and can be repeated."""
    inputs = _Inputs(case, device)
    forward = _BUILDERS[case.name](inputs)
    if case.mode.startswith("forward"):
        return forward
    result = forward()
    assert isinstance(result, Tensor)
    gradient = torch.randn_like(result)
    return partial(torch.autograd.grad, result, inputs.differentiated, gradient, retain_graph=True)
