"""Writes small modules as text, and costs them on a described GPU."""

import json
import subprocess

from harness import BIN, TIMEOUT_SECONDS

H100 = "--measure-op-cost=device=h100"
SQUARE = "tensor<4096x4096xbf16>"
SCALAR = "tensor<i32>"
# Times that are easy to work out: 20 us, and then 1 us for each 100 kB in a host, or each 25 kB
# between two.
CURVES = [
    {
        "collective": collective,
        "hosts": hosts,
        "ranks_per_host": 8,
        "method": "single",
        "points": [[size, 20 + size / bytes_per_us] for size in (1 << 10, 1 << 20, 1 << 30)],
    }
    for collective in ("all_reduce", "all_gather", "all_to_all", "send_recv")
    for hosts, bytes_per_us in ((1, 1e5), (2, 2.5e4))
]


def write_cluster(folder, curves=CURVES):
    """Returns the pass that uses it."""
    head = {"format": "prof-cluster", "version": 1, "kind": "gpu", "device": "X"}
    (path := folder / "cluster.json").write_text(
        json.dumps(head | {"ranks_per_host": 8, "curves": curves})
    )
    return f"--fit-comm-cost=cluster={path}"


def opt(module, *passes, status=0, **how):
    result = subprocess.run(
        [BIN / "prof-opt", *passes],
        input=module,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIMEOUT_SECONDS,
        **how,
    )
    assert result.returncode == status, result.stderr[-4000:]
    return result


def costs(module, *passes):
    return json.loads(opt(module, *passes, "--export-op-costs=format=json").stdout)


def step(module, *passes, options=""):
    return json.loads(opt(module, *passes, f"--estimate-step=format=json file=- {options}").stdout)


def rows(report, op):
    return [row for row in report["ops"] if row["op"].endswith(op)]


def function(arguments, results, *body, name="main", attributes=""):
    text = "\n".join([f"func.func @{name}({arguments}) -> ({results}) {{", *body, "}"])
    return f"module attributes {{{attributes}}} {{\n{text}\n}}" if attributes else text


def constant(name, value):
    return f"{name} = stablehlo.constant dense<{value}> : {SCALAR}"


def matmul(name, lhs, rhs, kind=SQUARE):
    dims = "contracting_dims = [1] x [0]"
    return f"{name} = stablehlo.dot_general {lhs}, {rhs}, {dims} : ({kind}, {kind}) -> {kind}"


def compare(name, direction, lhs, rhs):
    return (
        f"{name} = stablehlo.compare {direction}, {lhs}, {rhs} : ({SCALAR}, {SCALAR}) -> tensor<i1>"
    )


def loop(name, bound, start, *body, kind=SQUARE):
    """Carries `%NAME_x` with the counter `%NAME_i`. `body` makes `%NAME_y`; the result is #1."""
    return "\n".join(
        [
            constant(f"{name}_0", 0),
            constant(f"{name}_1", 1),
            f"{name}:2 = stablehlo.while({name}_i = {name}_0, {name}_x = {start})",
            f": {SCALAR}, {kind}",
            "cond {",
            compare(f"{name}_more", "LT", f"{name}_i", bound),
            f"stablehlo.return {name}_more : tensor<i1>",
            "} do {",
            f"{name}_next = stablehlo.add {name}_i, {name}_1 : {SCALAR}",
            *body,
            f"stablehlo.return {name}_next, {name}_y : {SCALAR}, {kind}",
            "}",
        ]
    )


def all_reduce(name, operand, groups, kind="tensor<262144xf32>", result=None, extra=""):
    if isinstance(groups, list):
        groups = f"dense<{groups}> : tensor<{len(groups)}x{len(groups[0])}xi64>"
    inner = "%in" + name[1:]
    return f"""{name} = "stablehlo.all_reduce"({operand}) <{{replica_groups = {groups}}}> ({{
^bb0({inner}_a: tensor<f32>, {inner}_b: tensor<f32>):
  {inner}_sum = stablehlo.add {inner}_a, {inner}_b : tensor<f32>
  stablehlo.return {inner}_sum : tensor<f32>
}}) {extra} : ({kind}) -> {result or kind}"""
