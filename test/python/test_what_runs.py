"""Which ops run, how often, on how many bytes, and where."""

import json
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

from harness import run_tool
from modules import (
    H100,
    SCALAR,
    SQUARE,
    all_reduce,
    compare,
    constant,
    costs,
    function,
    loop,
    matmul,
    opt,
    rows,
    step,
    write_cluster,
)

spec = jax.ShapeDtypeStruct
MATRIX = spec((512, 512), "bfloat16")
GIB = 1 << 30
RING = f"dense<{[[rank, (rank + 1) % 8] for rank in range(8)]}> : tensor<8x2xi64>"


def export(model, *args):
    return jax.jit(model).trace(*args).lower(lowering_platforms=("cpu",)).as_text()


def count_matmuls(module):
    report = costs(module, H100)
    return sum(row["executions"] for row in rows(report, "dot_general")), report["lower_bound"]


def on_ring(model):
    mesh = AbstractMesh((8,), ("ring",))
    sharded = jax.shard_map(
        lambda x: model(x, lax.axis_index("ring")),
        mesh=mesh,
        in_specs=P("ring"),
        out_specs=P("ring"),
    )
    return export(
        sharded, spec((8 * 512, 512), "bfloat16", sharding=NamedSharding(mesh, P("ring")))
    )


def repeat(trips, x):
    return lax.fori_loop(0, trips, lambda _, y: y @ x, x)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (lambda x, rank: repeat(rank + 1, x), (8, False)),
        (lambda x, rank: repeat(7 - rank, x), (7, False)),
        # No device makes the most trips in both loops, so neither has a count.
        (lambda x, rank: repeat(7 - rank, repeat(rank, x)), (2, True)),
        (
            lambda x, rank: lax.fori_loop(
                0, 8, lambda i, y: lax.cond(i == rank, lambda: y @ x, lambda: y), x
            ),
            (1, False),
        ),
    ],
    ids=["rising", "falling", "both", "once-each"],
)
def test_the_busiest_device_decides(model, expected):
    assert count_matmuls(on_ring(model)) == expected


def test_a_device_number_with_no_count_of_devices_decides_nothing():
    module = function(
        f"%a: {SQUARE}",
        SQUARE,
        "%id = stablehlo.replica_id : tensor<ui32>",
        f"%rank = stablehlo.convert %id : (tensor<ui32>) -> {SCALAR}",
        loop("%l", "%rank", "%a", matmul("%l_y", "%l_x", "%a")),
        f"return %l#1 : {SQUARE}",
    )
    assert count_matmuls(module) == (1, True)


@pytest.mark.parametrize(("mutable", "trips"), [("mutable", 100), ("", 3)])
def test_a_mutable_global_is_no_bound(mutable, trips):
    module = f"ml_program.global private {mutable} @n(dense<3> : {SCALAR}) : {SCALAR}\n" + function(
        f"%a: {SQUARE}",
        SQUARE,
        f"%n = ml_program.global_load @n : {SCALAR}",
        loop("%l", "%n", "%a", matmul("%l_y", "%l_x", "%a")),
        f"return %l#1 : {SQUARE}",
    )
    assert rows(costs(module, f"{H100} trip-count=100"), "dot_general")[0]["executions"] == trips


@pytest.mark.parametrize("seed", range(6))
def test_counters_decide_branches(seed):
    rng = random.Random(seed)
    outer, inner, period = rng.randint(1, 9), rng.randint(1, 9), rng.randint(2, 5)
    test = rng.choice(
        [lambda i, j: (i + j) % period == 0, lambda i, j: j == inner - 1, lambda i, j: i > j]
    )

    def model(x):
        def row(i, y):
            return lax.fori_loop(
                0, inner, lambda j, z: lax.cond(test(i, j), lambda: z @ x, lambda: jnp.tanh(z)), y
            )

        return lax.fori_loop(0, outer, row, x)

    module = export(model, MATRIX)
    taken = sum(test(i, j) for i in range(outer) for j in range(inner))
    report = costs(module, H100)
    runs = [rows(report, op)[0]["executions"] for op in ("dot_general", "tanh")]
    assert runs == [taken, outer * inner - taken]
    predicted = step(module, H100, options="gap-us=0")["step_time_us"]
    assert predicted == pytest.approx(report["total_us"])


