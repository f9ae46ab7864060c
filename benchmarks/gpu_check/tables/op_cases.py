"""The ops that are timed, their sizes, and their FLOPs."""

import itertools
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from .case import Case, Sizes


@dataclass(frozen=True)
class _Family:
    """Stands for every combination of its words and sizes."""

    name: str
    variants: str
    modes: str
    dtypes: str
    sizes: list[Sizes]
    """The first is tiny, for the CPU and for the host's costs."""

    def list_series(self) -> Iterator[list[Case]]:
        for words in itertools.product(*map(str.split, (self.variants, self.modes, self.dtypes))):
            variant, mode, dtype = words
            yield [Case(self.name, variant, mode, dtype, sizes) for sizes in self.sizes]


def _label(names: str, *rows: Iterable[int]) -> list[Sizes]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


# From the launch floor, through the sizes that the L2 holds, to the memory's rate.
_MAPS = _label("rows columns", (8, 128), *((4**n, 4096) for n in (0, 2, 4, 5, 6, 7, 8)))
_COPIES = _label("rows columns", (8, 128), *((4**n, 4096) for n in (2, 4, 5, 6, 7)))
_ROWS = _label(
    "rows columns", (8, 128), *itertools.product((16, 2048, 32768), (128, 768, 4096, 8192))
)
_IMAGES = _label(
    "batch channels side",
    (2, 8, 4),
    *((8, 64, 56), (128, 64, 112), (128, 256, 56), (128, 512, 28), (128, 2048, 7)),
)
_LOGITS = _label(
    "rows columns", (8, 128), *itertools.product((128, 4096), (1000, 32000, 50257, 128256))
)
_LOOKUPS = _label(
    "tokens vocabulary columns",
    (8, 32, 16),
    *((n, *table) for n in (16, 2048, 32768) for table in ((50257, 768), (128256, 4096))),
)
_PARAMETERS = _label(
    "tensors elements", (4, 64), (64, 2**10), (256, 2**16), (64, 2**20), (16, 2**24), (1, 2**27)
)
# ResNet-50's kinds of layer, a depthwise one, and a vision transformer's patches.
_LAYERS = (
    (224, 3, 64, 7, 2, 1),
    (56, 64, 64, 3, 1, 1),
    (56, 64, 256, 1, 1, 1),
    (56, 128, 128, 3, 2, 1),
    (28, 512, 128, 1, 1, 1),
    (14, 256, 256, 3, 1, 1),
    (14, 1024, 2048, 1, 2, 1),
    (7, 512, 512, 3, 1, 1),
    (56, 144, 144, 3, 1, 144),
    (224, 3, 768, 16, 16, 1),
)
_CONVOLUTIONS = _label(
    "batch side inputs outputs window stride groups",
    (2, 8, 8, 16, 3, 2, 1),
    *((batch, *layer) for batch in (8, 128) for layer in _LAYERS),
)
_ATTENTION = "batch queries keys heads kv_heads head_dim"
_MULTI_HEAD = _label(
    _ATTENTION,
    (2, 16, 16, 2, 2, 64),
    (64, 197, 197, 12, 12, 64),
    (32, 512, 512, 16, 16, 64),
    (8, 1024, 1024, 12, 12, 64),
    (2, 4096, 4096, 32, 32, 128),
)
_GROUPED = _label(
    _ATTENTION,
    (1, 512, 512, 32, 8, 128),
    (2, 2048, 2048, 32, 8, 64),
    (4, 2048, 2048, 32, 8, 128),
    (1, 8192, 8192, 32, 8, 128),
)
_DECODING = _label(
    _ATTENTION,
    (2, 1, 16, 4, 2, 64),
    *((batch, 1, keys, 32, 8, 128) for batch in (1, 16, 64) for keys in (1024, 8192)),
)
_WEIGHTS = (1024, 1024), (4096, 4096), (14336, 4096), (4096, 14336), (8192, 8192)
_MATMULS = _label(
    "m n k", (32, 48, 64), *((m, *weight) for m in (32, 256, 2048, 8192) for weight in _WEIGHTS)
)

