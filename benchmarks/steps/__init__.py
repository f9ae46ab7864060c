"""Published steps as ordinary programs. See docs/accuracy.md."""
