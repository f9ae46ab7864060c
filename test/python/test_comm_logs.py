"""nccl-tests' logs that are not what they seem, and answers far from the sweeps."""

import json
import os
import random
import re
import subprocess

import pytest

from harness import BIN, run_tool
from log_builder import SIZES, linear, make_log
from modules import all_reduce, function


def fit(prof, *logs, flags=(), status=0):
    """Returns the curves and the messages."""
    paths = [prof.write(f"{number}.log", log) for number, log in enumerate(logs)]
    cluster = prof.folder / "cluster.json"
    printed = run_tool("prof-comm", "fit", *paths, "-o", cluster, *flags, status=status).stderr
    return None if status else json.loads(cluster.read_text())["curves"], printed


def shape(curves):
    (curve,) = curves
    return curve["hosts"], curve["ranks_per_host"], curve["concurrent"]


def titled(name, log):
    return f"# Collective test starting: {name}_perf\n{log}"


def as_json(groups=(0, 0), time="time", **config):
    devices = [
        {"rank": rank, "group": group, "pid": rank, "hostname": f"h{2 * rank // len(groups)}"}
        for rank, group in enumerate(groups)
    ]
    results = [{"size": size, "out_of_place": {time: linear(size)}} for size in SIZES]
    return json.dumps(
        {"args": ["all_reduce_perf"], "config": config | {"devices": devices}, "results": results}
    )


@pytest.mark.parametrize("root", [0, 1, 2, 7])
def test_a_root_is_no_time(prof, root):
    (curve,), printed = fit(
        prof, titled("broadcast", make_log(per_host=8, columns=f"none {root}", bus=1))
    )
    assert curve["points"] == [[size, round(linear(size), 2)] for size in SIZES]
    assert "warning" not in printed


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (make_log().replace("minBytes 1024", "iters: 20 agg iters: 16"), "without -m"),
        (as_json(aggregated_iterations=16), "without -m"),
        (
            make_log().replace("# Using", "# size count type redop root cputime algbw\n#"),
            "without -C",
        ),
        (as_json(time="cpu_time"), "without -C"),
        *(
            (re.sub(r"(Rank  3.*\n)", rf"\1{mark}\n", make_log()), "give --hosts")
            for mark in ("...", "# …", "[snip]")
        ),
    ],
    ids=range(7),
)
def test_a_log_of_something_else_is_refused(prof, log, message):
    assert message in fit(prof, log, status=1)[1]


def test_options_must_not_contradict_a_cut_list(prof):
    log = re.sub(r"(#  Rank( +\d|  ?1[0-4]) .*\n)+", "...\n", make_log(hosts="ab", per_host=8))
    assert "lists rank 15" in fit(prof, log, flags=("--hosts=1", "--ranks-per-host=8"), status=1)[1]
    assert shape(fit(prof, log, flags=("--hosts=2", "--ranks-per-host=8"))[0]) == (2, 8, False)


def test_hosts_that_share_a_name(prof):
    def with_ids(bus):
        numbers = iter(list(range(4)) * 2)
        return re.sub(
            r"device 0 \[0x07\]", lambda _: bus.format(next(numbers)), make_log(per_host=8)
        )

    assert shape(fit(prof, with_ids("device {0} [0000:{0}8:00]"))[0]) == (2, 4, False)
    assert "may be several hosts" in fit(prof, with_ids("device {0} [0x{0}8]"), status=1)[1]


def test_split_groups(prof):
    log = make_log(hosts="ab", per_host=8, bus=2 * 7 / 8)
    log = re.sub(
        r"Rank +(\d+) Group  0", lambda rank: f"Rank {rank[1]} Group {int(rank[1]) | 7}", log
    )
    assert shape(fit(prof, log)[0]) == (1, 8, True)
    assert shape(fit(prof, as_json(groups=(0, 1, 0, 1)))[0]) == (2, 1, True)


