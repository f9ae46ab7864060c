"""What runs in the process that records.

Tensors there are ordinary ones, with no memory behind them. `recorder` sees each op that PyTorch
dispatches, makes results of the right shapes without computing them, and notes the op.
"""
