"""Times single ATen ops, each with its recorded strides, for `prof-opt`."""
