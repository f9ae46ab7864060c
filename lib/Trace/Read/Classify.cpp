// Tells from categories, lanes and names what each event is.

#include "../Pattern.h"
#include "Formats.h"
#include "Links.h"
#include "Names.h"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace mlir::prof::trace {
namespace {

enum class LaneRole : uint8_t {
  Host,
  /// TensorFlow 1's host side of a GPU.
  Dispatch,
  Stream,
  XlaOps,
  AsyncOps,
  FrameworkOps,
  Steps,
  Scopes,
  Modules,
  Ignored
};

struct Verdict {
  Activity activity;
  bool isWork = false;
};

class Classifier {
public:
  Classifier(Timeline &timeline, const ReadOptions &options)
      : timeline(timeline), collectives(options.collectiveKernels),
        inputs(options.inputEvents), markers(options.stepMarker) {}

  void run();

private:
  void findKinetoDevices();
  void findLaneRoles();
  void keepBestLanes(LaneRole better, LaneRole worse, LaneRole becomes);
  Verdict classifyDeviceWork(const Op &op) const;
  Verdict classifyKineto(const Op &op) const;
  Verdict classifyXlaOp(Op &op) const;
  Verdict classifyHost(Op &op) const;
  Verdict classifyOnLane(Op &op, LaneRole role) const;

  Timeline &timeline;
  Pattern collectives, inputs, markers;
  std::vector<LaneRole> roles;
  mutable std::unordered_map<std::string_view, bool> communicates;
};

} // namespace

static bool isKinetoDeviceWork(std::string_view category) {
  return category == "kernel" || category == "Kernel" ||
         category == "gpu_memcpy" || category == "Memcpy" ||
         category == "gpu_memset" || category == "Memset";
}

static bool isKinetoRuntime(std::string_view category) {
  return category == "Runtime" || category.ends_with("_runtime") ||
         category.ends_with("_driver");
}

static Producer findProducer(const Timeline &timeline) {
  if (timeline.origin.producer == Producer::Nsight)
    return Producer::Nsight;
  auto has = [&](auto test) { return std::ranges::any_of(timeline.ops, test); };
  if (has([](const Op &op) {
        return isKinetoDeviceWork(op.category) ||
               isKinetoRuntime(op.category) || op.category == "cpu_op" ||
               op.category == "Operator" || op.category == "user_annotation" ||
               op.name.starts_with("ProfilerStep#") ||
               op.name.starts_with("aten::");
      }))
    return Producer::PyTorch;
  if (has([](const Op &op) { return op.category == "Op"; }))
    return Producer::TensorFlow1;
  static const Pattern kJax(
      R"(^(p?jit|pmap)[(_]|^PjitFunction\(|^JaxCompiled)");
  return has([](const Op &op) {
    return kJax.matchesPart(op.path) || kJax.matchesPart(op.hloModule) ||
           kJax.matchesPart(op.name);
  })
             ? Producer::Jax
             : Producer::TensorFlow;
}

void Classifier::findKinetoDevices() {
  std::vector<bool> isDeviceWork;
  isDeviceWork.reserve(timeline.ops.size());
  for (const Op &op : timeline.ops)
    isDeviceWork.push_back(isKinetoDeviceWork(op.category));
  static const Pattern kNumber(R"(^(?:GPU )?(\d{1,6})$)");
  for (const Event &event : timeline.events)
    if (Lane &lane = timeline.lanes[event.lane];
        isDeviceWork[event.op] && lane.device < 0) {
      lane.device = std::stoi("0" + kNumber.find(lane.process));
      timeline.origin.hardware = "GPU";
    }
  roles.assign(timeline.lanes.size(), LaneRole::Host);
}

static LaneRole getDeviceRole(const std::string &thread) {
  if (thread == "Steps")
    return LaneRole::Steps;
  if (thread == "XLA Ops")
    return LaneRole::XlaOps;
  if (thread == "Async XLA Ops")
    return LaneRole::AsyncOps;
  if (thread == "XLA Modules")
    return LaneRole::Modules;
  if (thread.ends_with("Name Scope"))
    return LaneRole::Scopes;
  if (thread == "TensorFlow Ops" || thread == "Framework Ops")
    return LaneRole::FrameworkOps;
  return thread.starts_with("Stream") ? LaneRole::Stream : LaneRole::Ignored;
}

/// On a device that has `better` lanes, `worse` ones only repeat their time.
void Classifier::keepBestLanes(LaneRole better, LaneRole worse,
                               LaneRole becomes) {
  std::set<int> devices;
  for (size_t lane = 0; lane < roles.size(); ++lane)
    if (roles[lane] == better)
      devices.insert(timeline.lanes[lane].device);
  for (size_t lane = 0; lane < roles.size(); ++lane)
    if (roles[lane] == worse && devices.contains(timeline.lanes[lane].device))
      roles[lane] = becomes;
}

