"""Matmuls and convolutions, within the limits of cuBLASLt and cuDNN."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .fault import require
from .opcodes import FLOATS, get_dtype

_TYPES = FLOATS | {"tf32": "float32", "i8": "int8", "i32": "int32", "i64": "int64"}
_TYPES |= {"f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2"}
_FP8_PAIRS = [("f8E4M3FN", "f8E4M3FN"), ("f8E4M3FN", "f8E5M2"), ("f8E5M2", "f8E4M3FN")]
_PRODUCT_RESULTS = {
    ("f64", "f64"): ("f64",),
    ("f32", "f32"): ("f32",),
    ("tf32", "tf32"): ("f32", "tf32"),
    ("f16", "f16"): ("f16", "f32"),
    ("bf16", "bf16"): ("bf16", "f32"),
    ("i8", "i8"): ("i32",),
} | dict.fromkeys(_FP8_PAIRS, ("bf16", "f16", "f32"))
_FIRST_WITH_FP8 = 89


def get_view(buffer, type_name, sizes, strides, offset=0):
    name, storage = buffer
    elements = storage.data.view(get_dtype(_TYPES[type_name]))
    require(min(sizes) > 0 and min(strides) >= 0, f"{name} has sizes {sizes}, strides {strides}")
    require(offset >= 0, f"the call starts before {name}")
    last = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    require((last + 1) * elements.itemsize <= storage.size, f"the call goes outside {name}")
    # `as_strided` cannot make arrays of the types that NumPy lacks.
    bits = elements[offset:].view(f"u{elements.itemsize}")
    return as_strided(bits, sizes, [each * bits.itemsize for each in strides]).view(elements.dtype)


def _check_separate(result, operands):
    require(all(result[1] is not each[1] for each in operands), "the result overwrites an operand")


def _check_product(call, compute_capability):
    types = call["typeA"], call["typeB"]
    name = f"{types[0]} x {types[1]} -> {call['typeC']}"
    require(call["typeC"] in _PRODUCT_RESULTS.get(types, ()), f"cuBLASLt has no {name}")
    require(len(call["batch"]) <= 1, "cuBLASLt has only one batch dimension")
    require(max(call[size] for size in "mnk") < 2**31, "cuBLASLt's sizes have 32 bits")
    if types in _FP8_PAIRS:
        require(compute_capability >= _FIRST_WITH_FP8, f"sm_{compute_capability} has no fp8")
        require(not call["transposeA"] and call["transposeB"], "fp8 needs only B transposed")
        sizes = [call[size] for size in ("k", "n", "lda", "ldb")]
        require(all(size % 16 == 0 for size in sizes), "fp8 needs k and n in multiples of 16")


def _get_matrices(call, buffers, compute_capability, offsets=(0, 0, 0)):
    _check_product(call, compute_capability)
    _check_separate(buffers[2], buffers[:2])
    (batch,) = call["batch"] or [{"size": 1}]

    def matrix(buffer, offset, letter, rows, columns):
        transposed, leading = call.get(f"transpose{letter}"), call[f"ld{letter.lower()}"]
        shape = (call[columns], call[rows]) if transposed else (call[rows], call[columns])
        require(leading >= shape[1], f"{letter}'s rows of {shape[1]} are only {leading} apart")
        strides = batch.get(f"stride{letter}", 0), leading, 1
        stored = get_view(buffer, call[f"type{letter}"], (batch["size"], *shape), strides, offset)
        return stored.swapaxes(1, 2) if transposed else stored

    return map(matrix, buffers, offsets, "ABC", "mkm", "knn")


def _multiply(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def run_gemm(call, buffers, compute_capability):
    run_fused_gemm({"gemm": call, "extras": [], "relu": False}, buffers, compute_capability)


def run_fused_gemm(fused, buffers, compute_capability):
    call, extras = fused["gemm"], dict(zip(fused["extras"], buffers[3:], strict=True))

    def read(name, type_name, otherwise, count=1):
        return get_view(extras[name], type_name, [count], [1]) if name in extras else otherwise

    offsets = [int(read(f"offset-{side}", "i64", [0])[0]) for side in "ab"]
    a, b, c = _get_matrices(call, buffers[:3], compute_capability, (*offsets, 0))
    for offset, operand in zip(offsets, (a, b), strict=True):
        require(offset * operand.itemsize % 16 == 0, "an operand is less aligned than promised")
    require(len(c) == 1 or call["batch"][0]["strideC"] > 0, "the batch's results overlap")
    require("scale" not in extras or call["typeA"].startswith("f8"), "only fp8 takes scales")
    product = _multiply(a, b) * read("scale", "f32", 1)
    product += np.asarray(read("bias", call["typeC"], 0, call["n"]), np.float64)
    if fused["relu"]:
        product = np.maximum(product, 0)
    c[...] = product.astype(np.int64) if call["typeC"] == "i32" else product


def run_grouped_gemm(grouped, buffers, compute_capability):
    a, b, c = _get_matrices(grouped["gemm"], buffers[:3], compute_capability)
    sizes = grouped["sizes"]
    if len(buffers) > 3:
        sizes = get_view(buffers[3], "i32", [len(sizes)], [1])
    ends = np.cumsum(np.maximum(sizes, 0))
    c[...] = 0
    for group, rows in enumerate(map(slice, [0, *ends], ends)):
        if grouped["sumsRows"]:
            c[group] = _multiply(a[0][:, rows], b[0][rows])
        else:
            c[0][rows] = _multiply(a[0][rows], b[group])


def _is_dense(tensor, order):
    expected = 1
    for axis in reversed(order):
        if tensor["sizes"][axis] != 1 and tensor["strides"][axis] != expected:
            return False
        expected *= tensor["sizes"][axis]
    return True


def _check_convolution(call):
    require(call["type"] in ("f64", "f32", "tf32", "f16", "bf16"), f"cuDNN has no {call['type']}")
    require(min(call["padLow"] + call["padHigh"]) >= 0, "cuDNN refuses negative padding")
    tensors = call["source"], call["weights"], call["destination"]

    def orders(tensor, channel):
        axes = list(range(len(tensor["sizes"])))
        return axes, [*axes[:channel], *axes[channel + 1 :], channel]

    layouts = zip(*map(orders, tensors, (1, 2, 1)), strict=True)
    require(
        any(all(map(_is_dense, tensors, layout)) for layout in layouts),
        f"cuDNN needs dense tensors with the channels all first or all last, not {tensors}",
    )
    source, weights, destination = (tensor["sizes"] for tensor in tensors)
    (groups, outputs, inputs), window = weights[:3], np.array(weights[3:])
    require(1 <= len(window) <= 3, f"cuDNN has no convolutions in {len(window)} dimensions")
    padded = np.array(source[2:]) + call["padLow"] + call["padHigh"]
    spatial = (padded - (window - 1) * call["dilations"] - 1) // call["strides"] + 1
    expected = [source[0], groups * outputs, *spatial.tolist()]
    require(source[1] == groups * inputs, f"weights {weights} do not fit the source {source}")
    require(destination == expected, f"the destination is {destination}, not {expected}")


def run_conv(call, buffers):
    _check_convolution(call)
    views = [
        get_view(buffer, call["type"], call[role]["sizes"], call[role]["strides"])
        for buffer, role in zip(buffers, ("source", "weights", "destination"), strict=True)
    ]
    written = ("backward-data", "backward-weights", "forward").index(call["direction"])
    _check_separate(buffers[written], buffers[:written] + buffers[written + 1 :])
    source, weights, destination = (
        np.zeros(view.shape) if position == written else view.astype(np.float64, order="C")
        for position, view in enumerate(views)
    )
    padding = list(zip(call["padLow"], call["padHigh"], strict=True))
    padded = np.pad(source, [(0, 0), (0, 0), *padding])
    batch, (groups, outputs, inputs) = len(source), weights.shape[:3]
    flat = destination.reshape(batch, groups, outputs, -1)
    for tap in np.ndindex(weights.shape[3:]):
        steps = zip(tap, call["dilations"], call["strides"], destination.shape[2:], strict=True)
        touched = padded[..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in steps)]
        matrix, columns = weights[..., *tap], touched.reshape(batch, groups, inputs, -1)
        if call["direction"] == "forward":
            flat += matrix @ columns
        elif call["direction"] == "backward-data":
            touched += (matrix.swapaxes(1, 2) @ flat).reshape(touched.shape)
        else:
            matrix += (flat @ columns.swapaxes(2, 3)).sum(axis=0)
    inside = (slice(low, low + n) for low, n in zip(call["padLow"], source.shape[2:], strict=True))
    views[written][...] = (padded[..., *inside], weights, destination)[written]
