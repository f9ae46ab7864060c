"""The one place that has it. CMake and the wheel read it from here."""

__version__ = "0.2.0.dev0"
