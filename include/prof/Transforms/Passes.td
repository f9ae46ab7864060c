#ifndef PROF_TRANSFORMS_PASSES_TD
#define PROF_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"
include "prof/Dialect/Transforms/Passes.td"

// Options that decide which program is lowered.
defvar loweringOptions = [
  Option<"fusion", "fusion", "std::string", [{"default"}],
         "`default` fuses like a production compiler; `none` makes each op a "
         "kernel, like an eager runtime">,
  Option<"entry", "entry", "std::string", "",
         "The function to measure (default: `main`, or the only one that "
         "nothing calls)">,
  ListOption<"results", "results", "unsigned",
             "Keep only what these results of the entry function need, "
             "counted from 0">,
  Option<"batchSize", "batch-size", "int64_t", "0",
         "The size of every argument's dynamic leading dimension">,
  ListOption<"argShapes", "arg-shapes", "std::string",
             "Shapes of arguments with dynamic sizes, such as `0:8x128,2:8`">,
  Option<"elementType", "element-type", "std::string", "",
         "Take all floats of 16 bits or more as `f16`, `bf16`, `f32` or `f64`">,
  Option<"routingSkew", "routing-skew", "double", "0",
         "For experts whose loads are data: the i-th busiest gets rows as i^-S">,
  Option<"tripCount", "trip-count", "int64_t", "-1",
         "The trip count of loops whose own is unknown">
];

def MeasureOpCost : Pass<"measure-op-cost", "::mlir::ModuleOp"> {
  let summary = "Time each op on a device, and attach the times as attributes";
  let description = [{
    Lowers a copy of the entry function to the `prof` dialect, times each
    distinct kernel in a worker process, and writes `prof.run_time_us` and
    `prof.cost` on the original ops. Nothing else in the module changes.

    ```mlir
    %0 = stablehlo.tanh %arg0 : tensor<512xf32>
    ```

    becomes

    ```mlir
    %0 = stablehlo.tanh %arg0
        {prof.cost = {source = "measured", ...}, prof.run_time_us = 0.4 : f64}
        : tensor<512xf32>
    ```
  }];
  let options = !listconcat([
    Option<"device", "device", "std::string", [{"auto"}],
           "`cpu`, `cuda:N` or another target's `KIND:N`, `xla`, a device in "
           "the database, a built-in one (`a100`, `h100`, `h200`, `b200`), or "
           "`auto`: the first CUDA GPU if there is one, else the CPU">,
    Option<"execute", "execute", "std::string", [{"isolated"}],
           "`isolated` times each distinct kernel alone; `in-graph` times each "
           "launch while the whole program runs; `never` only reads the "
           "database">,
    Option<"estimate", "estimate", "bool", "true",
           "With `execute=never`, estimate the kernels that the database lacks">,
    Option<"libraries", "libraries", "bool", "true",
           "Run matmuls and convolutions in vendor libraries, not as generated "
           "code">,
    Option<"kernels", "kernels", "std::string", "",
           "A library whose own kernels a description's estimates are for, such "
           "as `pytorch`">,
    Option<"runIters", "run-iters", "int", "8", "Samples per kernel">,
    Option<"db", "db", "std::string", "",
           "The cost database, or the text of `prof-db export` (default: "
           "`$PROF_DB`, else `prof/costs.db` in the cache folder)">,
    Option<"refresh", "refresh", "bool", "false",
           "Time kernels again even if the database has them">,
    Option<"worker", "worker", "std::string", "",
           "A shell command that starts the worker, such as "
           "`ssh host prof-worker-cpu`">,
    Option<"timeBudget", "time-budget", "double", "0.8",
           "Seconds that one launch may take; a longer kernel is timed on a "
           "slice">,
    Option<"memoryBudget", "memory-budget", "double", "0",
           "MiB for one kernel, at most half of what is available (default: "
           "that half, and on a CPU at most 4096); a larger kernel is timed "
           "on a slice">,
    Option<"cache", "cache", "std::string", [{"program"}],
           "Where an isolated kernel finds its buffers: as in the `program`, "
           "all `cold`, or all `warm`">,
    Option<"ceilings", "ceilings", "bool", "true",
           "Measure the device's limits once, and give each op's roofline">,
    Option<"jobFile", "job-file", "std::string", "",
           "Run nothing, and write the kernels that the database lacks to this "
           "file, for a worker's `--jobs`">,
    Option<"gpuArch", "gpu-arch", "std::string", "",
           "The architecture that a job file is for, such as `sm_90` (default: "
           "that of the stored device, else `sm_80` for CUDA)">,
    Option<"timeout", "timeout", "double", "60",
           "Seconds of silence after which the worker counts as hung">,
    Option<"seed", "seed", "uint64_t", "0", "Seed of the synthetic inputs">,
    Option<"strict", "strict", "bool", "false",
           "Fail if an op other than a collective has no cost, or a loop no "
           "trip count">,
    Option<"verbose", "verbose", "int", "0",
           "1 prints a table of ops; 2 also prints each kernel's inputs">
  ], loweringOptions);
}

