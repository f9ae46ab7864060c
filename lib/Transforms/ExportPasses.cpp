// The passes that write reports.

#include "prof/Transforms/Passes.h"

#include "Options.h"
#include "prof/Export/Backends.h"
#include "prof/Export/Breakdowns.h"
#include "prof/Export/OpCosts.h"
#include "prof/Export/Report.h"
#include "prof/Export/WorkflowGraph.h"
#include "prof/Export/XlaProfile.h"
#include "prof/Support/Files.h"
#include "prof/Targets/Registry.h"
#include "prof/Trace/Views.h"

#include "llvm/Support/Path.h"

namespace mlir::prof {

#define GEN_PASS_DEF_COMPAREBACKENDS
#define GEN_PASS_DEF_EXPORTLAYERCOSTS
#define GEN_PASS_DEF_EXPORTOPCOSTS
#define GEN_PASS_DEF_EXPORTPHASEBREAKDOWN
#define GEN_PASS_DEF_EXPORTREPORT
#define GEN_PASS_DEF_EXPORTSTEPBREAKDOWN
#define GEN_PASS_DEF_EXPORTTIMELINE
#define GEN_PASS_DEF_EXPORTWORKFLOWGRAPH
#define GEN_PASS_DEF_EXPORTXLAPROFILE
#include "prof/Transforms/Passes.h.inc"

namespace {

template <typename Base>
struct ExportPass : Base, Exporter {
  using Base::Base;

  /// May throw `Error`, or report through `check`.
  virtual FailureOr<std::string> render(OptionChecker &check) = 0;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerLoweringDialects(registry);
  }

  std::string getOutputFile() const override {
    return this->file.empty() ? "-" : this->file.getValue();
  }

  TimelineSource getSource(OptionChecker &check) const {
    return check.choose<TimelineSource>("from", this->from,
                                        {"auto", "recorded", "predicted"});
  }

  void runOnOperation() override {
    this->markAllAnalysesPreserved();
    OptionChecker check(&this->getContext());
    check.attempt([&] {
      FailureOr<std::string> text = render(check);
      if (failed(text))
        check.result = failure();
      else if (succeeded(check.result))
        writeOutput(this->file, *text);
    });
    if (failed(check.result))
      this->signalPassFailure();
  }
};

template <typename Base>
struct TablePass : ExportPass<Base> {
  using ExportPass<Base>::ExportPass;

  virtual LogicalResult write(TableFormat chosen, raw_ostream &os) = 0;

  FailureOr<std::string> render(OptionChecker &) override {
    auto chosen = static_cast<TableFormat>(
        trace::chooseFormat(this->format, this->file, /*allowsChart=*/false));
    std::string table;
    llvm::raw_string_ostream os(table);
    if (failed(write(chosen, os)))
      return failure();
    return table;
  }
};

struct ExportOpCosts : TablePass<impl::ExportOpCostsBase<ExportOpCosts>> {
  using TablePass::TablePass;

  LogicalResult write(TableFormat chosen, raw_ostream &os) override {
    return exportOpCosts(getOperation(), chosen, top, os);
  }
};

struct ExportLayerCosts
    : TablePass<impl::ExportLayerCostsBase<ExportLayerCosts>> {
  using TablePass::TablePass;

  LogicalResult write(TableFormat chosen, raw_ostream &os) override {
    return exportLayerCosts(getOperation(), chosen, depth, mergeRepeats, top,
                            os);
  }
};

struct ExportStepBreakdown
    : ExportPass<impl::ExportStepBreakdownBase<ExportStepBreakdown>> {
  using ExportPass::ExportPass;

  FailureOr<std::string> render(OptionChecker &check) override {
    trace::Format chosen =
        trace::chooseFormat(format, file, /*allowsChart=*/true);
    auto runs = getRuns(getOperation(), getSource(check), /*rules=*/nullptr);
    if (failed(runs))
      return failure();
    return trace::showSteps(*runs, chosen);
  }
};

struct ExportPhaseBreakdown
    : ExportPass<impl::ExportPhaseBreakdownBase<ExportPhaseBreakdown>> {
  using ExportPass::ExportPass;

  FailureOr<std::string> render(OptionChecker &check) override {
    trace::PhaseRules chosenRules(rules);
    if (int plain =
            check.choose<int>("plain-sgd", plainSgd, {"auto", "true", "false"}))
      chosenRules.isPlainSgd = plain == 1;
    auto runs = getPhases(getOperation(), getSource(check), chosenRules);
    if (failed(runs))
      return failure();
    return trace::showPhases(
        *runs, trace::chooseFormat(format, file, /*allowsChart=*/false,
                                   runs->size() > 1 ? trace::Format::Csv
                                                    : trace::Format::Text));
  }
};

struct ExportTimeline : ExportPass<impl::ExportTimelineBase<ExportTimeline>> {
  using ExportPass::ExportPass;

