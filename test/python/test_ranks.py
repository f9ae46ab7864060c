"""prof-run under mpirun, against JAX on as many host devices."""

import json
import shutil
import subprocess
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

from harness import BIN, run_tool
from parallel_steps import MPI_ENVIRONMENT, Variant, make_mesh

pytestmark = pytest.mark.skipif(
    not (shutil.which("mpirun") and (BIN / "prof-rank-cpu").exists()), reason="needs MPI"
)


def launch(ranks, module, *flags, status=0, device="cpu", exports=()):
    command = [
        "mpirun",
        "-n",
        ranks,
        *exports,
        BIN / "prof-run",
        module,
        "--device",
        device,
        *flags,
    ]
    result = subprocess.run(
        list(map(str, command)), env=MPI_ENVIRONMENT, capture_output=True, text=True, timeout=300
    )
    assert (result.returncode != 0) == (status != 0), result.stderr[-3000:]
    return result


def run_ranks(folder, ranks, function, *args, flags=(), **options):
    """Returns each rank's results, and the standard output."""
    (folder / "module.mlir").write_text(jax.jit(function, keep_unused=True).lower(*args).as_text())
    (folder / "in").mkdir()
    for number, array in enumerate(jax.tree.leaves(args)):
        np.save(folder / f"in/{number}.npy", np.asarray(array))
    files = "--inputs", folder / "in", "--outputs", folder / "out"
    result = launch(ranks, folder / "module.mlir", *files, *flags, **options)
    like = jax.tree.leaves(jax.eval_shape(function, *args))
    places = ["out"] + [f"out/rank{rank}" for rank in range(ranks)]
    return [
        [np.load(folder / place / f"{n}.npy").view(leaf.dtype) for n, leaf in enumerate(like)]
        for place in places
    ], result.stdout


@pytest.mark.parametrize("plan", ["data", "tensor"])
def test_training_step_matches_jax_on_one_device(tmp_path, plan):
    variant = Variant(plan, batch=16, width=32, remat=plan == "tensor")
    args = variant.make_arguments()
    expected = jax.tree.leaves(jax.jit(replace(variant, plan="single").make_step())(*args))
    assert not np.allclose(expected[0], args[0][0][0], rtol=1e-4, atol=1e-6)
    ranks, output = run_ranks(tmp_path, 2, variant.make_step(), *args, flags=["--time"])
    for results in ranks:
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-6)
    timing = json.loads(output)
    assert (timing["ranks"], timing["skipped_collectives"]) == (2, 0)

    flags = "--measure-op-cost=device=cpu ceilings=false", "--estimate-step=file=- format=json"
    step = json.loads(run_tool("prof-opt", tmp_path / "module.mlir", *flags).stdout)
    assert step["peak_memory_bytes"] == pytest.approx(timing["buffer_bytes"], rel=0.1)


def test_every_collective_on_a_mesh_of_two_axes(tmp_path):
    def local(x):
        number = (lax.axis_index("a") * 10 + lax.axis_index("b")).astype(x.dtype)
        return (
            lax.all_gather(x, "a", axis=1, tiled=True),
            lax.psum_scatter(x, "b", scatter_dimension=1, tiled=True),
            lax.all_to_all(x, ("a", "b"), 1, 0, tiled=True),
            lax.ppermute(x, "b", [(0, 1)]),
            lax.pmax(x + number, ("a", "b")),
            lax.psum(x.astype(jnp.bfloat16), "a"),
            lax.psum(x.astype(jnp.float16), "b"),
            lax.pmin(x.astype(jnp.int32).astype(jnp.uint32), "a"),
        )

    spec = P("b", "a")
    function = jax.shard_map(
        local, mesh=make_mesh(a=2, b=2), in_specs=spec, out_specs=spec, check_vma=False
    )
    x = np.random.default_rng(0).integers(-50, 50, (6, 16)).astype(np.float32)
    ranks, _ = run_ranks(tmp_path, 4, function, x)
    for results in ranks:
        for actual, wanted in zip(results, jax.jit(function)(x), strict=True):
            np.testing.assert_array_equal(actual, wanted)


