# lit defines `config` before it runs this file.
# ruff: noqa: F821

import os
from pathlib import Path

import lit.formats

config.name = "prof"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs", "fuzz", "python", "unit"]
config.test_source_root = str(Path(__file__).parent)

config.environment["PATH"] = os.pathsep.join(
    [
        config.prof_bin_dir,
        f"{config.test_exec_root}/auto-parallel",
        config.llvm_tools_dir,
        os.environ["PATH"],
    ]
)
config.substitutions += [
    ("%examples", str(Path(__file__).parents[1] / "examples")),
    # Measures from checked-in costs, so that every time is known by hand.
    ("%{stored}", "device=lab execute=never db=%inputs/costs.txt"),
    ("%inputs", str(Path(__file__).parent / "Inputs")),
    ("%plugin", f"{config.prof_bin_dir}/../lib/libProfPlugin.so"),
    ("%llvm_tools", config.llvm_tools_dir),
]

# Set by scripts/sanitize.
for name in ("ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
        config.available_features.add("sanitizers")

# `device=auto` then means the CPU on every machine.
config.environment["CUDA_VISIBLE_DEVICES"] = ""

# Keeps tests out of the user's cache, and times from older builds out of tests.
database = Path(config.test_exec_root) / "costs.db"
database.unlink(missing_ok=True)
config.environment["PROF_DB"] = str(database)
config.environment["XDG_CACHE_HOME"] = str(database.parent / "cache")
