"""Several files: which are ranks of one run, the straggler, and `prof-trace diff`."""

import pytest

from harness import run_tool
from trace_builder import ALL_REDUCE, LOADER, Kineto, XProf, ask, ask_csv, to_us


def make_rank(rank, compute=500, end=1000, stall=0, world_size=4, second=0):
    """Two steps, in each of which all ranks leave a collective at `end`."""
    trace, epoch = Kineto(rank, world_size), 1_700_000_000_000_000 + second * 10**6
    for start in epoch, epoch + end:
        ready = start + stall
        trace.step(start, start + end).annotation(LOADER, start, ready)
        trace.op("aten::mm", ready, ready + 2).kernel("gemm", ready, ready + compute, ready + 1)
        trace.kernel(ALL_REDUCE, ready + compute, start + end, ready + 3, stream=20)
    return trace


def save_job(folder, computes, **options):
    for rank, compute in enumerate(computes):
        make_rank(rank, compute, **options).save(folder / f"host_{rank + 4100}.pt.trace.json")
    return folder


def groups(folder):
    return sorted(
        [rank["file"].removeprefix(f"{folder}/") for rank in run["ranks"]]
        for run in ask("steps", folder)["runs"]
    )


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        # Each file's rank, world size and second.
        ({"a": (0, 2, 0), "b": (1, 2, 30)}, [["a", "b"]]),
        ({"x/a": (0, 2, 0), "y/b": (1, 2, 0)}, [["x/a", "y/b"]]),
        ({"a": (0, 2, 0), "b": (0, 2, 0)}, [["a"], ["b"]]),
        ({"a": (0, 2, 0), "b": (1, 4, 0)}, [["a"], ["b"]]),
        ({"a": (0, 2, 0), "b": (1, 2, 700)}, [["a"], ["b"]]),
        ({"x/a": (0, 2, 0), "y/b": (1, 2, 30)}, [["x/a"], ["y/b"]]),
        ({"rank0": (None, 0, 0), "rank1": (None, 0, 0)}, [["rank0", "rank1"]]),
        ({"run0": (None, 0, 0), "run1": (None, 0, 0)}, [["run0"], ["run1"]]),
        (
            {"a": (0, 2, 0), "b": (0, 2, 60), "c": (1, 2, 60), "d": (1, 2, 0)},
            [["a", "d"], ["b", "c"]],
        ),
        # Files are named after process ids, which need not follow the order of the runs.
        (
            {"a": (0, 2, 0), "b": (1, 2, 60), "c": (0, 2, 60), "d": (1, 2, 0)},
            [["a", "d"], ["c", "b"]],
        ),
    ],
)
def test_which_files_are_one_run(tmp_path, files, expected):
    for name, (rank, world_size, second) in files.items():
        make_rank(rank, world_size=world_size, second=second).save(tmp_path / name)
    assert groups(tmp_path) == expected


def test_the_hosts_of_a_session_are_one_run(tmp_path):
    sessions = [[f"plugins/profile/{day}/{host}.trace.json" for host in "ab"] for day in (1, 2)]
    for name in sessions[0] + sessions[1]:
        XProf().step(0, 0, 100).kernel("gemm", 10, 50).save(tmp_path / name)
    assert groups(tmp_path) == sessions


@pytest.mark.parametrize(("compute", "matters"), [(900, True), (541, True), (539, False)])
def test_the_straggler_waits_least(tmp_path, compute, matters):
    report = ask("steps", save_job(tmp_path, [500, 520, compute, 510]))
    assert report["summary"]["straggler"] == {
        "rank": 2,
        "device": None,
        "own_ms": compute / 1e3,
        "others_ms": 0.51,
        "matters": matters,
    }
    # A little less, and the others would wait for rank 1.
    assert any("rank 2" in change["finding"] for change in report["advice"]) == (compute == 900)


def test_a_straggler_does_not_hide_a_slow_host(tmp_path):
    for rank, ready in enumerate((700, 800)):
        trace = Kineto(rank, 2).step(0, 1000).op("aten::item", 0, 600)
        trace.kernel("gemm", 600, ready, 599).kernel(ALL_REDUCE, ready, 1000, 599, stream=20)
        trace.save(tmp_path / f"{rank}.json")
        changes = {change["topic"]: change for change in ask("steps", tmp_path)["advice"]}
    assert next(iter(changes)) == "host"
    assert "The others wait for rank 1" in changes["stragglers"]["finding"]


def test_a_collectives_time_leaves_out_the_wait_for_peers(tmp_path):
    ops = {op["name"]: op for op in ask("ops", save_job(tmp_path, [500, 900]))["ops"]}
    assert (ops[ALL_REDUCE]["run_time_us"], ops[ALL_REDUCE]["waiting_ms"]) == (100, 0.2)
    assert (ops["gemm"]["step_ms"], ops["gemm"]["executions"]) == (0.7, 1)


def test_diff_ranks_what_changed(tmp_path):
    good = save_job(tmp_path / "good", [500, 500], end=600)
    bad = save_job(tmp_path / "bad", [500, 900], end=1050, stall=50)
    report = ask("diff", good, bad)
    assert report["step"]["change_ms"] == 0.45

    def changes(section):
        return list(to_us({row["name"]: row["change_ms"] for row in report[section]}).items())

    # Rank 1 computes for 400 us longer, and rank 0 waits as much longer for it.
    assert dict(changes("columns")[:2]) == {"device_compute": 200, "device_collectives": 200}
    assert changes("columns")[2:] == [("input", 50)]
    assert dict(changes("phases")) == {"forward": 200, "communication": 200}
    assert dict(changes("kernels")) == {"gemm": 200, ALL_REDUCE: 200}
    assert changes("ranks") == [("rank 1", 450), ("rank 0", 50)]
    rows = [row for row in ask_csv("diff", bad, good) if row["section"] == "ranks"]
    assert [float(row["change_ms"]) for row in rows] == [-0.45, -0.05]
    assert "+0.450 ms" in run_tool("prof-trace", "diff", good, bad).stdout


def test_diff_is_per_step_and_shows_kernels_that_come_and_go(tmp_path):
    good, bad = Kineto(), Kineto()
    for trace, name, length, count in (good, "flash", 30, 2), (bad, "naive", 80, 5):
        for start in range(0, 100 * count, 100):
            trace.step(start, start + 100).kernel(name, start, start + length, start)
    report = ask("diff", good.save(tmp_path / "good.json"), bad.save(tmp_path / "bad.json"))
    changes = [(row["name"], row["change_ms"]) for row in report["kernels"]]
    assert changes == [("naive", 0.08), ("flash", -0.03)]


def test_diff_refuses_a_folder_of_several_runs(tmp_path):
    one = save_job(tmp_path / "one", [500, 500])
    save_job(tmp_path / "two", [500, 500], second=5000)
    assert "2 " in run_tool("prof-trace", "diff", one, tmp_path, status=1).stderr
