// Reads Nsight Systems' SQLite export. It holds CUPTI's records, as Kineto's
// traces do, so its events are given Kineto's categories and names.

#include "../Pattern.h"
#include "Builder.h"
#include "Formats.h"

#include <algorithm>
#include <functional>
#include <set>
#include <sqlite3.h>

namespace mlir::prof::trace {
namespace {

/// Versions differ in their columns, so these go by name. One that is absent
/// reads as null.
class Row {
public:
  explicit Row(sqlite3_stmt *statement) : statement(statement) {
    for (int i = 0; i < sqlite3_column_count(statement); ++i)
      columns[sqlite3_column_name(statement, i)] = i;
  }

  std::optional<int64_t> getInteger(std::string_view name) const {
    auto column = columns.find(name);
    if (column == columns.end() ||
        sqlite3_column_type(statement, column->second) != SQLITE_INTEGER)
      return std::nullopt;
    return sqlite3_column_int64(statement, column->second);
  }
  std::string_view getText(std::string_view name) const {
    auto column = columns.find(name);
    const unsigned char *text =
        column == columns.end()
            ? nullptr
            : sqlite3_column_text(statement, column->second);
    return text ? reinterpret_cast<const char *>(text) : "";
  }
  /// A thread's id holds its process's, which holds its machine's.
  int64_t getProcess() const {
    return getInteger("globalPid").value_or(getThread()) >> 24;
  }
  int64_t getThread() const { return getInteger("globalTid").value_or(0); }

private:
  sqlite3_stmt *statement;
  std::map<std::string, int, std::less<>> columns;
};

struct Process {
  /// Host lanes have a negative device.
  uint32_t getLane(int64_t device, int64_t number);

  TimelineBuilder builder;
  std::map<std::pair<int64_t, int64_t>, uint32_t> lanes;
  /// By an event's id and the number of the call that recorded it, its stream.
  std::map<std::pair<int64_t, int64_t>, int64_t> records;
  bool usesDevice = false;
};

class NsightFile {
public:
  explicit NsightFile(const std::string &path);
  std::vector<Timeline> read();

private:
  void forEachRow(const std::string &table,
                  const std::function<void(const Row &)> &visit);
  std::string_view getString(const Row &row, std::string_view column) const;
  /// Null if the row has no valid times.
  Event *add(const Row &row, RawEvent raw);
  void readWork();
  void readHostEvents();
  void readSyncs();
  [[noreturn]] void fail() const;

