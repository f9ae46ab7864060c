"""A module for each table, and what they share. `gpu_check.tables.__main__` calls them."""
