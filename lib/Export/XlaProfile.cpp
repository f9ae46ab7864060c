#include "prof/Export/XlaProfile.h"

#include "prof/Analysis/CostTable.h"
#include "prof/Conversion/Lowering.h"
#include "prof/Frontend/XlaNames.h"
#include "prof/Support/Text.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof {

static bool isInstructionName(StringRef name) {
  return !name.empty() && llvm::all_of(name, [](char c) {
    return llvm::isAlnum(c) || StringRef("_.-").contains(c);
  });
}

FailureOr<std::string> renderXlaProfile(ModuleOp module) {
  Location nowhere = UnknownLoc::get(module.getContext());
  if (!XlaSchedule::read(module))
    return emitError(nowhere,
                     "XLA's profile names the instructions of a scheduled "
                     "module; give the HLO from after optimisation, or measure "
                     "with runtime=\"xla\"");
  if (!module->hasAttr(kMeasurementAttr) && !module->hasAttr(kTracesAttr))
    return emitError(nowhere,
                     "the module has no costs; run --measure-op-cost first");
  std::unique_ptr<StoredCosts> stored = StoredCosts::read(module);
  if (!stored)
    return failure();
  std::vector<CostTable::Total> totals = stored->table.getTotals();

  // An instruction may have become several ops, or XLA may have cloned it.
  llvm::MapVector<StringRef, double> timesUs;
  SmallVector<Operation *> unknown;
  for (auto [id, total] : llvm::enumerate(totals)) {
    Operation *op = stored->sites[id].op;
    auto name = op->getAttrOfType<StringAttr>(xla::kNameAttr);
    if (!name || !isInstructionName(name))
      continue;
    if (total.unknownOps > 0 && isCollective(op))
      return emitError(
          op->getLoc(),
          "this collective has no time, and XLA would not hide it; "
          "run --fit-comm-cost first");
    if (total.unknownOps > 0)
      unknown.push_back(op);
    else
      timesUs[name] = std::max(timesUs[name], total.timeUs);
  }
  // XLA's accuracy checker looks for these too.
  if (auto untimed = module->getAttrOfType<DictionaryAttr>(xla::kScheduleAttr)
                         .getAs<ArrayAttr>("untimed"))
    for (Attribute each : untimed)
      if (auto name = dyn_cast<StringAttr>(each);
          name && isInstructionName(name))
        timesUs.insert({name, 0});
  if (!unknown.empty())
    emitWarning(unknown[0]->getLoc())
        << unknown.size()
        << " instructions have no cost, so the profile leaves them out, and "
           "XLA's accuracy checker will miss them";
  std::string text;
  for (auto [name, timeUs] : timesUs)
    text += ("costs { name: \"" + name +
             "\" cost_us: " + formatFixed(timeUs, 3) + " }\n")
                .str();
  return text;
}

} // namespace mlir::prof
