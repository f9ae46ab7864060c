"""Files as people save them give what clean ones do."""

import os
import re
import subprocess

import pytest

import samples
from harness import BIN, ROOT, run_tool

KINDS = "module", "hlo", "trace", "rules", "sweep", "cluster", "jobs", "costs", "table"
FORMS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "colours": lambda text: re.sub(r"(?m)^(.+)$", "\x1b[1;32m\\1\x1b[0m", text).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
TABLES = {
    "semicolons": samples.TABLE.replace(",", ";").replace(".", ","),
    "title": "Times of products, in µs\n\n" + samples.TABLE,
    "upper case": samples.TABLE.upper(),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', samples.TABLE),
}


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    return samples.make_samples(tmp_path_factory.mktemp("samples"))


def read(kind, folder, content):
    folder.mkdir()
    (folder / "file").write_bytes(content)
    return samples.read(kind, folder / "file")


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_every_format(tmp_path, texts, kind):
    clean = read(kind, tmp_path / "clean", texts[kind].encode())
    assert len(clean) > 20
    for name, form in FORMS.items():
        assert read(kind, tmp_path / f"Données {name}", form(texts[kind])) == clean, name


@pytest.mark.parametrize("form", TABLES)
def test_spreadsheets(tmp_path, form):
    clean = read("table", tmp_path / "clean", samples.TABLE.encode())
    assert read("table", tmp_path / "other", TABLES[form].encode()) == clean


@pytest.mark.parametrize(
    ("separator", "other", "cell", "is_decimal"),
    [
        (",", "3.5", '"1,234"', False),
        (",", '"3,5"', '"1,234"', False),
        (",", "3", "1.234", True),
        (";", "3,5", "1.234", False),
        (";", "3.5", "1.234", False),
        (";", "3", "1,234", True),
        (";", "3.5", "1,234", True),
        ("\t", "3", "1.234", True),
        ("\t", "3,5", "1,234", False),
    ],
)
def test_a_number_that_may_have_groups_of_digits(prof, separator, other, cell, is_decimal):
    """The separator decides, whatever the other times look like."""
    text = samples.TABLE.replace(",", separator).replace("3.5", other).replace("181.25", cell)
    text = text.replace("4096", "64")
    path = prof.write("table.csv", text)
    if is_decimal:
        assert '"time_us":1.234,' in samples.read("table", path)
    else:
        error = run_tool(*samples.get_command("table", path), status=1).stderr
        assert "table.csv:3: time_us is '{}', where".format(cell.strip('"')) in error


def test_a_host_with_decimal_commas(prof):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", prof.folder / "de_DE"], check=True)
    library = BIN.parent / "test/libHostLocale.so"
    german = {"LOCPATH": str(prof.folder), "LC_ALL": "de_DE", "LD_PRELOAD": str(library)}
    costs = (
        "--measure-op-cost=device=h100",
        f"--fit-comm-cost=cluster={ROOT}/examples/auto-parallel/fast.json",
    )
    for export in (
        "--export-op-costs",
        "--export-op-costs=format=json",
        "--export-op-costs=format=csv",
        "--estimate-step=file=-",
        "--export-step-breakdown",
        "--export-phase-breakdown",
        "--export-workflow-graph",
        "--export-timeline",
        "--export-report",
    ):
        command = BIN / "prof-opt", ROOT / "examples/transformer_block.mlir", *costs, export
        done = subprocess.run(command, env=os.environ | german, capture_output=True, text=True)
        assert "1.234,5" in done.stderr
        assert done.stdout == run_tool(*command).stdout, export


@pytest.mark.parametrize("kind", ["rules", "cluster", "costs", "jobs"])
def test_broken_json_is_explained_in_words(prof, kind):
    text = samples.make_samples(prof.folder)[kind]
    path = prof.write("broken", re.sub(r'"(rules|curves|kernel|attempts)":', r'"\1_":[', text))
    error = run_tool(*samples.get_command(kind, path), status=1).stderr
    assert "broken" in error
    assert "json.exception" not in error


def test_a_rerun_keeps_the_earlier_results(prof):
    samples.make_samples(prof.folder)
    results = prof.write("results", "first")
    for _ in range(2):
        done = run_tool(
            "prof-worker-cpu", "--jobs", prof.folder / "sample.jobs", "--results", results
        )
    assert "results.~2~" in done.stderr
    assert (prof.folder / "results.~1~").read_text() == "first"
    assert (prof.folder / "results.~2~").read_text().count("\n") == results.read_text().count("\n")