PER_DEVICE = """
shard.grid @grid(shape = 2)
func.func @main(%x: tensor<4xf32>) -> tensor<2xf32> {
  %0 = shard.reduce_scatter %x on @grid grid_axes = [0] scatter_axis = 0
      : tensor<4xf32> -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""


@pytest.mark.parametrize("device", ["cpu", "cuda", "opencl:0"])
def test_each_rank_of_a_partitioned_module_has_its_own_files(prof, tmp_path, device):
    exports = []
    if device == "opencl:0" and not (BIN / "prof-rank-opencl").exists():
        pytest.skip("needs the OpenCL build")
    if device == "cuda":
        fakes = [BIN.parent / "test/FakeCuda" / name for name in ("libFakeNccl.so", "libcuda.so.1")]
        if not fakes[0].exists():
            pytest.skip("needs the CUDA build")
        exports = ["-x", f"LD_PRELOAD={fakes[0]}:{fakes[1]}", "-x", "CUDA_VISIBLE_DEVICES=0"]
    for rank in range(2):
        (tmp_path / f"in/rank{rank}").mkdir(parents=True)
        np.save(tmp_path / f"in/rank{rank}/0.npy", np.arange(4, dtype=np.float32) * 10**rank)
    files = "--inputs", tmp_path / "in", "--outputs", tmp_path / "out"
    launch(2, prof.write("module.mlir", PER_DEVICE), *files, device=device, exports=exports)
    assert np.load(tmp_path / "out/rank0/0.npy").tolist() == [0, 11]
    assert np.load(tmp_path / "out/rank1/0.npy").tolist() == [22, 33]


def test_the_wrong_number_of_ranks_is_named(prof):
    errors = launch(3, prof.write("module.mlir", PER_DEVICE), status=1).stderr
    assert "3 ranks were started, and it has no group for rank 2" in errors


@pytest.mark.parametrize(
    ("stages", "schedule"), [(2, "gpipe"), (2, "1f1b"), (2, "interleaved"), (3, "zero-bubble")]
)
def test_a_pipeline_gives_the_whole_steps_results(prof, stages, schedule):
    variant = Variant("single", batch=16, width=32, blocks=4, remat=schedule == "1f1b")
    step, args = jax.jit(variant.make_step()), variant.make_arguments()
    module = prof.write("step.mlir", step.lower(*args).as_text(debug_info=schedule != "gpipe"))
    flag = f"--estimate-step=pipeline-stages={stages} microbatches=4 schedule={schedule}"
    run_tool("prof-opt", module, "--measure-op-cost=device=h100", flag, "-o", prof.annotated)
    (prof.folder / "in").mkdir()
    for number, array in enumerate(jax.tree.leaves(args)):
        np.save(prof.folder / f"in/{number}.npy", array)
    files = "--inputs", prof.folder / "in", "--outputs", prof.folder / "out"
    result = launch(stages, prof.annotated, *files, "--time", "--run-iters=2")
    assert json.loads(result.stdout)["ranks"] == stages
    for number, expected in enumerate(jax.tree.leaves(step(*args))):
        np.testing.assert_allclose(np.load(prof.folder / f"out/{number}.npy"), expected, atol=1e-5)
    assert f"of {stages} stages" in launch(4, prof.annotated, "--time", status=1).stderr


def test_workers_share_out_a_job_file(prof):
    variant = Variant("single", batch=16, width=32)
    text = jax.jit(variant.make_step()).lower(*variant.make_arguments()).as_text()
    module, jobs, results = prof.write("step.mlir", text), prof.folder / "jobs", prof.folder / "out"
    run_tool("prof-opt", module, prof.measure_flag(job_file=jobs), "-o", "/dev/null")
    worker = BIN / "prof-worker-cpu", "--jobs", jobs, "--results", results
    command = "mpirun", "-n", "3", "--bind-to", "none", *worker
    subprocess.run(command, env=MPI_ENVIRONMENT, check=True, timeout=300)
    counts = [len(path.read_text().splitlines()) - 1 for path in prof.folder.glob("out*")]
    assert (len(counts), sum(counts)) == (3, len(jobs.read_text().splitlines()) - 1)
    assert max(counts) - min(counts) <= 1
    run_tool("prof-db", "merge", results, "--db", prof.db)
    assert prof.measure(module, execute="never", estimate="false")["unknown_ops"] == 0