def CombineAllReduces : Pass<"combine-all-reduces", "::mlir::ModuleOp"> {
  let summary = "Merge independent all-reduces, as XLA does after partitioning";
  let description = [{
    A partitioner emits one `stablehlo.all_reduce` for each gradient, and each
    would pay the network's latency. This merges those of a block that have the
    same groups, type and reduction, and of which none needs another's result.
    The merged op has the first one's location. Run it before costs are added.
  }];
  let options = [
    Option<"maxBytes", "max-bytes", "uint64_t", "31457287",
           "The largest merged message (default: XLA's on GPUs, 30 MiB)">
  ];
}

def FitCommCost : Pass<"fit-comm-cost", "::mlir::ModuleOp"> {
  let summary = "Give each collective its time on a cluster";
  let description = [{
    Maps each group of devices to hosts, and takes the time of the slowest from
    the cluster's fitted curves. With neither `cluster` nor `sweeps`, it sweeps
    this host first. It may run before or after `--measure-op-cost`.

    ```mlir
    %0 = "stablehlo.all_reduce"(%arg0) ...
        {prof.cost = {basis = "1x8, measured: all_reduce on 1x8", ...},
         prof.run_time_us = 140.1 : f64}
    ```
  }];
  let options = !listconcat([
    Option<"cluster", "cluster", "std::string", "",
           "A cluster file from `prof-comm fit`, or `dgx-a100`, `dgx-h100`, "
           "`dgx-h200` or `dgx-b200`, which fill what `sweeps` lack">,
    ListOption<"sweeps", "sweeps", "std::string",
               "Logs to fit now, each as `FILE` or `COLLECTIVE=FILE`">,
    Option<"collective", "collective", "std::string", "",
           "For logs that do not say what they ran">,
    Option<"ranksPerHost", "ranks-per-host", "int", "0",
           "Device d is on host d divided by this (default: the cluster's)">,
    ListOption<"deviceMap", "device-map", "int",
               "Each device's host, such as `0,1,0,1`">,
    Option<"linkLatency", "link-latency-us", "double", "-1",
           "For groups across hosts when no sweep is: a hop's latency">,
    Option<"linkBandwidth", "link-gbytes-per-s", "double", "0",
           "And the bandwidth out of one host">
  ], loweringOptions);
}

def ImportTrace : Pass<"import-trace", "::mlir::ModuleOp"> {
  let summary = "Put the times that a profiler recorded on the ops";
  let description = [{
    Matches device events to ops by the names in their locations, and writes
    each op's median over the steps as `traced`. `prof.traces` keeps the files'
    paths, so that the breakdowns can read them again.
  }];
  let options = !listconcat([
    ListOption<"files", "files", "std::string", "Traces, or folders of them">,
    Option<"perDevice", "per-device", "bool", "false",
           "Give each of a host's devices its own steps">,
    Option<"stepMarker", "step-marker", "std::string", "",
           "A regular expression for the host events that mark the steps">,
    Option<"inputEvents", "input-events", "std::string", "",
           "One for more host events that wait for input">,
    Option<"collectiveKernels", "collective-kernels", "std::string", "",
           "One for more kernels that communicate">,
    Option<"db", "db", "std::string", "",
           "A cost database to store PyTorch's matmuls in (default: "
           "none)">
  ], loweringOptions);
}

