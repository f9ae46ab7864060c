"""Built-in devices, and descriptions in files."""

import json
import random
from functools import partial

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from harness import BUILT_IN_DEVICES, ROOT, run_tool

DEVICES = ROOT / "share/prof/devices"
BF16 = "bfloat16"


def write(prof, function, *specs):
    args = (jax.ShapeDtypeStruct(*spec) for spec in specs)
    lowered = jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",))
    return prof.write("module.mlir", lowered.as_text())


def estimate_us(prof, function, *specs, **options):
    costs = prof.measure(write(prof, function, *specs), **{"device": "h100"} | options)
    assert costs["unknown_ops"] == 0
    return costs["total_us"]


def read(device):
    return json.loads((DEVICES / f"{device}.json").read_text())


@pytest.mark.parametrize(
    ("card", "module"),
    [("a100-pcie", "a100"), ("a100-pcie-40gb", "a100-40gb"), ("v100-pcie", "v100")],
)
def test_tensor_cores_are_no_faster_on_a_pcie_card(prof, card, module):
    path = write(prof, jnp.matmul, *[((8192, 8192), "float16")] * 2)

    def predict_us(device):
        flags = f"--measure-op-cost=device={device}", "--estimate-step=format=json file=-"
        return json.loads(run_tool("prof-opt", path, *flags).stdout)["step_time_us"]

    assert predict_us(card) >= predict_us(module)