def test_a_branch_that_only_passes_a_value_on_copies_it():
    kind = "tensor<16384x16384xf32>"
    branches = ", ".join(f"{{ stablehlo.return %{name} : {kind} }}" for name in "ab")
    module = function(
        f"%p: tensor<i1>, %a: {kind}, %b: {kind}",
        kind,
        f'%r = "stablehlo.if"(%p) ({branches}) : (tensor<i1>) -> {kind}',
        f"return %r : {kind}",
    )
    costed = opt(module, H100).stdout
    expected = pytest.approx(2 * GIB / (0.88 * 3.35e6), rel=0.01)
    assert costs(costed)["total_us"] == expected
    assert step(costed)["step_time_us"] == expected


def nest_do_whiles(depth, kind="tensor<8xf32>"):
    text = f"%r{depth} = math.tanh %x{depth} : {kind}"
    for n in reversed(range(depth)):
        text = f"""%r{n}, %n{n} = scf.while (%x{n + 1} = %x{n}, %i{n} = %zero) : ({kind}, i32) -> ({kind}, i32) {{
{text}
%next{n} = arith.addi %i{n}, %one : i32
%more{n} = arith.cmpi slt, %next{n}, %two : i32
scf.condition(%more{n}) %r{n + 1}, %next{n} : {kind}, i32
}} do {{
^bb0(%y{n}: {kind}, %j{n}: i32):
%z{n} = arith.negf %y{n} : {kind}
scf.yield %z{n}, %j{n} : {kind}, i32
}}"""  # noqa: E501
    names = ("zero", "one", "two")
    numbers = [f"%{name} = arith.constant {value} : i32" for value, name in enumerate(names)]
    return function(f"%x0: {kind}", kind, *numbers, text, f"return %r0 : {kind}")


def test_nested_do_whiles_are_lowered_once(prof):
    # Lowering each first region even twice would never end.
    assert rows(costs(nest_do_whiles(40), H100), "tanh")[0]["executions"] == 2**40
    x = np.linspace(-1, 1, 8, dtype=np.float32)

    def run(depth, x):
        return np.tanh(x) if depth == 0 else run(depth - 1, -run(depth - 1, x))

    np.testing.assert_allclose(prof.run(nest_do_whiles(3), [x], x), run(3, x), rtol=1e-5)


def test_an_unknown_op_may_have_effects():
    op = '%0 = "mine.all_reduce_in_place"(%x) {prof.given_us = 900.0} : (memref<8xf32>) -> i32'
    assert costs(function("%x: memref<8xf32>", "", op, "return"), H100)["total_us"] == 900


def send(name, extra=f"source_target_pairs = {RING}", kind="tensor<262144xf32>"):
    return f'{name} = "stablehlo.send"(%x, %t) <{{{extra}}}> : ({kind}, !stablehlo.token) -> !stablehlo.token'  # noqa: E501


def test_equal_sends_are_two_messages():
    module = function(
        "%x: tensor<262144xf32>, %t: !stablehlo.token", "", send("%0"), send("%1"), "return"
    )
    assert opt(module, "--convert-to-prof", "--cse").stdout.count('prof.collective "send"') == 2


@pytest.mark.parametrize("messages", [1, 2])
def test_a_send_and_its_receive_are_one_message(tmp_path, messages):
    kind, body = "tensor<262144xf32>", []
    for number in range(messages):
        receive = f'%r{number}:2 = "stablehlo.recv"(%t) <{{source_target_pairs = {RING}}}>'
        body += [
            send(f"%s{number}"),
            f"{receive} : (!stablehlo.token) -> ({kind}, !stablehlo.token)",
        ]
    module = function(f"%x: {kind}, %t: !stablehlo.token", kind, *body, f"return %r0#0 : {kind}")
    report = costs(module, H100, write_cluster(tmp_path))
    assert report["total_us"] == pytest.approx(messages * (20 + 2**20 / 1e5), rel=1e-5)
    assert {row["source"] for row in rows(report, "recv")} == {"measured"}