def EstimateStep : Pass<"estimate-step", "::mlir::ModuleOp"> {
  let summary = "Simulate one step from the module's costs";
  let description = [{
    Runs the kernels, collectives and transfers of each distinct rank, and writes
    `prof.step_time_us`, `prof.peak_memory_bytes` and `prof.step` on the entry
    function. With `pipeline-stages` or `microbatches`, the module is the step of
    one microbatch. With a trace, the report lists where the two differ most.
  }];
  let options = !listconcat([
    Option<"overlap", "overlap", "std::string", [{"auto"}],
           "`none`, `program-order`, `latency-hiding`, or `auto`: none on a "
           "cluster of CPUs, program order with `fusion=none`, else latency hiding">,
    Option<"rewriteCollectives", "rewrite-collectives", "bool", "true",
           "With latency hiding, combine small collectives, and make an "
           "all-reduce that is only sliced a reduce-scatter">,
    Option<"pipelineStages", "pipeline-stages", "int", "1",
           "Stages to cut the step into, each on as many devices as the module has">,
    Option<"microbatches", "microbatches", "int", "-1",
           "Microbatches in a step (default: one for each stage)">,
    Option<"schedule", "schedule", "std::string", [{"1f1b"}],
           "`gpipe`, `1f1b`, `interleaved` or `zero-bubble`">,
    Option<"virtualStages", "virtual-stages", "int", "-1",
           "Chunks of layers on each stage, with `interleaved` (default: 2)">,
    ListOption<"pipelineCuts", "pipeline-cuts", "std::string",
               "The layer that each later chunk starts with, by name or number "
               "(default: by cost)">,
    ListOption<"slowRanks", "slow-ranks", "std::string",
               "Each `RANK:FACTOR`, for a rank whose kernels take so many times as long">,
    ListOption<"slowLinks", "slow-links", "std::string",
               "The same for a rank's messages that leave its host">,
    Option<"launchUs", "launch-us", "double", "-1",
           "The host's time to queue a kernel (default: as measured with "
           "`fusion=none`, else 0)">,
    Option<"framework", "framework", "std::string", [{"none"}],
           "`megatron` takes `launch-us` from that framework's description">,
    Option<"gapUs", "gap-us", "double", "-1",
           "A stream's pause before each kernel (default: as measured, or else 0.2 on a GPU and 0 on a CPU)">,
    Option<"allowMixed", "allow-mixed", "bool", "false",
           "Accept times from CPUs and GPUs in one step">,
    Option<"deviceMemory", "device-memory-gib", "double", "0",
           "What the step may use (default: the device's, less NCCL's own)">,
    ListOption<"traces", "trace", "std::string",
               "A recording to compare with (default: the imported one)">,
    Option<"format", "format", "std::string", "",
           "`text` or `json` (default: by the file's extension, else text)">,
    Option<"file", "file", "std::string", "",
           "Where the report goes; `-` is standard output, in place of the IR "
           "(default: standard error)">,
    Option<"quiet", "quiet", "bool", "false", "Print no report to standard error">
  ], loweringOptions);
}

