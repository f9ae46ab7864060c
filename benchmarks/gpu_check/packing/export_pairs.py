"""Writes the functions that two targets both run: `python -m gpu_check.packing.export_pairs`."""

import json

from ..memory_bound import list_functions
from ..workloads import DIRECTIONS, LIBRARY_CALLS, Conv, Gemm
from .export import lower, lower_call

SMALL_CALLS: list[Gemm | Conv] = [
    Gemm("f32", 131, 67, 259),
    Gemm("f64", 67, 130, 33, "km,nk", batch=3),
    *(Conv("f32", direction, 2, 13, 6, 10, 3, 2, 1) for direction in DIRECTIONS),
]


def _lower_functions(array_bytes: int) -> dict[str, str]:
    functions = list_functions(array_bytes)
    return {name: lower(function, args) for name, function, args in functions if "f32" in name}


if __name__ == "__main__":
    calls = [call for call in LIBRARY_CALLS if call.type in ("f32", "f64")]
    modules = {
        "small functions": _lower_functions(1 << 20),
        "small calls": {call.name: lower_call(call) for call in SMALL_CALLS},
        "large functions": _lower_functions(256 << 20),
        "large calls": {call.name: lower_call(call) for call in calls},
    }
    print(json.dumps(modules))
