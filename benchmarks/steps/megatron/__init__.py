"""Megatron-LM's program: its layers, its collectives and its optimizer."""
