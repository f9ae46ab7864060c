"""The built-in clusters, and what they fill in for a sweep."""

import csv
import itertools
import statistics

import pytest

import comm
import mlir_prof
from harness import run_tool, shared_file
from log_builder import make_log
from stepping import query

LARGE_SIZES = [1 << power for power in range(25, 34)]


def fit(prof, *flags):
    run_tool("prof-comm", "fit", *flags, "-o", path := prof.folder / "cluster.json")
    return path


@pytest.mark.parametrize("gpu", ["a100", "h100", "h200", "b200"])
def test_one_host_is_near_the_published_times(gpu):
    rows = csv.DictReader(shared_file("published/nccl.csv").read_text().splitlines())
    errors = []
    for row in [row for row in rows if row["gpu"] == gpu][::5]:
        answer = query(f"dgx-{gpu}", row["collective"], row["bytes"], 1, row["ranks"])
        assert "estimated" in answer["basis"]
        errors.append(abs(answer["time_us"] / float(row["time_us"]) - 1))
    assert statistics.median(errors) < 0.08


@pytest.mark.parametrize("collective", ["all_reduce", "all_gather", "all_to_all", "send_recv"])
def test_times_grow_and_keep_to_the_adapters(collective):
    sizes, hosts = (4, 1 << 20, 1 << 30), (2, 16, 512)
    answers = {key: query("DGX-H100", collective, *key) for key in itertools.product(sizes, hosts)}
    for a, b in itertools.product(answers, repeat=2):
        assert answers[a]["low_us"] < answers[a]["time_us"] < answers[a]["high_us"]
        if a[0] <= b[0] and a[1] <= b[1]:
            assert answers[a]["time_us"] <= answers[b]["time_us"]
    # Half of the data must cross 8 adapters of 50 GB/s.
    assert answers[1 << 30, 2]["low_us"] > (1 << 29) / 400e3


def test_hosts_that_were_left_out(tmp_path):
    shared_file("nccl")
    rows = comm.leave_hosts_out(tmp_path)
    assert statistics.mean(row.is_inside for row in rows) >= 0.8
    assert statistics.median(row.width for row in rows) <= 4
    assert statistics.median(row.error for row in rows if row.size >= 1 << 20) <= 0.2


def test_a_sweep_of_large_sizes_gets_small_ones(prof):
    cluster = fit(prof, shared_file("nccl/h100_five_collectives_n010.log"))
    times = [query(cluster, "all_reduce", size, 10)["time_us"] for size in (4, "1M", "31M", "32M")]
    assert 20 < times[0] < 100
    assert times == sorted(times)
    assert times[2] == pytest.approx(times[3], rel=0.03)
    # The GPU's name tells what its host is like.
    assert query(cluster, "all_reduce", "1G") == query("dgx-h100", "all_reduce", "1G")


def test_one_rank_on_each_host_has_a_usable_range(prof):
    hosts = [f"host{number}" for number in range(10)]
    log = make_log(lambda size: 600 + size / 325e3, hosts, 8, "none -1", 79 / 80, LARGE_SIZES)
    cluster = fit(prof, prof.write("log", log), "--collective=all_gather")
    answer = query(cluster, "all_gather", "1G", 8, 1)
    assert answer["high_us"] < 4 * answer["low_us"]
    assert (1 << 30) * 7 / 8 / answer["low_us"] < 100e3


def test_a_base_answers_only_what_the_sweep_cannot(prof):
    log = prof.write("log", make_log(per_host=8))
    own = query(fit(prof, log), "all_reduce", "1M")
    cluster = fit(prof, log, "--base", "dgx-h200")
    assert query(cluster, "all_reduce", "1M") == own
    assert query(cluster, "all_reduce", "1M", 4) == query("dgx-h200", "all_reduce", "1M", 4)
    assert mlir_prof.Cluster.load("dgx-h200").query("all_reduce", 1 << 20, hosts=4) == query(
        cluster, "all_reduce", "1M", 4
    )
    question = "query", "dgx-v100", "--collective=all_reduce", "--bytes=4"
    assert "there are dgx-a100" in run_tool("prof-comm", *question, status=1).stderr