void Classifier::findLaneRoles() {
  static const Pattern kDevice(R"((?i)(?:[gt]pu:|tpu core )(\d{1,6}))"),
      kStream(R"(/stream:\d)"), kTpu("(?i)tpu(:| core)");
  bool isVersion1 = timeline.origin.producer == Producer::TensorFlow1;
  for (Lane &lane : timeline.lanes) {
    std::string number = kDevice.find(lane.process);
    auto has = [&](const char *part) {
      return lane.process.find(part) != std::string::npos;
    };
    LaneRole &role = roles.emplace_back(LaneRole::Host);
    if (number.empty())
      continue;
    // `stream:all` and `memcpy` repeat the streams, as the XLA Ops lane does.
    role = !isVersion1 ? (has("SparseCore") ? LaneRole::Ignored
                                            : getDeviceRole(lane.thread))
           : kStream.matchesPart(lane.process) ? LaneRole::Stream
           : has("/stream:") || has("/memcpy") ? LaneRole::XlaOps
                                               : LaneRole::Dispatch;
    if (role != LaneRole::Dispatch)
      lane.device = std::stoi(number);
    timeline.origin.hardware = kTpu.matchesPart(lane.process) ? "TPU" : "GPU";
  }
  keepBestLanes(LaneRole::Stream, LaneRole::XlaOps, LaneRole::Ignored);
  // What is left of these stands in for the missing lanes of work.
  std::vector<LaneRole> before = roles;
  keepBestLanes(LaneRole::Stream, LaneRole::FrameworkOps, LaneRole::Ignored);
  keepBestLanes(LaneRole::XlaOps, LaneRole::FrameworkOps, LaneRole::Ignored);
  for (size_t lane = 0; lane < roles.size(); ++lane)
    if (before[lane] == LaneRole::FrameworkOps)
      roles[lane] = roles[lane] == LaneRole::Ignored ? LaneRole::FrameworkOps
                                                     : LaneRole::XlaOps;
}

Verdict Classifier::classifyDeviceWork(const Op &op) const {
  // XLA runs some collectives as kernels of its own, or as plain copies.
  if (const HloInstruction *instruction = timeline.findInstruction(op);
      !op.hloOp.empty() &&
      isHloCollective(instruction ? instruction->opcode : op.hloOp))
    return {Activity::Collective, true};
  if (std::optional<Activity> copy = getCopyDirection(op.name))
    return {*copy, *copy != Activity::Host};
  if (op.category == "gpu_memcpy" || op.category == "Memcpy")
    return {Activity::OnDevice, true};
  // Thousands of ops share a few long names.
  auto [entry, isNew] = communicates.try_emplace(op.name);
  if (isNew)
    entry->second =
        isCollectiveKernel(op.name) || collectives.matchesPart(op.name);
  return {entry->second ? Activity::Collective : Activity::Compute, true};
}

Verdict Classifier::classifyKineto(const Op &op) const {
  if (isKinetoDeviceWork(op.category))
    return classifyDeviceWork(op);
  static const Pattern kNvtxStep(
      R"((?i)(train(ing)?[ _-]?)?(step|iter(ation)?|batch)[ _#:=-]*\d*)");
  if (markers.isEmpty() ? op.name.starts_with("ProfilerStep#") ||
                              (timeline.origin.producer == Producer::Nsight &&
                               kNvtxStep.matchesAll(op.name))
                        : markers.matchesPart(op.name))
    return {Activity::Marker};
  if (op.name.starts_with("ProfilerStep#"))
    return {Activity::Ignored};
  // Until 2022, annotations had the category of ops.
  bool isAnnotation =
      op.category == "user_annotation" ||
      (!isKinetoRuntime(op.category) && op.category != "cpu_op" &&
       op.name.find("::") == std::string::npos);
  if (op.category == "python_function")
    return {Activity::Label};
  if (inputs.matchesPart(op.name) || waitsForInput(op.name) ||
      (isAnnotation && soundsLikeInput(op.name)))
    return {Activity::InputWait};
  if (compiles(op.name))
    return {Activity::Compile};

  if (isKinetoRuntime(op.category) && launchesKernel(op.name))
    return {Activity::Launch};
  return {isAnnotation ? Activity::Annotation : Activity::Host};
}

Verdict Classifier::classifyXlaOp(Op &op) const {
  if (op.hloOp.empty() && op.name.find('/') == std::string::npos &&
      timeline.origin.producer != Producer::TensorFlow1)
    op.hloOp = op.name;
  const std::string &kind = op.hloCategory.empty() ? op.name : op.hloCategory;
  if (isHloContainer(kind) || isHloContainer(op.name))
    return {Activity::Container};
  if (kind.starts_with("infeed") || kind.starts_with("host recv") ||
      op.type.starts_with("InfeedDequeue") || kind.starts_with("InfeedDequeue"))
    return {Activity::InputWait, true};
  if (kind.starts_with("outfeed") || kind.starts_with("host send") ||
      kind.starts_with("OutfeedEnqueue"))
    return {Activity::ToHost, true};
  if (isHloCollective(kind) || isHloCollective(op.name) ||
      kind == "CrossReplicaSum")
    return {Activity::Collective, true};
  return classifyDeviceWork(op);
}