@pytest.mark.parametrize("seed", range(12))
def test_a_gradient_has_the_flops_of_its_forward_pass(seed):
    rng = random.Random(seed)
    size, taps, stride = rng.randint(8, 20), rng.randint(1, 4), rng.randint(1, 3)
    padding, kind = rng.choice(["SAME", "VALID"]), seed % 3
    layout = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}
    model = [
        lambda x, w: lax.conv_general_dilated(x, w, (stride, stride), padding, **layout),
        lambda x, w: lax.conv_transpose(x, w, (stride + 1, stride + 1), padding, **layout),
        lambda x, w: jnp.einsum("nhwi,abio->nhwabo", x, w),
    ][kind]
    x, w = spec((2, size, size, 3), "float32"), spec((taps, taps, 3, 5), "float32")
    out = jax.eval_shape(model, x, w)
    # Each tap meets each position once: an output's, or in an upsampling an input's.
    positions = out.shape[1] if kind == 0 else size
    expected = 2 * 2 * 3 * 5 * (positions * taps) ** 2

    def both(x, w, gradient):
        y, pull = jax.vjp(model, x, w)
        return y, pull(gradient)

    report = costs(export(both, x, w, out), H100)
    matmuls = rows(report, "convolution") + rows(report, "dot_general")
    assert [row["flops"] for row in matmuls] == [expected] * 3


@pytest.mark.parametrize(
    "dtype", ["float32", "bool", "complex64", "complex128", "int4", "uint2", "float4_e2m1fn"]
)
def test_memory_is_as_xla_counts_it(dtype):
    argument = spec((1 << 20,), dtype)
    jitted = jax.jit(lambda state: (), keep_unused=True).lower(argument)
    expected = jitted.compile().memory_analysis().argument_size_in_bytes
    assert step(jitted.as_text(), H100)["peak_memory_bytes"] == expected


@pytest.mark.parametrize(
    ("element", "size"),
    [("!quant.uniform<i8:f32, 0.5>", 1024), ("!quant.uniform<i4:f32, 0.5>", 512), ("tf32", 4096)],
)
def test_memory_of_other_types(element, size):
    module = function(f"%w: tensor<1024x{element}>", "", "return")
    assert step(module, H100)["peak_memory_bytes"] == size


def test_a_sparse_matmul_is_not_taken_for_a_dense_one():
    encoding = "#sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>"
    sparse, dense = f"tensor<64x64xf32, {encoding}>", "tensor<64x64xf32>"
    module = function(
        f"%a: {sparse}, %b: {dense}",
        dense,
        f"%0 = linalg.matmul ins(%a, %b : {sparse}, {dense}) outs(%b : {dense}) -> {dense}",
        f"return %0 : {dense}",
    )
    assert "sparse" in rows(costs(module, H100), "matmul")[0]["reason"]
    assert step(module, H100)["unsized_tensors"] == 1


def test_offloaded_state_is_on_the_host_and_crosses_twice():
    kind, host = f"tensor<{GIB // 4}xf32>", '{mhlo.memory_kind = "pinned_host"}'

    def move(name, operand, place):
        attributes = f'{{mhlo.frontend_attributes = {{_xla_buffer_placement = "{place}"}}}}'
        call = f"stablehlo.custom_call @annotate_device_placement({operand})"
        return f"{name} = {call} {attributes} : ({kind}) -> {kind}"

    update = function(
        f"%s: {kind}",
        kind,
        move("%0", "%s", "device"),
        # This one is on the device already.
        move("%1", "%0", "device"),
        f"%2 = stablehlo.multiply %1, %1 : {kind}",
        move("%3", "%2", "pinned_host"),
        f"return %3 : {kind}",
        name="update",
    )
    main = function(
        f"%state: {kind} {host}, %idle: tensor<{25 * GIB}xf32> {host}",
        kind,
        f"%0 = call @update(%state) : ({kind}) -> {kind}",
        f"return %0 : {kind}",
    )
    report = step(f"{update}\n{main}", H100)
    assert report["copy_us"] == pytest.approx(2 * GIB / (0.88 * 64e3), rel=0.01)
    assert report["peak_memory_bytes"] == 2 * GIB


