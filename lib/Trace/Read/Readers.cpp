#include "../Pattern.h"
#include "Builder.h"
#include "Formats.h"
#include "prof/Support/Text.h"

#include <algorithm>

namespace mlir::prof::trace {

/// An XSpace starts with a plane, and that with its id or its name.
static bool startsLikeXSpace(std::string_view text) {
  if (!text.starts_with('\n'))
    return false;
  size_t next = 1;
  while (next < text.size() && (text[next] & 0x80))
    ++next;
  return next + 1 < text.size() &&
         (text[next + 1] == 0x08 || text[next + 1] == 0x12);
}

/// One timeline, unless the format keeps processes apart.
static std::vector<Timeline> readFile(const std::string &path,
                                      bool keepsShapes) {
  if (path.ends_with(".nsys-rep") || path.ends_with(".qdrep"))
    throw Error("'" + path +
                "' is Nsight Systems' own format; export it with `nsys export "
                "--type sqlite " +
                quoteForShell(path) + "`, and give the .sqlite file");
  Input input(path);
  std::string text;
  if (!input.append(text))
    throw NotATrace("'" + path + "' is not a trace: it is empty");
  if (text.starts_with("SQLite format 3"))
    return readNsight(path);
  std::vector<Timeline> timelines;
  timelines.push_back(
      startsLikeXSpace(text)
          ? readXSpace(input, std::move(text))
          : readChromeTrace(input, std::move(text), keepsShapes));
  return timelines;
}

/// XProf's JSON lacks the compiled modules, which name the kernels' ops.
static void borrowModules(Timeline &timeline) {
  constexpr std::string_view kEnding = ".trace.json.gz";
  const std::string &path = timeline.origin.file;
  if (!path.ends_with(kEnding))
    return;
  try {
    timeline.hloModules =
        readFile(path.substr(0, path.size() - kEnding.size()) + ".xplane.pb",
                 /*keepsShapes=*/false)[0]
            .hloModules;
  } catch (const Error &) {
    timeline.hloModules.clear();
  }
}

static void warnOfLikelyMistakes(Timeline &timeline, size_t eventsInFile,
                                 bool isJson) {
  constexpr size_t kUsualCap = 1'000'000;
  if (isJson && eventsInFile >= kUsualCap * 99 / 100 &&
      (timeline.origin.producer == Producer::Jax ||
       timeline.origin.producer == Producer::TensorFlow))
    timeline.warnings.emplace_back(
        "the profiler caps its JSON at a million events or more without saying "
        "so; the .xplane.pb file is whole");
  static const Pattern kCommunicates(
      "(?i)all_?(reduce|gather|to_?all)|reduce_?scatter|cross_device_reduce");
  std::vector<bool> isKernel(timeline.ops.size());
  for (const Event &event : timeline.events)
    if (event.activity == Activity::Compute)
      isKernel[event.op] = true;
  Interner names;
  for (size_t op = 0; op < isKernel.size(); ++op)
    if (const std::string &name = timeline.ops[op].name;
        isKernel[op] && timeline.origin.hardware == "GPU" &&
        names.intern(name).second && kCommunicates.matchesPart(name))
      return timeline.warnings.push_back(
          "kernels such as '" + name.substr(0, 80) +
          "' count as compute; if they communicate, name them with "
          "collective-kernels");
}

/// Appends the timelines of one process.
static void readProcess(Timeline whole, const ReadOptions &options,
                        std::vector<Timeline> &timelines) {
  std::string path = whole.origin.file;
  size_t eventsInFile = whole.events.size();
  classify(whole, options);
  findUntimedWork(whole);
  warnOfLikelyMistakes(whole, eventsInFile, !path.ends_with(".pb"));
  if (!options.stepMarker.empty() &&
      std::ranges::count(whole.events, Activity::Marker,
                         [](const Event &event) { return event.activity; }) ==
          0)
    throw Error("no host event of '" + path + "' matches the step marker '" +
                options.stepMarker + "'");
  if (whole.events.empty())
    throw Error("'" + path + "' has no events of a program");
  linkEvents(whole);
  if (!options.perDevice)
    return findSteps(timelines.emplace_back(std::move(whole)));
  auto process = std::make_shared<Timeline>(whole);
  findSteps(*process);
  for (Timeline &part : splitDevices(std::move(whole))) {
    part.process = std::exchange(process, nullptr);
    findSteps(timelines.emplace_back(std::move(part)));
  }
}

std::vector<Timeline> readTrace(const std::string &path,
                                const ReadOptions &options) {
  std::vector<Timeline> timelines;
  for (Timeline &file : readFile(path, options.keepsShapes)) {
    if (readExported(file))
      return {file};
    borrowModules(file);
    for (Timeline &rank : splitMergedRanks(std::move(file)))
      readProcess(std::move(rank), options, timelines);
  }
  return timelines;
}

} // namespace mlir::prof::trace
