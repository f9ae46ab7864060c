// Figures from NVIDIA's datasheets, which docs/predicting.md cites. They are
// for the SXM modules, and for dense matmuls: half of what is printed with
// sparsity.

#include "prof/Cost/Datasheets.h"

#include <algorithm>
#include <cmath>

namespace mlir::prof {
namespace {
struct Figures {
  const char *name, *model;
  int64_t memoryGiB, cacheMiB;
  double memoryGBPerS, hostGBPerS;
  /// In TFLOP/s; 0 if it has no such cores.
  double f64, f32, tf32, f16, f8, i8;
};
} // namespace

static constexpr std::array<Figures, 4> kFigures{
    {{"a100", "NVIDIA A100 80GB SXM", 80, 40, 2039, 32, 19.5, 19.5, 156, 312, 0,
      624},
     {"h100", "NVIDIA H100 SXM", 80, 50, 3350, 64, 67, 67, 494.5, 989.5, 1979,
      1979},
     {"h200", "NVIDIA H200 SXM", 141, 50, 4800, 64, 67, 67, 494.5, 989.5, 1979,
      1979},
     {"b200", "NVIDIA HGX B200", 180, 126, 7700, 64, 37, 75, 1100, 2250, 4500,
      4500}}};

static bool hasWord(std::string device, const std::string &word) {
  std::ranges::transform(device, device.begin(), [](unsigned char c) {
    return std::isalnum(c) ? static_cast<char>(std::tolower(c)) : '-';
  });
  return ("-" + device + "-").find("-" + word + "-") != std::string::npos;
}

static bool isAlike(const std::string &device, const std::string &name) {
  auto has = [&](const std::string &word) { return hasWord(device, word); };
  return has(name) && !has("pcie") && !has("nvl") && !has("40gb") &&
         !has("mig");
}

static std::map<std::string, double> getFlopsPerUs(const Figures &figures) {
  std::map<std::string, double> rates;
  for (auto [type, teraflops] : {std::pair("f64", figures.f64),
                                 {"f32", figures.f32},
                                 {"tf32", figures.tf32},
                                 {"f16", figures.f16},
                                 {"bf16", figures.f16},
                                 {"f8E4M3FN", figures.f8},
                                 {"i8", figures.i8}})
    if (teraflops > 0)
      rates[type] = teraflops * 1e6;
  return rates;
}

Peaks Peaks::find(const std::string &device) {
  const auto *own = std::ranges::find_if(kFigures, [&](const Figures &each) {
    return hasWord(device, each.name);
  });
  bool isKnown = own != kFigures.end();
  const Figures &figures = isKnown ? *own : kFigures.back();
  double margin = isKnown ? 1 : 8;
  Peaks peaks{isKnown ? std::string("the ") + figures.name + "'s"
                      : "any device's",
              getFlopsPerUs(figures), margin * figures.memoryGBPerS * 1e3,
              margin * static_cast<double>(figures.cacheMiB << 20)};
  for (auto &[type, rate] : peaks.flopsPerUs)
    rate *= margin;
  return peaks;
}

double Peaks::getArithmeticUs(const std::string &type, double flops) const {
  // No type is faster than i8.
  return flops / flopsPerUs.at(flopsPerUs.contains(type) ? type : "i8");
}

double Peaks::getMemoryUs(double bytes) const {
  return std::max(bytes - cacheBytes, 0.0) / bytesPerUs;
}

std::optional<Datasheet> Datasheet::find(const std::string &device,
                                         bool orAlike) {
  const auto *figures =
      std::ranges::find_if(kFigures, [&](const Figures &each) {
        return orAlike ? isAlike(device, each.name) : device == each.name;
      });
  if (figures == kFigures.end())
    return std::nullopt;
  Datasheet sheet{
      {figures->name, "cuda", figures->model, 0, {{"source", "datasheet"}}}};
  Ceilings &ceilings = sheet.ceilings;
  ceilings.isDatasheet = true;
  ceilings.memoryBytes = figures->memoryGiB << 30;
  ceilings.copy = {std::llround(figures->memoryGBPerS * 1e3), 1};
  for (const auto &[type, rate] : getFlopsPerUs(*figures))
    ceilings.matmuls[type] = {std::llround(rate), 1};
  // Transfers are times, not limits. No datasheet gives a latency, or what
  // PCIe's packets leave of its rate, so these two are typical.
  constexpr double kLatencyUs = 2, kPayloadShare = 0.88;
  for (std::map<int64_t, double> &curve : ceilings.transfers)
    for (int bytes : {256, 1 << 28})
      curve[bytes] =
          kLatencyUs + bytes / (kPayloadShare * figures->hostGBPerS * 1e3);
  return sheet;
}

} // namespace mlir::prof
