"""Copies programs with their shared libraries, so that they run on a host that has no MLIR."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .support import PackError, run

# The C and C++ runtimes must be the host's own, as in cmake/ProfBundleLibraries.cmake.
HOST_LIBRARY = re.compile(r"ld-linux|lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
# libLLVM links a theorem prover for Clang's analyzer, and an XML parser for Windows manifests. prof
# calls neither, and with the parser's Unicode tables they would add 15 MB.
UNUSED_LIBRARY = re.compile(r"lib(z3|xml2)\.so")
REFUSE_IN_C = r"""
#include <stdio.h>
#include <stdlib.h>
static void refuse(const char *name) {
  fprintf(stderr, "error: %s was called, but its library was not packed\n", name);
  abort();
}
"""


def _list_needed(binary: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.+)\]", run("readelf", "--dynamic", binary))


def _list_symbols(binary: Path, which: str) -> set[str]:
    """Each is `NAME` or `NAME@VERSION`."""
    lines = run("nm", "--dynamic", which, binary).splitlines()
    return {line.split()[-1].replace("@@", "@") for line in lines}


def _write_stand_in(library: Path, users: Sequence[Path], target: Path) -> None:
    """Builds a library that satisfies the loader, and whose functions abort with a message."""
    imported = set().union(*(_list_symbols(user, "--undefined-only") for user in users))
    code, by_version = [REFUSE_IN_C], defaultdict(list)
    for symbol in sorted(imported & _list_symbols(library, "--defined-only")):
        name, _, version = symbol.partition("@")
        code.append(f'void {name}(void) {{ refuse("{name}"); }}\n')
        if version:
            by_version[version].append(name)
    with tempfile.TemporaryDirectory() as folder:
        source, script = Path(folder, "stand_in.c"), Path(folder, "versions")
        source.write_text("".join(code))
        nodes = (f"{version} {{ {'; '.join(names)}; }};\n" for version, names in by_version.items())
        script.write_text("".join(nodes))
        flags = [
            f"-Wl,-soname,{target.name}",
            *[f"-Wl,--version-script={script}"] * bool(by_version),
        ]
        run("cc", "-shared", "-fPIC", *flags, source, "-o", target)


def _set_rpath(program: Path) -> None:
    """LD_LIBRARY_PATH would lose to the build's RPATH, and would reach the workers and Python."""
    with tempfile.NamedTemporaryFile("w", suffix=".cmake") as script:
        script.write('file(RPATH_SET FILE "${program}" NEW_RPATH "$ORIGIN/../lib")\n')
        script.flush()
        run("cmake", f"-Dprogram={program}", "-P", script.name)


def copy_with_libraries(programs: Sequence[Path], prefix: Path) -> None:
    """Fills `prefix`/bin and `prefix`/lib."""
    for folder in ("bin", "lib"):
        (prefix / folder).mkdir(parents=True)
    paths: dict[str, Path] = {}
    for program in programs:
        found = re.findall(r"(\S+) => (/.*) \(0x", run("ldd", program))
        paths |= {name: Path(path) for name, path in found}
        copy = prefix / "bin" / program.name
        run("strip", "-o", copy, program)
        _set_rpath(copy)

    users: dict[str, list[Path]] = defaultdict(list)
    pending = list(programs)
    while pending:
        binary = pending.pop()
        for name in _list_needed(binary):
            if HOST_LIBRARY.match(name):
                continue
            if name not in paths:
                raise PackError(f"{binary} needs {name}, which the loader does not find")
            if name not in users and not UNUSED_LIBRARY.match(name):
                pending.append(paths[name])
            users[name].append(binary)
    for name, binaries in users.items():
        if UNUSED_LIBRARY.match(name):
            _write_stand_in(paths[name], binaries, prefix / "lib" / name)
        else:
            shutil.copyfile(paths[name], prefix / "lib" / name)
