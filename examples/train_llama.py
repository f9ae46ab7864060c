"""An ordinary training script for torchrun, which knows nothing of prof.

torchrun --nproc-per-node 8 examples/train_llama.py --model 8b
prof-torch --world-size 64 examples/train_llama.py --model 8b --pipeline 4 --microbatches 8
"""

import argparse
import os
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Replicate, Shard, parallel
from torch.nn import functional


class Sizes(NamedTuple):
    layers: int
    width: int
    heads: int
    kv_heads: int
    inner: int
    words: int


MODELS = {
    "tiny": Sizes(4, 256, 4, 2, 512, 1024),
    "8b": Sizes(32, 4096, 32, 8, 14336, 128256),
    "70b": Sizes(80, 8192, 64, 8, 28672, 128256),
}


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * angles).flatten(-2).type_as(x)


class Attention(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.depth = sizes.width // sizes.heads
        self.q = nn.Linear(sizes.width, sizes.width, bias=False)
        self.k = nn.Linear(sizes.width, sizes.kv_heads * self.depth, bias=False)
        self.v = nn.Linear(sizes.width, sizes.kv_heads * self.depth, bias=False)
        self.out = nn.Linear(sizes.width, sizes.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            each(x).unflatten(-1, (-1, self.depth)).transpose(1, 2)
            for each in (self.q, self.k, self.v)
        )
        rates = 5e5 ** -torch.linspace(0, 1, self.depth // 2, device=x.device)
        turns = torch.outer(torch.arange(q.shape[2], device=x.device), rates)
        angles = torch.polar(torch.ones_like(turns), turns)
        mixed = functional.scaled_dot_product_attention(
            rotate(q, angles), rotate(k, angles), v, is_causal=True, enable_gqa=True
        )
        result: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return result


class FeedForward(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.gate = nn.Linear(sizes.width, sizes.inner, bias=False)
        self.up = nn.Linear(sizes.width, sizes.inner, bias=False)
        self.down = nn.Linear(sizes.inner, sizes.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.down(functional.silu(self.gate(x)) * self.up(x))
        return result


class Block(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.norm1, self.attention = nn.RMSNorm(sizes.width), Attention(sizes)
        self.norm2, self.mlp = nn.RMSNorm(sizes.width), FeedForward(sizes)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x))
        result: Tensor = x + self.mlp(self.norm2(x))
        return result


class Llama(nn.Module):
    """One stage of it."""

    def __init__(self, sizes: Sizes, stage: int, stages: int) -> None:
        super().__init__()
        own = range(sizes.layers * stage // stages, sizes.layers * (stage + 1) // stages)
        is_last = stage == stages - 1
        self.embedding = nn.Identity() if stage else nn.Embedding(sizes.words, sizes.width)
        self.layers = nn.ModuleDict({str(number): Block(sizes) for number in own})
        self.norm = nn.RMSNorm(sizes.width) if is_last else nn.Identity()
        self.head = nn.Linear(sizes.width, sizes.words, bias=False) if is_last else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        x = self.embedding(x)
        for layer in self.layers.values():
            x = layer(x)
        result: Tensor = self.head(self.norm(x))
        return result


def split_tensors(model: Llama, mesh: DeviceMesh) -> None:
    """Megatron's plan, with the sequence split between the matmuls."""
    columns, rows = parallel.ColwiseParallel, parallel.RowwiseParallel
    gather = parallel.PrepareModuleInput(input_layouts=Shard(1), desired_input_layouts=Replicate())
    plan = {
        "layers.*.norm?": parallel.SequenceParallel(),
        "layers.*.attention": gather,
        "layers.*.attention.[qkv]": columns(),
        "layers.*.attention.out": rows(output_layouts=Shard(1)),
        "layers.*.mlp": gather,
        "layers.*.mlp.gate": columns(),
        "layers.*.mlp.up": columns(),
        "layers.*.mlp.down": rows(output_layouts=Shard(1)),
    }
    if isinstance(model.embedding, nn.Embedding):
        plan["embedding"] = rows(input_layouts=Replicate(), output_layouts=Shard(1))
    if isinstance(model.head, nn.Linear):
        plan["norm"] = parallel.SequenceParallel()
        plan["head"] = columns(input_layouts=Shard(1), output_layouts=Replicate())
    parallel.parallelize_module(model, mesh, plan)


def compute_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", choices=MODELS, default="tiny")
    for name, default in (("length", 4096), ("microbatches", 1), ("steps", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    for name in ("tensor", "pipeline"):
        parser.add_argument(f"--{name}", type=int, default=1, help="the ranks that split it")
    parser.add_argument("--compile", action="store_true")
    return parser.parse_args()


def build_model(options: argparse.Namespace, mesh: DeviceMesh) -> Llama:
    with torch.device("meta"):
        model = Llama(MODELS[options.model], mesh.get_local_rank("pipeline"), options.pipeline)
    if options.tensor > 1:
        split_tensors(model, mesh["tensor"])
    for layer in model.layers.values() if options.compile else ():
        layer.compile()
    policy = MixedPrecisionPolicy(torch.bfloat16, reduce_dtype=torch.float32)
    for module in (*model.layers.values(), model):
        fully_shard(module, mesh=mesh["data"], mp_policy=policy)
    model.to_empty(device="cuda")
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.01)
    return model


def make_passes(
    options: argparse.Namespace, mesh: DeviceMesh, model: Llama
) -> Callable[[Tensor], None]:
    """Forward and backward, over every microbatch."""

    def accumulate(tokens: Tensor) -> None:
        for number, own in enumerate(tokens.split(1), 1):
            assert isinstance(model, FSDPModule)
            model.set_requires_gradient_sync(number == len(tokens))
            torch.autograd.backward(compute_loss(model(own), own))

    if options.pipeline == 1:
        return accumulate
    group, number = mesh.get_group("pipeline"), mesh.get_local_rank("pipeline")
    stage = pipelining.PipelineStage(
        model, number, options.pipeline, torch.device("cuda"), group=group
    )
    schedule = pipelining.Schedule1F1B(stage, options.microbatches, compute_loss)

    def flow(tokens: Tensor) -> None:
        schedule.step(*[tokens] * stage.is_first, target=tokens, return_outputs=False)

    return flow


def main() -> None:
    options = parse_options()
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    data = dist.get_world_size() // options.pipeline // options.tensor
    mesh = init_device_mesh(
        "cuda",
        (options.pipeline, data, options.tensor),
        mesh_dim_names=("pipeline", "data", "tensor"),
    )
    model = build_model(options, mesh)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    run_passes = make_passes(options, mesh, model)
    shape = options.microbatches, options.length
    for _ in range(options.steps):
        run_passes(torch.randint(MODELS[options.model].words, shape, device="cuda"))
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