Verdict Classifier::classifyHost(Op &op) const {
  std::string_view name = op.name;
  if (markers.isEmpty() ? !op.stepNumber.empty() || name == "TraceContext"
                        : markers.matchesPart(name))
    return {Activity::Marker};
  bool hasDevice = timeline.origin.hardware != "CPU";
  if (!hasDevice && !op.hloOp.empty()) {
    const HloInstruction *instruction = timeline.findInstruction(op);
    bool isContainer =
        isHloContainer(instruction ? instruction->opcode : op.hloOp);
    return {Activity::HostKernel, !isContainer};
  }
  if (inputs.matchesPart(name) || waitsForInput(name))
    return {Activity::InputWait};
  if (compiles(name))
    return {Activity::Compile};
  if (name.starts_with('$'))
    return {Activity::PythonFrame};
  if (name.starts_with("PjitFunction(") ||
      name.starts_with("JaxCompiledFunction("))
    return {Activity::Dispatch};
  if (getCopyDirection(name) == Activity::ToDevice ||
      name.ends_with(":InfeedEnqueueTuple") || name.ends_with(":InfeedEnqueue"))
    return {Activity::ToDevice};
  if (name.starts_with("ExecutorState::Process"))
    return {hasDevice ? Activity::Launch : Activity::Host};
  // The profiler's own events, and those that only wrap others.
  static const Pattern kBookkeeping(
      "^(ThreadpoolListener::|EagerExecute|EagerLocalExecute|"
      "EagerKernelExecute|FunctionRun|BUFFER_FLUSH|<UNKNOWN>)");
  if (kBookkeeping.matchesPart(name) || !op.stepNumber.empty())
    return {Activity::Ignored};
  static const Pattern kTfOp(R"([\w.\-/]+:[A-Za-z_]\w*)");
  if (timeline.origin.producer == Producer::TensorFlow1)
    return {Activity::Host, !hasDevice};
  if (kTfOp.matchesAll(name)) {
    op.path = name.substr(0, name.find(':'));
    op.type = name.substr(name.find(':') + 1);
    return {Activity::Host, !hasDevice};
  }
  if (name.find("::") != std::string::npos)
    return {Activity::Host};
  return {soundsLikeInput(name) && name.find("fusion") == std::string::npos
              ? Activity::InputWait
              : Activity::Annotation};
}

Verdict Classifier::classifyOnLane(Op &op, LaneRole role) const {
  if ((role == LaneRole::FrameworkOps || role == LaneRole::XlaOps) &&
      op.path.empty() && op.hloCategory.empty())
    if (size_t colon = op.name.rfind(':'); colon != std::string::npos) {
      op.path = op.name.substr(0, colon);
      op.type = op.name.substr(colon + 1);
    }
  switch (role) {
  case LaneRole::Host:
    return isKineto(timeline.origin.producer) ? classifyKineto(op)
                                              : classifyHost(op);
  case LaneRole::Dispatch:
    return {Activity::Launch};
  case LaneRole::Stream:
    return classifyDeviceWork(op);
  case LaneRole::XlaOps:
    return classifyXlaOp(op);
  case LaneRole::AsyncOps:
    return {isHloCollective(op.name) ? Activity::CollectiveSpan
                                     : Activity::Ignored};
  case LaneRole::FrameworkOps:
    return {Activity::FrameworkOp};
  case LaneRole::Steps:
    return {markers.isEmpty() ? Activity::Marker : Activity::Ignored};
  case LaneRole::Scopes:
    return {Activity::Scope};
  case LaneRole::Modules:
    return {Activity::ModuleRun};
  case LaneRole::Ignored:
    break;
  }
  return {Activity::Ignored};
}

void Classifier::run() {
  timeline.origin.producer = findProducer(timeline);
  if (isKineto(timeline.origin.producer)) {
    setAsideFramesAndSyncs(timeline);
    findKinetoDevices();
  } else {
    findLaneRoles();
  }
  std::unordered_map<uint64_t, Verdict> verdicts;
  for (Event &event : timeline.events) {
    LaneRole role = roles[event.lane];
    auto [entry, isNew] = verdicts.try_emplace(uint64_t{event.op} << 8 |
                                               static_cast<uint8_t>(role));
    if (isNew)
      entry->second = classifyOnLane(timeline.ops[event.op], role);
    event.activity = entry->second.activity;
    event.isWork = entry->second.isWork;
  }
  std::erase_if(timeline.events, [](const Event &event) {
    return event.activity == Activity::Ignored;
  });
}

void classify(Timeline &timeline, const ReadOptions &options) {
  Classifier(timeline, options).run();
}

} // namespace mlir::prof::trace
