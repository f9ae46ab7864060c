#include "Values.h"

namespace mlir::prof::capi {

ProfCost toC(const Cost &cost) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a literal.
  const char *source = getName(cost.source).data();
  ProfCost answer{
      cost.timeUs.has_value(), cost.timeUs.value_or(NAN), source, {}};
  llvm::copy((cost ? cost.basis : StringRef(cost.reason))
                 .take_front(sizeof(answer.detail) - 1),
             answer.detail);
  return answer;
}

Mesh fromC(ProfMesh given) {
  Mesh mesh;
  for (intptr_t axis = 0; axis < given.numAxes; ++axis)
    mesh.axes.push_back({std::to_string(axis), given.sizes[axis]});
  return mesh;
}

Sharding fromC(ProfSharding given) {
  Sharding sharding{fromC(given.mesh)};
  // A dimension beyond any tensor's stays beyond it.
  constexpr size_t kMostDims = 1 << 10;
  for (int axis = 0; axis < given.mesh.numAxes; ++axis) {
    if (given.uses[axis] == PROF_PARTIAL)
      sharding.partial.push_back(axis);
    if (given.uses[axis] < 0)
      continue;
    size_t dim = std::min<size_t>(given.uses[axis], kMostDims);
    sharding.dims.resize(std::max(sharding.dims.size(), dim + 1));
    sharding.dims[dim].push_back(axis);
  }
  return sharding;
}

CostModelOptions fromC(ProfCostModelOptions given) {
  auto text = [](const char *each) { return std::string(each ? each : ""); };
  return {text(given.device),  text(given.database), text(given.worker),
          text(given.cluster), given.ranksPerHost,   given.hosts};
}

ProfCost getCollectiveCost(const CostModel &model, const char *collective,
                           int64_t bytes, ProfMesh mesh, ArrayRef<int> axes) {
  std::optional<comm::Collective> kind = comm::findCollective(collective);
  return toC(kind ? model.getCollectiveCost(*kind, bytes, fromC(mesh), axes)
                  : Cost::unknown("there is no collective '" +
                                  std::string(collective) + "'"));
}

ProfStep estimateStep(const CostModel &model, const char *overlap) {
  StepOptions options;
  for (auto policy : {sim::Overlap::None, sim::Overlap::ProgramOrder,
                      sim::Overlap::LatencyHiding})
    if (getName(policy) == overlap)
      options.overlap = policy;
  if (overlap && !options.overlap && StringRef(overlap) != "auto")
    return {toC(Cost::unknown("there is no overlap policy '" +
                              std::string(overlap) + "'"))};
  llvm::Expected<StepEstimate> step = model.estimateStep(options);
  if (!step)
    return {toC(Cost::unknown(toString(step.takeError())))};
  const auto &schedule = step->schedule;
  return {toC({schedule.timeUs, step->timesUs.empty()
                                    ? CostSource::Free
                                    : step->timesUs.rbegin()->first}),
          step->isLowerBound(), schedule.exposedCommunicationUs,
          schedule.criticalPathUs, schedule.peakBytes};
}

} // namespace mlir::prof::capi
