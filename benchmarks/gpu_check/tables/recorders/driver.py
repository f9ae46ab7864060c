"""Asks nvidia-smi what the frameworks do not say about a GPU."""

import subprocess
from functools import cache


@cache
def describe_driver() -> str:
    query = "nvidia-smi", "--query-gpu=driver_version,power.limit", "--format=csv,noheader"
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return "driver unknown"
    version, _, limit = answer.stdout.partition("\n")[0].partition(", ")
    return f"driver {version}; power limit {limit}"
