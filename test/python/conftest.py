import os
import re

import jax
import pytest

pytest.register_assert_rewrite("hand_written", "harness", "op_cases")

import harness  # noqa: E402

jax.config.update("jax_platforms", "cpu")
# The sharded models compile for eight devices.
jax.config.update("jax_num_cpu_devices", 8)


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        default="cpu",
        help="where prof-run runs: cpu, simulated-gpu, cuda:N or opencl:N",
    )


def pytest_configure(config):
    device = config.getoption("--device")
    if not re.fullmatch(rf"cpu|{harness.SIMULATED_GPU}( .*)?|cuda:\d+|opencl:\d+( .*)?", device):
        raise pytest.UsageError(
            f"--device must be cpu, simulated-gpu, cuda:N or opencl:N, not '{device}'"
        )
    harness.default_device = device


@pytest.fixture(autouse=True)
def _private_caches(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("PROF_DB", str(tmp_path / "default.db"))


@pytest.fixture
def prof(tmp_path):
    return harness.Prof(tmp_path)


@pytest.fixture
def known_leaks(monkeypatch):
    """Only the slow unwinder gets past Open MPI's plugins, to a frame in known-leaks.txt."""
    if harness.SANITIZED:
        monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":fast_unwind_on_malloc=0")