def draw_kernels(rng):
    """Functions of one kernel each, with their arguments."""

    def size(most):
        return max(1, round(2 ** rng.uniform(0, most)))

    dtype = rng.choice(["float16", "float32", BF16])
    m, n, k = size(14) + 1, size(14) + 1, size(14) + 1
    matrix, rows = ((m, n), dtype), ((size(14),), "int32")
    image, taps = (size(7), 56, 56, size(9)), rng.choice([1, 3])
    convolve = partial(
        lax.conv_general_dilated,
        window_strides=(1, 1),
        padding="SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    groups = size(6)
    return [
        (jnp.matmul, ((m, k), dtype), ((k, n), dtype)),
        (lambda x, w: jax.nn.relu(x @ w.astype(x.dtype)), ((m, k), dtype), ((k, n), "int8")),
        (lax.ragged_dot, ((m * groups, k), dtype), ((groups, k, n), dtype), ((groups,), "int32")),
        (convolve, (image, dtype), ((taps, taps, image[3], size(9)), dtype)),
        (jax.nn.softmax, matrix),
        (jnp.tanh, matrix),
        (jnp.transpose, matrix),
        (jnp.sort, matrix),
        (partial(jnp.max, axis=rng.choice([0, 1])), matrix),
        (partial(lax.cumsum, axis=1), matrix),
        (lambda x, at: x[at], matrix, rows),
        (lambda x, at: x.at[at].add(1), matrix, rows),
    ]


@pytest.mark.parametrize("device", BUILT_IN_DEVICES)
def test_no_estimate_beats_the_hardware(prof, device):
    rng, figures = random.Random(device), read(device)
    kernels = [kernel for _ in range(6) for kernel in draw_kernels(rng)]

    def all_kernels(*args):
        rest = iter(args)
        return [function(*(next(rest) for _ in specs)) for function, *specs in kernels]

    module = write(prof, all_kernels, *(spec for _, *specs in kernels for spec in specs))
    prof.measure(module, device=device, cache="cold")
    # Each kernel's whole work is on its root.
    roots = [line for line in prof.annotated.read_text().splitlines() if "kernel_bytes" in line]
    assert len(roots) >= len(kernels)
    # No type here is faster than f16, and only a written tensor can stay in the cache.
    rates = figures["tflop_per_s"]
    peak, cache = rates.get("f16", rates["f32"]) * 1e6, figures["cache_bytes"]
    for line in roots:
        flops, size, low, high, time = (
            float(line.split(f"{name} = ")[1].split()[0])
            for name in ("kernel_flops", "kernel_bytes", "low_us", "high_us", "prof.run_time_us")
        )
        least = max(flops / peak, (size - cache) / figures["memory_gb_per_s"] / 1e3)
        assert 0.9999 * least <= low <= time < high, line


def test_the_files_are_small():
    sizes = {path.stem: path.stat().st_size for path in DEVICES.iterdir()}
    assert sorted(sizes) == sorted(BUILT_IN_DEVICES)
    assert max(sizes.values()) <= 250_000


def test_names(prof):
    module = write(prof, jnp.tanh, ((8,), BF16))
    prof.db.touch()
    assert prof.measure(module, device="H100") == prof.measure(module, device="h100")
    assert "a100-pcie-40gb, b200, h100" in prof.measure_error(module, device="h900")


def test_a_device_that_borrows_has_wider_ranges(prof):
    module = write(prof, jnp.matmul, *[((4096, 4096), "float16")] * 2)
    ops = [prof.measure(module, device=name)["ops"][0] for name in ("a100", "a100-pcie", "v100")]
    own, same_chip, other_chip = (op["high_us"] / op["low_us"] for op in ops)
    assert own < same_chip < other_chip
    assert all("the a100's matmul model" in op["basis"] for op in ops)


def test_stored_times_come_first(prof):
    table = prof.write("table.csv", "lhs_type,m,n,k,time_us\nbf16,4096,4096,4096,999\n")
    run_tool("prof-db", "import", table, "--device", "h100", "--db", prof.db)
    assert estimate_us(prof, jnp.matmul, *[((4096, 4096), BF16)] * 2) == 999


def test_narrow_weights_are_read_faster(prof):
    def multiply(x, w):
        return x @ w.astype(x.dtype)

    wide, int8, int4 = (
        estimate_us(prof, multiply, ((4, 8192), BF16), ((8192, 28672), dtype))
        for dtype in (BF16, "int8", "int4")
    )
    assert 0.5 < int8 / wide < 0.7
    assert 0.25 < int4 / wide < int8 / wide


def test_a_scanned_decoding_step_costs_what_an_unrolled_one_does(prof):
    def layer(x, weights):
        return jnp.tanh(x @ weights)

    def unrolled(x, *stack):
        for weights in stack:
            x = layer(x, weights)
        return x

    def scanned(x, stack):
        return lax.scan(lambda x, weights: (layer(x, weights), None), x, stack)[0]

    x, weights = ((8, 16384), BF16), (16384, 16384)
    assert estimate_us(prof, scanned, x, ((8, *weights), BF16)) == pytest.approx(
        estimate_us(prof, unrolled, x, *[(weights, BF16)] * 8), rel=0.05
    )


def test_a_library_s_own_kernels(prof):
    spec = (16384, 4096), BF16
    compiled = estimate_us(prof, jax.nn.standardize, spec, device="h200")
    assert estimate_us(prof, jax.nn.standardize, spec, device="h200", kernels="pytorch") > compiled
    module = prof.folder / "module.mlir"
    assert "cudnn" in prof.measure_error(module, device="h200", kernels="torch")


def describe(prof, **changes):
    """The manual's example."""
    text = (ROOT / "docs/devices.md").read_text().split("```json")[1].split("```")[0]
    fields = {name: value for name, value in (json.loads(text) | changes).items() if value}
    prof.db.touch()
    return prof.write("my gpu.json", json.dumps(fields))


def test_a_file_of_figures_scales_its_relative_s_models(prof):
    specs = [((8192, 8192), BF16)] * 2
    pcie = estimate_us(prof, jnp.matmul, *specs, device=describe(prof), ceilings="true")
    # A later pass finds the memory in the module.
    step = run_tool("prof-opt", prof.annotated, "--estimate-step=file=-").stdout
    assert "of 79.16 GiB" in step
    assert pcie / estimate_us(prof, jnp.matmul, *specs) == pytest.approx(989.5 / 756, rel=0.08)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "upgrade prof"),
        ({"format": "prof-cluster"}, "its 'format' is not"),
        ({"memory_gb_per_s": None}, "'memory_gb_per_s' is missing"),
        ({"memory_gb_per_s": 2e12}, "must be a number from"),
        ({"memory_bytes": 80}, "'memory_bytes' is 80"),
        ({"multiprocesors": 4}, "unknown field 'multiprocesors'"),
        ({"tflop_per_s": {"fp16": 1}}, "unknown field 'fp16'"),
        ({"borrows_from": ["h900"]}, "borrows from 'h900'"),
        ({"models": {"matmul:bf16": {"rows": 1}}}, "the model 'matmul:bf16'"),
    ],
)
def test_a_bad_file_is_refused(prof, changes, message):
    module = write(prof, jnp.tanh, ((8,), BF16))
    assert message in prof.measure_error(module, device=describe(prof, **changes))


def test_no_output_replaces_a_description(prof):
    module, device = write(prof, jnp.tanh, ((8,), BF16)), describe(prof)
    before = device.read_text()
    run_tool("prof-opt", module, prof.measure_flag(device=device), "-o", device, status=1)
    assert device.read_text() == before


def test_a_matmul_s_algorithm_and_result_count(prof):
    def multiply(**options):
        return lambda x, w: lax.dot(x, w, **options)

    wide = [((4096, 4096), "float32")] * 2
    exact = estimate_us(prof, multiply(precision="highest"), *wide)
    assert estimate_us(prof, multiply(precision="BF16_BF16_F32"), *wide) < exact / 5
    # So shallow a matmul only writes its result.
    shallow = ((32768, 64), BF16), ((64, 32768), BF16)
    narrow = estimate_us(prof, multiply(), *shallow)
    assert estimate_us(prof, multiply(preferred_element_type="float32"), *shallow) > 1.6 * narrow


def test_a_sort_takes_several_passes(prof):
    spec = (1 << 24,), "float32"
    assert estimate_us(prof, jnp.sort, spec) > 4 * estimate_us(prof, jnp.negative, spec)
