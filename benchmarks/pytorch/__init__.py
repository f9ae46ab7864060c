"""PyTorch's own programs, as prof predicts them and as they run. See docs/benchmarks.md."""