@pytest.mark.parametrize(
    ("mesh", "sharding", "expected"),
    [
        ('sdy.mesh @m = <["x"=8]>', '@m, [{"x"}, {}]', True),
        ("", 'mesh<["x"=8]>, [{}, {"x"}]', True),
        ('sdy.mesh @m = <["x"=8]>', '@m, [{}, {}], replicated={"x"}', False),
        ('sdy.mesh @m = <["x"=1]>', '@m, [{"x"}, {}]', False),
    ],
)
def test_shardings_are_noticed_with_no_count_of_partitions(mesh, sharding, expected):
    module = function(
        f"%x: {SQUARE} {{sdy.sharding = #sdy.sharding<{sharding}>}}",
        SQUARE,
        f"%0 = stablehlo.tanh %x : {SQUARE}",
        f"return %0 : {SQUARE}",
    )
    assert costs(f"{mesh}\n{module}", H100)["unpartitioned"] == expected


def test_what_a_compiler_folds_is_no_part_of_a_step():
    weights = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)

    def model(x):
        return x @ jnp.exp(jnp.asarray(weights)), jnp.sin(lax.iota(jnp.float32, 4096))

    lowered = jax.jit(model).lower(spec((64, 64), "float32"))
    compiled = lowered.compile().as_text()
    report = costs(lowered.as_text(), H100)
    for op in "exponential", "sine":
        assert (rows(report, op)[0]["run_time_us"] > 0) == (f" {op}(" in compiled), op
    assert (
        rows(costs(lowered.as_text(), f"{H100} fusion=none"), "exponential")[0]["run_time_us"] > 0
    )


def test_integer_sort_keys_are_random(prof):
    module = prof.write("sort.mlir", export(jnp.sort, spec((4096,), "int32")))
    printed = run_tool("prof-opt", module, prof.measure_flag(verbose=2)).stderr
    assert f"indices from 0 to {2**31 - 1}" in printed


def write_parallel_nest(head, tail="scf.reduce"):
    kind = "memref<1001xf32>"
    numbers = [f"%c{n} = arith.constant {n} : index" for n in (1, 2, 1001)]
    body = f"%v = memref.load %x[%i] : {kind}\n%w = arith.addf %v, %v : f32\nmemref.store %w, %x[%i] : {kind}"  # noqa: E501
    return function(
        f"%x: {kind}, %n: index", "", *numbers, f"{head} {{\n{body}\n{tail}\n}}", "return"
    )


@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("scf.parallel (%i) = (%c1) to (%c1001) step (%c2)", "scf.reduce"),
        ("scf.forall (%i) = (1) to (1001) step (2)", ""),
        ("affine.parallel (%i) = (1) to (1001) step (2)", ""),
    ],
)
def test_a_parallel_nest_runs_on_all_threads(prof, head, tail):
    module = write_parallel_nest(head, tail)
    x = np.arange(1001, dtype=np.float32)
    result = prof.run(module, [x, np.int64(0)], x)
    np.testing.assert_array_equal(result, np.where(x % 2 == 1, 2 * x, x))
    run_tool("prof-run", prof.write("nest.mlir", module), "--write-job", job := prof.folder / "job")
    (kernel,) = (
        stage["generated"]
        for each in json.loads(job.read_bytes().split(b"\n")[0])["job"]["kernels"]
        for stage in each["stages"]
        if stage["generated"]["function"] == "nest"
    )
    assert (kernel["items"], kernel["threaded"]) == (500, True)


def test_a_parallel_nest_on_one_thread_is_not_called_measured(prof):
    module = write_parallel_nest(
        "scf.for %k = %c1 to %c2 step %c1 {\nscf.parallel (%i) = (%k) to (%c1001) step (%c2)",
        "scf.reduce\n}",
    )
    (row,) = rows(costs(module, prof.measure_flag()), "scf.for")
    assert (row["source"], "one thread" in row["basis"]) == ("modelled", True)


