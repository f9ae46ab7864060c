#include "../Operands.h"
#include "Cells.h"

#include "prof/Support/Locale.h"
#include "prof/Support/Statistics.h"
#include "prof/Support/Terminal.h"

namespace mlir::prof::trace {

static void printKernels(std::ostream &out, const Run &run,
                         const std::vector<KernelTimes> &kernels, size_t top) {
  double totalMs = 0, waitingMs = 0;
  for (const KernelTimes &kernel : kernels) {
    totalMs += kernel.stepMs;
    waitingMs += kernel.waitingMs;
  }
  out << makePrintable(run.name) << ": " << formatFixed(totalMs, 3)
      << " ms of work a step";
  if (waitingMs > 0)
    out << ", and " << formatFixed(waitingMs, 3)
        << " ms in which collectives wait for peers";
  Table table{{"share", "ms a step", "runs", "median us", "op", "kernel"}};
  for (const KernelTimes &kernel : kernels)
    if (top == 0 || table.size() <= top)
      table.push_back(
          {formatPercent(kernel.stepMs, totalMs), formatFixed(kernel.stepMs, 3),
           formatFixed(kernel.executions, 1), formatFixed(kernel.medianUs, 2),
           shorten(kernel.path, 70), shorten(kernel.name, 70)});
  printTable(out << "\n", "rrrrll", table);
  printOmitted(out, kernels.size(), top);
}

/// The ops that lose most time against the model come first.
static std::vector<Json> compareWithModel(const Run &run,
                                          const DeviceDescription &device) {
  std::map<std::array<std::string, 5>, ShapedCall> calls;
  double steps = 0;
  for (const Digest &rank : run.ranks) {
    steps += static_cast<double>(rank.countSteps());
    for (const ShapedCall &call : rank.shapedCalls) {
      const Op &op = call.op;
      std::vector<Nanoseconds> &all =
          calls
              .try_emplace({op.name, op.inputDims, op.inputTypes,
                            op.inputValues, call.kernel},
                           op, call.kernel)
              .first->second.durations;
      all.insert(all.end(), call.durations.begin(), call.durations.end());
    }
  }
  std::vector<Json> rows;
  for (const auto &[key, call] : calls) {
    std::optional<KernelEstimate> expected =
        estimateKernels(device, describeKernels(call.op, call.kernel));
    if (!expected)
      continue;
    std::string shapes;
    for (const Operand &operand : readOperands(call.op))
      if (operand.isTensor() && !operand.sizes.empty()) {
        shapes += shapes.empty() ? "" : ", ";
        for (int64_t size : operand.sizes)
          shapes += std::to_string(size) + "x";
        shapes += operand.type.name;
      }
    double timeUs = getMedian(call.durations) / 1e3,
           count = static_cast<double>(call.durations.size()) / steps;
    rows.push_back(
        {{"run", run.name},
         {"op", call.op.name},
         {"shapes", shapes},
         {"kernel", call.kernel},
         {"device", device.name},
         {"executions", roundMs(count)},
         {"run_time_us", roundMs(timeUs)},
         {"expected_us", roundToDigits(expected->timeUs, 4)},
         {"expected_low_us", roundToDigits(expected->lowUs, 4)},
         {"expected_high_us", roundToDigits(expected->highUs, 4)},
         {"excess_ms", roundMs((timeUs - expected->timeUs) * count / 1e3)},
         {"is_slow", timeUs > expected->highUs}});
  }
  std::ranges::stable_sort(rows, std::greater(), [](const Json &row) {
    return row["excess_ms"].get<double>();
  });
  return rows;
}

static void printComparison(std::ostream &out, const std::vector<Json> &rows,
                            size_t top) {
  if (rows.empty())
    return;
  out << "\nAgainst the model of the "
      << makePrintable(rows[0]["device"].get<std::string>())
      << ", for ops with recorded shapes; slow is beyond its likely range\n";
  Table table{{"excess ms", "runs", "median us", "expected us", "ratio", "",
               "op", "shapes", "kernel"}};
  for (const Json &row : rows)
    if (top == 0 || table.size() <= top)
      table.push_back({formatFixed(row["excess_ms"], 3),
                       formatFixed(row["executions"], 1),
                       formatFixed(row["run_time_us"], 2),
                       formatFixed(row["expected_us"], 2),
                       formatFixed(row["run_time_us"].get<double>() /
                                       row["expected_us"].get<double>(),
                                   2),
                       row["is_slow"] ? "slow" : "", shorten(row["op"], 40),
                       shorten(row["shapes"], 60), shorten(row["kernel"], 50)});
  printTable(out, "rrrrrllll", table);
  printOmitted(out, rows.size(), top);
}

std::string showOps(const std::vector<Run> &runs, Format format, size_t top,
                    const std::string &device) {
  Json ops = Json::array(), matmuls = Json::array(), expected = Json::array();
  PlainStream out;
  for (const Run &run : runs) {
    std::vector<KernelTimes> kernels = sumKernels(run);
    printKernels(out << (&run == runs.data() ? "" : "\n"), run, kernels, top);
    if (auto description = findDescription(device, run.ranks[0].origin)) {
      std::vector<Json> rows = compareWithModel(run, *description);
      printComparison(out, rows, top);
      std::ranges::move(rows, std::back_inserter(expected));
    } else if (!run.ranks[0].shapedCalls.empty()) {
      out << "\nThere is no model of this GPU to set the kernels against; "
             "--recorded-device names one.\n";
    }
    for (const KernelTimes &kernel : kernels)
      ops.push_back({{"run", run.name},
                     {"name", kernel.name},
                     {"op", kernel.path},
                     {"kind", kernel.kind},
                     {"run_time_us", roundMs(kernel.medianUs)},
                     {"executions", roundMs(kernel.executions)},
                     {"step_ms", roundMs(kernel.stepMs)},
                     {"waiting_ms", roundMs(kernel.waitingMs)}});
    for (const Digest &rank : run.ranks)
      for (const auto &[shape, times] : rank.matmuls)
        matmuls.push_back({{"run", run.name},
                           {"rank", rank.origin.rank.value_or(0)},
                           {"type", shape.type},
                           {"batch", shape.batch},
                           {"m", shape.m},
                           {"n", shape.n},
                           {"k", shape.k},
                           {"calls", times.size()},
                           {"run_time_us", getMedian(times) / 1e3}});
  }
  return format == Format::Json  ? toJsonText({{"ops", ops},
                                               {"products", matmuls},
                                               {"against_model", expected}})
         : format == Format::Csv ? toCsv(ops, "run,name")
                                 : out.str();
}

} // namespace mlir::prof::trace