  std::string path;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database{nullptr,
                                                              sqlite3_close};
  /// Not views, which may never end.
  std::set<std::string, std::less<>> tables{"sqlite_master"};
  std::unordered_map<int64_t, std::string> strings;
  std::map<int64_t, Process> processes;
  int64_t withoutTime = 0;
};

} // namespace

uint32_t Process::getLane(int64_t device, int64_t number) {
  auto [entry, isNew] = lanes.try_emplace({device, number});
  if (isNew)
    entry->second = builder.addLane(
        {.process = device < 0 ? "host" : std::to_string(device),
         .thread =
             (device < 0 ? "thread " : "stream ") + std::to_string(number),
         .number = number});
  return entry->second;
}

NsightFile::NsightFile(const std::string &path) : path(path) {
  sqlite3 *opened = nullptr;
  // Anything else that starts with "file:" would be taken for a URI.
  std::string plain = path.starts_with('/') ? path : "./" + path;
  int code =
      sqlite3_open_v2(plain.c_str(), &opened, SQLITE_OPEN_READONLY, nullptr);
  database.reset(opened);
  if (code != SQLITE_OK)
    fail();
}

void NsightFile::fail() const {
  throw Error("cannot read '" + path +
              "' as Nsight Systems' export, which must be whole and not "
              "compressed: " +
              sqlite3_errmsg(database.get()));
}

void NsightFile::forEachRow(const std::string &table,
                            const std::function<void(const Row &)> &visit) {
  if (!tables.contains(table))
    return;
  sqlite3_stmt *prepared = nullptr;
  if (sqlite3_prepare_v2(database.get(), ("SELECT * FROM " + table).c_str(), -1,
                         &prepared, nullptr) != SQLITE_OK)
    fail();
  std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> statement(
      prepared, sqlite3_finalize);
  Row row(prepared);
  int code = SQLITE_OK;
  while ((code = sqlite3_step(prepared)) == SQLITE_ROW)
    visit(row);
  if (code != SQLITE_DONE)
    fail();
}

std::string_view NsightFile::getString(const Row &row,
                                       std::string_view column) const {
  auto found = strings.find(row.getInteger(column).value_or(-1));
  return found == strings.end() ? std::string_view() : found->second;
}

Event *NsightFile::add(const Row &row, RawEvent raw) {
  constexpr Nanoseconds kLimit = 4'000'000'000'000'000'000;
  std::optional<int64_t> start = row.getInteger("start"),
                         end = row.getInteger("end");
  if (!start || !end || *start < -kLimit || *end < *start || *end > kLimit) {
    ++withoutTime;
    return nullptr;
  }
  Process &process = processes[row.getProcess()];
  std::optional<int64_t> stream = row.getInteger("streamId");
  raw.lane =
      stream ? process.getLane(row.getInteger("deviceId").value_or(0), *stream)
             : process.getLane(-1, row.getThread() & 0xffffff);
  raw.start = *start;
  raw.duration = *end - *start;
  std::string correlation(row.getText("correlationId"));
  raw.arguments[RawEvent::Correlation] = correlation;
  process.usesDevice |= stream && raw.category != "cuda_sync";
  return &process.builder.timeline.events.emplace_back(
      process.builder.makeEvent(raw));
}

static std::string nameCopy(const Row &row) {
  // Arrays and managed memory have kinds of their own.
  static const std::map<int64_t, const char *> kDirections{
      {1, "HtoD"}, {2, "DtoH"},  {3, "HtoD"},  {4, "DtoH"},
      {9, "HtoH"}, {10, "PtoP"}, {11, "HtoD"}, {12, "DtoH"}};
  auto direction = kDirections.find(row.getInteger("copyKind").value_or(0));
  auto nameMemory = [&](std::string_view column) -> std::string {
    std::optional<int64_t> kind = row.getInteger(column);
    return kind == 0 ? "Pageable" : kind == 1 ? "Pinned" : "Device";
  };
  return std::string("Memcpy ") +
         (direction == kDirections.end() ? "DtoD" : direction->second) + " (" +
         nameMemory("srcKind") + " -> " + nameMemory("dstKind") + ")";
}

void NsightFile::readWork() {
  forEachRow("CUPTI_ACTIVITY_KIND_KERNEL", [&](const Row &row) {
    std::string_view name = getString(row, "demangledName");
    add(row, {name.empty() ? getString(row, "shortName") : name, "kernel"});
  });
  // By default, a graph is recorded as a whole and its kernels are not.
  forEachRow("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", [&](const Row &row) {
    add(row, {"CUDA graph " + std::string(row.getText("graphId")), "kernel"});
  });
  forEachRow("CUPTI_ACTIVITY_KIND_MEMCPY",
             [&](const Row &row) { add(row, {nameCopy(row), "gpu_memcpy"}); });
  forEachRow("CUPTI_ACTIVITY_KIND_MEMSET", [&](const Row &row) {
    add(row, {"Memset (Device)", "gpu_memset"});
  });
}

void NsightFile::readHostEvents() {
  forEachRow("CUPTI_ACTIVITY_KIND_RUNTIME", [&](const Row &row) {
    // Such as "cudaLaunchKernel_ptsz_v7000".
    std::string_view name = getString(row, "nameId");
    add(row, {name.substr(0, name.find('_', 1)), "cuda_runtime"});
  });
  constexpr int64_t kPushPop = 59, kStartEnd = 60;
  static const Pattern kPyTorchOp(
      R"(^(aten|autograd|c10d|_c10d_functional|torch)::|Backward\d*$)");
  forEachRow("NVTX_EVENTS", [&](const Row &row) {
    std::optional<int64_t> type = row.getInteger("eventType");
    // A range that was open when the recording stopped has no end.
    if ((type != kPushPop && type != kStartEnd) || !row.getInteger("end"))
      return;
    std::string_view name = row.getText("text");
    name = name.empty() ? getString(row, "textId") : name;
    // PyTorch's `emit_nvtx` numbers each call.
    for (const char *suffix : {", seq = ", ", op_id = ", ", sizes = "})
      name = name.substr(0, name.find(suffix));
    add(row,
        {name, kPyTorchOp.matchesPart(name) ? "cpu_op" : "user_annotation"});
  });
}

void NsightFile::readSyncs() {
  forEachRow("CUPTI_ACTIVITY_KIND_CUDA_EVENT", [&](const Row &row) {
    processes[row.getProcess()]
        .records[{row.getInteger("eventId").value_or(0),
                  row.getInteger("correlationId").value_or(0)}] =
        row.getInteger("streamId").value_or(-1);
  });
  forEachRow("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", [&](const Row &row) {
    constexpr int64_t kEvent = 1, kStreamWaitsForEvent = 2, kStream = 3;
    std::optional<int64_t> type = row.getInteger("syncType"),
                           id = row.getInteger("eventId");
    RawEvent raw{type == kStreamWaitsForEvent ? "Stream Wait Event"
                 : type == kStream            ? "Stream Sync"
                                              : "Sync",
                 "cuda_sync"};
    // An event may be recorded many times, and a wait is for the latest.
    const auto &records = processes[row.getProcess()].records;
    auto record = records.lower_bound(
        {id.value_or(0), row.getInteger("correlationId").value_or(0)});
    std::string stream, call;
    if ((type == kEvent || type == kStreamWaitsForEvent) &&
        record != records.begin() && std::prev(record)->first.first == id) {
      --record;
      raw.arguments[RawEvent::AwaitedStream] = stream =
          std::to_string(record->second);
      raw.arguments[RawEvent::RecordCorrelation] = call =
          std::to_string(record->first.second);
    }
    add(row, raw);
  });
}

std::vector<Timeline> NsightFile::read() {
  forEachRow("sqlite_master", [&](const Row &row) {
    if (row.getText("type") == "table")
      tables.emplace(row.getText("name"));
  });
  if (!tables.contains("StringIds"))
    throw NotATrace("'" + path +
                    "' is not a trace: it is a SQLite database, and not "
                    "Nsight Systems' export");
  forEachRow("StringIds", [&](const Row &row) {
    strings[row.getInteger("id").value_or(-2)] = row.getText("value");
  });
  readWork();
  readHostEvents();
  readSyncs();
  Origin origin{.file = path, .producer = Producer::Nsight};
  forEachRow("TARGET_INFO_GPU",
             [&](const Row &row) { origin.deviceModel = row.getText("name"); });
  forEachRow("TARGET_INFO_SESSION_START_TIME", [&](const Row &row) {
    origin.epoch = std::clamp<int64_t>(row.getInteger("utcEpochNs").value_or(0),
                                       0, 4'000'000'000'000'000'000);
  });
  // A launcher and a loader's workers are recorded too, and are no ranks.
  std::erase_if(processes,
                [](auto &entry) { return !entry.second.usesDevice; });
  if (processes.empty())
    throw Error("'" + path +
                "' has no kernels or copies; record with `nsys profile "
                "--trace=cuda,nvtx`");
  std::vector<Timeline> timelines;
  for (auto &[id, process] : processes) {
    if (processes.size() > 1)
      origin.rank = static_cast<int>(timelines.size());
    timelines.push_back(std::move(process.builder.timeline));
    timelines.back().origin = origin;
    if (withoutTime > 0)
      timelines.back().warnings.push_back(
          std::to_string(withoutTime) +
          " events have no valid time, and are left out");
  }
  return timelines;
}

std::vector<Timeline> readNsight(const std::string &path) {
  return NsightFile(path).read();
}

} // namespace mlir::prof::trace
