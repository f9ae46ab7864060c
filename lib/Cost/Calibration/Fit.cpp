#include "Fit.h"
#include "../LeastSquares.h"
#include "prof/Support/Text.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace mlir::prof {

using Observations = std::vector<const Observation *>;

/// With the model's trees, if it has any.
static std::vector<Evaluated> evaluate(const FittedModel &model,
                                       const Observations &observations) {
  std::vector<Evaluated> kernels;
  for (size_t i = 0; i < observations.size(); ++i)
    for (const Workload &work : observations[i]->kernels) {
      Evaluated &kernel = kernels.emplace_back(Evaluated{.observation = i});
      kernel.timeUs = model.physical->predict(work, model.constants.data(),
                                              kernel.features);
      kernel.timeUs *= model.getCorrection(kernel.features);
    }
  return kernels;
}

/// Of each observed time to the model's.
static Vector getRatios(const std::vector<Evaluated> &kernels,
                        const Observations &observations) {
  Vector ratios(observations.size());
  for (const Evaluated &kernel : kernels)
    ratios[kernel.observation] += kernel.timeUs;
  for (size_t i = 0; i < ratios.size(); ++i)
    ratios[i] =
        observations[i]->timeUs / (ratios[i] + observations[i]->othersUs);
  return ratios;
}

static double getMeanError(const Vector &ratios) {
  double sum = 0;
  for (double ratio : ratios)
    sum += std::abs(1 / ratio - 1);
  return sum / static_cast<double>(ratios.size());
}

/// Fits the constants, under any trees that `model` has.
static FittedModel fitPhysical(FittedModel model, const Observations &all) {
  // More rows would only slow it. However many there are, they count as no more
  // than so many independent ones, which keeps the constants near their
  // meaning.
  constexpr size_t kMostRows = 1500;
  constexpr double kIndependentRows = 200, kPull = 0.12, kOutlier = 0.1;
  bool isDatasheet = all.front()->kernels.front().device.isDatasheet;
  Observations chosen;
  for (size_t i = 0; i < all.size(); ++i)
    if (all.size() <= kMostRows ||
        (i * 2654435761 >> 8) % all.size() < kMostRows)
      chosen.push_back(all[i]);
  double weight = std::sqrt(
      std::min(kIndependentRows / static_cast<double>(chosen.size()), 1.0));
  model.constants = fitConstants(
      Vector(model.constants), kPull, [&](const Vector &constants) {
        model.constants = constants;
        Vector errors = getRatios(evaluate(model, chosen), chosen);
        for (double &error : errors) {
          error = std::log(error);
          error *= weight / std::sqrt(std::hypot(1, error / kOutlier));
        }
        // No kernel gets more than all of a peak, whatever else would make up
        // for it.
        for (size_t i = 0; i < constants.size(); ++i)
          if (isDatasheet &&
              model.physical->constants[i].name.ends_with("_share"))
            errors.push_back(10 * std::max(std::log(constants[i]), 0.0));
        return errors;
      });
  for (double &constant : model.constants)
    constant = roundToDigits(constant, 5);
  return model;
}

static FittedModel addTrees(FittedModel model, const Observations &observations,
                            size_t count, TreeStyle style) {
  std::vector<Evaluated> kernels = evaluate(model, observations);
  model.trees = boostTrees(observations, kernels,
                           model.physical->features.size(), count, style);
  return model;
}

/// The ratios of the observations under the first 0, 1, 2... trees.
static void addRatiosByTrees(FittedModel model,
                             const Observations &observations,
                             std::vector<Vector> &ratios) {
  std::vector<ObliviousTree> trees = std::exchange(model.trees, {});
  std::vector<Evaluated> kernels = evaluate(model, observations);
  for (size_t count = 0; count <= trees.size(); ++count) {
    std::ranges::copy(getRatios(kernels, observations),
                      std::back_inserter(ratios[count]));
    if (count < trees.size())
      for (Evaluated &kernel : kernels)
        kernel.timeUs *= std::exp(trees[count].evaluate(kernel.features) *
                                  ObliviousTree::kUnit);
  }
}

