// Finds the traces in folders, and groups the ranks of each job.

#include "prof/Trace/Runs.h"

#include "Pattern.h"

#include <algorithm>
#include <filesystem>
#include <set>

namespace mlir::prof::trace {

namespace fs = std::filesystem;

namespace {
struct Candidate {
  std::string path;
  /// Whether the user named the file itself.
  bool isNamed;
};
} // namespace

static bool isXPlane(const std::string &path) {
  return path.ends_with(".pb") || path.ends_with(".pb.gz");
}

static std::string dropExtensions(std::string path) {
  for (std::string_view ending :
       {".gz", ".json", ".pb", ".xplane", ".trace", ".pt"})
    if (path.ends_with(ending))
      path.resize(path.size() - ending.size());
  return path;
}

/// The files of each recording, the fullest format first.
static std::vector<std::vector<Candidate>>
findRecordings(const std::vector<std::string> &paths) {
  std::vector<std::vector<Candidate>> recordings;
  std::map<std::string, size_t> byStem;
  std::set<std::string> seen;
  auto add = [&](const std::string &path, bool isNamed) {
    std::string whole = fs::absolute(path).lexically_normal();
    if (!seen.insert(whole).second)
      return;
    // XProf writes an XPlane and its JSON. Two files of one format are two
    // recordings.
    auto [entry, isNew] =
        byStem.try_emplace(dropExtensions(whole), recordings.size());
    bool isAnother =
        isNew || std::ranges::any_of(
                     recordings[entry->second], [&](const Candidate &other) {
                       return isXPlane(other.path) == isXPlane(path);
                     });
    auto &own =
        isAnother ? recordings.emplace_back() : recordings[entry->second];
    own.insert(isXPlane(path) ? own.begin() : own.end(), {path, isNamed});
  };
  for (const std::string &path : paths) {
    if (std::error_code error; !fs::is_directory(path, error)) {
      add(path, /*isNamed=*/true);
      continue;
    }
    std::set<std::string> files;
    for (const fs::directory_entry &entry : fs::recursive_directory_iterator(
             path, fs::directory_options::skip_permission_denied))
      if (std::error_code error; entry.is_regular_file(error))
        files.insert(entry.path());
    for (const std::string &file : files)
      add(file, /*isNamed=*/false);
  }
  return recordings;
}

static std::vector<Timeline> readRecording(const std::vector<Candidate> &files,
                                           const ReadOptions &options,
                                           const Warn &warn) {
  for (const Candidate &file : files)
    try {
      return readTrace(file.path, options);
    } catch (const NotATrace &error) {
      if (file.isNamed)
        throw;
      // A rank that was killed as it saved leaves an empty file.
      if (std::error_code ignored; dropExtensions(file.path) != file.path &&
                                   fs::is_empty(file.path, ignored))
        warn(error.what() + std::string("; it is skipped"));
    } catch (const Error &error) {
      if (file.isNamed)
        throw;
      warn(error.what() + std::string("; it is skipped"));
    }
  return {};
}

namespace {
/// Tells a recording that is there twice: in the other format, compressed and
/// not, or in a file that several ranks were merged into.
class CopyFinder {
public:
  /// Returns false for a copy of one that was added before.
  bool add(const Digest &digest);

private:
  struct Recording {
    Origin origin;
    Nanoseconds start, length, workTime;
  };
  /// By device, rank and number of events.
  std::map<std::tuple<std::optional<int>, std::optional<int>, int64_t>,
           std::vector<Recording>>
      known;
};
} // namespace

bool CopyFinder::add(const Digest &digest) {
  Nanoseconds start = digest.steps.empty() ? 0 : digest.steps[0].start;
  Recording own{digest.origin, start,
                digest.steps.empty() ? 0 : digest.steps.back().end - start,
                digest.workTime};
  std::vector<Recording> &alike =
      known[{own.origin.device, own.origin.rank, digest.workEvents}];
  auto isSame = [&](const Recording &other) {
    // JSON rounds each time a little.
    if (isXPlane(own.origin.file) != isXPlane(other.origin.file))
      return std::abs(toUs(own.length) - toUs(other.length)) <= 2 &&
             std::abs(toUs(own.workTime) - toUs(other.workTime)) <=
                 toUs(digest.workEvents);
    return std::tie(own.start, own.length, own.workTime) ==
               std::tie(other.start, other.length, other.workTime) &&
           (own.origin.isMerged != other.origin.isMerged ||
            dropExtensions(own.origin.file) ==
                dropExtensions(other.origin.file));
  };
  if (digest.workEvents > 0 && std::ranges::any_of(alike, isSame))
    return false;
  alike.push_back(std::move(own));
  return true;
}

static fs::path getFolder(const Digest &digest) {
  return fs::path(digest.origin.file).parent_path();
}

static const Pattern &getRankInName() {
  static const Pattern kRank(R"((?i)(?:rank|worker)[-_]?(\d{1,8})[^/]*$)");
  return kRank;
}

/// In seconds, between the two recordings; 0 if they overlap.
static double getDistance(const Digest &a, const Digest &b) {
  if (a.steps.empty() || b.steps.empty())
    return 0;
  auto at = [](const Digest &digest, Nanoseconds time) {
    return (toMs(digest.origin.epoch) + toMs(time)) / 1e3;
  };
  return std::max({0.0, at(a, a.steps[0].start) - at(b, b.steps.back().end),
                   at(b, b.steps[0].start) - at(a, a.steps.back().end)});
}

static bool isSameJob(const Digest &a, const Digest &b, bool acrossFolders) {
  const Origin &first = a.origin, &second = b.origin;
  if (first.producer != second.producer ||
      first.worldSize != second.worldSize || first.hardware != second.hardware)
    return false;
  if (getFolder(a) != getFolder(b))
    return acrossFolders && first.worldSize > 1 && getDistance(a, b) == 0;
  // XProf gives each session a folder, with a file for each host.
  if (!first.rank || !second.rank)
    return getFolder(a).parent_path().filename() == "profile";
  auto dropDigits = [](std::string name) {
    std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
    return name;
  };
  constexpr double kMostSecondsApart = 600;
  return getDistance(a, b) < kMostSecondsApart &&
         (first.worldSize > 1 ||
          dropDigits(first.file) == dropDigits(second.file));
}

static std::vector<Run> joinRanks(std::vector<Run> parts, bool acrossFolders) {
  std::vector<Run> runs;
  std::vector<std::set<int>> taken;
  std::map<fs::path, std::vector<size_t>> byPlace;
  for (Run &part : parts) {
    const Digest &own = part.ranks[0];
    size_t best = runs.size();
    // Only these can be of its job, which keeps a folder of many jobs quick.
    std::vector<size_t> &candidates =
        byPlace[acrossFolders ? fs::path() : getFolder(own)];
    bool mayJoin =
        acrossFolders
            ? own.origin.worldSize > 1
            : own.origin.rank ||
                  getFolder(own).parent_path().filename() == "profile";
    for (size_t i : mayJoin ? candidates : std::vector<size_t>())
      if (isSameJob(runs[i].ranks[0], own, acrossFolders) &&
          std::ranges::none_of(part.ranks,
                               [&](const Digest &rank) {
                                 return rank.origin.rank &&
                                        taken[i].contains(*rank.origin.rank);
                               }) &&
          (best == runs.size() || getDistance(runs[i].ranks[0], own) <
                                      getDistance(runs[best].ranks[0], own)))
        best = i;
    if (mayJoin && best == runs.size())
      candidates.push_back(best);
    runs.resize(std::max(runs.size(), best + 1));
    taken.resize(runs.size());
    for (Digest &rank : part.ranks) {
      taken[best].insert(rank.origin.rank.value_or(-1));
      runs[best].ranks.push_back(std::move(rank));
    }
  }
  return runs;
}

/// What its files' paths start with, less a part of a word.
static std::string getCommonName(const Run &run) {
  std::string name = dropExtensions(run.ranks[0].origin.file);
  size_t whole = name.size();
  for (const Digest &rank : run.ranks)
    name.erase(std::ranges::mismatch(name, rank.origin.file).in1, name.end());
  if (name.size() == whole)
    return name;
  size_t end = name.find_last_of("/_-.");
  return end == std::string::npos || end == 0 ? name + "*"
                                              : name.substr(0, end);
}

static void nameRuns(std::vector<Run> &runs) {
  std::map<std::string, int> uses;
  for (Run &run : runs) {
    run.name = getCommonName(run);
    if (int count = ++uses[run.name]; count > 1)
      run.name += " (" + std::to_string(count) + ")";
    std::map<std::string, int> hosts;
    for (Digest &rank : run.ranks)
      if (!rank.origin.rank)
        rank.origin.rank =
            hosts.try_emplace(rank.origin.file, hosts.size()).first->second;
    std::ranges::stable_sort(
        run.ranks, {}, [](const Digest &rank) { return rank.origin.rank; });
  }
}

/// One rank's file alone is usual, and says nothing of the others.
static void countMissingRanks(Run &run, const Warn &warn) {
  std::set<int> present;
  for (const Digest &rank : run.ranks)
    present.insert(rank.origin.rank.value_or(0));
  int world = run.ranks[0].origin.worldSize.value_or(0), first = 0;
  if (present.size() < 2 || std::ssize(present) >= world)
    return;
  run.missingRanks = world - static_cast<int>(present.size());
  while (present.contains(first))
    ++first;
  warn(run.name + ": " + std::to_string(run.missingRanks) + " of the job's " +
       std::to_string(world) + " ranks have no trace, starting with rank " +
       std::to_string(first) + ", so the straggler may be missing");
}

static void moveGraphsToRun(Run &run) {
  std::vector<Graph> graphs;
  bool isIncomplete = false;
  for (Digest &rank : run.ranks)
    if (std::optional<Graph> graph = std::exchange(rank.graph, std::nullopt)) {
      graph->ranks[0].rank = rank.origin.rank;
      graphs.push_back(std::move(*graph));
      isIncomplete |= rank.choice.areAllIncomplete;
    }
  if (!graphs.empty() && !isIncomplete)
    run.graph = std::make_shared<Graph>(joinGraphs(std::move(graphs)));
}

const Graph &requireGraph(const Run &run) {
  if (run.graph)
    return *run.graph;
  throw Error(
      "'" + run.name + "' cannot be replayed: " +
      (run.ranks[0].origin.producer == Producer::Prof
           ? "it is a timeline that prof exported, which has no launches"
       : std::ranges::any_of(
             run.ranks,
             [](const Digest &rank) { return rank.choice.areAllIncomplete; })
           ? "it has no step whose records are whole; record fewer steps, and "
             "synchronise before the profiler stops"
           : "its events are more than a month apart"));
}

std::vector<Run> readRuns(const std::vector<std::string> &paths,
                          const ReadOptions &options, const PhaseRules *rules,
                          const Warn &warn,
                          const std::function<void(const Timeline &)> &visit) {
  std::vector<std::vector<Candidate>> recordings = findRecordings(paths);
  std::map<std::string, size_t> places;
  for (const std::vector<Candidate> &files : recordings)
    for (const Candidate &file : files)
      places.try_emplace(file.path, places.size());
  std::ranges::stable_partition(
      recordings, [](const auto &files) { return isXPlane(files[0].path); });
  std::vector<Run> parts;
  CopyFinder copies;
  for (const std::vector<Candidate> &files : recordings) {
    Run part;
    std::set<std::string> warned;
    for (const Timeline &timeline : readRecording(files, options, warn)) {
      Digest digest = makeDigest(timeline, rules, options.listsIdleGaps);
      if (!copies.add(digest))
        continue;
      if (options.sketchesStep)
        digest.sketch = Sketch::make(timeline);
      if (std::string rank = getRankInName().find(digest.origin.file);
          !digest.origin.rank && !rank.empty())
        digest.origin.rank = std::stoi(rank);
      for (const std::string &warning : digest.warnings)
        if (warned.insert(warning).second)
          warn(digest.origin.file + ": " + warning);
      if (visit)
        visit(timeline);
      part.ranks.push_back(std::move(digest));
    }
    if (!part.ranks.empty())
      parts.push_back(std::move(part));
  }
  if (parts.empty())
    throw Error(paths.empty() ? "give a trace, or a folder of them"
                              : "there is no trace in '" + paths[0] + "'");
  std::ranges::stable_sort(parts, {}, [](const Run &part) {
    const Digest &own = part.ranks[0];
    return own.steps.empty()
               ? 0
               : toMs(own.origin.epoch) + toMs(own.steps[0].start);
  });
  std::vector<Run> runs =
      joinRanks(joinRanks(std::move(parts), /*acrossFolders=*/false),
                /*acrossFolders=*/true);
  auto getPlace = [&](const Digest &rank) { return places[rank.origin.file]; };
  for (Run &run : runs)
    std::ranges::stable_sort(run.ranks, {}, getPlace);
  std::ranges::stable_sort(
      runs, {}, [&](const Run &run) { return getPlace(run.ranks[0]); });
  nameRuns(runs);
  for (Run &run : runs) {
    countMissingRanks(run, warn);
    moveGraphsToRun(run);
  }
  return runs;
}

} // namespace mlir::prof::trace
