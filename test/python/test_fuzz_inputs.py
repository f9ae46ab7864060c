"""What the fuzzers start from, and the inputs that are kept with their right answers."""

import re

import pytest

from fuzz_seeds import list_costed_modules, write_seeds
from harness import ROOT, run_tool

INPUTS = ROOT / "test/fuzz/inputs"
# A part of each input's answer. A module is "ended" whether or not it lowers, unless that crashes.
ANSWERS = {
    "costs/cut-results": "ended",
    "costs/negative-time": "a value is out of range",
    "lowering/tuple-index-past-the-end": "ended",
    "lowering/do-while-with-no-results": "ended",
    "lowering/recording-with-no-device": "ended",
    "table/digit-groups": "may be a decimal mark or group digits",
    "table/huge-sizes": "the matmul is too large",
    "table/open-quote": "it has 2 cells",
}
EXTREME_INTEGERS = ("0", "-1", "3", str(2**31), str(2**63 - 1))
EXTREME_FLOATS = ("0.0", "-1.0", "1.0e-300", "1.0e300", "0x7FF8000000000000")


def test_seeds_are_valid(tmp_path):
    write_seeds(tmp_path)
    for folder in tmp_path.iterdir():
        seeds = list(folder.iterdir())
        # A worker's replies never end of themselves.
        expected = "refused: connection closed" if folder.name == "replies" else "ended"
        answers = run_tool("prof-replay", folder.name, *seeds).stdout.splitlines()
        assert answers == [expected] * len(seeds), folder.name


def list_edits(text):
    """The module with one line left out, or with one number at an extreme."""
    lines = text.splitlines(keepends=True)
    for number, line in enumerate(lines):
        if line.startswith("    "):
            yield "".join(lines[:number] + lines[number + 1 :])
    seen = set()
    for found in re.finditer(r"(\w+)(?: = \[*|<i64: )([-+.e\d]+)(?= : [if]64|[,>\]])", text):
        if found[1] not in seen:
            seen.add(found[1])
            extremes = EXTREME_FLOATS if "." in found[2] else EXTREME_INTEGERS
            yield from (text[: found.start(2)] + new + text[found.end(2) :] for new in extremes)


def test_no_edit_of_stored_costs_crashes_a_view(tmp_path):
    edits = [edit for text in list_costed_modules(tmp_path) for edit in list_edits(text)]
    paths = [tmp_path / str(number) for number in range(len(edits))]
    for path, edit in zip(paths, edits, strict=True):
        path.write_text(edit)
    assert len(run_tool("prof-replay", "views", *paths).stdout.splitlines()) == len(paths) > 1000


def test_every_input_has_an_answer():
    assert {str(path.relative_to(INPUTS)) for path in INPUTS.glob("*/*")} == set(ANSWERS)


@pytest.mark.parametrize("name", ANSWERS)
def test_inputs_are_read_or_refused(name):
    assert ANSWERS[name] in run_tool("prof-replay", name.split("/")[0], INPUTS / name).stdout
