"""Records the program that PyTorch runs, with no GPU, and times its ops. See docs/pytorch.md."""
