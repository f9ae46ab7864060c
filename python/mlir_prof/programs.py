"""Finds and runs the C++ programs."""

import os
import re
import shutil
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .errors import ProfError, ProfWarning
from .progress import Progress

PathLike = str | os.PathLike[str]
PACKAGE = Path(__file__).resolve().parent


def find_program(name: str) -> Path:
    if chosen := os.environ.get("PROF_BIN"):
        folders = [Path(chosen)]
    else:
        # In a wheel, in an installed tree, and in a checkout.
        folders = [PACKAGE / each for each in ("_native/bin", "../../../bin", "../../build/bin")]
    for folder in folders:
        if found := shutil.which(name, path=folder):
            return Path(found).resolve()
    raise ProfError(
        f"{name} is not in {folders[0]}; install mlir-prof with pip, run scripts/setup in a"
        " checkout, or set PROF_BIN to the folder of prof's programs"
    )


def make_environment() -> dict[str, str]:
    """XLA's worker must run in this Python, where the user's JAX is."""
    return {"PROF_PYTHON": sys.executable, **os.environ}


def warn(message: str) -> None:
    """At the line that called into the package."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and (
        Path(frame.f_code.co_filename).resolve().is_relative_to(PACKAGE)
        # A cached property is called from there.
        or frame.f_globals.get("__name__") == "functools"
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ProfWarning, stacklevel=level)


def _describe(name: str, arguments: tuple[PathLike, ...]) -> str:
    """Such as "running prof-opt --auto-shard"."""
    flags = [str(each).partition("=")[0] for each in arguments if str(each).startswith("--")]
    return " ".join(["running", name, *flags[: name == "prof-opt"]])


def run_program(name: str, *arguments: PathLike, text: str | bytes = "") -> str:
    """Gives it `text`, and returns its output. Warnings and notes become `ProfWarning`s."""
    command, lines = [find_program(name), *arguments], []
    environment = make_environment() | {"PROF_PROGRESS": "lines"}
    reading, writing = os.pipe()

    def read_messages() -> None:
        with os.fdopen(reading, "rb") as messages:
            for line in messages:
                if found := re.fullmatch(rb"progress: ([\w ,]+)\n", line):
                    progress.activity = found[1].decode()
                else:
                    # A diagnostic quotes its line, which may be a whole tensor of weights.
                    lines.append(line[:2000].decode(errors="replace").rstrip("\n"))

    with Progress(_describe(name, arguments)) as progress, ThreadPoolExecutor(1) as pool:
        pool.submit(read_messages)
        try:
            done = subprocess.run(
                command,
                input=text.encode() if isinstance(text, str) else text,
                stdout=subprocess.PIPE,
                stderr=writing,
                env=environment,
            )
        finally:
            os.close(writing)
    if done.returncode < 0:
        lines.append(f"{name} was ended by {signal.Signals(-done.returncode).name}")
    if done.returncode != 0:
        raise ProfError("\n".join(lines))
    for line in lines:
        if found := re.search(r"(?:(?:^|: )warning|^note): (.*)", line):
            warn(found[1])
    return done.stdout.decode(errors="replace")


def as_argument(path: Path) -> str:
    """A module's locations name its file as it is given, so a relative path stays one."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Iterable) and not isinstance(value, str):
        items = ",".join(map(_format_value, value))
        # MLIR takes one pair of quotation marks off the whole list before it splits it.
        return f"{{{items}}}" if items[:1] in ("'", '"') else items
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if re.fullmatch(r"[\w.:/+-]+", text):
        return text
    for quote in "'\"":
        if quote not in text:
            return quote + text + quote
    raise ProfError(f"an option cannot hold both kinds of quotation mark: {text}")


def format_pass(name: str, /, **options: object) -> str:
    """`run_iters=4` becomes `run-iters=4`. An option of None is left out."""
    pairs = " ".join(
        f"{key.strip('_').replace('_', '-')}={_format_value(value)}"
        for key, value in options.items()
        if value is not None
    )
    return f"--{name}={pairs}" if pairs else f"--{name}"


def format_flags(**options: object) -> list[str]:
    """The same for the programs other than prof-opt."""
    flags = []
    for key, value in options.items():
        if value is not None and value is not False:
            flags += [f"--{key.replace('_', '-')}", *([] if value is True else [str(value)])]
    return flags


def main() -> None:
    """What the wheel's commands run."""
    try:
        program = find_program(Path(sys.argv[0]).name)
    except ProfError as error:
        sys.exit(f"error: {error}")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, [str(program), *sys.argv[1:]], make_environment())
