"""What the fuzzers start from, and the inputs that are kept with their right answers."""

import pytest

from fuzz_seeds import write_seeds
from harness import ROOT, run_tool

INPUTS = ROOT / "test/fuzz/inputs"
# A part of each input's answer. A module is "ended" whether or not it lowers, unless that crashes.
ANSWERS = {
    "costs/cut-results": "ended",
    "costs/negative-time": "a value is out of range",
    "lowering/tuple-index-past-the-end": "ended",
    "lowering/do-while-with-no-results": "ended",
    "table/digit-groups": "may be a decimal mark or group digits",
    "table/huge-sizes": "the matmul is too large",
    "table/open-quote": "it has 2 cells",
}


def test_seeds_are_valid(tmp_path):
    write_seeds(tmp_path)
    for folder in tmp_path.iterdir():
        seeds = list(folder.iterdir())
        # A worker's replies never end of themselves.
        expected = "refused: connection closed" if folder.name == "replies" else "ended"
        answers = run_tool("prof-replay", folder.name, *seeds).stdout.splitlines()
        assert answers == [expected] * len(seeds), folder.name


def test_every_input_has_an_answer():
    assert {str(path.relative_to(INPUTS)) for path in INPUTS.glob("*/*")} == set(ANSWERS)


@pytest.mark.parametrize("name", ANSWERS)
def test_inputs_are_read_or_refused(name):
    assert ANSWERS[name] in run_tool("prof-replay", name.split("/")[0], INPUTS / name).stdout
