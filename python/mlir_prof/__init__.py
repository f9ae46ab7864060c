"""Measures what the ops of a JAX, PyTorch, TensorFlow or ONNX model cost. See docs/python.md."""

from .auto_sharding import ShardedModel, auto_shard
from .cluster import Cluster
from .comparing import compare
from .cost_model import CostModel, Sharding
from .database import import_gemm_table
from .errors import ExportError, ProfError, ProfWarning
from .exporters import export
from .measuring import measure
from .partitioning import partition
from .plans import Plan
from .pytorch.op_costs import OpCost, register_op_cost
from .pytorch.predicting import measure_torch
from .ranking import RankedPlan, Ranking, rank
from .result import Result
from .trace import Trace
from .version import __version__

__all__ = [
    "Cluster",
    "CostModel",
    "ExportError",
    "OpCost",
    "Plan",
    "ProfError",
    "ProfWarning",
    "RankedPlan",
    "Ranking",
    "Result",
    "ShardedModel",
    "Sharding",
    "Trace",
    "__version__",
    "auto_shard",
    "compare",
    "export",
    "import_gemm_table",
    "measure",
    "measure_torch",
    "partition",
    "rank",
    "register_op_cost",
]
