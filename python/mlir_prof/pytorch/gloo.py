"""Sweeps gloo's collectives on this host: `python -m mlir_prof.pytorch.gloo RANKS FILE`.

They are several times slower than MPI's, which `prof-comm sweep` times.
"""

import json
import multiprocessing
import os
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist

from ..workers.host import get_cpu_model

SIZES = [4**power for power in range(4, 14)]
REPEATS = 7


def _list_collectives(size: int, rank: int, ranks: int) -> dict[str, Callable[[], object]]:
    """`size` is the whole tensor's, as nccl-tests has it."""
    part = torch.zeros(max(size // 4 // ranks, 1))
    whole, other = part.repeat(ranks), part.repeat(ranks)

    def shift() -> None:
        sending = dist.isend(whole, (rank + 1) % ranks)
        dist.recv(other, (rank - 1) % ranks)
        if sending:
            sending.wait()

    return {
        "all_reduce": lambda: dist.all_reduce(whole),
        "all_gather": lambda: dist.all_gather(list(whole.chunk(ranks)), part),
        "reduce_scatter": lambda: dist.reduce_scatter(part, list(whole.chunk(ranks))),
        "all_to_all": lambda: dist.all_to_all_single(other, whole),
        "broadcast": lambda: dist.broadcast(whole, 0),
        "send_recv": shift,
    }


def _time_us(run: Callable[[], object]) -> float:
    dist.barrier()
    start = time.perf_counter()
    run()
    elapsed = torch.tensor(1e6 * (time.perf_counter() - start))
    dist.all_reduce(elapsed, dist.ReduceOp.MAX)
    return round(elapsed.item(), 1)


def _sweep(rank: int, ranks: int, path: Path) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{path}.store", rank=rank, world_size=ranks)
    head = {"format": "prof-sweep", "version": 1, "kind": "cpu", "device": get_cpu_model()}
    head |= {
        "library": f"gloo of PyTorch {torch.__version__}",
        "method": "single calls after a barrier; the maximum over ranks",
    }
    group = {
        "group": "host",
        "hosts": [socket.gethostname()],
        "ranks": ranks,
        "ranks_per_host": ranks,
        "groups_at_once": 1,
    }
    lines = [head]
    for size in SIZES:
        for name, run in _list_collectives(size, rank, ranks).items():
            run()
            times = [_time_us(run) for _ in range(REPEATS)]
            lines.append(group | {"collective": name, "bytes": size, "times_us": times})
    if not rank:
        path.write_text("".join(json.dumps(line) + "\n" for line in [*lines, {"finished": True}]))


def main() -> None:
    ranks, path = int(sys.argv[1]), Path(sys.argv[2])
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    start = multiprocessing.get_context("fork").Process
    others = [
        start(target=_sweep, args=(rank, ranks, path), daemon=True) for rank in range(1, ranks)
    ]
    for process in others:
        process.start()
    _sweep(0, ranks, path)
    for process in others:
        process.join()


if __name__ == "__main__":
    main()
