"""Builds a case's PyTorch model, its synthetic batch and its step."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...workloads import STORAGE
from ..case import Case
from ..step_cases import LEARNING_RATE
from .torch_encoder import Encoder
from .torch_llama import Llama
from .torch_resnet import make_resnet50

Arguments: TypeAlias = tuple[Tensor] | tuple[Tensor, list[Tensor]]


def _make_model(case: Case) -> nn.Module:
    sizes = case.sizes
    match case.name:
        case "llama" | "moe":
            return Llama(sizes, case.variant)
        case "gpt2" | "bert":
            return Encoder(sizes, is_causal=case.name == "gpt2")
        case "resnet50":
            return make_resnet50(sizes)
        case _:
            hidden = sizes["hidden"]
            pairs = ((nn.Linear(hidden, hidden), nn.ReLU()) for _ in range(sizes["layers"]))
            layers = (layer for pair in pairs for layer in pair)
            return nn.Sequential(*layers, nn.Linear(hidden, sizes["classes"]))


def _make_arguments(case: Case) -> Arguments:
    sizes, batch = case.sizes, case.sizes["batch"]
    if case.name == "mlp":
        return (torch.randn(batch, sizes["hidden"]),)
    if case.name == "resnet50":
        images = torch.randn(batch, sizes["side"], sizes["side"], 3).permute(0, 3, 1, 2)
        return (images if case.variant == "nhwc" else images.contiguous(),)
    if case.mode != "decode":
        return (torch.randint(sizes["vocabulary"], (batch, sizes["sequence"])),)
    shape = 2, batch, sizes["kv_heads"], sizes["sequence"], sizes["hidden"] // sizes["heads"]
    caches = [torch.randn(shape) for _ in range(sizes["layers"])]
    return torch.randint(sizes["vocabulary"], (batch, 1)), caches


def _make_optimizer(case: Case, model: nn.Module) -> torch.optim.Optimizer:
    if case.name == "resnet50":
        return torch.optim.SGD(model.parameters(), LEARNING_RATE, momentum=0.9)
    # None leaves the choice to PyTorch, which is `foreach` on a GPU.
    fused = True if case.name in ("llama", "moe") else None
    return torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=fused)


def _make_training_step(case: Case, model: nn.Module, batch: Tensor) -> Callable[[], Tensor]:
    optimizer = _make_optimizer(case, model)
    count = len(batch) * case.sizes.get("sequence", 1)
    classes = case.sizes.get("vocabulary") or case.sizes["classes"]
    labels = torch.randint(classes, (count,), device=batch.device)

    def step() -> Tensor:
        with torch.autocast(batch.device.type, torch.bfloat16, enabled=case.dtype == "autocast"):
            loss = functional.cross_entropy(model(batch).flatten(0, -2).float(), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def build(case: Case, device: str) -> tuple[nn.Module, Callable[[], Tensor]]:
    """The step returns the loss, or the model's result."""
    # Converting afterwards would leave the f32 weights' memory reserved.
    torch.set_default_dtype(getattr(torch, STORAGE.get(case.dtype, "float32")))
    try:
        with torch.device(device):
            model, arguments = _make_model(case), _make_arguments(case)
    finally:
        torch.set_default_dtype(torch.float32)
    if case.variant == "nhwc":
        nn.utils.convert_conv2d_weight_memory_format(model, torch.channels_last)
    if case.mode == "train":
        return model, _make_training_step(case, model, arguments[0])
    model.eval()
    # Its one op for a whole layer is not what other libraries' transformers run.
    torch.backends.mha.set_fastpath_enabled(False)

    def step() -> Tensor:
        with torch.no_grad():
            result: Tensor = model(*arguments)
        return result

    return model, step
