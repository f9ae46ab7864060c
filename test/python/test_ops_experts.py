"""Grouped matmuls match JAX's own definition, and their times follow the routing."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from gpu_check.comparison import relative_error
from op_cases import over, with_gradients

pytest_plugins = ["op_cases"]


def export(function, *args):
    """For a CPU, JAX spells the op out."""
    with jax.default_matmul_precision("highest"):
        text = jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",)).as_text()
    assert "ragged_dot" in text
    return text


def multiply(x, weights, sizes):
    return with_gradients(partial(lax.ragged_dot, group_sizes=sizes))(x, weights)


@over(["float32", "bfloat16"])
@pytest.mark.parametrize(
    "sizes", [(8, 8, 8, 8), (0, 30, 1, 1), (5, 0, 5, 5), (0, 0, 0, 0)], ids=str
)
def test_values_and_gradients(cases, dtype, sizes):
    args = cases.array((32, 20), dtype), cases.array((4, 20, 12), dtype), np.int32(sizes)
    expected = multiply(*args)
    actual = cases.prof.run(export(multiply, *args), args, expected)
    for ours, theirs in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        assert relative_error(ours, theirs) < (1e-5 if dtype == "float32" else 1e-2)


def estimate(prof, function=lax.ragged_dot, edit=lambda text: text, **options):
    shapes = ((512, 4096), jnp.bfloat16), ((64, 4096, 1024), jnp.bfloat16), ((64,), jnp.int32)
    module = edit(export(function, *(jax.ShapeDtypeStruct(*each) for each in shapes)))
    costs = prof.measure(prof.write("experts.mlir", module), **{"device": "h100"} | options)
    return next(op for op in costs["ops"] if "ragged" in op["op"]), costs["notes"]


def test_routing_is_even_unless_it_is_given(prof):
    even, (note,) = estimate(prof)
    assert "even routing is assumed" in note
    assert "assuming even routing" in even["basis"]
    assert even["flops"] == 2 * 512 * 4096 * 1024
    assert even["bytes"] == 2 * (512 * 4096 + 64 * 4096 * 1024 + 512 * 1024)

    # Experts with no rows are not read.
    skewed, (note,) = estimate(prof, routing_skew=2)
    assert "routing skew of 2" in note
    sizes = [256, 128] + [0] * 62
    constant, no_notes = estimate(prof, lambda x, w, _: lax.ragged_dot(x, w, np.int32(sizes)))
    attribute = f"}}> {{prof.group_sizes = array<i64: {str(sizes)[1:-1]}>}} :"
    given, _ = estimate(prof, edit=lambda text: text.replace("}> :", attribute))
    assert no_notes == []
    assert constant["run_time_us"] == given["run_time_us"]
    assert given["flops"] == 2 * 384 * 4096 * 1024
    assert given["run_time_us"] < skewed["run_time_us"] < 0.7 * even["run_time_us"]


def test_sizes_that_do_not_fit_are_refused(prof):
    with pytest.raises(AssertionError, match="64 group sizes that add up to at most 512"):
        estimate(prof, edit=lambda text: text.replace("}> :", "}> {prof.group_sizes = [1, 2]} :"))


def test_a_cpu_times_all_of_the_rows(prof):
    """Its synthetic sizes would be ones."""
    shapes = (256, 64), (4, 64, 64)
    args = *(jax.ShapeDtypeStruct(shape, "float32") for shape in shapes), np.zeros(4, "int32")
    module, jobs = prof.write("experts.mlir", export(lax.ragged_dot, *args)), prof.folder / "jobs"
    assert prof.measure(module)["ops"][0]["source"] == "measured"
    prof.measure(module, job_file=jobs, refresh="true")
    assert '"sizes":[64,64,64,64]' in jobs.read_text()
