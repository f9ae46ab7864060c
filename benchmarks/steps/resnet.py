"""ResNet-50 under DDP, as NVIDIA's examples train it."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from gpu_check.tables.models.torch_resnet import make_resnet50

from .run import Run


def set_up(run: Run) -> Callable[[], object]:
    layout = torch.channels_last if "NHWC" in run.dtype else torch.contiguous_format
    is_mixed = run.type == "f16"
    model = make_resnet50({"width": 64, "classes": 1000}).cuda()
    model.to(memory_format=layout)  # type: ignore[call-overload]
    if run.gpus > 1:
        model = nn.parallel.DistributedDataParallel(model)
    # That release updated one tensor at a time.
    optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.875, weight_decay=3e-5, foreach=False)
    scaler = torch.GradScaler(enabled=is_mixed)
    images = torch.empty(run.micro_batch, 3, run.image, run.image, device="cuda")
    images = images.contiguous(memory_format=layout)
    labels = torch.zeros(run.micro_batch, dtype=torch.long, device="cuda")

    def step() -> None:
        with torch.autocast("cuda", torch.float16, is_mixed):
            loss = functional.cross_entropy(model(images), labels, label_smoothing=0.1)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        torch.cuda.synchronize()

    return step
