"""libprof.so, from a C program that has another LLVM, and from Python beside jaxlib."""

import gc
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import pytest

import mlir_prof
from harness import BIN, ROOT, SANITIZED, run_tool
from mlir_prof import CostModel, Sharding

LIBRARY = BIN.parent / "lib/libprof.so"
BLOCK = ROOT / "examples/transformer_block.mlir"
H100S = {"device": "h100", "cluster": "dgx-h100"}
MESH = {"x": 2, "y": 4}

pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="needs MLIR's static libraries")
in_process = pytest.mark.skipif(SANITIZED, reason="Python has no sanitizer's runtime")


def read(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def expected():
    return mlir_prof.measure(BLOCK, **H100S)


@pytest.fixture
def model():
    return CostModel(BLOCK, **H100S)


def list_dots_us(result):
    return [each["run_time_us"] for each in result.rows if each["op"].endswith("dot_general")]


def test_it_exports_its_header_and_nothing_else():
    exported = {
        line.split()[-1] for line in read("nm", "-D", "--defined-only", LIBRARY).splitlines()
    }
    assert exported == set(
        re.findall(r"\b(prof[A-Z]\w+)\(", (ROOT / "include/prof-c/Prof.h").read_text())
    )
    assert not re.search("llvm|mlir", read("nm", "-D", "--undefined-only", LIBRARY), re.IGNORECASE)
    assert not re.search("LLVM|MLIR", read("ldd", LIBRARY))


def test_a_host_with_another_llvm_gets_the_same_costs(expected):
    assert "libLLVM" in read("ldd", BIN / "prof-sealed-test")
    costs, _, report = run_tool("prof-sealed-test", BLOCK).stdout.partition("\n\n")
    lines = [line.split() for line in costs.splitlines()]
    dots = [float(time) for name, time in lines if name.endswith("dot_general")]
    assert dots == pytest.approx(list_dots_us(expected), rel=1e-5)
    assert float(lines[-1][1]) == pytest.approx(expected.step_time_us, rel=1e-5)
    flag = "--auto-shard=mesh=x:4 device=h100 cluster=dgx-h100 format=json file=-"
    assert json.loads(report) == json.loads(run_tool("prof-opt", BLOCK, flag).stdout)


@in_process
def test_python_gets_the_same_costs(model, expected):
    dots = [each for each in model.ops if each.name.endswith("dot_general")]
    assert [model.op_cost(x).time_us for x in dots] == pytest.approx(
        list_dots_us(expected), rel=1e-5
    )
    assert model.step().step_time_us == pytest.approx(expected.step_time_us, rel=1e-5)
    assert model.step().peak_memory_bytes == expected.peak_memory_bytes
    assert mlir_prof.Result(model.annotate()).total_us == expected.total_us
    answer = mlir_prof.Cluster.load("dgx-h100").query(
        "all_reduce", 1 << 24, hosts=1, ranks_per_host=4
    )
    assert model.collective_cost("all_reduce", 1 << 24, MESH, "y").time_us == pytest.approx(
        answer["time_us"], rel=1e-4
    )
    assert "sdy.mesh" in model.auto_shard(MESH)[0]


@in_process
def test_queries_beside_jaxlib():
    shape = jax.ShapeDtypeStruct((8192, 8192), jnp.bfloat16)
    model = CostModel(jax.jit(jnp.matmul).lower(shape, shape).compiler_ir(), **H100S)
    (dot,) = (each for each in model.ops if each.sharding_rule.endswith("reduction={k}"))
    whole, rows, columns = Sharding(MESH), Sharding(MESH, "y"), Sharding(MESH, None, "y")
    quarter = jax.ShapeDtypeStruct((2048, 8192), jnp.bfloat16)
    local = mlir_prof.measure(jnp.matmul, quarter, shape, device="h100").total_us
    assert model.op_cost(dot, [rows, whole], [rows]).time_us == pytest.approx(local, rel=1e-5)
    assert "partial sum" in model.op_cost(dot, [columns, rows], [whole]).detail
    assert model.op_cost(dot, [columns, rows], [Sharding(MESH, partial="y")]).time_us

    tensor, size = "tensor<8192x8192xbf16>", 2 * 8192**2
    assert model.bytes_per_device(tensor, Sharding(MESH, ("x", "y"))) == size // 8
    gather = model.collective_cost("all_gather", size, MESH, "y").time_us
    assert model.reshard_cost(tensor, rows, whole).time_us == gather
    unpacking = model.transfer_cost("on_device", size).time_us
    assert model.reshard_cost(tensor, columns, whole).time_us == pytest.approx(gather + unpacking)
    assert model.reshard_cost(tensor, whole, rows) == model.transfer_cost("on_device", size // 4)
    assert jnp.ones(3).sum() == 3


@in_process
def test_bytecode_and_threads(prof, model):
    run_tool("prof-opt", BLOCK, "--emit-bytecode", "-o", path := prof.folder / "block.mlirbc")
    other = CostModel(path.read_bytes(), **H100S)
    gc.collect()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(other.op_cost, other.ops)) == list(map(model.op_cost, model.ops))


@in_process
def test_errors_are_values_and_nothing_is_printed(model, capfd):
    for module, message in (
        (b"func.func @main(", "module:1:"),
        (b"ML\xefR\x01broken", "."),
        (b"\x1f\x8b\x08cut", "."),
        ("{" + "[" * 100_000, "nest"),
        ("absent.mlir", "cannot read"),
    ):
        with pytest.raises(mlir_prof.ProfError, match=message):
            CostModel(module, **H100S)
    with pytest.raises(mlir_prof.ProfError, match="h900"):
        CostModel(BLOCK, device="h900")
    with pytest.raises(mlir_prof.ProfError, match="no plan fits"):
        model.auto_shard(MESH, memory_bytes=1)
    with pytest.raises(mlir_prof.ProfError, match="description"):
        model.measure([])
    whole = Sharding(MESH)
    for cost, reason in (
        (model.op_cost(1 << 40), "there is no op"),
        (model.collective_cost("sum", 1, MESH, "x"), "no collective"),
        (model.collective_cost("all_reduce", 1, {"x": 0}, "x"), "must have from 1"),
        (model.reshard_cost("tensor<", whole, whole), "not a tensor's type"),
        (model.reshard_cost("tensor<3xf32>", whole, Sharding(MESH, "x")), "cannot share"),
    ):
        assert (cost.time_us, cost.source) == (None, "unknown")
        assert reason in cost.detail
    assert capfd.readouterr() == ("", "")
