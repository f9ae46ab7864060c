"""Programs give the same results on a GPU, simulated unless `--device` names one, as on the CPU."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import models
from gpu_check.comparison import relative_error
from harness import SIMULATED_GPU

SMALL_GPT = partial(models.gpt, length=23, layers=2, width=48, heads=4, vocabulary=301)
# In f32, rounding flips ReLUs and pooling choices in these.
SMALL_RESNET = partial(models.resnet50, batch=3, image=64, width=4, classes=10, dtype=np.float64)
SMALL_ALEXNET = partial(models.alexnet, batch=2, image=67, width=2, classes=10, dtype=np.float64)


@pytest.fixture
def gpu(prof):
    return SIMULATED_GPU if prof.device == "cpu" else prof.device


def check_against_cpu(prof, device, function, args, limit):
    with jax.default_matmul_precision("highest"):
        lowered = jax.jit(function, keep_unused=True).lower(*args)
    module = lowered.as_text(debug_info=True)
    actual, expected = (prof.run(module, args, lowered.out_info, each) for each in (device, "cpu"))
    pairs = zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True)
    errors = {jax.tree_util.keystr(path): relative_error(a, e) for (path, a), e in pairs}
    assert {name: error for name, error in errors.items() if error > limit} == {}


def make_arrays(dtype, *shapes):
    random = np.random.default_rng(0)
    return [random.uniform(-1, 2, shape).astype(jnp.dtype(dtype)) for shape in shapes]


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        pytest.param(SMALL_GPT, 1e-4, id="gpt"),
        pytest.param(partial(SMALL_GPT, scan=True), 1e-4, id="gpt-scan"),
        pytest.param(partial(models.dpsgd, batch=9, widths=(40, 33, 10)), 1e-4, id="dpsgd"),
        pytest.param(SMALL_RESNET, 1e-8, id="resnet50"),
    ],
)
def test_gradient_step(prof, gpu, build, limit):
    with jax.enable_x64(build is SMALL_RESNET):
        step = build()
        check_against_cpu(prof, gpu, step.function, step.args, limit)


def every_kind_of_kernel(x, indices):
    wide = x.astype("float32")
    return {
        "map": jnp.tanh(x) * x[0] + x[:, :1],
        "rows": jax.nn.softmax(wide),
        "columns": wide.sum(0),
        "whole": (wide.sum(), x.max()),
        "argmax": (x.argmax(0), x.argmax(1)),
        "transpose": x.T,
        "scan": (wide.cumsum(0), wide.cumsum(1)),
        "sort": jnp.sort(x[:3]),
        "gather": x[indices],
        "scatter": (x.at[indices].max(x[:50]), wide.at[indices].add(wide[:50])),
    }


@pytest.mark.parametrize("shape", [(67, 33), (131, 1027), (4099, 24)], ids=str)
@pytest.mark.parametrize(("dtype", "limit"), [("float32", 1e-5), ("bfloat16", 1e-2)])
def test_sizes_that_do_not_divide_a_block(prof, gpu, shape, dtype, limit):
    args = *make_arrays(dtype, shape), np.arange(50, dtype="int32") ** 2 % 61
    check_against_cpu(prof, gpu, every_kind_of_kernel, args, limit)


def test_sm_80(prof):
    # Before sm_90, bf16 has neither its own arithmetic nor atomics.
    def function(x, indices):
        return every_kind_of_kernel(x, indices), x.at[indices].add(1), x.T @ x

    args = *make_arrays("bfloat16", (67, 130)), np.arange(50, dtype="int32") ** 2 % 61
    check_against_cpu(prof, f"{SIMULATED_GPU} --compute-capability=80", function, args, 1e-2)


REFUSING = f"{SIMULATED_GPU} --refuse-libraries"


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 1e-5), ("bfloat16", 1e-2)])
def test_refused_matmuls_are_generated(prof, dtype, limit):
    def function(a, b, batched):
        return a @ b, a.T @ a, b @ b.T, jnp.einsum("bij,bkj->bik", batched, batched)

    args = make_arrays(dtype, (37, 130), (130, 67), (3, 17, 33))
    check_against_cpu(prof, REFUSING, function, args, limit)


def test_refused_convolutions_are_generated(prof):
    def loss(x, weights):
        y = lax.conv_general_dilated(x, weights, (2, 1), "SAME", feature_group_count=2)
        return jnp.sum(y * y)

    args = make_arrays("float32", (2, 6, 11, 9), (10, 3, 3, 2))
    check_against_cpu(prof, REFUSING, jax.value_and_grad(loss, (0, 1)), args, 1e-5)


def test_whole_network_without_libraries(prof):
    with jax.enable_x64(True):
        step = SMALL_ALEXNET()
        check_against_cpu(prof, REFUSING, step.function, step.args, 1e-8)