@pytest.mark.parametrize("stamp", ["Z", "-07:00", "+0530", "Z stdout F"])
def test_a_pod_s_time_stamps(prof, stamp):
    log = make_log().replace("sum -1", "sum -1a:1:2 [0] NCCL INFO Connected\n")
    stamped = "".join(f"2026-01-05T14:10:20.811{stamp} {line}" for line in log.splitlines(True))
    assert fit(prof, stamped)[0] == fit(prof, make_log())[0]


def test_two_runs_in_one_log_are_compared(prof):
    assert (
        "far from the others" in fit(prof, make_log() + make_log(lambda size: 7 * linear(size)))[1]
    )


@pytest.mark.parametrize(("old", "new"), [("float", " int8"), ("sum", "max")])
def test_unlike_sweeps_are_not_pooled(prof, old, new):
    curves, printed = fit(
        prof, make_log(lambda size: 1.2 * linear(size)).replace(old, new), make_log()
    )
    assert "is left out" in printed
    assert curves == fit(prof, make_log())[0]


@pytest.mark.parametrize("seed", range(4))
def test_far_answers_keep_the_order_of_sizes_and_are_possible(prof, seed):
    rng = random.Random(seed)
    latency, ramp, bandwidth = rng.uniform(5, 40), rng.uniform(0.01, 0.3), rng.uniform(1e4, 1e5)
    sizes = [1 << power for power in range(12, 31, 2)]

    def log(hosts):
        def time(size):
            return hosts * (latency + ramp * min(size, 2**46 / size) ** 0.5) + size / bandwidth

        names = [f"h{host}" for host in range(hosts)]
        return titled("all_gather", make_log(time, names, 2, "none -1", 1 - 0.5 / hosts, sizes))

    fit(prof, log(2), log(8))
    ask = (
        "prof-comm",
        "query",
        prof.folder / "cluster.json",
        "--collective=all_gather",
        "--format=json",
    )
    answers = [json.loads(run_tool(*ask, "--hosts=512", "--bytes", size).stdout) for size in sizes]
    swept = [json.loads(run_tool(*ask, "--hosts=8", "--bytes", size).stdout) for size in sizes]
    for large, (answer, known) in enumerate(zip(answers, swept, strict=True)):
        assert (
            0.9 * sizes[large] / bandwidth
            <= answer["low_us"]
            <= answer["time_us"]
            <= answer["high_us"]
        )
        for small in range(large):
            if swept[small]["time_us"] < known["time_us"]:
                assert answers[small]["time_us"] < answer["time_us"]


# These keep Open MPI to this host.
LOCAL = {
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def run_with(variables, name, *arguments):
    command = [str(part) for part in (BIN / name, *arguments)]
    return subprocess.run(
        command, env=os.environ | LOCAL | variables, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "variables",
    [{"SLURM_STEP_NUM_TASKS": "1"}, {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PTY_PORT": "1"}],
)
def test_an_interactive_slurm_shell_is_no_launcher(prof, known_leaks, variables):
    flags = "--backend=mpi", "--ranks=2", "--sizes=1K,2K", "--collectives=all_reduce"
    path = prof.folder / "sweep.jsonl"
    done = run_with(variables | {"SLURM_STEP_ID": "0"}, "prof-comm", "sweep", *flags, "-o", path)
    assert done.returncode == 0, done.stderr
    assert json.loads(path.read_text().splitlines()[1])["ranks"] == 2


def test_ranks_that_mpi_does_not_see_are_an_error(prof):
    kind = "tensor<64xf32>"
    op = all_reduce("%0", "%x", [[0, 1]], kind)
    module = prof.write("sum.mlir", function(f"%x: {kind}", kind, op, f"return %0 : {kind}"))
    variables = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2"}
    done = run_with(variables, "prof-run", module, "--device=cpu", "--time")
    assert (done.returncode, done.stdout) == (1, "")
    assert "MPI sees 1 rank, and the launcher 2" in done.stderr
