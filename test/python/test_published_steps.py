"""The programs that stand for published steps, at small sizes."""

import sys
from dataclasses import asdict, replace

import pytest

from common import read_table, run, write_table
from harness import ROOT, shared_file
from steps import fitting
from steps.machines import find_cluster, find_device
from steps.notes import Experts, Latents, UnknownRun, read_experts
from steps.programs import choose_program
from steps.run import Run

pytest.importorskip("torch")

SIZES = {"layers": 4, "hidden": 1024, "heads": 8, "kv_heads": 8, "head_dim": 128, "ffn": 4096}
SMALL = Run(gpu="A100", mode="train", dtype="bf16", recompute="none", vocab=2048, seq=1024, **SIZES)
NOTES = (
    "layer 0 is dense, the others have 16 experts of 256, top 2, and a shared expert of 512;"
    " latent attention with ranks 384 (q) and 128 (kv), and 64 more rotary dimensions in q and k"
)
MEGATRON = replace(SMALL, framework="Megatron-LM", family="gpt", gpus=8, global_batch=8, dp=2)
RUNS = {
    "pipeline": replace(MEGATRON, tp=2, pp=2, recompute="full", schedule="1f1b, interleave 2"),
    "experts": replace(MEGATRON, family="new", dp=4, tp=2, ep=4, attention="flash", notes=NOTES),
    "mpt": replace(SMALL, framework="Composer", family="mpt", gpus=8, fsdp=8, global_batch=16),
    "titan": replace(SMALL, framework="torchtitan", family="llama", gpus=2, fsdp=2, global_batch=2),
    "decoder": replace(SMALL, framework="transformers", family="new", mode="inference"),
}


def count_flops(own):
    """Of the matmuls with weights, on all GPUs."""
    layer = own.hidden * (4 * own.hidden + (2 + own.is_gated) * own.ffn)
    passes = 3 if own.trains else 1
    weights = own.layers * layer + own.vocab * own.hidden
    return 2 * passes * weights * own.seq * own.global_batch


def test_notes_give_experts_and_latent_attention():
    own = RUNS["experts"]
    assert (own.experts, own.latents) == (Experts(16, 256, 2, 512, 1), Latents(384, 128, 64))
    notes = "the first 3 layers are dense; 8 routed experts of 64, top-2; 2 shared experts of 32"
    assert read_experts(notes) == Experts(8, 64, 2, 64, 3)


def read(own, **cells):
    return Run.read({name: str(cell or "") for name, cell in asdict(own).items()} | cells)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("pipeline", {"dp": "3"}, "multiply"),
        ("pipeline", {"micro_batch": "0"}, "micro_batch is not above 0"),
        ("pipeline", {"layers": ""}, "no layers"),
        ("pipeline", {"heads": "7"}, "7 heads"),
        ("pipeline", {"dtype": "fp8"}, "fp8"),
        ("mpt", {"fsdp": "4", "tp": "2"}, "has no tp"),
        ("titan", {"mode": "inference"}, "has no inference"),
        ("titan", {"notes": "MoE 8x14336"}, "in the form"),
    ],
)
def test_a_row_that_no_program_heeds_is_refused(name, cells, reason):
    choose_program(read(RUNS[name]))
    with pytest.raises(UnknownRun, match=reason):
        choose_program(read(RUNS[name], **cells))


def test_other_spellings():
    cells = {"mode": "Training", "dtype": "amp_bf16", "recompute": "full, sequence parallelism"}
    own = read(RUNS["pipeline"], **cells)
    assert (own.mode, own.type, own.recompute, own.splits_sequence) == ("train", "bf16", "full", 1)
    for network in "1600 Gb/s", "8 x 200 Gbps", "200 Gb/s per GPU", "1.6 Tb/s", "200 GB/s a host":
        assert find_cluster(replace(own, network=network))[1]["link_gbytes_per_s"] == 200


@pytest.mark.parametrize(
    ("gpu", "device"),
    [
        ("NVIDIA_A100-PCIE-40GB", "a100-pcie-40gb"),
        ("NVIDIA_A100_80GB_PCIe", "a100-pcie"),
        ("a100_40gb", "a100-40gb"),
        ("Tesla_P100-PCIE-16GB", "p100-pcie"),
        ("H100 80GB SXM", "h100"),
    ],
)
def test_devices(gpu, device):
    assert find_device(Run(gpu=gpu)) == device


def test_a_model_is_predicted_from_the_others_alone():
    """The first model asks for 1 / 1.25, and the second for 1 / 2."""
    plain = Run(gpu="V100", dtype="fp16")
    samples = [
        fitting.Sample(replace(plain, layers=layers), share, share * (1 + fitting.NUDGE))
        for layers, share in ((1, 0.8), (2, 0.5))
    ]
    assert fitting.leave_models_out(samples)[1] == pytest.approx([1.6, 0.625])


def test_the_scorecard_predicts_a_table_with_no_times(tmp_path):
    runs = [*RUNS.values(), replace(SMALL, framework="transformers", gpu="MI300X")]
    rows = [{name: cell or "" for name, cell in asdict(each).items()} for each in runs]
    write_table(table := tmp_path / "steps.csv", list(rows[0]), rows)
    run(sys.executable, ROOT / "benchmarks/scorecard.py", "predict", table, "-o", tmp_path / "out")
    *found, unknown = read_table(tmp_path / "out")[1]
    assert unknown["predicted"] == ""
    for own, row in zip(RUNS.values(), found, strict=True):
        low, step, high = (float(row[f"predicted{end}"]) for end in ("_low", "", "_high"))
        assert low < step < high
        assert step > count_flops(own) / own.gpus / 312e9, own
        assert 0 < float(row["predicted_gib"]) < 4


def test_a_published_pipeline_is_predicted(tmp_path):
    columns, rows = read_table(shared_file("published/steps.csv"))
    (row,) = (each for each in rows if each["id"] == "megatron-0002")
    write_table(table := tmp_path / "steps.csv", columns, [row | {"step_ms": ""}])
    run(sys.executable, ROOT / "benchmarks/scorecard.py", "predict", table, "-o", tmp_path / "out")
    (found,) = read_table(tmp_path / "out")[1]
    assert float(found["predicted"]) == pytest.approx(float(row["step_ms"]), rel=0.1)
