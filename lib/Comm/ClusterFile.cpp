#include "prof/Comm/Cluster.h"
#include "prof/Support/Error.h"
#include "prof/Support/Files.h"
#include "prof/Support/Json.h"
#include "prof/Support/TextInput.h"

#include <filesystem>
#include <nlohmann/json.hpp>

using Json = nlohmann::ordered_json;

namespace mlir::prof::comm {

static constexpr const char *kFormatName = "prof-cluster";

static Json writeLine(const std::optional<Line> &line) {
  return line ? Json{{"intercept_us", line->interceptUs},
                     {"slope_us_per_byte", line->usPerByte}}
              : Json();
}

static std::optional<Line> readLine(const Json &line) {
  if (line.is_null())
    return std::nullopt;
  return Line{line.at("intercept_us"), line.at("slope_us_per_byte")};
}

static Json writeCurve(const Curve &curve) {
  Json points = Json::array();
  for (Point point : curve.points)
    points.push_back({point.bytes, point.timeUs});
  Curve::Errors errors = curve.crossValidate();
  return {{"collective", getName(curve.collective)},
          {"hosts", curve.shape.hosts},
          {"ranks_per_host", curve.shape.ranksPerHost},
          {"method", curve.method},
          {"concurrent", curve.isConcurrent},
          {"latency_us", curve.getLatencyUs()},
          {"bus_bytes_per_s", curve.getBusBandwidth()},
          {"small", writeLine(curve.classic.small)},
          {"large", writeLine(curve.classic.large)},
          {"points", points},
          {"errors", errors.piecewise},
          {"two_segment_errors", errors.twoSegments}};
}

static Curve readCurve(const Json &fields) {
  Curve curve{parseCollective(fields.at("collective").get<std::string>()),
              {getInteger<int>(fields.at("hosts")),
               getInteger<int>(fields.at("ranks_per_host"))},
              fields.at("method"),
              {},
              {readLine(fields.value("small", Json())),
               readLine(fields.value("large", Json()))}};
  curve.isConcurrent = fields.value("concurrent", false);
  for (const Json &pair : fields.at("points")) {
    Point point{getInteger<int64_t>(pair.at(0)), pair.at(1)};
    if (point.timeUs <= 0 ||
        point.bytes <= (curve.points.empty() ? 0 : curve.points.back().bytes))
      throw Error("sizes must ascend, and sizes and times be above 0, at " +
                  pair.dump());
    curve.points.push_back(point);
  }
  if (curve.points.size() < 2 || curve.shape.hosts < 1 ||
      curve.shape.ranksPerHost < 1 || curve.shape.getRanks() < 2)
    throw Error("a curve needs two points and two ranks");
  return curve;
}

void Cluster::setBase(const std::string &name) {
  base = Fabric::find(name);
  if (!base)
    throw Error("'" + name + "' is not a built-in cluster; there are " +
                Fabric::listBuiltIn());
  if (kind != "gpu")
    throw Error("sweeps of CPUs and " + base->name +
                " do not make one cluster");
  if (curves.empty())
    device = base->device;
  ranksPerHost = base->ranksPerHost;
}

Cluster Cluster::getBuiltIn(const std::string &name) {
  Cluster cluster{"gpu"};
  cluster.setBase(name);
  return cluster;
}

Cluster Cluster::read(const std::string &path) {
  if (std::error_code ignored;
      Fabric::find(path) ||
      (path.starts_with("dgx-") && !std::filesystem::exists(path, ignored)))
    return getBuiltIn(path);
  std::string text = readTextFile(path, /*maxBytes=*/64 << 20);
  try {
    checkNesting(text);
    Json file = Json::parse(text);
    if (!file.is_object() || file["format"] != kFormatName)
      throw Error("it is not a cluster file; make one with `prof-comm fit`");
    if (file["version"] != kFormatVersion)
      throw Error("it has version " + file["version"].dump() +
                  ", and this release reads version " +
                  std::to_string(kFormatVersion) + "; upgrade prof");
    Cluster cluster{file.at("kind"), file.at("device"),
                    getInteger<int>(file.at("ranks_per_host"))};
    for (const Json &curve : file.at("curves"))
      cluster.curves.push_back(readCurve(curve));
    if (const Json &link = file["link"]; !link.is_null())
      cluster.link = {link.at("latency_us"), link.at("bytes_per_s")};
    for (const Json &host : file["slow_hosts"])
      cluster.slowHosts.emplace_back(host.at("name"), host.at("ratio"));
    if (const Json &name = file["base"]; !name.is_null())
      cluster.setBase(name);
    if ((cluster.curves.empty() && !cluster.base) || cluster.ranksPerHost < 1 ||
        (cluster.link &&
         (cluster.link->latencyUs < 0 || cluster.link->bytesPerSecond <= 0)))
      throw Error("it has no curves, or a value is out of range");
    return cluster;
  } catch (const Json::parse_error &error) {
    throw Error(
        "'" + path +
        "' is not a cluster file from `prof-comm fit`, or is cut short: " +
        getMessage(error));
  } catch (const std::exception &error) {
    throw Error("cannot use '" + path + "': " + getMessage(error));
  }
}

void Cluster::write(const std::string &path) const {
  Json head{{"format", kFormatName},
            {"version", kFormatVersion},
            {"kind", kind},
            {"device", device},
            {"ranks_per_host", ranksPerHost},
            {"link", link ? Json{{"latency_us", link->latencyUs},
                                 {"bytes_per_s", link->bytesPerSecond}}
                          : Json()},
            {"slow_hosts", Json::array()}};
  if (base)
    head["base"] = base->name;
  for (const auto &[name, ratio] : slowHosts)
    head["slow_hosts"].push_back({{"name", name}, {"ratio", ratio}});
  // One curve to a line, for diff and grep.
  std::string text = formatJsonLine(head);
  text.back() = ',';
  text += "\"curves\":[";
  for (const Curve &curve : curves)
    text += (&curve == curves.data() ? "\n" : ",\n") + writeCurve(curve).dump();
  writeOutput(path, text + "\n]}\n");
}

} // namespace mlir::prof::comm
