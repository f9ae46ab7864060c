// The times of PyTorch's ops with shapes, and its matmuls' way into the cost
// database.

#include "Operands.h"
#include "prof/Cost/CostDB.h"
#include "prof/Support/Host.h"
#include "prof/Support/Statistics.h"
#include "prof/Trace/Runs.h"

namespace mlir::prof::trace {

namespace {
struct Call {
  Nanoseconds busy = 0;
  const Event *longest = nullptr;
};
/// By the op's position.
using Calls = std::map<uint32_t, Call>;
} // namespace

static Calls sumCalls(const Timeline &timeline) {
  Calls calls;
  for (const Event &event : timeline.events) {
    // A copy that makes an operand dense is launched from an op of its own.
    uint32_t holder =
        event.activity == Activity::Compute && event.link != Event::kNoLink
            ? timeline.parents[event.link]
            : Event::kNoLink;
    if (holder == Event::kNoLink ||
        timeline.getOp(timeline.events[holder]).inputDims.empty())
      continue;
    Call &call = calls[holder];
    call.busy += event.getDuration();
    if (!call.longest || event.getDuration() > call.longest->getDuration())
      call.longest = &event;
  }
  return calls;
}

static std::vector<ShapedCall> findShapedCalls(const Timeline &timeline,
                                               const Calls &calls) {
  StepChoice choice(timeline.steps);
  std::map<uint32_t, size_t> numbers;
  std::vector<ShapedCall> all;
  for (auto [holder, call] : calls) {
    if (int32_t step = call.longest->step;
        step < 0 || !choice.counts(timeline.steps[step]))
      continue;
    uint32_t op = timeline.events[holder].op;
    auto [entry, isNew] = numbers.try_emplace(op, all.size());
    if (isNew)
      all.push_back({timeline.ops[op], timeline.getOp(*call.longest).name});
    all[entry->second].durations.push_back(call.busy);
  }
  return all;
}

static std::map<MatmulShape, std::vector<Nanoseconds>>
findMatmuls(const Timeline &timeline, const Calls &calls) {
  std::map<uint32_t, std::optional<MatmulShape>> shapes;
  std::map<MatmulShape, std::vector<Nanoseconds>> matmuls;
  for (auto [holder, call] : calls) {
    uint32_t op = timeline.events[holder].op;
    if (!shapes.contains(op))
      shapes[op] = readMatmul(timeline.ops[op]);
    if (std::optional<MatmulShape> shape = shapes[op]; shape && call.busy > 0) {
      if (shape->type == "f32" && usesTf32(timeline.getOp(*call.longest).name))
        shape->type = "tf32";
      matmuls[*shape].push_back(call.busy);
    }
  }
  return matmuls;
}

void addShapedCalls(Digest &digest, const Timeline &timeline) {
  Calls calls = sumCalls(timeline);
  digest.shapedCalls = findShapedCalls(timeline, calls);
  digest.matmuls = findMatmuls(timeline, calls);
}

void storeMatmuls(const std::vector<Run> &runs, const std::string &path,
                  const Warn &note) {
  std::map<std::string, std::map<MatmulShape, std::vector<Nanoseconds>>>
      byModel;
  for (const Run &run : runs)
    for (const Digest &rank : run.ranks)
      for (const auto &[shape, times] : rank.matmuls) {
        std::vector<Nanoseconds> &all = byModel[rank.origin.deviceModel][shape];
        all.insert(all.end(), times.begin(), times.end());
      }
  if (byModel.erase("") > 0)
    note("a trace does not name its GPU, so its matmuls are not stored");
  if (byModel.empty())
    return;
  CostDB database(path, CostDB::Access::Create);
  if (database.isText())
    throw Error("'" + path +
                "' is exported text, which cannot take the trace's matmuls");
  for (const auto &[model, matmuls] : byModel) {
    std::string kind = model.find("AMD") == std::string::npos ? "cuda" : "rocm";
    Environment environment{
        makeDeviceName(kind, model), kind, model, 0, {{"source", "trace"}}};
    std::vector<CostRecord> records;
    for (const auto &[shape, times] : matmuls)
      records.push_back(CostRecord::ofMatmul(shape, "trace",
                                             getMedian(times) / 1e3,
                                             static_cast<int>(times.size())));
    database.store(environment, records);
    note("stored " + std::to_string(matmuls.size()) + " matmuls as " +
         environment.device + " in '" + path + "'");
  }
}

} // namespace mlir::prof::trace
