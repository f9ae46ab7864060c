// A cluster as a table, and as a plot.

#include "prof/Comm/Cluster.h"
#include "prof/Support/Locale.h"
#include "prof/Support/Text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>

namespace mlir::prof::comm {

static std::string formatMedian(const std::vector<double> &errors) {
  return errors.empty() ? "-" : formatFixed(100 * getMedian(errors), 1) + "%";
}

/// Rounded to a whole unit.
static std::string formatBytes(double bytes) {
  constexpr std::array kUnits{" B", " KiB", " MiB", " GiB", " TiB"};
  size_t unit = 0;
  for (; bytes >= 1023.5 && unit + 1 < kUnits.size(); ++unit)
    bytes /= 1024;
  return formatFixed(bytes, 0) + kUnits[unit];
}

void Cluster::print(std::ostream &out) const {
  auto printRow = [&](const std::array<std::string, 9> &cells) {
    constexpr std::array kWidths{15, 6, 7, 7, 21, 14, 12, 8, 13};
    for (size_t i = 0; i < cells.size(); ++i)
      out << (i == 0 ? std::left : std::right) << std::setw(kWidths[i])
          << cells[i];
    out << "\n";
  };
  printRow({"collective", "hosts", "ranks", "sizes", "range", "latency (us)",
            "bus (GB/s)", "error", "two-segment"});
  for (const Curve &curve : curves) {
    Curve::Errors errors = curve.crossValidate();
    printRow(
        {getName(curve.collective), std::to_string(curve.shape.hosts),
         std::to_string(curve.shape.getRanks()),
         std::to_string(curve.points.size()),
         formatBytes(static_cast<double>(curve.points.front().bytes)) + " to " +
             formatBytes(static_cast<double>(curve.points.back().bytes)),
         curve.points.front().bytes < TwoSegments::kSmallBytes
             ? formatFixed(curve.getLatencyUs(), 1)
             : "-",
         formatFixed(curve.getBusBandwidth() / 1e9, 2),
         formatMedian(errors.piecewise), formatMedian(errors.twoSegments)});
  }
  out << "Errors are medians, leaving out one size at a time.\n";
  if (base)
    out << "What was not swept is estimated for a " << base->name << ".\n";
  for (const auto &[host, ratio] : slowHosts)
    out << "Slow host: " << host << " takes " << formatFixed(ratio, 2)
        << " times as long as its peers.\n";
}

static constexpr int kPanelWidth = 420, kPanelHeight = 280, kLegendHeight = 30;

static void plotPanel(std::ostream &out, const Curve &curve,
                      std::span<const Point> samples) {
  constexpr double kLeft = 64, kRight = kPanelWidth - 24, kTop = 34,
                   kBottom = kPanelHeight - 34;
  double first = std::log2(curve.points.front().bytes),
         last = std::log2(curve.points.back().bytes);
  auto [fastest, slowest] = std::ranges::minmax(samples, {}, &Point::timeUs);
  double low = std::floor(std::log10(fastest.timeUs)),
         high = std::floor(std::log10(slowest.timeUs)) + 1;
  auto toX = [&](double bytes) {
    return std::lerp(kLeft, kRight,
                     (std::log2(bytes) - first) / (last - first));
  };
  auto toY = [&](double timeUs) {
    return std::lerp(
        kBottom, kTop,
        std::clamp((std::log10(std::max(timeUs, 1e-9)) - low) / (high - low),
                   0.0, 1.0));
  };
  auto addText = [&](double x, double y, const char *anchor,
                     const std::string &text) {
    out << "<text x='" << x << "' y='" << y << "' text-anchor='" << anchor
        << "'>" << text << "</text>\n";
  };
  addText((kLeft + kRight) / 2, kTop - 12, "middle",
          getName(curve.collective) + ", " + curve.shape.describe() +
              " (hosts x ranks)");
  for (auto power = static_cast<int>(low); power <= high; ++power) {
    double timeUs = std::pow(10, power), y = toY(timeUs);
    out << "<path class='grid' d='M" << kLeft << " " << y << "H" << kRight
        << "'/>\n";
    addText(kLeft - 6, y + 4, "end",
            power < 3 ? formatFixed(timeUs, std::max(-power, 0)) + " us"
                      : formatFixed(timeUs / 1e3, 0) + " ms");
  }
  int stride = static_cast<int>((last - first) / 6) + 1;
  for (auto power = static_cast<int>(std::ceil(first));
       power <= static_cast<int>(last); power += stride) {
    double x = toX(std::exp2(power));
    out << "<path class='grid' d='M" << x << " " << kTop << "V" << kBottom
        << "'/>\n";
    addText(x, kBottom + 16, "middle", formatBytes(std::exp2(power)));
  }

  constexpr int kSteps = 240;
  PlainStream piecewise, classic;
  for (int step = 0; step <= kSteps; ++step) {
    double bytes =
        std::exp2(std::lerp(first, last, static_cast<double>(step) / kSteps));
    piecewise << toX(bytes) << "," << toY(curve.predict(bytes)) << " ";
    if (std::optional<double> timeUs = curve.classic.predict(bytes))
      classic << toX(bytes) << "," << toY(*timeUs) << " ";
  }
  out << "<polyline class='classic' points='" << classic.str()
      << "'/>\n<polyline class='fit' points='" << piecewise.str() << "'/>\n";
  for (Point point : samples)
    out << "<circle r='2.2' cx='" << toX(static_cast<double>(point.bytes))
        << "' cy='" << toY(point.timeUs) << "'/>\n";
}

void Cluster::plot(std::ostream &out, std::span<const Sweep> sweeps) const {
  size_t columns = std::clamp<size_t>(curves.size(), 1, 3),
         rows = (curves.size() + columns - 1) / columns;
  out << "<svg xmlns='http://www.w3.org/2000/svg' width='"
      << columns * kPanelWidth << "' height='"
      << rows * kPanelHeight + kLegendHeight
      << "' font-family='sans-serif' font-size='12'>\n"
      << "<style>.grid{stroke:#ddd} .fit{stroke:#0072b2} "
         ".classic{stroke:#d55e00;stroke-dasharray:5 3} "
         "polyline{fill:none;stroke-width:1.5} "
         "circle{fill:#333;opacity:.6}</style>\n"
         "<rect width='100%' height='100%' fill='white'/>\n"
         "<circle r='2.2' cx='70' cy='16'/><text x='78' "
         "y='20'>measured</text>\n"
         "<polyline class='fit' points='150,16 174,16'/><text x='180' "
         "y='20'>piecewise</text>\n"
         "<polyline class='classic' points='252,16 276,16'/><text x='282' "
         "y='20'>two segments</text>\n";
  for (size_t i = 0; i < curves.size(); ++i) {
    std::vector<Point> samples;
    for (const Sweep &sweep : sweeps)
      if (sweep.collective == curves[i].collective &&
          sweep.shape == curves[i].shape)
        samples.insert(samples.end(), sweep.points.begin(), sweep.points.end());
    out << "<g transform='translate(" << i % columns * kPanelWidth << " "
        << i / columns * kPanelHeight + kLegendHeight << ")'>\n";
    plotPanel(out, curves[i], samples.empty() ? curves[i].points : samples);
    out << "</g>\n";
  }
  out << "</svg>\n";
}

} // namespace mlir::prof::comm
