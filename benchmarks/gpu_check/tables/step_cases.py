"""The whole steps that are timed, and their models' sizes."""

from collections.abc import Iterator
from dataclasses import replace

from .case import Case, Sizes

_LLAMA_1B = {"layers": 16, "hidden": 2048, "heads": 32, "kv_heads": 8, "ffn": 8192}
_LLAMA_1B["vocabulary"] = 128256
_LLAMA_8B = _LLAMA_1B | {"layers": 32, "hidden": 4096, "ffn": 14336}
_MOE = _LLAMA_1B | {"layers": 4, "ffn": 4096, "vocabulary": 32000, "experts": 8, "top_k": 2}
_GPT2 = {"layers": 12, "hidden": 768, "heads": 12, "ffn": 3072, "vocabulary": 50257}
_BERT_LARGE = {"layers": 24, "hidden": 1024, "heads": 16, "ffn": 4096, "vocabulary": 30522}
_RESNET = {"side": 224, "width": 64, "classes": 1000}
_MLP = {"layers": 4, "hidden": 1024, "classes": 10}
_TINY = {
    "layers": 2,
    "hidden": 32,
    "heads": 4,
    "kv_heads": 2,
    "ffn": 48,
    "vocabulary": 64,
    "experts": 4,
    "side": 32,
    "width": 2,
    "classes": 10,
    "batch": 2,
    "sequence": 8,
}
# So small that the steps, which all see one batch, hardly change the experts' routing.
LEARNING_RATE = 1e-6


def list_resnet50_blocks(stem_width: int) -> Iterator[tuple[int, int, int]]:
    """Each bottleneck's input channels, inner channels and stride."""
    inputs = stem_width
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = stem_width << stage
        for block in range(blocks):
            yield inputs, width, 2 if stage and not block else 1
            inputs = 4 * width


def _feed(model: Sizes, batch: int, sequence: int) -> Sizes:
    return model | {"batch": batch, "sequence": sequence}


# The most wanted come first, in case time runs out.
_TORCH_STEPS = (
    Case("llama", "plain", "train", "bf16", _feed(_LLAMA_1B, 2, 2048)),
    Case("moe", "grouped", "train", "bf16", _feed(_MOE, 4, 2048)),
    Case("resnet50", "nhwc", "train", "autocast", _RESNET | {"batch": 128}),
    Case("llama", "plain", "decode", "bf16", _feed(_LLAMA_8B, 16, 2048)),
    Case("llama", "plain", "infer", "bf16", _feed(_LLAMA_8B, 1, 4096)),
    Case("llama", "checkpointed", "train", "autocast", _feed(_LLAMA_1B, 1, 4096)),
    Case("gpt2", "plain", "train", "autocast", _feed(_GPT2, 8, 1024)),
    Case("bert", "plain", "infer", "f16", _feed(_BERT_LARGE, 32, 512)),
    Case("resnet50", "nchw", "train", "f32", _RESNET | {"batch": 64}),
    Case("resnet50", "nhwc", "infer", "f16", _RESNET | {"batch": 8}),
    Case("moe", "looped", "train", "bf16", _feed(_MOE, 4, 2048)),
    Case("mlp", "plain", "train", "f32", _MLP | {"batch": 256}),
)
_JAX_STEPS = (
    Case("llama", "unrolled", "train", "bf16", _feed(_LLAMA_1B, 2, 2048)),
    Case("llama", "unrolled", "decode", "bf16", _feed(_LLAMA_1B, 16, 2048)),
    Case("moe", "unrolled", "train", "bf16", _feed(_MOE, 4, 2048)),
    Case("resnet50", "nhwc", "train", "bf16", _RESNET | {"batch": 128}),
    Case("llama", "scanned", "train", "bf16", _feed(_LLAMA_1B, 2, 2048)),
)


def _shrink(case: Case) -> Case:
    return replace(case, sizes={name: _TINY.get(name, size) for name, size in case.sizes.items()})


def list_torch_steps(on_cpu: bool) -> list[Case]:
    return [_shrink(case) if on_cpu else case for case in _TORCH_STEPS]


def list_jax_steps(on_cpu: bool) -> list[Case]:
    return [_shrink(case) if on_cpu else case for case in _JAX_STEPS]
