#include "Help.h"

#include "mlir/Pass/PassRegistry.h"
#include "prof/Support/Terminal.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

namespace mlir::prof {

static constexpr const char *kIntroduction =
    R"(prof-opt costs the ops of an MLIR or HLO module, and predicts its step.

Usage: prof-opt [MODULE] --PASS[="OPTION=VALUE ..."] ... [-o FILE]

Passes run in the order given. The module goes to -o, or else to standard output
unless an export takes that.

Examples:
  Time each op on this machine, and see where the time goes:
    prof-opt step.mlir --measure-op-cost --export-op-costs -o measured.mlir
  Predict the step on a cluster of H100s, with no GPU, and write a report:
    prof-opt step.mlir --prof-predict="device=h100 cluster=dgx-h100" \
      --export-report=file=report.html --export-op-costs
)";

static constexpr const char *kClosing = R"(
More:
  --help=PASS      The options of any pass
  --help-hidden    Everything, with MLIR's own passes and flags
  --version        prof's version and MLIR's
)";

static constexpr std::array<std::pair<const char *, const char *>, 4> kGroups{
    {{"Costing", "measure-op-cost fit-comm-cost import-trace estimate-step "
                 "prof-predict compare-backends"},
     {"Exports", "export-op-costs export-layer-costs export-report "
                 "export-workflow-graph export-timeline export-step-breakdown "
                 "export-phase-breakdown export-xla-profile"},
     {"Sharding", "auto-shard annotate-sharding-rules combine-all-reduces"},
     {"Lowering",
      "convert-to-prof prof-simplify prof-fuse prof-merge prof-in-place "
      "strip-op-cost"}}};

static const PassRegistryEntry *findPass(StringRef name) {
  if (const PassRegistryEntry *pass = PassInfo::lookup(name))
    return pass;
  return PassPipelineInfo::lookup(name);
}

static void printOptions(const PassRegistryEntry &pass) {
  pass.printHelpStr(/*indent=*/2, std::max<size_t>(pass.getOptionWidth(), 36));
}

static void printOverview() {
  llvm::outs() << kIntroduction;
  for (auto [title, names] : kGroups) {
    llvm::outs() << "\n" << title << ":\n";
    for (StringRef name : llvm::split(names, ' '))
      llvm::outs() << "  --" << llvm::left_justify(name, 26)
                   << findPass(name)->getPassDescription() << "\n";
  }
  llvm::outs() << "\nOptions of the main passes:\n";
  for (StringRef name :
       {"measure-op-cost", "fit-comm-cost", "estimate-step", "export-op-costs"})
    printOptions(*findPass(name));
  llvm::outs() << kClosing;
}

std::optional<int> printHelp(ArrayRef<char *> arguments) {
  for (StringRef argument : arguments) {
    auto [flag, name] = argument.split('=');
    if (!llvm::is_contained({"--help", "-help", "-h"}, flag))
      continue;
    if (name.empty()) {
      printOverview();
    } else if (const PassRegistryEntry *pass = findPass(name.ltrim('-'))) {
      printOptions(*pass);
    } else {
      printError("there is no pass '" + name.str() + "'; see --help");
      return 1;
    }
    return 0;
  }
  return std::nullopt;
}

} // namespace mlir::prof
