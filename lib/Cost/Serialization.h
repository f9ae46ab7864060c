#ifndef PROF_LIB_COST_SERIALIZATION_H
#define PROF_LIB_COST_SERIALIZATION_H

#include "prof/Cost/CostDB.h"
#include "prof/Support/Json.h"

#include <nlohmann/json.hpp>

#include "ShapeJson.h"

namespace mlir::prof {

// Stored databases hold this JSON, and compare environments by its text.
// NOLINTBEGIN(readability-identifier-naming)
inline void to_json(nlohmann::json &out, const Environment &value) {
  out = {{"device", value.device},
         {"kind", value.kind},
         {"model", value.model},
         {"threads", value.threads},
         {"libraries", value.libraries}};
}
inline void from_json(const nlohmann::json &in, Environment &value) {
  value = {in.at("device"), in.at("kind"), in.at("model"),
           getInteger<int>(in.at("threads")), in.at("libraries")};
}
inline void from_json(const nlohmann::json &in, KernelShape &value) {
  value = readShape(in);
}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KnownWorker, environment, fileStamps)
// NOLINTEND(readability-identifier-naming)

/// Reads JSON from the database at `path`.
template <typename T>
T parseStored(const std::string &text, const std::string &path) {
  try {
    return parseJson(text).get<T>();
  } catch (const std::exception &) {
    throw Error("the cost database '" + path +
                "' is damaged; move it aside to start a new one");
  }
}

nlohmann::ordered_json writeRecord(const CostRecord &record);
/// Throws if a field is missing or out of range.
CostRecord readRecord(const nlohmann::json &line);

/// A line of a job file's results; none for a kernel that got no time.
std::optional<CostRecord> readResult(const nlohmann::json &line);

/// Fills in the fields that version 1 kept inside a record's key and summary.
void migrateFromVersion1(CostRecord &record);

/// Throws `Error` unless this release can read that format version.
void checkFormatVersion(int64_t version, const std::string &path);

} // namespace mlir::prof

#endif // PROF_LIB_COST_SERIALIZATION_H
