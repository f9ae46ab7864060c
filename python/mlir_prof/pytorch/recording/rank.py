"""Records one rank's step."""

import gc
import os
import pickle
import runpy
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from .. import internals
from ..job import Job
from ..op_costs import REGISTERED
from ..packing import unpack
from ..stand_in import StandIn
from .collectives import Collectives
from .compiled import record_compiled_kernels
from .events import Step
from .files import protect_files
from .peers import Peers, publish
from .recorder import Recorder, RecordingError
from .rnns import imitate_cudnn_rnns
from .shapes import register_missing_shapes
from .steps import StepFinder
from .writer import RankStep


def _describe_rank(job: Job, rank: int) -> dict[str, object]:
    """As `torchrun` does."""
    hosts = -(-job.world_size // job.local_size)
    return {
        "RANK": rank,
        "ROLE_RANK": rank,
        "LOCAL_RANK": rank % job.local_size,
        "GROUP_RANK": rank // job.local_size,
        "WORLD_SIZE": job.world_size,
        "ROLE_WORLD_SIZE": job.world_size,
        "LOCAL_WORLD_SIZE": job.local_size,
        "GROUP_WORLD_SIZE": hosts,
        "MASTER_ADDR": "localhost",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "prof",
    }


def _patch_pytorch(recorder: Recorder) -> None:
    def resize(run: Any, memory: torch.UntypedStorage, size: int) -> Any:
        result = run(memory, size)
        recorder.note_resize(memory)
        return result

    def fetch(run: Any, iterator: Any) -> Any:
        with recorder.paused():
            batch = run(iterator)
        recorder.step.notes["the data loader is taken to have each batch ready"] = None
        return batch

    def show(run: Any, tensor: torch.Tensor, **options: Any) -> Any:
        """Printing turns dispatch modes off, and would then compute on the device."""
        return run(tensor.detach().cpu() if tensor.is_cuda else tensor, **options)

    def read(run: Any, tensor: torch.Tensor, *args: Any, **options: Any) -> Any:
        """These read the host's memory with no op."""
        if torch.compiler.is_compiling() or type(tensor) is not torch.Tensor:
            return run(tensor, *args, **options)
        with internals.without_modes():
            if not tensor.is_meta and tensor.numel() and not recorder.values.is_known(tensor):
                recorder.note("unknown values that the host reads are taken to be 1, or if many 0")
        return run(tensor, *args, **options)

    def refuse_spawning(*_: object, **__: object) -> NoReturn:
        raise RecordingError(
            "the script starts its own ranks; have it read its rank from RANK, as under torchrun"
        )

    for name in ("numpy", "tolist"):
        internals.wrap(torch.Tensor, name, read)
    for name in ("spawn", "start_processes"):
        internals.wrap(torch.multiprocessing, name, refuse_spawning)
    internals.wrap(torch.UntypedStorage, "resize_", resize)
    internals.wrap(torch.Tensor, "__repr__", show)
    internals.watch_data_loaders(fetch)
    internals.show_copies_of_literals()
    # They are chosen by name, and need not be installed to be costed.
    for name in ("FA3", "FA4"):
        torch.nn.attention.register_flash_attention_impl(name, register_fn=lambda: None)
    # A data loader's workers compute for real.
    os.register_at_fork(after_in_child=internals.leave_mode)
    # The order of ops is then the program's own.
    torch.autograd.set_multithreading_enabled(False)
    # It is one op that hides a layer's kernels, which are much the same without it.
    torch.backends.mha.set_fastpath_enabled(False)


def _run_script(command: list[str]) -> None:
    try:
        if command[0] == "-m":
            sys.argv, sys.path[0] = command[1:], str(Path.cwd())
            runpy.run_module(command[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv, sys.path[0] = command, str(Path(command[0]).resolve().parent)
            runpy.run_path(command[0], run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise RecordingError(f"the script exited with {stop.code!r}") from None


def _run_steps(job: Job, recorder: Recorder, finder: StepFinder) -> NoReturn:
    if job.joins_group:
        dist.init_process_group("nccl" if job.gpu else "gloo")
    step: Callable[[], object] = unpack(job.setup, recorder.device)()
    if not callable(step):
        raise RecordingError(f"setup() must return the step as a function, and returned {step!r}")
    recorder.start_step()
    while True:
        step()
        finder.end_step()


def record_rank(job: Job, rank: int, stand_in: StandIn | None, folder: Path) -> NoReturn:
    """Leaves the step in the folder, and ends the process."""

    def finish(step: Step) -> NoReturn:
        gc.disable()
        step.notes |= recorder.assumptions
        peak = recorder.storages.peak_bytes
        startup = peak if job.gpu and peak > step.peak_bytes else 0
        facts, threads = recorder.storages.facts, torch.get_num_threads()
        recording = RankStep(rank, step, facts, threads, startup)
        publish(folder / f"step-{rank}", pickle.dumps(recording))
        sys.stdout.flush()
        sys.stderr.flush()
        # No `finally` of the script's gets to save or to report anything.
        os._exit(0)

    if job.command or job.joins_group:
        os.environ |= {name: str(value) for name, value in _describe_rank(job, rank).items()}
    # No kernel has to have been built for the GPU.
    warnings.filterwarnings("ignore", "(?s).*(compute|CUDA) capability", module="torch.cuda")
    if job.gpu and job.joins_group:
        torch.cuda.set_device(rank % job.local_size)
    recorder = Recorder(stand_in)
    _patch_pytorch(recorder)
    backends = internals.use_fake_process_groups(rank, job.world_size)
    Collectives(recorder, Peers(folder, rank), rank, backends)
    record_compiled_kernels(recorder)
    if job.gpu:
        imitate_cudnn_rnns(recorder)
        register_missing_shapes()
    protect_files(folder, recorder)
    finder = StepFinder(recorder, finish, watches_script=bool(job.command))
    internals.hide_from_compiler(Recorder.__torch_dispatch__)
    # Young cycles may hold tensors, and die as they really would.
    gc.set_threshold(*gc.get_threshold()[:2], 1 << 20)
    gc.enable()
    with recorder:
        for path in job.preloads:
            runpy.run_path(path)
        if job.op_costs:
            REGISTERED.update(unpack(job.op_costs, recorder.device))
        if not job.command:
            _run_steps(job, recorder, finder)
        _run_script(job.command)
        finder.end_script()
