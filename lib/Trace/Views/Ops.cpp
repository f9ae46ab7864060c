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
  if (kernels.size() >= table.size())
    out << "... and " << kernels.size() + 1 - table.size()
        << " more (--top 0 shows all)\n";
}

std::string showOps(const std::vector<Run> &runs, Format format, size_t top) {
  Json ops = Json::array(), matmuls = Json::array();
  PlainStream out;
  for (const Run &run : runs) {
    std::vector<KernelTimes> kernels = sumKernels(run);
    printKernels(out << (&run == runs.data() ? "" : "\n"), run, kernels, top);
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
  return format == Format::Json
             ? toJsonText({{"ops", ops}, {"products", matmuls}})
         : format == Format::Csv ? toCsv(ops, "run,name")
                                 : out.str();
}

} // namespace mlir::prof::trace
