"""Times `prof-torch` on Hugging Face's Llama under FSDP. As a script, it is that job."""

import sys

import torch
import torch.distributed as dist

from common import measure, print_cells, print_titles

from .models import LLAMA_8B, LLAMA_70B, Case, build

JOBS = {"8B": (LLAMA_8B, 64, 20), "70B": (LLAMA_70B, 1024, 60)}


def _train(name: str) -> None:
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    dist.init_process_group("nccl")
    case = Case("llama", 1, 8192, checkpoints=name == "70B", config=JOBS[name][0])
    model, _ = build(case, "meta")
    for module in (*model.model.layers, model):
        fully_shard(module, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
    optimizer = torch.optim.AdamW(model.to_empty(device="cuda").parameters())
    while True:
        tokens = torch.randint(1000, (1, case.length), device="cuda")
        model(tokens, labels=tokens).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


def benchmark() -> None:
    print_titles("Llama-3", "Ranks", "Seconds", "Target", "Largest process")
    for name, (_, ranks, target) in JOBS.items():
        done = measure(
            "prof-torch", "--device=h100", "--world-size", ranks, "-m", __spec__.name, name
        )
        print_cells(name, ranks, f"{done.seconds:.1f}", target, f"{done.peak_bytes / 1e9:.1f} GB")


if __name__ == "__main__":
    _train(sys.argv[1])
