// Finds a step's layers, and the layer that each task belongs to. A layer's
// backward pass is with its forward pass, and a parameter's update with its
// gradient.

#ifndef PROF_LIB_ANALYSIS_STEP_LAYERS_H
#define PROF_LIB_ANALYSIS_STEP_LAYERS_H

#include "Phases.h"

namespace mlir::prof {

/// Layers from `first` to before `end`.
struct LayerSpan {
  int size() const { return end - first; }
  /// How many of them are in the other too.
  int overlap(LayerSpan other) const {
    return std::max(std::min(end, other.end) - std::max(first, other.first), 0);
  }

  int first = 0, end = 0;
};

struct Layer {
  std::string name;
  /// Whether it is one of a numbered row, or a trip of a loop.
  bool isRepeated = false;
};

/// The layers that the chunks start with, and then the end. With no `cuts`, the
/// costliest chunk is as cheap as it can be. Throws `Error`, which ends with
/// `hint` if there are too few layers.
std::vector<int> cutLayers(ArrayRef<Layer> layers, ArrayRef<double> timesUs,
                           int chunks, ArrayRef<std::string> cuts,
                           StringRef hint);

/// The forward pass's layers, and for each of the spine's tasks, its own. A
/// loop over stacked weights has one for each trip.
struct SpineLayers {
  /// By the scopes if they make `least` layers, and otherwise by where few
  /// tensors are handed on. There may still be fewer.
  static SpineLayers find(const StepGraph &graph, const StepPhases &step,
                          int least);

  std::vector<Layer> layers;
  std::vector<LayerSpan> spans;
  /// For each task, the layer that its scope names, if it names one.
  std::vector<int> named;
};

struct StepLayers {
  /// Also moves tasks from `Backward` to `Weights`.
  StepLayers(const StepGraph &graph, StepPhases &step, int least);

  /// As `cutLayers`.
  std::vector<int> cut(const StepGraph &graph, const StepPhases &step,
                       int chunks, ArrayRef<std::string> cuts) const;

  std::vector<Layer> layers;
  /// For each task. One of several layers is divided evenly among them.
  std::vector<LayerSpan> spans;
  /// For each buffer that has a slice for each of several layers, those.
  DenseMap<int, LayerSpan> stacks;
};

/// The trips of a loop over stacked tensors; 0 for any other task.
int countLayerTrips(const StepGraph &graph, const sim::Task &task);

} // namespace mlir::prof

#endif // PROF_LIB_ANALYSIS_STEP_LAYERS_H