VECTOR = "tensor<262144xf32>"
EIGHT = "dense<[[0, 1, 2, 3, 4, 5, 6, 7]]> : tensor<1x8xi64>"
AXES = '#stablehlo.replica_group_mesh_axes<mesh = {}, axes = [#stablehlo.axis_ref<name = "m">]>'
AXIS = '#stablehlo.mesh_axis<name = "{}", size = {}>'
FUTURE = f"!stablehlo.future<{VECTOR}>"
RAGGED = ", ".join([VECTOR] * 2 + ["tensor<8xi32>"] * 4)


@pytest.mark.parametrize(
    "body",
    [
        all_reduce("%0", "%half", EIGHT, "tensor<262144xbf16>", VECTOR),
        all_reduce(
            "%0",
            "%x",
            AXES.format(f"#stablehlo.mesh<axes = [{AXIS.format('d', 2)}, {AXIS.format('m', 8)}]>"),
        ),
        all_reduce("%0", "%x", AXES.format('#sdy.mesh<["d"=2, "m"=8]>')),
        f"""%f = "stablehlo.async_start"(%x) ({{
        ^bb0(%y: {VECTOR}):
          {all_reduce("%z", "%y", EIGHT)}
          stablehlo.return %z : {VECTOR}
        }}) : ({VECTOR}) -> {FUTURE}
        %0 = "stablehlo.async_done"(%f) : ({FUTURE}) -> {VECTOR}""",
        f"""%0 = stablehlo.custom_call @ragged_all_to_all(%x, %x, %n, %n, %n, %n)
          {{backend_config = {{channel_id = 1 : i64, replica_groups = {EIGHT}}}}}
          : ({RAGGED}) -> {VECTOR}""",
    ],
    ids=["promoted", "inline-mesh", "inline-sdy-mesh", "asynchronous", "ragged"],
)
def test_collectives_in_every_spelling(tmp_path, body):
    arguments = f"%x: {VECTOR}, %half: tensor<262144xbf16>, %n: tensor<8xi32>"
    module = function(arguments, VECTOR, body, f"return %0 : {VECTOR}")
    report = costs(opt(module, H100, write_cluster(tmp_path)).stdout)
    assert (report["total_us"], report["lower_bound"]) == (
        pytest.approx(20 + 2**20 / 1e5, rel=1e-5),
        False,
    )


def test_a_mesh_beyond_the_limit_is_refused():
    op = all_reduce("%0", "%x", "dense<> : tensor<0x0xi64>")
    count = f"mhlo.num_replicas = {2**30} : i32"
    module = function(f"%x: {VECTOR}", VECTOR, op, f"return %0 : {VECTOR}", attributes=count)
    assert "limit of 2^20" in opt(module, H100, status=1).stderr


def test_groups_that_cross_one_link_share_it(tmp_path):
    points = [[1024, 20], [1 << 20, 120], [1 << 21, 220]]
    lone = {"collective": "all_reduce", "hosts": 2, "ranks_per_host": 1, "method": "single"}
    cluster = write_cluster(tmp_path, [lone | {"points": points}])

    def cost(count):
        op = all_reduce("%0", "%x", [[rank, rank + 8] for rank in range(count)])
        (row,) = costs(
            function(f"%x: {VECTOR}", VECTOR, op, f"return %0 : {VECTOR}"), H100, cluster
        )["ops"]
        return row["source"], row["run_time_us"]

    assert cost(1) == ("measured", 120)
    assert cost(8) == ("modelled", pytest.approx(20 + 8 * 100))


def test_a_constant_decides_a_branch():
    branches = f"{{ {matmul('%m', '%a', '%a')}\nstablehlo.return %m : {SQUARE} }}, {{ stablehlo.return %a : {SQUARE} }}"  # noqa: E501
    module = function(
        f"%a: {SQUARE}",
        SQUARE,
        constant("%one", 1),
        compare("%never", "NE", "%one", "%one"),
        f'%r = "stablehlo.if"(%never) ({branches}) : (tensor<i1>) -> {SQUARE}',
        f"return %r : {SQUARE}",
    )
    assert count_matmuls(module) == (0, False)
