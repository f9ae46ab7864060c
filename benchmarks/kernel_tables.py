"""What each row of the published kernel tables timed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import kernel_programs as programs
from stablehlo_text import Function

Row = dict[str, str]
_TYPES = {"bfloat16": "bf16", "float16": "f16", "float32": "f32"}
_GPUS = {
    "nvidia h200": "h200",
    "nvidia h100 80gb hbm3": "h100",
    "nvidia a100 80gb pcie": "a100-pcie",
    "nvidia a100-pcie-40gb": "a100-40gb",
}


@dataclass(frozen=True)
class Case:
    """One of a row's times."""

    column: str
    write: Callable[[Function], None]
    # Microseconds in the column's unit.
    unit: float = 1
    # The library whose own kernels ran, if a compiler's did not.
    kernels: str = ""
    # What the table's timer adds.
    timer_us: float = 0


def get_gpu(row: Row) -> str:
    name = (row.get("gpu") or row.get("gpu_name") or row.get("Device") or "").strip().lower()
    return _GPUS.get(name, name)


def _sizes(row: Row, *columns: str) -> list[int]:
    return [int(float(row[column])) for column in columns]


def _flag(cell: str) -> bool:
    return cell.strip().lower() in ("1", "1.0", "true")


def _matmul(types: tuple[str, str, str], *sizes: int) -> Callable[[Function], None]:
    return lambda f: programs.matmul(f, types, *sizes)


def _read_gemm(row: Row) -> Iterator[Case]:
    lhs = row["lhs_type"]
    usual = "bf16" if lhs.startswith("f8") else "i32" if lhs == "i8" else lhs
    types = lhs, row.get("rhs_type") or lhs, row.get("result_type") or usual
    yield Case("time_us", _matmul(types, *_sizes({"batch": "1"} | row, "batch", "m", "n", "k")))


def _read_attention(row: Row) -> Iterator[Case]:
    batch, queries, keys, heads, kv_heads, depth = _sizes(
        row, "batch", "q_len", "kv_len", "heads", "kv_heads", "head_dim"
    )
    value_depth, window = int(float(row["head_dim_v"] or depth)), int(float(row["window"] or 0))

    def write(f: Function, backward: bool) -> None:
        q = f.argument(row["dtype"], batch, queries, heads, depth)
        k, v = (f.argument(q.element, batch, keys, kv_heads, d) for d in (depth, value_depth))
        programs.attention(f, q, k, v, _flag(row["causal"]), window, backward)
        if row["phase"] != "train":
            programs.write_cache(f, k, v, queries)

    yield Case("fwd_us", partial(write, backward=False))
    if row.get("bwd_us") and not row["kernel"].endswith("deterministic"):
        yield Case("bwd_us", partial(write, backward=True))


def _read_moe(row: Row) -> Iterator[Case]:
    tokens, chosen, hidden, inner, count = _sizes(
        row, "num_tokens", "topk", "hidden_size", "inter_size", "num_experts"
    )
    split, ranks = _sizes(row, "moe_tp_size", "moe_ep_size")
    law = row["distribution"]
    exponent = 0 if law == "balanced" else float(law.removeprefix("power_law_"))

    def write(f: Function) -> None:
        sizes = programs.route(tokens, chosen, count, ranks, exponent)
        # On Blackwell, the kernels skip the rows of other ranks' experts.
        rows = max(sum(sizes), tokens) if get_gpu(row) == "b200" else tokens * chosen
        programs.experts(f, tokens, rows, hidden, inner // split, _flag(row["gated"]), sizes)

    yield Case("time_us", write)


def _read_norms(row: Row) -> Iterator[Case]:
    if not _flag(row["success"]):
        return
    rows, length = _sizes(row, "N", "C")
    centred = row["norm_type"] == "layer_norm"
    kernels = "" if row["backend"] == "torch_compile" else row["backend"]
    for column, program in ("fwd_time_ms", programs.norm), ("bwd_time_ms", programs.norm_gradients):
        element = _TYPES[row["data_type"]]
        write = partial(program, element=element, rows=rows, length=length, centred=centred)
        yield Case(column, write, 1e3, kernels)


def _read_layer_ops(row: Row) -> Iterator[Case]:
    tokens, hidden, heads, kv_heads, inner, words = _sizes(
        row, "num_tokens", "n_embd", "n_head", "n_kv_head", "n_expanded_embd", "vocab_size"
    )
    (ranks,), depth, t = _sizes(row, "num_tensor_parallel_workers"), hidden // heads, "f16"
    heads, kv_heads, inner = heads // ranks, max(kv_heads // ranks, 1), inner // ranks
    linear = partial(_matmul, (t, t, t), 1, tokens)
    writers: dict[str, Callable[[Function], None]] = {
        "emb": lambda f: programs.embedding(f, t, tokens, words // ranks, hidden),
        "input_layernorm": lambda f: programs.norm(f, t, tokens, hidden, centred=False),
        "attn_pre_proj": linear((heads + 2 * kv_heads) * depth, hidden),
        "attn_rope": lambda f: programs.rotary(f, t, tokens, heads + kv_heads, depth),
        "attn_post_proj": linear(hidden, heads * depth),
        "post_attention_layernorm": lambda f: programs.norm(f, t, tokens, hidden, centred=False),
        "mlp_up_proj": linear(2 * inner, hidden),
        "mlp_act": lambda f: f.results.append(
            programs.activate(f, f.argument(t, tokens, 2 * inner), gated=True)
        ),
        "mlp_down_proj": linear(hidden, inner),
        "add": lambda f: programs.elementwise(f, "add", t, tokens, hidden),
    }
    for name, write in writers.items():
        yield Case(f"{name}_ms", write, 1e3, "sarathi")


def _read_ops_f32(row: Row) -> Iterator[Case]:
    def write(f: Function) -> None:
        name = row["OPName"]
        if name in ("bmm", "linear"):
            programs.matmul(f, ("f32",) * 3, *_sizes(row, "B", "M", "N", "K"))
            return
        rows, length = _sizes(row, "B", "H")
        if name == "ln":
            programs.norm(f, "f32", rows, length, centred=True)
        elif name == "softmax":
            programs.softmax(f, "f32", rows, length)
        else:
            programs.elementwise(f, name, "f32", rows, length)

    yield Case("Latency", write, 1e3, "pytorch", timer_us=16)


@dataclass(frozen=True)
class Table:
    title: str
    # A column that only this table has.
    mark: str
    # Rows that agree in these are of one weight shape or model.
    group: tuple[str, ...]
    read: Callable[[Row], Iterator[Case]]


TABLES = {
    "gemm": Table("Matmul", "lhs_type", ("n", "k"), _read_gemm),
    "attention": Table("Attention", "q_len", ("heads", "kv_heads", "head_dim"), _read_attention),
    "moe": Table("Experts", "num_experts", ("hidden_size", "inter_size", "num_experts"), _read_moe),
    "norms": Table("Norms", "norm_type", ("N", "C"), _read_norms),
    "ops_f32": Table("f32 ops", "OPName", ("N", "K", "H"), _read_ops_f32),
    "layer_ops": Table(
        "A Llama layer's ops",
        "attn_rope_ms",
        ("model", "num_tensor_parallel_workers"),
        _read_layer_ops,
    ),
}
