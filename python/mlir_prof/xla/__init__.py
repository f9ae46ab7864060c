"""Asks XLA what it would run. See docs/xla.md."""
