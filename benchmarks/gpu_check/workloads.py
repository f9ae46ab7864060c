"""The library calls and the models that are timed, by prof and by its peers."""

from dataclasses import dataclass
from typing import Any

STORAGE = {
    "f64": "float64",
    "f32": "float32",
    "tf32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "fp8": "float8_e4m3fn",
    "int8": "int8",
}
PRODUCT_STORAGE = STORAGE | {"fp8": "bfloat16", "int8": "int32"}
DIRECTIONS = ("forward", "backward-data", "backward-weights")


@dataclass(frozen=True)
class Gemm:
    type: str
    m: int
    n: int
    k: int
    layout: str = "mk,kn"
    batch: int = 1

    @property
    def name(self) -> str:
        batch = f"{self.batch}x" * (self.batch > 1)
        return f"gemm {self.type} {batch}{self.m}x{self.n}x{self.k} {self.layout}"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        batch = (self.batch,) * (self.batch > 1)
        return [(*batch, *(getattr(self, dim) for dim in side)) for side in self.layout.split(",")]


@dataclass(frozen=True)
class Conv:
    """Square images in NHWC and filters in OHWI, padded by half the window."""

    type: str
    direction: str
    batch: int
    side: int
    inputs: int
    outputs: int
    window: int
    stride: int
    groups: int

    @property
    def name(self) -> str:
        sizes = f"{self.batch}x{self.side}x{self.side}x{self.inputs} to {self.outputs}"
        groups = f" in {self.groups} groups" * (self.groups > 1)
        return f"conv {self.type} {sizes}, {self.window}/{self.stride}{groups}, {self.direction}"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Those of the source, the weights and the destination."""
        side = (self.side - 1) // self.stride + 1
        return [
            (self.batch, self.side, self.side, self.inputs),
            (self.outputs, self.window, self.window, self.inputs // self.groups),
            (self.batch, side, side, self.outputs),
        ]


GEMMS = [
    Gemm("bf16", 256, 3072, 768),
    Gemm("bf16", 16, 4096, 4096, "mk,nk"),
    Gemm("bf16", 16384, 3072, 768),
    Gemm("bf16", 768, 3072, 16384, "km,kn"),
    Gemm("bf16", 1024, 1024, 64, "mk,nk", batch=192),
    Gemm("bf16", 4096, 4096, 4096),
    Gemm("bf16", 4096, 4096, 4096, "mk,nk"),
    Gemm("bf16", 8192, 8192, 8192),
    Gemm("f16", 4096, 4096, 4096),
    Gemm("tf32", 256, 3072, 768),
    Gemm("tf32", 256, 50304, 768, "mk,nk"),
    Gemm("tf32", 4096, 4096, 4096),
    Gemm("tf32", 4096, 4096, 4096, "mk,nk"),
    Gemm("f32", 256, 1024, 784),
    Gemm("f32", 2048, 2048, 2048),
    Gemm("f64", 2048, 2048, 2048),
    Gemm("fp8", 4096, 4096, 4096, "mk,nk"),
    Gemm("int8", 4096, 4096, 4096, "mk,nk"),
]
CONVS = [
    Conv(dtype, direction, *sizes)
    for dtypes, sizes in (
        (("bf16", "f16", "tf32", "f32"), (32, 56, 64, 64, 3, 1, 1)),
        (("bf16", "tf32"), (32, 28, 128, 512, 1, 1, 1)),
        (("bf16", "tf32"), (32, 28, 256, 256, 3, 2, 1)),
        (("bf16", "tf32"), (32, 7, 512, 512, 3, 1, 1)),
        (("bf16",), (32, 224, 3, 64, 7, 2, 1)),
        (("bf16",), (32, 56, 128, 128, 3, 1, 128)),
    )
    for dtype in dtypes
    for direction in DIRECTIONS
]
LIBRARY_CALLS: list[Gemm | Conv] = [*GEMMS, *CONVS]

RECORDED_STEPS = 5

# Each shared model's function in the zoo, and its arguments. The cheapest come first.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "mlp": ("mlp", {}),
    "dpsgd": ("dpsgd", {}),
    "alexnet": ("alexnet", {"batch": 8}),
    "gpt2": ("gpt", {}),
    "gpt2_bf16_large_batch": ("gpt", {"batch": 16, "seq": 1024, "dt": "bfloat16", "scan": True}),
    "resnet50": ("resnet50", {}),
}
