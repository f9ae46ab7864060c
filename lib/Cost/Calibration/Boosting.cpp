// Gradient boosting, on the logarithm of the time and its absolute error.

#include "Fit.h"
#include "prof/Support/Text.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mlir::prof {

static constexpr size_t kBins = 48;

namespace {
/// One feature of all kernels, as the number of thresholds that each is above.
struct BinnedFeature {
  BinnedFeature(const std::vector<Evaluated> &kernels, size_t feature);

  std::vector<float> thresholds;
  std::vector<uint8_t> bins;
};

/// Weighted errors, from which a leaf's value follows.
struct Sums {
  Sums &operator+=(const Sums &other) {
    error += other.error;
    weight += other.weight;
    return *this;
  }
  /// A leaf of few samples is drawn towards no correction.
  double getValue() const {
    constexpr double kCaution = 4;
    return error / (weight + kCaution);
  }
  double getGain() const { return error * getValue(); }

  double error = 0, weight = 0;
};
} // namespace

BinnedFeature::BinnedFeature(const std::vector<Evaluated> &kernels,
                             size_t feature) {
  std::vector<float> values;
  values.reserve(kernels.size());
  for (const Evaluated &kernel : kernels)
    values.push_back(kernel.features[feature]);
  std::ranges::sort(values);
  std::vector<float> distinct;
  std::ranges::unique_copy(values, std::back_inserter(distinct));
  const std::vector<float> &marks =
      distinct.size() <= 2 * kBins ? distinct : values;
  // Halfway between measured values, so that a size between two goes with the
  // nearer. Files keep four digits.
  for (size_t bin = 1; bin < kBins; ++bin) {
    auto above =
        std::ranges::lower_bound(distinct, marks[bin * marks.size() / kBins]);
    if (above == distinct.begin())
      continue;
    auto threshold =
        static_cast<float>(roundToDigits((above[-1] + above[0]) / 2, 4));
    if (thresholds.empty() || threshold > thresholds.back())
      thresholds.push_back(threshold);
  }
  for (const Evaluated &kernel : kernels)
    bins.push_back(
        std::ranges::lower_bound(thresholds, kernel.features[feature]) -
        thresholds.begin());
}

/// The gain of the feature's best threshold, and that threshold's position.
static std::pair<double, size_t>
findBestSplit(const BinnedFeature &feature, const std::vector<Sums> &own,
              const std::vector<uint8_t> &leaves, size_t leafCount) {
  std::vector<std::array<Sums, kBins>> histograms(leafCount);
  for (size_t i = 0; i < own.size(); ++i)
    histograms[leaves[i]][feature.bins[i]] += own[i];
  std::vector<double> gains(feature.thresholds.size());
  for (const std::array<Sums, kBins> &histogram : histograms) {
    Sums all, below;
    for (const Sums &bin : histogram)
      all += bin;
    for (size_t bin = 0; bin < gains.size(); ++bin) {
      below += histogram[bin];
      gains[bin] +=
          below.getGain() +
          Sums{all.error - below.error, all.weight - below.weight}.getGain();
    }
  }
  auto best = std::ranges::max_element(gains);
  return {gains.empty() ? -1 : *best, best - gains.begin()};
}

/// Leaves each kernel's leaf in `leaves`. If there are `sides`, a leaf corrects
/// only what the kernels of both sides agree on.
static ObliviousTree growTree(const std::vector<BinnedFeature> &features,
                              const std::vector<Sums> &own,
                              const std::vector<uint8_t> &sides, size_t depth,
                              std::vector<uint8_t> &leaves) {
  constexpr double kLearningRate = 0.3;
  ObliviousTree tree;
  leaves.assign(own.size(), 0);
  for (size_t level = 0; level < depth; ++level) {
    double bestGain = -1;
    size_t bestFeature = 0, bestBin = 0;
    for (size_t feature = 0; feature < features.size(); ++feature)
      if (auto [gain, bin] =
              findBestSplit(features[feature], own, leaves, size_t{1} << level);
          gain > bestGain)
        std::tie(bestGain, bestFeature, bestBin) =
            std::tuple(gain, feature, bin);
    if (bestGain < 0)
      break;
    const BinnedFeature &chosen = features[bestFeature];
    tree.splits.push_back(
        {static_cast<uint8_t>(bestFeature), chosen.thresholds[bestBin]});
    for (size_t i = 0; i < own.size(); ++i)
      leaves[i] = 2 * leaves[i] + (chosen.bins[i] > bestBin);
  }
  std::vector<std::array<Sums, 2>> sums(size_t{1} << tree.splits.size());
  for (size_t i = 0; i < own.size(); ++i)
    sums[leaves[i]][sides.empty() ? 0 : sides[i]] += own[i];
  for (auto [leaf, other] : sums) {
    bool isAgreed = sides.empty() || leaf.error * other.error > 0;
    leaf += other;
    double value = isAgreed ? std::clamp(leaf.getValue(), -1.0, 1.0) : 0;
    tree.leaves.push_back(static_cast<int16_t>(
        std::lround(kLearningRate * value / ObliviousTree::kUnit)));
  }
  return tree;
}

std::vector<ObliviousTree>
boostTrees(std::span<const Observation *const> observations,
           std::vector<Evaluated> &kernels, size_t featureCount,
           size_t treeCount, TreeStyle style) {
  std::vector<BinnedFeature> features;
  features.reserve(featureCount);
  for (size_t feature = 0; feature < featureCount; ++feature)
    features.emplace_back(kernels, feature);

  std::vector<ObliviousTree> trees;
  std::vector<Sums> own(kernels.size());
  std::vector<uint8_t> leaves;
  while (trees.size() < treeCount) {
    std::vector<double> modelledUs(observations.size());
    for (const Evaluated &kernel : kernels)
      modelledUs[kernel.observation] += kernel.timeUs;
    for (size_t i = 0; i < kernels.size(); ++i) {
      // Errors beyond this weigh by their size, and not by its square.
      constexpr double kUsualError = 0.04;
      const Observation &observed = *observations[kernels[i].observation];
      double ownUs = modelledUs[kernels[i].observation],
             allUs = ownUs + observed.othersUs;
      double error = std::log(observed.timeUs / allUs),
             weight = kUsualError / std::max(std::abs(error), kUsualError) *
                      kernels[i].timeUs / allUs;
      own[i] = {weight * error, weight * ownUs / allUs};
    }
    // Over ten trees, each pair of folds is set against the others.
    std::vector<uint8_t> sides;
    size_t turn = trees.size(), step = 1 + turn / kFolds % 2;
    if (style.isCautious)
      for (const Evaluated &kernel : kernels)
        sides.push_back((observations[kernel.observation]->fold + turn) * step %
                            kFolds <
                        2);
    const ObliviousTree &tree =
        trees.emplace_back(growTree(features, own, sides, style.depth, leaves));
    for (size_t i = 0; i < kernels.size(); ++i)
      kernels[i].timeUs *=
          std::exp(tree.leaves[leaves[i]] * ObliviousTree::kUnit);
  }
  return trees;
}

} // namespace mlir::prof
