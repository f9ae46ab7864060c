// Where a module's time goes, as a person would sum it.

#ifndef PROF_LIB_EXPORT_OVERVIEW_H
#define PROF_LIB_EXPORT_OVERVIEW_H

#include "LayerTree.h"

#include "prof/Export/OpGroup.h"

namespace mlir::prof {

/// The ops that run one kernel, or send one kind of message.
struct KernelRow {
  /// The costliest of them.
  CallSiteId site;
  OpGroup group;
  /// In a step.
  double runs = 0, timeUs = 0, rooflineUs = 0;
  bool isNoisy = false, isThrottled = false;
  /// Its costliest layers, or with no names, its place in the source.
  std::string place;
  /// `None` also if it runs in several.
  trace::TrainingPass pass = trace::TrainingPass::None;
};

struct Overview {
  explicit Overview(const CostTable &table);

  double getTotalUs() const { return tree.layers[0].whole.timeUs; }

  const CostTable &table;
  LayerTree tree;
  /// The costliest first.
  std::vector<KernelRow> kernels;
  /// Such as "forward" and "communication". Empty if the model does not train.
  std::vector<std::pair<std::string, double>> passes;
};

/// What an op's time covers, which for a fused kernel is all of its ops.
Work getTimedWork(const OpCost &cost);

/// Of `prof.measurement`, unless the module has been edited since.
std::vector<std::string> readNotes(const CostTable &table);

} // namespace mlir::prof

#endif // PROF_LIB_EXPORT_OVERVIEW_H
