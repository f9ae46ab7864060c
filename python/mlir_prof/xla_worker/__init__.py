"""The worker that times XLA's kernels. It needs only JAX; see docs/xla.md."""