_BOTH, _FLOATS = "forward backward", "bf16 f32"
_CONVOLUTION_MODES = "forward backward-data backward-weights"
_FUSED_ATTENTION = "flash-causal flash-full cudnn-causal cudnn-full"
_FAMILIES = (
    _Family("elementwise", "fill scale add mul add-bias where exp", "forward", _FLOATS, _MAPS),
    _Family("elementwise", "relu gelu silu", _BOTH, _FLOATS, _MAPS),
    _Family("elementwise", "dropout", _BOTH, "bf16", _MAPS),
    _Family("cast", "to-bf16", "forward", "f32 int8", _MAPS),
    _Family("cast", "to-f32 to-fp8", "forward", "bf16", _MAPS),
    _Family("copy", "dense transpose heads slice repeat concatenate", "forward", _FLOATS, _COPIES),
    _Family("sum", "rows columns", "forward", _FLOATS, _COPIES),
    _Family("norm", "layer rms", _BOTH, _FLOATS, _ROWS),
    _Family("batch-norm", "nchw nhwc", _BOTH, _FLOATS, _IMAGES),
    _Family("softmax", "rows", _BOTH, _FLOATS, _ROWS),
    _Family("cross-entropy", "mean", _BOTH, _FLOATS, _LOGITS),
    _Family("embedding", "uniform", _BOTH, _FLOATS, _LOOKUPS),
    _Family("optimizer", "adamw-foreach adamw-fused", "forward", _FLOATS, _PARAMETERS),
    _Family("optimizer", "adamw-loop sgd-foreach clip-norm", "forward", "f32", _PARAMETERS),
    _Family("convolution", "nhwc", _CONVOLUTION_MODES, "bf16", _CONVOLUTIONS),
    _Family("convolution", "nchw", _CONVOLUTION_MODES, "tf32", _CONVOLUTIONS),
    _Family("attention", _FUSED_ATTENTION, _BOTH, "bf16", _MULTI_HEAD + _GROUPED),
    _Family("attention", "efficient-full", _BOTH, _FLOATS, _MULTI_HEAD),
    _Family("attention", "flash-decode cudnn-decode", "forward", "bf16", _DECODING),
    _Family("matmul", "plain", "forward", "bf16 fp8 int8", _MATMULS),
    _Family("matmul", "row-scaled", "forward", "fp8", _MATMULS),
)
# The host's work alone is of interest.
_HOST_FAMILIES = (
    _Family("view", "empty reshape transpose slice", "forward", "bf16", _MAPS),
    _Family("linear", "bias", _BOTH, _FLOATS, _MATMULS),
)
_GPU_ONLY_VARIANTS = "cudnn", "efficient", "row-scaled"


def _list_tiny(families: Iterable[_Family], on_cpu: bool) -> list[Case]:
    cases = [series[0] for family in families for series in family.list_series()]
    return [case for case in cases if not (on_cpu and case.variant.startswith(_GPU_ONLY_VARIANTS))]


def list_op_cases(on_cpu: bool) -> list[Case]:
    """The series take turns, so that a run that is cut short lacks sizes, and not kinds of op."""
    if on_cpu:
        return _list_tiny(_FAMILIES, on_cpu)
    rng = random.Random(0)
    everything = (series[1:] for family in _FAMILIES for series in family.list_series())
    shuffled = [rng.sample(series, len(series)) for series in everything]
    return [case for turn in itertools.zip_longest(*shuffled) for case in turn if case]


def list_host_cases(on_cpu: bool) -> list[Case]:
    cases = _list_tiny(_HOST_FAMILIES + _FAMILIES, on_cpu)
    differentiated = [case for case in cases if case.mode in ("backward", "backward-weights")]
    return cases + [replace(case, mode="forward-with-grad") for case in differentiated]


def list_rate_cases(on_cpu: bool) -> list[Case]:
    durations = {"bf16": 15_000, "fp8": 5000, "f16": 3000, "tf32": 3000, "int8": 3000, "f32": 3000}
    sizes = _MATMULS[0] if on_cpu else {"m": 8192, "n": 8192, "k": 8192}
    return [
        Case("matmul", "plain", "forward", dtype, sizes | {"ms": ms // 100 if on_cpu else ms})
        for dtype, ms in durations.items()
    ]


def get_padding(window: int, stride: int) -> int:
    """Patches that do not overlap have none."""
    return 0 if window == stride else window // 2


def count_flops(case: Case) -> int | None:
    """Two for each multiply-add that the result needs. None for an op that memory limits."""
    sizes = case.sizes
    if case.name == "matmul":
        return 2 * sizes["m"] * sizes["n"] * sizes["k"]
    if case.name == "convolution":
        window, stride = sizes["window"], sizes["stride"]
        side = (sizes["side"] + 2 * get_padding(window, stride) - window) // stride + 1
        terms = window**2 * sizes["inputs"] // sizes["groups"]
        return 2 * sizes["batch"] * side**2 * sizes["outputs"] * terms
    if case.name == "attention":
        queries, keys = sizes["queries"], sizes["keys"]
        pairs = queries * (keys + 1) // 2 if case.variant.endswith("causal") else queries * keys
        # The backward pass computes the scores again, and four gradients.
        matmuls = 5 if case.mode == "backward" else 2
        return 2 * matmuls * sizes["batch"] * sizes["heads"] * pairs * sizes["head_dim"]
    return None
