"""The database's commands, and what it keeps through faults."""

import contextlib
import json
import random
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BIN, ROOT, run_tool
from small_kernels import (
    ALL_MEASURED,
    SIZES,
    count_records,
    device_name,
    export,
    sources,
    times,
    write_module,
)


@pytest.fixture
def module(prof):
    return write_module(prof)


def test_exported_text_gives_the_same_costs(prof, module):
    measured = prof.measure(module)
    content = export(prof.db)
    text = prof.write("costs.jsonl", content)
    replayed = prof.measure(module, execute="never", device=device_name(prof.db), db=text)
    assert sources(replayed) == ALL_MEASURED
    assert times(replayed) == times(measured)
    assert text.read_text() == content
    assert export(text) == content


def test_merge_joins_databases_and_exports(prof, module):
    other, merged = prof.folder / "other.db", prof.folder / "merged.db"
    first = prof.measure(write_module(prof, SIZES[:2]))
    second = prof.measure(write_module(prof, SIZES[2:]), db=other)
    run_tool("prof-db", "merge", prof.db, prof.write("other.jsonl", export(other)), "--db", merged)
    joined = prof.measure(module, execute="never", device=device_name(merged), db=merged)
    assert times(joined) == times(first) + times(second)


def test_prune_removes_what_has_not_been_used(prof, module):
    prof.measure(module)
    with contextlib.closing(sqlite3.connect(prof.db)) as connection, connection:
        connection.execute("UPDATE costs SET last_used = last_used - 40 * 24 * 3600")
    prof.measure(write_module(prof, SIZES[:1]))
    run_tool("prof-db", "prune", "--db", prof.db, "--unused-days", 50)
    assert count_records(prof.db) == len(SIZES)
    run_tool("prof-db", "prune", "--db", prof.db, "--unused-days", 30)
    left = prof.measure(module, execute="never", estimate="false", device=device_name(prof.db))
    assert sources(left) == ["measured", "unknown", "unknown", "unknown"]


@pytest.mark.parametrize(
    "content", [b"shopping list\n", b"SQLite format 3\0" + b"\xff" * 4096], ids=["text", "sqlite"]
)
def test_corrupt_database_is_left_untouched(prof, module, content):
    prof.db.write_bytes(content)
    assert "move it aside" in prof.measure_error(module)
    assert prof.db.read_bytes() == content


def test_newer_database_is_left_untouched(prof, module):
    prof.measure(module)
    with contextlib.closing(sqlite3.connect(prof.db)) as connection:
        connection.execute("PRAGMA user_version = 999")
    content = prof.db.read_bytes()
    assert "format version 999" in prof.measure_error(module)
    assert prof.db.read_bytes() == content


def test_eight_processes_share_a_database(prof):
    def measure(module):
        flags = prof.measure_flag(), "--export-op-costs=format=json"
        return sources(json.loads(run_tool("prof-opt", module, *flags).stdout))

    modules = [write_module(prof, (500, 1000 + number)) for number in range(8)]
    with ThreadPoolExecutor(len(modules)) as pool:
        assert list(pool.map(measure, modules)) == [["measured"] * 2] * len(modules)
    assert count_records(prof.db) == len(modules) + 1


def list_kernels(database):
    return {json.loads(line).get("kernel") for line in export(database).splitlines()} - {None}


@pytest.mark.parametrize("kills", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_sigkill_at_random_moments(prof, kills):
    rng, output = random.Random(kills), prof.write("out.mlir", "as it was")
    start = time.monotonic()
    prof.measure(write_module(prof, range(10, 20)))
    seconds, kept = time.monotonic() - start, list_kernels(prof.db)
    for turn in range(kills):
        module = write_module(prof, range(100 + 10 * turn, 110 + 10 * turn))
        before = output.read_text()
        command = BIN / "prof-opt", module, prof.measure_flag(), "-o", output
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            time.sleep(rng.uniform(0, seconds))
            process.kill()
        assert kept <= (kept := list_kernels(prof.db))
        after = output.read_text()
        assert after == before or after.count('source = "measured"') == 10
    with contextlib.closing(sqlite3.connect(prof.db)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert sources(prof.measure(module)) == ["measured"] * 10


INPUTS = ROOT / "test/Inputs"
VERSION_1_COLUMNS = [
    "environment",
    "kernel",
    "settings",
    "summary",
    "time_us",
    "spread",
    "samples",
    "noisy",
    "fraction",
    "compute_type",
    "flops",
    "bytes",
    "timer",
    "busy_us",
    "launch_us",
    "throttled",
    "kernel_names",
    "product",
    "last_used",
]


@pytest.fixture
def version_1(prof):
    """The checked-in costs, in the schema of release 0.1.0."""
    _, environment, *records = (INPUTS / "costs-v1.txt").read_text().splitlines()
    description = json.dumps(json.loads(environment)["environment"], separators=(",", ":"))
    defaults = {"environment": 1, "timer": "host", "kernel_names": "[]", "product": ""}
    with contextlib.closing(sqlite3.connect(prof.db)) as database, database:
        database.executescript(
            f"""PRAGMA application_id = {0x70726F66}; PRAGMA user_version = 1;
            CREATE TABLE environments (id INTEGER PRIMARY KEY, description TEXT NOT NULL UNIQUE);
            CREATE TABLE workers (identity TEXT PRIMARY KEY, description TEXT NOT NULL);
            CREATE TABLE costs ({", ".join(VERSION_1_COLUMNS)},
                PRIMARY KEY (environment, kernel, settings)) WITHOUT ROWID"""
        )
        database.execute("INSERT INTO environments VALUES (1, ?)", [description])
        for record in map(json.loads, records):
            row = [(defaults | record).get(name, 0) for name in VERSION_1_COLUMNS]
            database.execute(f"INSERT INTO costs VALUES ({', '.join('?' * len(row))})", row)
    return prof.db


def get_version(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_reading_leaves_version_1_as_it_is(prof, version_1):
    assert export(version_1) == (INPUTS / "costs.txt").read_text()
    costs = prof.measure(INPUTS / "step.mlir", execute="never", device="lab", libraries="false")
    assert (costs["total_us"], get_version(version_1)) == (72, 1)

    # What that run used is saved from pruning, the generated matmul too.
    run_tool("prof-db", "prune", version_1, "--unused-days", "1")
    kept = export(version_1)
    assert ('"generated":true' in kept, '"refused":true' in kept) == (True, False)


def test_runs_that_store_upgrade_version_1_and_lose_nothing(prof, version_1):
    before = set(export(version_1).splitlines())
    table = prof.write("table.csv", "lhs_type,m,n,k,time_us\nbf16,64,64,64,5\n")

    def store(number):
        run_tool("prof-db", "import", table, "--device", f"gpu{number}", "--db", version_1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store, range(4)))
    after = export(version_1).splitlines()
    assert get_version(version_1) == 3
    assert before < set(after)
    assert len(after) == len(before) + 2 * 4
