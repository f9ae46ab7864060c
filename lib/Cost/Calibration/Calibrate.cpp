#include "Fit.h"
#include "prof/Cost/Calibration.h"
#include "prof/Support/Error.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof {

using Samples = std::vector<const KernelSample *>;

static constexpr size_t kLeastGroups = 4, kLeastRows = 8;

std::vector<KernelSample>
getKernelSamples(const std::vector<CostRecord> &records,
                 const std::string &source) {
  std::vector<KernelSample> samples;
  for (const CostRecord &record : records) {
    KernelKey key = record.key;
    if (key.matmul && !key.shape.isKnown())
      key = KernelKey::ofMatmul(*key.matmul);
    if (record.timing.medianUs <= 0 || record.key.isGenerated ||
        record.isRefused || !key.shape.isKnown() || !PhysicalModel::find(key))
      continue;
    key.allowsTf32 = record.computeType == "tf32";
    std::string group = key.matmul ? std::to_string(key.matmul->n) + "x" +
                                         std::to_string(key.matmul->k)
                                   : key.id;
    samples.push_back(
        {{key}, record.timing.medianUs, group, key.shape.kernels, {}, source});
  }
  return samples;
}

static std::map<ModelName, Samples>
sortByModel(const DeviceFigures &figures,
            const std::vector<KernelSample> &samples,
            Diagnostics &diagnostics) {
  std::map<ModelName, Samples> byModel;
  std::set<std::string> unrated;
  for (const KernelSample &sample : samples) {
    const KernelKey &key = sample.kernels.front();
    Workload work(key, figures);
    if (getInfo(key.kind).model == KernelModel::Roofline &&
        work.flopsPerUs == 0)
      unrated.insert(work.type);
    else
      byModel[ModelName::of(*PhysicalModel::find(key), work, sample.kernelSet)]
          .push_back(&sample);
  }
  for (const std::string &type : unrated)
    diagnostics.warn("the rows of type " + type +
                     " are left out, since the device has no rate for it");
  return byModel;
}

/// Neighbouring names go to different folds, and in no pattern that the sizes
/// have.
static std::map<std::string, size_t> assignFolds(const Samples &samples) {
  std::set<std::pair<uint32_t, std::string>> shuffled;
  for (const KernelSample *sample : samples) {
    uint32_t hash = 2166136261;
    for (unsigned char c : sample->group)
      hash = (hash ^ c) * 16777619;
    shuffled.emplace(hash * 2654435761U, sample->group);
  }
  std::map<std::string, size_t> folds;
  for (const auto &[hash, group] : shuffled)
    folds.try_emplace(group, folds.size() % kFolds);
  return folds;
}

static CalibrationReport fitOne(DeviceDescription &description,
                                const DeviceDescription &base,
                                const ModelName &name, const Samples &samples,
                                size_t mostTrees) {
  std::map<std::string, size_t> folds = assignFolds(samples);
  std::vector<Observation> observations;
  std::set<std::string> sources;
  for (const KernelSample *sample : samples) {
    Observation &observation = observations.emplace_back(
        Observation{{}, sample->timeUs, 0, folds[sample->group]});
    for (const KernelKey &key : sample->kernels)
      observation.kernels.emplace_back(key, description.figures);
    for (const KernelKey &key : sample->others)
      observation.othersUs +=
          description.estimate(key).value_or(KernelEstimate()).timeUs;
    sources.insert(sample->source);
  }

  FittedModel start{PhysicalModel::find(name.physical)};
  start.constants =
      start.physical->getAssumedConstants(description.figures.isGpu);
  if (auto own = base.models.find(name); own != base.models.end())
    start = own->second;
  auto [model, physicalError] =
      fitModel(start, observations, folds.size(), mostTrees);
  model.fittedOn.clear();
  for (const std::string &source : sources)
    model.fittedOn += (model.fittedOn.empty() ? "" : ", ") + source;
  description.models[name] = model;
  return {name,        model.rows,     std::ssize(folds), physicalError,
          model.error, model.lowRatio, model.highRatio};
}

std::vector<CalibrationReport>
calibrate(DeviceDescription &description, const DeviceDescription &base,
          const std::vector<KernelSample> &samples, Diagnostics &diagnostics) {
  std::map<ModelName, Samples> byModel =
      sortByModel(description.figures, samples, diagnostics);
  const std::string needed = "a fit needs " + std::to_string(kLeastRows) +
                             " rows of " + std::to_string(kLeastGroups) +
                             " different weight shapes or kernels";
  std::erase_if(byModel, [&](const auto &entry) {
    const auto &[name, own] = entry;
    bool isTooFew =
        own.size() < kLeastRows || assignFolds(own).size() < kLeastGroups;
    if (isTooFew)
      diagnostics.note("the " + std::to_string(own.size()) + " rows for " +
                       name.format() + " are left out, since " + needed);
    return isTooFew;
  });
  if (byModel.empty())
    throw Error("there is too little to fit a model: " + needed);

  // The models share what room a file has for trees. One library's own kernels
  // matter to fewer users.
  constexpr double kMostBytes = 240'000, kBytesPerModel = 1600,
                   kBytesPerTree = 185;
  constexpr size_t kMostTrees = 400;
  auto getClaim = [](const ModelName &name, const Samples &own) {
    return std::sqrt(static_cast<double>(own.size())) *
           (name.kernels.empty() ? 1 : 0.3);
  };
  double claims = 0;
  for (const auto &[name, own] : byModel) {
    description.models.erase(name);
    claims += getClaim(name, own);
  }
  double room =
      std::max(kMostBytes - static_cast<double>(description.format().size()) -
                   kBytesPerModel * static_cast<double>(byModel.size()),
               0.0);

  // Times that include other kernels come last, when those have their models.
  std::vector<CalibrationReport> reports;
  for (bool includesOthers : {false, true})
    for (const auto &[name, own] : byModel)
      if (includesOthers ==
          std::ranges::any_of(own, [](const KernelSample *each) {
            return !each->others.empty();
          }))
        reports.push_back(
            fitOne(description, base, name, own,
                   std::min(static_cast<size_t>(room * getClaim(name, own) /
                                                claims / kBytesPerTree),
                            kMostTrees)));
  return reports;
}

} // namespace mlir::prof
