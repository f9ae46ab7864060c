"""Training under FSDP2, with sequence parallelism, as torchtitan does it."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed._functional_collectives as collectives
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn import functional
from torch.utils import checkpoint

from . import llama
from .run import Run


def gather(x: Tensor, group: Any) -> Tensor:
    return collectives.all_gather_tensor_autograd(x, 1, group) if group else x


def scatter(x: Tensor, group: Any) -> Tensor:
    return collectives.reduce_scatter_tensor_autograd(x, "sum", 1, group) if group else x


def choose_what_to_save() -> Any:
    """Attention, the reduce-scatters, and every other matmul."""
    counts = {False: itertools.count(1), True: itertools.count(1)}

    def choose(context: Any, op: Any, *_: object, **__: object) -> checkpoint.CheckpointPolicy:
        is_saved = "_scaled_dot_product" in str(op) or "reduce_scatter" in str(op)
        if op is torch.ops.aten.mm.default:
            is_saved = next(counts[context.is_recompute]) % 2 == 1
        return checkpoint.CheckpointPolicy["MUST_SAVE" if is_saved else "PREFER_RECOMPUTE"]

    return checkpoint.create_selective_checkpoint_contexts(choose)


def save_nothing() -> Any:
    """Without a policy, the compiler now keeps what collectives return. Those runs did not."""
    return checkpoint.create_selective_checkpoint_contexts([])


class Block(llama.Block):
    def __init__(self, run: Run, group: Any) -> None:
        super().__init__(run, group)
        self.recompute = run.recompute
        self.rotate = llama.rotate_as_complex if "titan" in run.framework else llama.rotate
        self.q, self.k, self.v = (nn.Linear(run.hidden, n * self.depth, False) for n in self.heads)

    def compute(self, x: Tensor, turns: Tensor) -> Tensor:
        y = gather(self.norm1(x), self.group)
        query, key, value = (
            own(y).unflatten(-1, (-1, self.depth)) for own in (self.q, self.k, self.v)
        )
        heads = self.rotate(query, turns), self.rotate(key, turns), value
        mixed = self.attend(*(each.transpose(1, 2) for each in heads), is_causal=True)
        x = x + scatter(mixed, self.group)
        return x + scatter(self.feed_forward(gather(self.norm2(x), self.group)), self.group)

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        if self.recompute == "none":
            return self.compute(x, turns)
        policy = save_nothing if self.recompute == "full" else choose_what_to_save
        result: Tensor = checkpoint.checkpoint(
            self.compute, x, turns, use_reentrant=False, context_fn=policy
        )
        return result


class Model(nn.Module):
    def __init__(self, run: Run, group: Any) -> None:
        super().__init__()
        self.group = group
        self.words = nn.Embedding(run.vocab // run.tp, run.hidden)
        self.layers = nn.ModuleList(Block(run, group) for _ in range(run.layers))
        self.norm = llama.Norm(run.hidden)
        self.head = nn.Linear(run.hidden, run.vocab // run.tp, bias=False)
        self.turns = nn.Buffer(torch.empty(run.seq, run.head_dim // 2, 2))

    def forward(self, tokens: Tensor) -> Tensor:
        x = scatter(self.words(tokens), self.group)
        for layer in self.layers:
            x = layer(x, self.turns)
        result: Tensor = self.head(gather(self.norm(x), self.group))
        return result


def compute_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())


def set_up(run: Run) -> Callable[[], object]:
    names = "replicas", "shards", "tensor"
    mesh = init_device_mesh("cuda", (run.dp, run.fsdp, run.tp), mesh_dim_names=names)
    # The runs are from before PyTorch preferred cuDNN's attention.
    torch.backends.cuda.enable_cudnn_sdp(False)
    with torch.device("meta"):
        model = Model(run, mesh.get_group("tensor") if run.tp > 1 else None)
    find_loss = compute_loss
    if "compile" in run.framework:
        find_loss = torch.compile(compute_loss)
        for layer in model.layers:
            layer.compile()
    policy = MixedPrecisionPolicy(
        torch.bfloat16,
        reduce_dtype=torch.float32 if "titan" in run.framework else torch.bfloat16,
        cast_forward_inputs=False,
    )
    for module in *model.layers, model:
        fully_shard(module, mesh=mesh[names[run.dp == 1 : 2]], mp_policy=policy)
    model.to_empty(device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.zeros(run.micro_batch, run.seq, dtype=torch.long, device="cuda")

    def step() -> None:
        find_loss(model(tokens), tokens).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    return step
