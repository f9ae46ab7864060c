"""What XLA's worker and PyTorch's share."""
