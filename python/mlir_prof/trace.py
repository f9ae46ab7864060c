import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from .files import resolve_inputs
from .programs import PathLike, format_flags, run_program
from .views import Json, Page


class Trace:
    """Profiler traces, or folders of them. All options are those of `prof-trace`."""

    def __init__(self, *paths: PathLike, **options: object) -> None:
        self.paths = [Path(path).absolute() for path in paths]
        self.options = options

    def _run(self, command: str, *others: PathLike, **options: object) -> str:
        flags = format_flags(**self.options | options)
        return run_program("prof-trace", command, *self.paths, *others, *flags)

    def _read(self, command: str, *others: PathLike, **options: object) -> Json:
        answer: Json = json.loads(self._run(command, *others, format="json", **options))
        return answer

    def step_breakdown(self) -> Json:
        return self._read("steps")

    def phase_breakdown(self, rules: PathLike = "default") -> Json:
        return self._read("phases", rules=rules)

    def kernels(self, top: int = 0) -> Json:
        return self._read("ops", top=top)

    def critical_path(self) -> Json:
        return self._read("critical-path")

    def collectives(self, **options: object) -> Json:
        return self._read("collectives", **options)

    def replay(
        self,
        without: str | Sequence[str] = (),
        scale: Mapping[str, float] | None = None,
        scale_host: Mapping[str, float] | None = None,
        **options: object,
    ) -> Json:
        """The step with something changed. A scale has a factor for each regular expression."""
        flags = [
            f"--without={name}" for name in ([without] if isinstance(without, str) else without)
        ]
        for option, factors in ("scale", scale), ("scale-host", scale_host):
            flags += [f"--{option}={regex}={factor}" for regex, factor in (factors or {}).items()]
        return self._read("replay", *flags, **options)

    def diff(self, bad: "Trace") -> Json:
        """What changed from this run to `bad`."""
        return self._read("diff", *bad.paths)

    def report(self, path: PathLike | None = None) -> Page:
        page = Page(self._run("report"), resolve_inputs(self.paths))
        if path:
            page.save(path)
        return page

    def __str__(self) -> str:
        return self._run("steps")

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
