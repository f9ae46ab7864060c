// PyTorch's matmuls, from a trace into the cost database.

#include "Pattern.h"
#include "prof/Cost/CostDB.h"
#include "prof/Support/Host.h"
#include "prof/Support/Json.h"
#include "prof/Support/Statistics.h"
#include "prof/Trace/Runs.h"

#include <nlohmann/json.hpp>

namespace mlir::prof::trace {

using Json = nlohmann::json;

static std::optional<MatmulShape> readShape(const Op &op) {
  static const std::map<std::string, size_t> kFirstOperands{
      {"aten::mm", 0},         {"aten::bmm", 0},           {"aten::_int_mm", 0},
      {"aten::_scaled_mm", 0}, {"aten::_scaled_mm_v2", 0}, {"aten::addmm", 1},
      {"aten::baddbmm", 1}};
  static const std::map<std::string, std::string> kTypes{
      {"double", "f64"},
      {"float", "f32"},
      {"c10::Half", "f16"},
      {"c10::BFloat16", "bf16"},
      {"signed char", "i8"},
      {"c10::Float8_e4m3fn", "f8E4M3FN"},
      {"c10::Float8_e5m2", "f8E5M2"}};
  try {
    size_t first = kFirstOperands.at(op.name);
    Json dims = parseJson(op.inputDims);
    std::vector<int64_t> lhs, rhs;
    readJson(dims.at(first), lhs);
    readJson(dims.at(first + 1), rhs);
    size_t rank = lhs.size();
    if (rank < 2 || rank > 3 || rhs.size() != rank ||
        lhs.back() != rhs[rank - 2])
      return std::nullopt;
    Json types = parseJson(op.inputTypes);
    const std::string &type = kTypes.at(types.at(first));
    MatmulShape shape{
        MatmulShape::nameType(type, kTypes.at(types.at(first + 1)),
                              MatmulShape::getUsualResultType(type)),
        rank == 3 ? lhs[0] : 1, lhs[rank - 2], rhs.back(), lhs.back()};
    return shape.isValid() ? std::optional(shape) : std::nullopt;
  } catch (const std::exception &) {
    return std::nullopt;
  }
}

std::map<MatmulShape, std::vector<Nanoseconds>>
findMatmuls(const Timeline &timeline) {
  struct Call {
    Nanoseconds busy = 0;
    bool usesTensorCores = false;
  };
  static const Pattern kTensorFloat("tf32|tensorop_s1688");
  std::map<uint32_t, Call> calls;
  for (const Event &event : timeline.events) {
    // A copy that makes an operand dense is launched from an op of its own.
    uint32_t holder =
        event.activity == Activity::Compute && event.link != Event::kNoLink
            ? timeline.parents[event.link]
            : Event::kNoLink;
    if (holder == Event::kNoLink ||
        timeline.getOp(timeline.events[holder]).inputDims.empty())
      continue;
    calls[holder].busy += event.getDuration();
    calls[holder].usesTensorCores |=
        kTensorFloat.matchesPart(timeline.getOp(event).name);
  }
  std::map<uint32_t, std::optional<MatmulShape>> shapes;
  std::map<MatmulShape, std::vector<Nanoseconds>> matmuls;
  for (auto [holder, call] : calls) {
    uint32_t op = timeline.events[holder].op;
    if (!shapes.contains(op))
      shapes[op] = readShape(timeline.ops[op]);
    if (std::optional<MatmulShape> shape = shapes[op]; shape && call.busy > 0) {
      if (shape->type == "f32" && call.usesTensorCores)
        shape->type = "tf32";
      matmuls[*shape].push_back(call.busy);
    }
  }
  return matmuls;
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
