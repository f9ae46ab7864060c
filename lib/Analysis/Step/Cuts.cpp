// Chooses the layers that a pipeline's chunks start with.

#include "Layers.h"

#include "prof/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

namespace mlir::prof {

/// The first layer from which so many chunks, each of at most `mostUs`, reach
/// the end. `startsUs` has the time before each layer, and then all of it.
static std::vector<int> findEarliestStarts(ArrayRef<double> startsUs,
                                           int chunks, double mostUs) {
  std::vector<int> starts{static_cast<int>(startsUs.size()) - 1};
  while (std::ssize(starts) <= chunks)
    starts.push_back(static_cast<int>(
        llvm::lower_bound(startsUs, startsUs[starts.back()] - mostUs) -
        startsUs.begin()));
  return starts;
}

static std::vector<int> cutByCost(ArrayRef<double> startsUs, int chunks) {
  double tooLittleUs = 0, mostUs = startsUs.back();
  constexpr int kHalvings = 60;
  for (int step = 0; step < kHalvings; ++step) {
    double middleUs = std::midpoint(tooLittleUs, mostUs);
    (findEarliestStarts(startsUs, chunks, middleUs).back() == 0 ? mostUs
                                                                : tooLittleUs) =
        middleUs;
  }
  mostUs *= 1 + 1e-9;
  // Of the cuts that keep to that, each takes the one nearest to an even share.
  std::vector<int> earliest = findEarliestStarts(startsUs, chunks, mostUs),
                   starts{0};
  int count = earliest[0];
  for (int left = chunks - 1; left > 0; --left) {
    double fromUs = startsUs[starts.back()],
           evenUs = fromUs + (startsUs.back() - fromUs) / (left + 1);
    int best = std::clamp(earliest[left], starts.back() + 1, count - left);
    for (int next = best + 1;
         next <= count - left && startsUs[next] - fromUs <= mostUs; ++next)
      if (std::abs(startsUs[next] - evenUs) < std::abs(startsUs[best] - evenUs))
        best = next;
    starts.push_back(best);
  }
  starts.push_back(count);
  return starts;
}

static std::string listNames(ArrayRef<Layer> layers) {
  constexpr size_t kMostListed = 12;
  SmallVector<StringRef> names;
  for (const Layer &layer : layers.take_front(kMostListed))
    names.push_back(layer.name);
  return llvm::join(names, ", ") + (layers.size() > kMostListed ? ", ..." : "");
}

/// A number counts the repeated layers, if there are any.
static int findLayer(ArrayRef<Layer> layers, StringRef name) {
  bool hasRepeated =
      llvm::any_of(layers, [](const Layer &layer) { return layer.isRepeated; });
  int number = 0, counted = 0;
  bool isNumber = !name.getAsInteger(10, number);
  for (auto [position, layer] : llvm::enumerate(layers))
    if (isNumber ? (layer.isRepeated || !hasRepeated) && counted++ == number
                 : StringRef("/" + layer.name).ends_with(("/" + name).str()))
      return static_cast<int>(position);
  throw Error(llvm::formatv("pipeline-cuts has '{0}', which is no layer; there "
                            "are {1}",
                            name, listNames(layers)));
}

std::vector<int> cutLayers(ArrayRef<Layer> layers, ArrayRef<double> timesUs,
                           int chunks, ArrayRef<std::string> cuts,
                           StringRef hint) {
  auto count = static_cast<int>(layers.size());
  if (count < chunks)
    throw Error(llvm::formatv(
        "the pipeline needs {0} layers, and the step has {1}: {2}{3}", chunks,
        count, listNames(layers), hint));
  if (!cuts.empty()) {
    std::vector<int> starts{0};
    for (const std::string &name : cuts) {
      int layer = findLayer(layers, name);
      if (layer <= starts.back())
        throw Error("the pipeline's cut at '" + name +
                    "' leaves no layer before it; cuts must ascend");
      starts.push_back(layer);
    }
    starts.push_back(count);
    return starts;
  }
  std::vector<double> startsUs(count + 1);
  std::partial_sum(timesUs.begin(), timesUs.end(), startsUs.begin() + 1);
  return cutByCost(startsUs, chunks);
}

std::vector<int> StepLayers::cut(const StepGraph &graph, const StepPhases &step,
                                 int chunks, ArrayRef<std::string> cuts) const {
  std::vector<double> timesUs(layers.size());
  for (auto [task, span, phase] :
       llvm::zip(graph.getMain().tasks, spans, step.phases))
    if (phase != Phase::Update) {
      double eachUs = graph.getSerialUs(task) / span.size();
      for (int layer = span.first; layer < span.end; ++layer)
        timesUs[layer] += eachUs;
    }
  return cutLayers(
      layers, timesUs, chunks, cuts,
      llvm::all_of(step.scopes, [](StringRef scope) { return scope.empty(); })
          ? "; if it has more, " + kHowToExportLocations.str()
          : "");
}

} // namespace mlir::prof
