"""One microbatch, and the update of mixed precision with the gradients in buffers."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..run import Run
from .layout import Layout
from .model import Model


def _add_gradient(parameter: Any) -> None:
    if parameter.grad is not None:
        parameter.main_grad.add_(parameter.grad)
        parameter.grad = None


class Bucket:
    """Some parameters as one tensor, their gradients, and this rank's part of them in f32."""

    def __init__(self, parameters: list[Any], group: Any, layout: Layout) -> None:
        self.group = group
        self.is_split = "distributed optimizer" in layout.run.notes
        sizes = [each.numel() for each in parameters]
        parts = group.size() if self.is_split else 1
        size = -(-sum(sizes) // parts)
        self.weights = torch.empty(size * parts, dtype=layout.dtype, device="cuda")
        self.gradients = torch.empty_like(self.weights, dtype=layout.gradient_type)
        pairs = (each[: sum(sizes)].split(sizes) for each in (self.weights, self.gradients))
        for parameter, weight, gradient in zip(parameters, *pairs, strict=True):
            torch.utils.swap_tensors(parameter, nn.Parameter(weight.view(parameter.shape)))
            parameter.main_grad = gradient.view(parameter.shape)
            parameter.register_post_accumulate_grad_hook(_add_gradient)
        self.own = slice(size * (group.rank() % parts), size * (group.rank() % parts + 1))
        updates = layout.run.mode == "train"
        self.master = nn.Parameter(torch.empty(size * updates, device="cuda"))

    def sum_gradients(self) -> Tensor:
        own = self.gradients[self.own]
        if self.group.size() > 1:
            self.gradients.div_(self.group.size())
            if self.is_split:
                dist.reduce_scatter_tensor(own, self.gradients, group=self.group)
            else:
                dist.all_reduce(own, group=self.group)
        return own

    def share_weights(self) -> None:
        own = self.weights[self.own].copy_(self.master)
        if self.is_split and self.group.size() > 1:
            dist.all_gather_into_tensor(self.weights, own, self.group)


def make_buckets(model: Model, layout: Layout) -> list[Bucket]:
    buckets = []
    for module in model.embedding, *model.layers, model.head:
        named = list(module.named_parameters())
        for group, is_expert in (layout.data, False), (layout.expert_data, True):
            if own := [each for name, each in named if ("expert_" in name) == is_expert]:
                buckets.append(Bucket(own, group, layout))
    return buckets


def set_up(run: Run) -> Callable[[], object]:
    layout = Layout.make(run)
    torch.backends.cuda.matmul.allow_tf32 = run.type == "tf32"
    with torch.device("meta"):
        model = Model(layout)
    buckets = make_buckets(model, layout)
    masters = [each.master for each in buckets]
    optimizer = torch.optim.AdamW(masters, fused=True)
    tokens = torch.zeros(run.seq // run.cp, run.micro_batch, dtype=torch.long, device="cuda")
    turning = run.latents.rotary if run.latents else run.head_dim
    angles = torch.empty(len(tokens), 1, 1, turning // 2, device="cuda")

    @torch.no_grad()
    def update() -> None:
        gradients = [each.sum_gradients() for each in buckets]
        if run.mode == "train":
            gradients = [each.float() for each in gradients]
            for master, gradient in zip(masters, gradients, strict=True):
                master.grad = gradient
            if layout.dtype == torch.float16:
                torch._foreach_mul_(gradients, 2.0**-16)
            nn.utils.clip_grad_norm_(masters, 1, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            for each in buckets:
                each.share_weights()
        for each in buckets:
            each.gradients.zero_()

    def step() -> None:
        loss = model(tokens, angles)
        # Megatron stops at a loss that is no number, for which its host has to wait.
        loss.isnan().item()
        loss.backward()
        update()

    return step if run.trains else torch.no_grad()(lambda: model.eval()(tokens, angles))