  FailureOr<std::string> render(OptionChecker &check) override {
    return renderTimeline(getOperation(), getSource(check),
                          rank < 0 ? std::nullopt : std::optional<int>(rank));
  }
};

struct ExportReport : ExportPass<impl::ExportReportBase<ExportReport>> {
  using ExportPass::ExportPass;

  FailureOr<std::string> render(OptionChecker &) override {
    return renderReport(getOperation());
  }
};

struct ExportWorkflowGraph
    : ExportPass<impl::ExportWorkflowGraphBase<ExportWorkflowGraph>> {
  using ExportPass::ExportPass;

  FailureOr<std::string> render(OptionChecker &check) override {
    std::string format = llvm::sys::path::extension(file).ltrim('.').lower();
    check.require(
        llvm::is_contained({"", "dot", "gv", "svg", "png", "pdf"}, format),
        "a graph's file ends in .dot, .svg, .png or .pdf, not in ." + format);
    check.choose<int>("engine", engine,
                      {"dot", "circo", "neato", "fdp", "sfdp", "twopi", "osage",
                       "patchwork"});
    check.require(
        !background.empty() &&
            llvm::all_of(background.getValue(),
                         [](char c) { return llvm::isAlnum(c) || c == '#'; }),
        "background is a colour, such as white or #f0f0f0");
    check.require(maxNodes >= 1, "max-nodes must be at least 1");
    GraphOptions options{maxNodes,
                         focus,
                         check.choose<bool>("color", color, {"group", "heat"}),
                         dataLinks,
                         background,
                         engine};
    if (failed(check.result))
      return failure();
    FailureOr<WorkflowGraph> graph =
        WorkflowGraph::build(getOperation(), options);
    if (failed(graph))
      return failure();
    if (llvm::is_contained({"", "dot", "gv"}, format))
      return writeDot(*graph, options);
    return drawGraph(*graph, options, format, [&](const std::string &text) {
      emitWarning(check.location, text);
    });
  }
};

struct ExportXlaProfile
    : ExportPass<impl::ExportXlaProfileBase<ExportXlaProfile>> {
  using ExportPass::ExportPass;

  FailureOr<std::string> render(OptionChecker &) override {
    return renderXlaProfile(getOperation());
  }
};

struct CompareBackends
    : ExportPass<impl::CompareBackendsBase<CompareBackends>> {
  using ExportPass::ExportPass;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerMeasuringDialects(registry);
  }

  FailureOr<std::string> render(OptionChecker &check) override {
    auto chosen = static_cast<TableFormat>(
        trace::chooseFormat(format, file, /*allowsChart=*/false));
    using Names = std::vector<std::string>;
    SmallVector<FloatType> floats;
    for (const std::string &name : types.empty()
                                       ? Names{"f32", "f64", "bf16"}
                                       : Names(types.begin(), types.end()))
      check.require(static_cast<bool>(floats.emplace_back(
                        parseElementType(name, &getContext()))),
                    "the type " + name + " is not one of f16, bf16, f32, f64");
    check.require(runIters >= 1 && timeBudget > 0 && batchSize >= 0,
                  "run-iters, time-budget or batch-size is out of range");
    if (failed(check.result))
      return failure();
    Names compared(devices.begin(), devices.end());
    if (devices.empty())
      for (const auto &backend : getTargets())
        compared.push_back(backend->kind + (backend->isGpu ? ":0" : ""));
    return compareBackends(getOperation(), compared, floats,
                           {.lowering = {.batchSize = batchSize},
                            .runIters = runIters,
                            .database = db,
                            .timeBudgetSeconds = timeBudget,
                            .ceilings = false},
                           chosen);
  }
};

} // namespace

std::optional<std::string> getOutputFile(Pass &pass) {
  auto *exporter = dynamic_cast<Exporter *>(&pass);
  std::string file = exporter ? exporter->getOutputFile() : "";
  return file.empty() ? std::nullopt : std::optional(file);
}

bool onlyAnnotates(Pass &pass) {
  return (dynamic_cast<Exporter *>(&pass) &&
          pass.getArgument() != "auto-shard") ||
         llvm::is_contained({"fit-comm-cost", "import-trace"},
                            pass.getArgument());
}

} // namespace mlir::prof
