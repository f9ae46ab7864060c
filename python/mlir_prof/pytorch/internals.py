"""Every private API of PyTorch's that prof uses. `recording/self_test.py` tries them."""

import functools
import importlib
import importlib.machinery
import sys
import types
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from torch._subclasses import fake_tensor
from torch.utils import _python_dispatch, _pytree

_C: Any = torch._C
_c10d: Any = dist.distributed_c10d
_Key = _C.DispatchKey

Op = Any
"""An overload of an op, such as `torch.ops.aten.add.Tensor`."""
FakeTensorMode: Any = fake_tensor.FakeTensorMode
tree_leaves: Callable[[Any], list[Any]] = _pytree.tree_leaves
tree_map_only: Callable[..., Any] = _pytree.tree_map_only
without_modes: Callable[[], Any] = _python_dispatch._disable_current_modes
get_autograd_node: Callable[[], Any] = _C._current_autograd_node
count_autograd_nodes: Callable[[], int] = _C._autograd._get_sequence_nr
get_fake_mode: Callable[[], object] = functools.partial(
    _C._get_dispatch_mode, _C._TorchDispatchModeKey.FAKE
)


NEEDS_VALUES = fake_tensor.DataDependentOutputException, fake_tensor.DynamicOutputShapeException


def load_fake_tensors() -> None:
    importlib.import_module("torch._dynamo")


def has_no_shapes(error: Exception) -> bool:
    """Whether the error says that an op has no implementation for fake tensors."""
    return isinstance(error, fake_tensor.UnsupportedOperatorException) or "no fake impl" in str(
        error
    )