/// The fewest trees that do nearly as well as any number. None, unless they
/// help clearly, since physics alone carries further.
static size_t chooseTreeCount(const std::vector<Vector> &ratios) {
  Vector errors;
  std::ranges::transform(ratios, std::back_inserter(errors), getMeanError);
  double best = std::ranges::min(errors);
  // Few rows can favour them by chance.
  if (best > (ratios[0].size() < 1000 ? 0.9 : 0.97) * errors[0])
    return 0;
  return std::ranges::find_if(
             errors, [&](double error) { return error <= 1.01 * best; }) -
         errors.begin();
}

/// `tail` is the share of the ratios on each side of the range.
static void setRange(FittedModel &model, Vector ratios, double tail) {
  model.error = getMeanError(ratios);
  std::ranges::sort(ratios);
  auto outside =
      static_cast<size_t>(tail * static_cast<double>(ratios.size() - 1));
  model.lowRatio = std::min(ratios[outside], 0.99);
  model.highRatio = std::max(ratios[ratios.size() - 1 - outside], 1.01);
}

Fit fitModel(const FittedModel &start,
             const std::vector<Observation> &observations, size_t groupCount,
             size_t mostTrees) {
  // Shallow trees carry better from a few weight shapes, and deep ones see
  // more.
  std::vector<TreeStyle> styles{{3}, {6}};
  bool hasFewGroups = groupCount < 20;
  if (hasFewGroups)
    styles.push_back({6, /*isCautious=*/true});
  std::vector ratios(styles.size(), std::vector<Vector>(mostTrees + 1));
  FittedModel bare = start;
  bare.trees.clear();
  Vector keptRatios;
  for (size_t fold = 0; fold < std::min(groupCount, kFolds); ++fold) {
    Observations seen, unseen;
    for (const Observation &observation : observations)
      (observation.fold == fold ? unseen : seen).push_back(&observation);
    FittedModel physical = fitPhysical(bare, seen);
    for (size_t i = 0; i < styles.size(); ++i)
      addRatiosByTrees(addTrees(physical, seen, mostTrees, styles[i]), unseen,
                       ratios[i]);
    if (!start.trees.empty())
      std::ranges::copy(
          getRatios(evaluate(fitPhysical(start, seen), unseen), unseen),
          std::back_inserter(keptRatios));
  }

  Observations all;
  for (const Observation &observation : observations)
    all.push_back(&observation);
  std::vector<size_t> counts;
  std::ranges::transform(ratios, std::back_inserter(counts), chooseTreeCount);
  auto getError = [&](size_t i) { return getMeanError(ratios[i][counts[i]]); };
  size_t best = getError(1) < 0.98 * getError(0) ? 1 : 0;
  // The errors of so few groups are themselves uncertain.
  if (hasFewGroups && 0.87 * getError(2) < getError(best))
    best = 2;
  const Vector &newRatios = ratios[best][counts[best]];
  bool keepsTrees = !keptRatios.empty() && start.trees.size() <= mostTrees &&
                    getMeanError(keptRatios) < getMeanError(newRatios);
  FittedModel model = keepsTrees ? fitPhysical(start, all)
                                 : addTrees(fitPhysical(bare, all), all,
                                            counts[best], styles[best]);
  // A few groups show less than all that may go wrong.
  setRange(model, keepsTrees ? keptRatios : newRatios,
           hasFewGroups ? 0.04 : 0.06);
  model.rows = std::ssize(observations);
  model.least.fill(INFINITY);
  model.greatest.fill(-INFINITY);
  for (const Evaluated &kernel : evaluate(model, all))
    for (size_t i = 0; i < kernel.features.size(); ++i) {
      model.least[i] = std::min(model.least[i], kernel.features[i]);
      model.greatest[i] = std::max(model.greatest[i], kernel.features[i]);
    }
  return {model, getMeanError(ratios[0][0])};
}

} // namespace mlir::prof