def AutoShard : Pass<"auto-shard", "::mlir::ModuleOp"> {
  let summary = "Choose how to shard a model, and write `sdy` annotations";
  let description = [{
    Searches the ways to split each op over a mesh, simulates the best few, and
    annotates the module with the fastest that fits. Shardings that the module
    has are kept. See [choosing a sharding](auto-shard.md).

    ```mlir
    func.func @main(%x: tensor<8192x512xf32>, %w: tensor<512x512xf32>)
    ```

    becomes

    ```mlir
    sdy.mesh @mesh = <["data"=8]>
    func.func @main(
        %x: tensor<8192x512xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"data"}, {} ]>},
        %w: tensor<512x512xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {} ]>})
    ```
  }];
  let options = [
    Option<"mesh", "mesh", "std::string", "",
           "Such as `data:8,model:4`; the last axis joins neighbours (default: "
           "the module's)">,
    Option<"devices", "devices", "int64_t", "0",
           "Without a mesh, try those of this many devices">,
    Option<"device", "device", "std::string", "",
           "As for `--measure-op-cost`, though nothing is run (default: the "
           "module's)">,
    Option<"cluster", "cluster", "std::string", "",
           "As for `--fit-comm-cost` (default: the module's)">,
    Option<"ranksPerHost", "ranks-per-host", "int", "0",
           "Devices on each host (default: the cluster's)">,
    Option<"deviceMemory", "device-memory-gib", "double", "0",
           "What the step may use (default: the device's, less NCCL's own)">,
    Option<"runnerUp", "runner-up", "unsigned", "0",
           "Take the report's Nth runner-up in place of the best plan">,
    Option<"db", "db", "std::string", "", "The cost database">,
    Option<"entry", "entry", "std::string", "",
           "The function to shard (default: `main`, or the only one that "
           "nothing calls)">,
    Option<"tripCount", "trip-count", "int64_t", "-1",
           "The trip count of loops whose own is unknown">,
    Option<"format", "format", "std::string", "",
           "`text` or `json` (default: by the file's extension, else text)">,
    Option<"file", "file", "std::string", "",
           "Where the report goes; `-` is standard output, in place of the IR "
           "(default: standard error)">,
    Option<"problemFile", "problem-file", "std::string", "",
           "Also write the integer program and its solution there, as JSON">,
    Option<"quiet", "quiet", "bool", "false", "Print no report to standard error">
  ];
}

def AnnotateShardingRules : Pass<"annotate-sharding-rules", "::mlir::ModuleOp"> {
  let summary = "Show how each op can be split, as `prof.sharding_rule`";
  let description = [{
    The rules are in Shardy's notation. `--auto-shard` and `CostModel` use them.

    ```mlir
    %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
        {prof.sharding_rule = "([i, k], [k, j])->([i, j]) {i=8, j=32, k=16} reduction={k}"}
    ```
  }];
}

def ConvertToProf : Pass<"convert-to-prof", "::mlir::ModuleOp"> {
  let summary = "Replace the module with its lowered, fused `prof` program";
  let description = [{
    Shows what `--measure-op-cost` times. Calls are inlined and dead code is
    dropped. The result can itself be measured and run.
  }];
  let options = !listconcat([
    Option<"optimize", "optimize", "bool", "true",
           "`false` stops before `--prof-simplify`, `--prof-fuse` and "
           "`--prof-in-place`, and keeps each op's origin in its location">
  ], loweringOptions);
}

def StripOpCost : Pass<"strip-op-cost", "::mlir::ModuleOp"> {
  let summary = "Remove the attributes that measuring wrote";
  let description = [{
    Cost attributes keep CSE from merging equal ops. What the user wrote,
    `prof.given_us` and `prof.trip_count`, stays.
  }];
}

defvar fileOption =
  Option<"file", "file", "std::string", "",
         "The output file (default: standard output, in place of the IR)">;

defvar fromOption =
  Option<"from", "from", "std::string", [{"auto"}],
         "`recorded`, `predicted`, or `auto`: recorded if a trace was imported">;

def ExportOpCosts : Pass<"export-op-costs", "::mlir::ModuleOp"> {
  let summary = "Write the costs in an annotated module as a table";
  let description = [{
    JSON and CSV have one row per leaf op and call path, in program order. The
    text form leads with the step, and ranks its layers and kernels.
  }];
  let options = [
    Option<"format", "format", "std::string", "",
           "`text`, `json` or `csv` (default: by the file's extension, else "
           "text)">,
    fileOption,
    Option<"top", "top", "unsigned", "20",
           "Rows in the text form; 0 shows all">
  ];
}

def ExportLayerCosts : Pass<"export-layer-costs", "::mlir::ModuleOp"> {
  let summary = "Write the ops' times summed by layer, slowest first";
  let options = [
    Option<"format", "format", "std::string", "",
           "`text`, `json` or `csv` (default: by the file's extension, else "
           "text)">,
    fileOption,
    Option<"depth", "depth", "unsigned", "0",
           "How many of a layer's outer names to keep; 0 keeps all">,
    Option<"mergeRepeats", "merge-repeats", "bool", "true",
           "Sum layers that differ only in their numbers, as `layer*`">,
    Option<"top", "top", "unsigned", "20",
           "Rows in the text form; 0 shows all">
  ];
}

