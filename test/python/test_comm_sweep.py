"""Real two-rank sweeps on loopback: on MPI, and on NCCL's interface with test/FakeCuda."""

import json

import pytest

from harness import BIN, run_tool

FAKES = [BIN.parent / "test/FakeCuda" / name for name in ("libFakeNccl.so", "libcuda.so.1")]
COLLECTIVES = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "send_recv"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sweep.jsonl"


@pytest.fixture
def fault(monkeypatch):
    if not FAKES[0].exists():
        pytest.skip("needs a build with NCCL")
    monkeypatch.setenv("LD_PRELOAD", ":".join(map(str, FAKES)))
    return lambda name: monkeypatch.setenv("FAKE_CUDA_FAULT", name)


def sweep(path, *flags, status=0):
    return run_tool("prof-comm", "sweep", "--max-bytes", "64K", "-o", path, *flags, status=status)


def read(path):
    header, *rest = map(json.loads, path.read_text().splitlines())
    return header, [line for line in rest if "bytes" in line]


@pytest.mark.usefixtures("known_leaks")
def test_mpi_sweep(path, tmp_path):
    path.write_text("an earlier sweep")
    sweep(path, "--backend", "mpi", "--ranks", 2)
    assert (tmp_path / "sweep.jsonl.~1~").read_text() == "an earlier sweep"
    header, points = read(path)
    assert (header["kind"], "minimum over ranks" in header["method"]) == ("cpu", True)
    for name in COLLECTIVES:
        sizes = {point["bytes"] for point in points if point["collective"] == name}
        assert sizes >= {1024 << power for power in range(7)}
    assert all(len(point["times_us"]) == 5 and point["ranks"] == 2 for point in points)
    cluster = tmp_path / "cluster.json"
    assert "warning" not in run_tool("prof-comm", "fit", path, "-o", cluster).stderr
    answer = run_tool(
        "prof-comm", "query", cluster, "--collective=broadcast", "--bytes=3000"
    ).stdout
    assert "interpolated from broadcast on 1x2" in answer


@pytest.mark.usefixtures("known_leaks")
def test_nccl_sweep_takes_the_right_rank(path, fault):
    sweep(path)
    header, points = read(path)
    assert (header["kind"], {point["collective"] for point in points}) == ("gpu", COLLECTIVES)
    for point in points:
        waits_for_all = point["collective"] in ("broadcast", "send_recv")
        expected = 10 + waits_for_all + point["bytes"] / 4000
        assert point["times_us"] == pytest.approx([expected] * 5, abs=0.002)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("wrong-data", "all_reduce of 32768 bytes in host"),
        ("remote-error", "NCCL failed"),
        ("stall", "no progress in 3 s"),
        ("death", ""),
    ],
)
def test_a_fault_ends_the_sweep_and_keeps_its_points(path, fault, name, message):
    fault(name)
    assert message in sweep(path, "--timeout", 3, status=1).stderr
    assert [point["bytes"] for point in read(path)[1]] == [1024 << power for power in range(5)]
    assert "sweep.jsonl:6: the sweep stopped here" in run_tool("prof-comm", "fit", path).stderr


@pytest.mark.usefixtures("known_leaks")
def test_a_slowdown_is_told_from_a_protocol_switch(path, fault):
    fault("cliff")
    assert "warning" not in sweep(path, "--collectives=all_reduce").stderr
    sizes = [point["bytes"] for point in read(path)[1]]
    assert sizes[7:] == [24576, 20480, 18432]
    fault("slowdown")
    printed = sweep(path, "--collectives=all_reduce").stderr
    assert "warning: all_reduce of 16384 bytes took 14 us and then 114 us" in printed


def test_bad_options(path):
    assert "does not have 2 ranks" in sweep(path, "--ranks=2", "--mesh=x=3", status=1).stderr
    assert "nothing to communicate" in sweep(path, "--backend=mpi", "--ranks=1", status=1).stderr
    assert "not a collective" in sweep(path, "--collectives=sum", status=1).stderr
