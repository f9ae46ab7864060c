"""The types and functions of prof-c/Prof.h, from the sealed library."""

import ctypes
from ctypes import POINTER, c_bool, c_char, c_char_p, c_double, c_int, c_int64, c_ssize_t, c_void_p
from functools import cache

from .errors import ProfError
from .programs import find_program

REPLICATED, PARTIAL = -1, -2
Output = ctypes.CFUNCTYPE(None, c_void_p, ctypes.c_size_t, c_void_p)


class Options(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("device", "database", "worker", "cluster")),
        ("ranks_per_host", c_int),
        ("hosts", c_int),
    )


class Cost(ctypes.Structure):
    _fields_ = (
        ("is_known", c_bool),
        ("time_us", c_double),
        ("source", c_char_p),
        ("detail", c_char * 256),
    )


class Mesh(ctypes.Structure):
    _fields_ = (("count", c_ssize_t), ("sizes", POINTER(c_int64)))


class Sharding(ctypes.Structure):
    _fields_ = (("mesh", Mesh), ("uses", POINTER(c_int)))


class ShardedOp(ctypes.Structure):
    _fields_ = (
        *((name, c_ssize_t) for name in ("op", "operand_count", "result_count")),
        ("operands", POINTER(Sharding)),
        ("results", POINTER(Sharding)),
    )


class Op(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "scope", "type", "sharding_rule")),
        ("parent", c_ssize_t),
    )


class Step(ctypes.Structure):
    _fields_ = (
        ("cost", Cost),
        ("is_lower_bound", c_bool),
        ("exposed_communication_us", c_double),
        ("critical_path_us", c_double),
        ("peak_memory_bytes", c_int64),
    )


class SearchOptions(ctypes.Structure):
    _fields_ = (("mesh", c_char_p), ("devices", c_int64), ("memory_bytes", c_int64))


# What each `profModule…` returns, and then what it takes after the module.
_SIGNATURES = {
    "Create": (c_void_p, ctypes.c_size_t, Options),
    "Destroy": (None,),
    "GetDiagnostics": (c_bool, Output, c_void_p),
    "GetNumOps": (c_ssize_t,),
    "GetOp": (Op, c_ssize_t),
    "GetOpCost": (Cost, c_ssize_t),
    "GetShardedOpCost": (Cost, ShardedOp),
    "GetCollectiveCost": (Cost, c_char_p, c_int64, Mesh, c_ssize_t, POINTER(c_int)),
    "GetReshardCost": (Cost, c_char_p, Sharding, Sharding),
    "GetTransferCost": (Cost, c_int, c_int64),
    "GetPeerTransferCost": (Cost, c_int64, c_int64, c_int64),
    "GetBytesPerDevice": (c_int64, c_char_p, Sharding),
    "GetDeviceMemoryBytes": (c_int64,),
    "EstimateStep": (Step, c_char_p),
    "Measure": (c_bool, c_ssize_t, POINTER(ShardedOp)),
    "Annotate": (c_bool, c_bool, c_int, Output, c_void_p),
    "AutoShard": (c_bool, SearchOptions, c_int, Output, Output, c_void_p),
}


@cache
def load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(find_program("prof-opt").parent.parent / "lib/libprof.so"))
    except OSError as error:
        raise ProfError(f"the sealed library cannot be loaded: {error}") from error
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"profModule{name}")
        function.restype, function.argtypes = result, [c_void_p, *arguments]
    library.profGetLastError.restype = c_char_p
    return library


def get_error() -> ProfError:
    return ProfError(load().profGetLastError().decode(errors="replace"))