def ExportStepBreakdown : Pass<"export-step-breakdown", "::mlir::ModuleOp"> {
  let summary = "Write where each step's time goes, and what to do about it";
  let options = [
    Option<"format", "format", "std::string", "",
           "`text`, `json`, `csv` or `gviz` (default: by the file's extension, "
           "else text)">,
    fileOption, fromOption
  ];
}

def ExportPhaseBreakdown : Pass<"export-phase-breakdown", "::mlir::ModuleOp"> {
  let summary = "Write the device's time by forward, backward and other phases";
  let options = [
    Option<"rules", "rules", "std::string", [{"default"}],
           "`default`, `dp-sgd` or a JSON file">,
    Option<"plainSgd", "plain-sgd", "std::string", [{"auto"}],
           "`true`, `false`, or `auto`: whether the run's path has `_SGD_`">,
    Option<"format", "format", "std::string", "",
           "`text`, `json` or `csv` (default: by the file's extension, else "
           "text for one run and CSV for several)">,
    fileOption, fromOption
  ];
}

def ExportWorkflowGraph : Pass<"export-workflow-graph", "::mlir::ModuleOp"> {
  let summary = "Draw the step as a graph";
  let description = [{
    Writes DOT, or has Graphviz make SVG, PNG or PDF, by the file's extension.
  }];
  let options = [
    fileOption,
    Option<"maxNodes", "max-nodes", "unsigned", "40",
           "Scopes stay closed to keep within this many nodes">,
    Option<"focus", "focus", "std::string", "",
           "Draw only this scope, such as `layer3` or `layer3/mlp`">,
    Option<"color", "color", "std::string", [{"group"}],
           "Fill nodes by their `group` of op, or by `heat`">,
    Option<"dataLinks", "data-links", "bool", "false",
           "Add edges for the largest tensors and shared parameters">,
    Option<"background", "background", "std::string", [{"transparent"}],
           "A colour, such as `white`">,
    Option<"engine", "engine", "std::string", [{"dot"}],
           "Graphviz's layout: `dot`, `circo`, `neato` and so on">
  ];
}

def ExportTimeline : Pass<"export-timeline", "::mlir::ModuleOp"> {
  let summary = "Write the step as a trace that Perfetto opens";
  let options = [
    fileOption, fromOption,
    Option<"rank", "rank", "int", "-1",
           "Of a recording with several ranks (default: the first)">
  ];
}

def ExportReport : Pass<"export-report", "::mlir::ModuleOp"> {
  let summary = "Write all views as one self-contained HTML page";
  let options = [fileOption];
}

def ExportXlaProfile : Pass<"export-xla-profile", "::mlir::ModuleOp"> {
  let summary = "Write the costs as a profile for XLA's latency-hiding scheduler";
  let description = [{
    For a scheduled HLO module. The file is a `ProfiledInstructionsProto` as text,
    and XLA reads it only if its name ends in `.pbtxt`.
  }];
  let options = [fileOption];
}

def CompareBackends : Pass<"compare-backends", "::mlir::ModuleOp"> {
  let summary = "Time forward and backward for each device, type and library use";
  let description = [{
    Measures copies, so the module does not change. A back end that cannot start
    is listed as skipped, with the reason.
  }];
  let options = [
    ListOption<"devices", "devices", "std::string",
               "As for `--measure-op-cost` (default: the first of each kind)">,
    ListOption<"types", "types", "std::string",
               "Element types (default: `f32,f64,bf16`)">,
    Option<"runIters", "run-iters", "int", "4", "Samples per kernel">,
    Option<"timeBudget", "time-budget", "double", "0.2",
           "Seconds that one launch may take; a longer kernel is timed on a "
           "slice">,
    Option<"batchSize", "batch-size", "int64_t", "0",
           "The size of every argument's dynamic leading dimension">,
    Option<"db", "db", "std::string", "", "The cost database">,
    Option<"format", "format", "std::string", "",
           "`text`, `json` or `csv` (default: by the file's extension, else "
           "text)">,
    fileOption
  ];
}

#endif // PROF_TRANSFORMS_PASSES_TD
