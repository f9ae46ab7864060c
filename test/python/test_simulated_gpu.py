"""The simulated GPU runs a sound kernel, and catches each fault that is planted in it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

# Blocks of two warps add their elements to the result: by shuffles, shared memory, then an atomic.
SUM = """
.version 7.8
.target sm_80
.address_size 64
.visible .entry sum(.param .u64 size, .param .u64 input, .param .u64 output)
.maxntid 64
{
  .reg .pred %p<4>;
  .reg .b32 %r<12>;
  .reg .b64 %rd<10>;
  .shared .align 8 .b8 partial[8];
  ld.param.b32 %r1, [size];
  ld.param.b64 %rd1, [input];
  ld.param.b64 %rd2, [output];
  mov.u32 %r2, %tid.x;
  mov.u32 %r3, %ctaid.x;
  mad.lo.s32 %r4, %r3, 64, %r2;
  mov.b32 %r5, 0;
  setp.ge.u32 %p1, %r4, %r1;
  @%p1 bra LOADED;
  mad.wide.u32 %rd3, %r4, 4, %rd1;
  ld.global.b32 %r5, [%rd3];
LOADED:
  mov.b32 %r6, 16;
SHUFFLE:
  shfl.sync.bfly.b32 %r7, %r5, %r6, 31, -1;
  add.rn.f32 %r5, %r5, %r7;
  shr.u32 %r6, %r6, 1;
  setp.ne.b32 %p2, %r6, 0;
  @%p2 bra SHUFFLE;
  and.b32 %r8, %r2, 31;
  setp.eq.b32 %p3, %r8, 0;
  shr.u32 %r9, %r2, 5;
  mov.b64 %rd4, partial;
  mad.wide.u32 %rd5, %r9, 4, %rd4;
  @%p3 st.shared.b32 [%rd5], %r5;
  bar.sync 0;
  setp.ne.b32 %p3, %r2, 0;
  @%p3 bra DONE;
  ld.shared.v2.b32 {%r10, %r11}, [partial];
  add.rn.f32 %r10, %r10, %r11;
  red.global.add.f32 [%rd2], %r10;
DONE:
  ret;
}
"""
FAULTS = {
    "overrun": ("setp.ge.u32", "setp.gt.u32", "outside buffer 0, which has 600"),
    "underrun": ("[%rd3]", "[%rd3+-4]", "offset -4 is outside buffer 0"),
    "shared overrun": ("[%rd5]", "[%rd5+4]", "outside shared variable partial"),
    "misaligned": ("%r4, 4, %rd1", "%r4, 2, %rd1", "misaligned read"),
    "underaligned": (".align 8", ".align 4", "misaligned read of 8 bytes"),
    "unwritten": ("%p3, %r8, 0", "%p3, %r2, 0", "where nothing was written"),
    "no barrier": ("bar.sync 0;", "", "this read and another thread's write"),
    "two writers": ("@%p3 st.shared", "st.shared", "this write and another thread's write"),
    "early reuse": ("DONE:", "DONE: @%p3 st.shared.b32 [%rd5], 0;", "another thread's read"),
    "in place": ("LOADED:", "st.global.b32 [%rd1], 0; LOADED:", "race on buffer 0"),
    "collision": ("LOADED:", "LOADED: st.global.b32 [%rd2], %r5;", "different values"),
    "missed barrier": ("bar.sync", "@%p3 bar.sync", "miss the barrier"),
    "missed shuffle": ("bra LOADED", "bra DONE", "miss the shuffle"),
    "large block": (".maxntid 64", ".maxntid 32", "above .maxntid 32"),
    "unknown instruction": ("shr.u32 %r9", "rotate.u32 %r9", "unknown instruction rotate.u32"),
    "unknown modifier": ("add.rn.f32 %r5", "add.rq.f32 %r5", "unknown instruction add.rq.f32"),
    "trap": ("@%p1 bra LOADED", "@%p1 trap", "trapped, in `trap` by thread 22 of block 2"),
}


def run_kernel(call, arrays, code="", timing="none"):
    """Runs one stage on `arrays`. Returns the result, and the last array as it is afterwards."""
    numbers = list(range(len(arrays)))
    offsets = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
    job = {
        "timing": timing,
        "kernels": [{"code": code, "scratchBytes": [], "stages": [{"buffers": numbers, **call}]}],
        "buffers": [
            {"bytes": array.nbytes, "fill": {"kind": "data", "offset": at, "length": array.nbytes}}
            for array, at in zip(arrays, offsets, strict=False)
        ],
        "steps": [{"kind": "launch", "kernel": 0, "buffers": numbers, "bodies": []}],
        "outputs": numbers[-1:],
    }
    request = json.dumps({"protocol": 1, "job": job, "payloadBytes": offsets[-1]}).encode()
    output = subprocess.check_output(
        [sys.executable, "-m", "simulated_gpu"],
        input=request + b"\n" + b"".join(array.tobytes() for array in arrays),
        cwd=Path(__file__).parent,
    )
    while "result" not in (message := json.loads(output.partition(b"\n")[0])):
        output = output.partition(b"\n")[2]
    return message["result"], np.frombuffer(output.partition(b"\n")[2], arrays[-1].dtype)


def run_sum(code, size=150, **options):
    call = {"function": "sum", "blocks": -(-size // 64), "threads": 64, "arguments": [size]}
    arrays = np.arange(size, dtype="f4") % 7, np.zeros(1, "f4")
    return run_kernel({"ptx": call}, arrays, code, **options)


@pytest.mark.parametrize("size", [1, 150, 100_003])
def test_sound_kernel(size):
    result, total = run_sum(SUM, size)
    assert (result["status"], result["message"]) == ("ok", "")
    assert total == (np.arange(size) % 7).sum()


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault(fault):
    old, new, message = FAULTS[fault]
    assert SUM.count(old) == 1
    result, _ = run_sum(SUM.replace(old, new))
    assert result["status"] == "failed"
    assert message in result["message"]


def test_has_no_times():
    result, _ = run_sum(SUM, timing="whole-program")
    assert (result["status"], result["timings"]) == ("failed", [])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, ""),
        ({"transposeB": False}, "only B transposed"),
        ({"k": 8}, "multiples of 16"),
        ({"typeA": "f8E5M2"}, "has no f8E5M2 x f8E5M2"),
        ({"m": 3}, "outside buffer 0"),
    ],
)
def test_limits_of_fp8_matmuls(change, message):
    call = {"typeA": "f8E4M3FN", "typeB": "f8E5M2", "typeC": "f32", "m": 2, "n": 16, "k": 16}
    call |= {"transposeA": False, "transposeB": True, "lda": 16, "ldb": 16, "ldc": 16, "batch": []}
    arrays = np.zeros((2, 16), "u1"), np.zeros((16, 16), "u1"), np.zeros((2, 16), "f4")
    result, _ = run_kernel({"gemm": call | change}, arrays)
    assert result["status"] == ("failed" if message else "ok")
    assert message in result["message"]


def test_convolution_in_mixed_layouts():
    first = {"sizes": [1, 2, 3], "strides": [6, 3, 1]}
    call = {"type": "f32", "direction": "forward", "source": first}
    call |= {"weights": {"sizes": [1, 2, 2, 1], "strides": [4, 2, 1, 1]}}
    call |= {"strides": [1], "dilations": [1], "padLow": [0], "padHigh": [0]}
    source, weights = np.arange(6, dtype="f4").reshape(2, 3), np.array([[1, 2], [3, 4]], "f4")
    arrays = source, weights, np.zeros(6, "f4")
    _, values = run_kernel({"conv": call | {"destination": first}}, arrays)
    assert (values == (weights @ source).ravel()).all()
    result, _ = run_kernel({"conv": call | {"destination": first | {"strides": [6, 1, 2]}}}, arrays)
    assert "all first or all last" in result["message"]
