// The exported form of a cost database, and the results of a job file: one JSON
// object per line.

#include "Serialization.h"
#include "prof/Support/Error.h"
#include "prof/Support/Json.h"

#include <istream>
#include <ostream>

using nlohmann::json;
using nlohmann::ordered_json;

namespace mlir::prof {

static constexpr const char *kFormatName = "prof-costs";

void CostDB::exportText(std::ostream &out) {
  out << ordered_json{{"format", kFormatName}, {"version", kFormatVersion}}
      << "\n";
  for (const Environment &environment : getEnvironments()) {
    out << json{{"environment", environment}} << "\n";
    for (const CostRecord &record : getRecords(environment))
      out << writeRecord(record) << "\n";
  }
}

/// From the description that a worker gives of its device.
static Environment readDevice(const json &device) {
  return {device.at("name"), device.at("kind"), device.at("model"),
          getInteger<int>(device.at("threads")), device.at("libraries")};
}

void CostDB::importText(std::istream &in) {
  const std::string notADatabase =
      "'" + path + "' is neither a cost database nor the text of `prof-db " +
      "export`; move it aside to start a new one, or choose another with db=";
  std::optional<Environment> environment;
  bool sawHeader = false, isInResults = false;
  int number = 0;
  for (std::string content; std::getline(in, content);) {
    ++number;

    size_t start = content.find_first_not_of(" \t\r");
    if (start == std::string::npos || content[start] == '#')
      continue;
    json line = parseJson(content);
    if (line.is_object() && line["format"] == kFormatName &&
        line["version"].is_number_integer()) {
      checkFormatVersion(getInteger<int64_t>(line["version"]), path);
      sawHeader = true;
      isInResults = false;
      continue;
    }
    bool startsResults = line.is_object() && line["format"] == "prof-results";
    if (line.is_object() && line["format"] == "prof-jobs")
      throw Error("'" + path +
                  "' is a job file; have a worker run it with --jobs, and "
                  "merge its results");
    if (!sawHeader && !startsResults)
      throw Error(notADatabase);
    sawHeader = true;
    isInResults |= startsResults;
    // Results are written a line at a time, so a killed worker leaves a part of
    // one.
    if (isInResults && line.is_discarded() && (in >> std::ws).eof()) {
      diagnostics.warn(path + ":" + std::to_string(number) +
                       ": the last line is cut short, and is left out");
      break;
    }
    try {
      if (!line.is_object())
        throw Error("it is not a JSON object");
      if (startsResults && line["version"] != kResultsVersion)
        throw Error("these results have version " + line["version"].dump() +
                    "; upgrade prof");
      if (startsResults)
        environment = readDevice(line.at("device"));
      else if (line.contains("environment"))
        environment = line["environment"].get<Environment>();
      else if (!environment)
        throw Error("no environment line comes before it");
      else if (std::optional<CostRecord> record = line.contains("result")
                                                      ? readResult(line)
                                                      : readRecord(line)) {
        store(*environment, *record);
        if (record->replacesStored)
          replacements.emplace(record->key.id, record->key.isGenerated,
                               record->settings);
      }
    } catch (const std::exception &error) {
      throw Error(path + ":" + std::to_string(number) +
                  ": cannot read this cost record: " + getMessage(error));
    }
  }
  if (!sawHeader)
    throw Error(notADatabase);
}

} // namespace mlir::prof
