"""Custom calls that JAX emits only for symbolic shapes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from harness import run_tool


def test_windows_and_top_k_of_a_polymorphic_export(prof):
    def function(x):
        return lax.reduce_window(x, 0.0, lax.add, (1, 2), (1, 2), "SAME"), *lax.top_k(x, 3)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n + 4"), jnp.float32)
    module = prof.write("model.mlir", jax.export.export(jax.jit(function))(shape).mlir_module())
    assert "dynamic_reduce_window" in module.read_text()
    x = np.random.default_rng(0).normal(size=(5, 9)).astype("float32")
    np.save(prof.folder / "0.npy", x)
    outputs = prof.folder / "outputs"
    flags = "--arg-shapes", "0:5x9", "--inputs", prof.folder, "--outputs", outputs
    run_tool("prof-run", module, *flags)
    for index, expected in enumerate(function(x)):
        np.testing.assert_allclose(np.load(outputs / f"{index}.npy"), expected, rtol=1e-6)