class DispatchMode(_python_dispatch.TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise `torch.compile` would do nothing while the mode is on."""
        return True


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function with `wrapper`, which gets the function as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def find_op(name: str, overload: str) -> Op:
    """Only an op of the dispatcher's, and none of TorchScript's, which can do anything."""
    namespace, _, short = name.partition(".")
    if namespace == "torchvision":
        importlib.import_module(namespace)
    op = getattr(getattr(getattr(torch.ops, namespace), short), overload)
    if not _C._dispatch_has_kernel(op.name()):
        raise ValueError(f"{name} is no op on tensors")
    return op


def list_device_work(profile: Any) -> list[tuple[int, int, str]]:
    """Each kernel's and each copy's start and end, in nanoseconds, and its name; in order."""
    return sorted(
        (each.start_ns(), each.end_ns(), each.name())
        for each in profile.kineto_results.events()
        if each.device_type() == _C._autograd.DeviceType.CUDA
    )


def hold_stream(cycles: int) -> None:
    """Launches a kernel that only waits, and is named `spin_kernel`."""
    _C._cuda_sleep(cycles)


def get_schema(op: Op) -> Any:
    return op._schema


def get_node_number(node: Any) -> int:
    return int(node._sequence_nr())


def get_stream() -> int:
    """The current one's handle."""
    return int(_C._cuda_getCurrentRawStream(_C._cuda_getDevice()))


def has_own_dispatch(kind: type[torch.Tensor]) -> bool:
    return kind.__torch_dispatch__ is not _C._disabled_torch_dispatch_impl


def _has_kernel(op: Op, key: Any) -> bool:
    name = op.name()
    return bool(
        _C._dispatch_has_kernel(name) and _C._dispatch_has_kernel_for_dispatch_key(name, key)
    )


def has_device_kernel(op: Op, device: str) -> bool:
    return _has_kernel(op, getattr(_Key, device.upper()))


def find_body(op: Op, device: str, *, is_implicit: bool) -> Callable[..., Any] | None:
    """The op's own code. An implicit one is made of other ops, on every device."""
    explicit = _Key.CompositeExplicitAutogradNonFunctional, _Key.CompositeExplicitAutograd
    own = [getattr(_Key, device.upper()), *explicit]
    keys = [key for key in [*own, _Key.CompositeImplicitAutograd] if _has_kernel(op, key)]
    if not keys or (is_implicit and keys[0] in own):
        return None
    return functools.partial(op._op_dk, keys[0])


def find_higher_order_body(op: Op, device: str) -> Callable[..., Any] | None:
    """None for an ordinary op, which takes no functions."""
    if not isinstance(op, torch._ops.HigherOrderOperator):
        return None
    keys = _Key.BackendSelect, getattr(_Key, device.upper()), _Key.CompositeExplicitAutograd
    return next(op.py_kernels[key] for key in keys if key in op.py_kernels)


def show_copies_of_literals() -> None:
    """`torch.tensor(data, device=...)` would copy to the device behind the dispatcher's back."""
    _C._set_only_lift_cpu_tensors(True)


def leave_mode() -> None:
    while _C._len_torch_dispatch_stack():
        _python_dispatch._pop_mode()


def is_tf32_allowed(kind: str) -> bool:
    """`kind` is "matmul" or "conv"."""
    return bool(_C._get_fp32_precision_getter("cuda", kind) == "tf32")


def allow_tf32(is_allowed: bool) -> None:
    for kind in ("matmul", "conv"):
        _C._set_fp32_precision_setter("cuda", kind, "tf32" if is_allowed else "ieee")


def find_flop_formula(op: Op) -> Callable[..., int] | None:
    """As `torch.utils.flop_counter.register_flop_formula` was given it."""
    counter = importlib.import_module("torch.utils.flop_counter")
    formula: Callable[..., int] | None = counter.flop_registry.get(op.overloadpacket)
    return formula


def watch_backward_passes(run: Callable[..., Any]) -> None:
    wrap(torch.autograd, "_engine_run_backward", run)


def creates_graph(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """From the arguments of a backward pass."""
    return bool(args[3] if len(args) > 3 else kwargs.get("create_graph"))


def watch_checkpoints(note: Callable[[], None]) -> AbstractContextManager[Any]:
    module: Any = importlib.import_module("torch.utils.checkpoint")
    infer = module._infer_device_type

    def watch(*args: Any) -> Any:
        note()
        return infer(*args)

    return mock.patch.object(module, "_infer_device_type", watch)


def watch_rnns(run: Callable[..., Any]) -> None:
    rnn: Any = torch.nn.modules.rnn
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        wrap(rnn._VF, name, run)
    rnn.RNNBase.flatten_parameters = lambda _: None


def watch_data_loaders(fetch: Callable[..., Any]) -> None:
    wrap(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", fetch)


def use_fake_process_groups(rank: int, world_size: int) -> dict[str, str]:
    """Whatever back end and rendezvous a program asks for, it gets one with no peers.

    Returns the back end that each group asked for, by its name.
    """
    importlib.import_module("torch.testing._internal.distributed.fake_pg")
    asked: dict[str, str] = {}

    def make_group(
        make: Any, size: int, own: int, ranks: Any, backend: Any, *rest: Any, **more: Any
    ) -> Any:
        # With a device, NCCL would connect at once.
        more |= {"device_id": None, "backend_options": None}
        made = make(size, own, ranks, dist.Backend("fake"), *rest, **more)
        if isinstance(made[0], dist.ProcessGroup):
            first = next(iter(asked.values()), "nccl" if torch.cuda.is_available() else "gloo")
            asked[made[0].group_name] = first if backend in ("fake", "undefined") else backend
        return made

    def get_backend(get: Any, group: Any = None) -> Any:
        # PyTorch's own code would go on to call NCCL. Its pipelines refuse a group that is fake.
        caller = sys._getframe(2).f_globals["__name__"]
        if caller.startswith("torch.") and caller != "torch.distributed.pipelining.schedules":
            return get(group)
        return asked.get((group or _c10d._get_default_group()).group_name, get(group))

    wrap(_c10d, "_new_process_group_helper", make_group)
    wrap(dist, "get_backend", get_backend)
    _c10d.rendezvous = lambda *_, **__: iter([(dist.HashStore(), rank, world_size)])
    return asked


def get_group(argument: Any) -> Any:
    """From the argument of a c10d op."""
    return dist.ProcessGroup.unbox(argument)


def is_sum(argument: Any) -> bool:
    return bool(argument.op() == int(_C._distributed_c10d.ReduceOp.SUM))


def make_work(tensors: list[torch.Tensor]) -> Any:
    """One that has ended."""
    future: Any = torch.futures.Future()
    future.set_result(tensors)
    return _C._distributed_c10d._create_work_from_future(future)


def watch_works(
    wait: Callable[..., Any], end_batch: Callable[..., Any], start_batch: Callable[..., Any]
) -> None:
    for kind in (dist.Work, _C._distributed_c10d.FakeWork):
        wrap(kind, "wait", wait)
    wrap(dist.ProcessGroup, "_start_coalescing", start_batch)
    wrap(dist.ProcessGroup, "_end_coalescing", end_batch)


def to_plain_module(program: torch.export.ExportedProgram) -> torch.nn.Module:
    return program.module(check_guards=False)


def list_inner_tensors(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Such as a DTensor's shard; a plain tensor itself."""
    if not _python_dispatch.is_traceable_wrapper_subclass(tensor):
        return [tensor]
    parts = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
    return [inner for part in parts if torch.is_tensor(part) for inner in list_inner_tensors(part)]


def when_imported(name: str, patch: Callable[[Any], None]) -> None:
    """Importing the compiler takes seconds, and most programs do not."""
    if name in sys.modules:
        patch(sys.modules[name])
        return

    def load(run: Any, module: types.ModuleType) -> None:
        run(module)
        patch(module)

    def find_spec(wanted: str, path: Any, *_: object) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(wanted, path) if wanted == name else None
        if spec:
            wrap(spec.loader, "exec_module", load)
        return spec

    sys.meta_path.insert(0, types.SimpleNamespace(find_spec=find_spec))


def hide_from_compiler(*functions: Any) -> None:
    """Dynamo compiles neither them nor what they call, though it traces into them from a caller."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for function in functions:
        frames.set_code_exec_strategy(function.__code__, skip)


def replace_cuda_graphs(
    begin: Callable[..., None],
    end: Callable[..., None],
    replay: Callable[..., None],
    is_capturing: Callable[[], bool],
) -> None:
    """Each of the first three takes the graph."""
    graphs: Any = torch.cuda.graphs
    for name, own in (("capture_begin", begin), ("capture_end", end), ("replay", replay)):
        wrap(graphs.CUDAGraph, name, lambda _, *args, own=own, **kwargs: own(*args, **kwargs))
    graphs.CUDAGraph.pool = lambda _: (0, 1)
    graphs.CUDAGraph.instantiate = graphs.CUDAGraph.register_generator_state = lambda *_: None
    graphs._cuda_isCurrentStreamCapturing = is_capturing
    # Annotations need the driver.
    wrap(
        graphs.graph,
        "__init__",
        lambda make, *args, enable_annotations=False, **kwargs: make(*args, **kwargs),
    )


# Inductor's settings that would need kernels to run.
_WITHOUT_GPU = {
    "max_autotune": False,
    "max_autotune_gemm": False,
    "max_autotune_pointwise": False,
    "joint_graph_constant_folding": False,
    "force_shape_pad": True,
    "cpp_wrapper": False,
    "fx_graph_cache": False,
}


def replace_inductors_kernels(
    make_triton: Callable[[str, str], Any],
    make_cpp: Callable[[list[str]], Any],
    make_graphed: Callable[[Any], Any],
    enter: Callable[[], None],
) -> None:
    """From a kernel's name and source, or its C++ types. `enter` is called as a graph starts."""

    def patch_compiler(module: Any) -> None:
        module.AsyncCompile.triton = lambda _, name, text, *__, **___: make_triton(name, text)
        module.AsyncCompile.cpp_pybinding = lambda _, types, *__: make_cpp(types)

    def compile_graph(run: Any, *args: Any, config_patches: Any = None, **kwargs: Any) -> Any:
        patches = config_patches and config_patches | _WITHOUT_GPU
        return run(*args, config_patches=patches, **kwargs)

    def patch_graphs(module: Any) -> None:
        for name, value in _WITHOUT_GPU.items():
            setattr(module.config, name, value)
        wrap(module, "compile_fx", compile_graph)
        module.cudagraphify = lambda run, *_, **__: make_graphed(run)

    def call(run: Any, *args: Any) -> Any:
        enter()
        return run(*args)

    when_imported("torch._inductor.async_compile", patch_compiler)
    when_imported("torch._inductor.compile_fx", patch_graphs)
    when_imported(
        "torch._inductor.output_code", lambda own: wrap(own.CompiledFxGraph, "__call__", call)
    )


def replace_tritons_launches(launch: Callable[[str, Any, Any], None]) -> None:
    """It gets a kernel's name and its arguments."""

    def patch(triton: Any) -> None:
        def get_target() -> Any:
            major, minor = torch.cuda.get_device_capability()
            return triton.backends.compiler.GPUTarget("cuda", 10 * major + minor, 32)

        def describe(_: int) -> dict[str, int]:
            gpu: Any = torch.cuda.get_device_properties()
            return {
                "max_shared_mem": gpu.shared_memory_per_block_optin,
                "multiprocessor_count": gpu.multi_processor_count,
                "warpSize": 32,
                "max_num_regs": gpu.regs_per_multiprocessor,
            }

        def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
            while not isinstance(kernel, triton.JITFunction):
                kernel = kernel.fn
            if not warmup:
                launch(kernel.fn.__name__, args, kwargs)

        driver = types.SimpleNamespace(
            get_current_target=get_target,
            get_current_device=torch.cuda.current_device,
            get_current_stream=lambda _: get_stream(),
            get_active_torch_device=lambda: torch.device("cuda", torch.cuda.current_device()),
            get_benchmarker=lambda: None,
            utils=types.SimpleNamespace(get_device_properties=describe),
        )
        triton.runtime.driver.set_active(driver)
        triton.JITFunction.run = triton.runtime.Autotuner.run = run

    when_imported("triton", patch)
