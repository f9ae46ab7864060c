"""Measures prof's PyTorch runtime against PyTorch, and prints Markdown tables.

Needs the build, `requirements-frameworks.txt`, the `shared` folder beside the checkout, and an
idle machine.
"""

import argparse
import os
import sys
import tempfile
import warnings

import mlir_prof

from . import counts, on_cpu, on_gpu, speed


def main() -> None:
    options = argparse.Namespace()
    figures = {
        "counts": lambda: counts.benchmark(options.model),
        "traces": on_gpu.benchmark_traces,
        "cpu": lambda: on_cpu.benchmark_steps(options.rounds, options.model),
        "gloo": lambda: on_cpu.benchmark_gloo(options.rounds),
        "speed": speed.benchmark,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", action="append", choices=figures, help="may be repeated")
    parser.add_argument("--model", action="append", help="for counts and cpu")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side (default: 3)")
    parser.parse_args(namespace=options)
    warnings.simplefilter("ignore", mlir_prof.ProfWarning)
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"PROF_DB": f"{folder}/costs.db", "PROF_PYTHON": sys.executable}
        for name in options.figure or figures:
            figures[name]()


main()
