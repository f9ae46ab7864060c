"""Lets the Python of PROF_PYTHON import the wheel's package, and nothing else that is beside it.

It is installed in `mlir_prof/_native/share/prof`, where other installs have the package itself.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_spec = spec_from_file_location(__name__, Path(__file__).resolve().parents[3] / "__init__.py")
assert _spec
assert _spec.loader
_package = sys.modules[__name__] = module_from_spec(_spec)
_spec.loader.exec_module(_package)
