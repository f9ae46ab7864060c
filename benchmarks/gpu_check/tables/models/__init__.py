"""The models whose steps are recorded, in plain PyTorch and plain JAX."""
