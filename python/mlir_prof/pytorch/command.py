"""Predicts the steady step of a script that was written for torchrun, with no GPU."""

import argparse
import json
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

from ..errors import ProfError
from ..files import require_replaceable, resolve_inputs
from ..gpus import has_gpu
from ..programs import format_pass
from ..version import __version__
from ..views import Json
from .job import Job
from .predicting import predict


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="prof-torch",
        description=__doc__,
        usage="%(prog)s [options] (SCRIPT | -m MODULE) [ARGUMENT...]",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"%(prog)s (prof) {__version__}")
    add("--world-size", type=int, default=1, metavar="N", help="the number of ranks (default: 1)")
    add("--device", help="a description, cpu or cuda:N (default: this host's GPU, or else h100)")
    add("--cluster", help="a built-in cluster or a file (default: the device's DGX)")
    add("--format", choices=("text", "json"), default="text")
    add("-o", "--output", type=Path, metavar="FILE", help="save the module, with its costs")
    add("--report", type=Path, metavar="FILE", help="save the HTML report")
    add("--db", metavar="FILE", help="the database of measured times")
    add(
        "--preload",
        action="append",
        default=[],
        metavar="FILE",
        help="Python to run first, as to register ops' costs",
    )
    add("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.command = options.command[options.command[:1] == ["--"] :]
    if not options.command:
        parser.error("give a script")
    return options


def _sum_times(rows: list[Json], ranks: int) -> Json:
    """In microseconds, for a mean rank of those that differ."""
    passes: dict[str, float] = defaultdict(float)
    ops: dict[str, float] = defaultdict(float)
    for row in rows:
        time_us = (row["run_time_us"] or 0) / ranks
        name, parts = row["op"].removeprefix("pytorch."), row["scope"].split("/")
        if name.startswith("c10d."):
            passes["communication"] += time_us
        elif parts[0] == "backward" and parts[1:2] == ["recompute"]:
            passes["recomputation"] += time_us
        else:
            passes[parts[0] if parts[0] in ("backward", "optimizer") else "forward"] += time_us
        ops[name] += time_us
    return {
        key: dict(sorted(((name, us) for name, us in own.items() if us), key=lambda each: -each[1]))
        for key, own in (("us_by_pass", passes), ("us_by_op", ops))
    }


def _format_json(step: Json, costs: Json, world_size: int) -> str:
    del step["critical_path"]
    facts = {name: costs[name] for name in ("device", "notes")}
    times = _sum_times(costs["ops"], len(step["ranks"]))
    return json.dumps(step | facts | times | {"world_size": world_size})


def _run(options: argparse.Namespace) -> str:
    files = [*options.preload, *options.command[: not options.is_module]]
    if missing := [each for each in files if not Path(each).is_file()]:
        raise ProfError(f"there is no file '{missing[0]}'")
    for path in filter(None, (options.output, options.report)):
        require_replaceable(path, resolve_inputs(filter(None, [*files, options.cluster])))
        if not path.resolve().parent.is_dir():
            raise ProfError(f"cannot write '{path}': its folder does not exist")
    device = options.device or ("cuda:0" if has_gpu() else "h100")
    command = ["-m"] * options.is_module + options.command
    name = Path(options.command[0]).name
    job = Job(None, options.world_size, command=command, preloads=options.preload, name=name)
    with tempfile.TemporaryDirectory() as folder:
        # In the same run of prof-opt, since reading a large module again takes seconds.
        costs_path, step_path = Path(folder, "costs"), Path(folder, "step")
        exports = [
            format_pass("estimate-step", format=options.format, file=step_path),
            format_pass("export-op-costs", format=options.format, file=costs_path, top=10),
        ]
        result = predict(job, device, options.cluster, {"db": options.db}, exports)
        costs, step = (path.read_text(encoding="utf-8") for path in (costs_path, step_path))
    if options.output:
        result.save(options.output)
    if options.report:
        result.report(options.report)
    if options.format == "text":
        # Both lead with the same lines, and the step's go on to the lesser advice.
        (headline, _, parts), (_, _, ops) = step.partition("\n\n"), costs.partition("\n\n")
        return "\n\n".join([headline, ops.rstrip(), parts.rstrip()])
    return _format_json(json.loads(step), json.loads(costs), options.world_size)


def main() -> None:
    options = _parse_options()
    said: set[str] = set()

    def say(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            print(f"note: {message}", file=sys.stderr)

    warnings.showwarning = say
    try:
        # The script may have left its last line open.
        print("\n" + _run(options))
    except (ProfError, OSError) as error:
        sys.exit(f"error: {str(error).removeprefix('error: ')}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
