// The tables of nccl-tests and rccl-tests. Their columns differ by release, and
// other output lands inside rows, so a row is recognised by its own arithmetic:
// the size over the time is the bandwidth.

#include "LogRun.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <re2/re2.h>
#include <set>
#include <sstream>
#include <utility>

namespace mlir::prof::comm {

using Words = std::vector<std::string>;

static std::optional<double> toNumber(const std::string &word) {
  double value = 0;
  auto [end, error] =
      std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && *end == '\0' && std::isfinite(value)
             ? std::optional(value)
             : std::nullopt;
}

static bool isCount(const std::string &word) {
  return !word.empty() && word.size() < 19 &&
         word.find_first_not_of("0123456789") == std::string::npos;
}

static bool isValue(const std::string &word) {
  return word == "N/A" || word == "nan" || word == "inf" || toNumber(word);
}

/// Half of the last place that the number was printed to.
static double getRounding(const std::string &word) {
  size_t exponent = std::min(word.find_first_of("eE"), word.size()),
         point = word.find('.');
  double power = exponent < word.size()
                     ? std::strtod(word.c_str() + exponent + 1, nullptr)
                     : 0;
  return 0.5 *
         std::pow(10, power - (point < exponent
                                   ? static_cast<double>(exponent - point - 1)
                                   : 0));
}

/// Without launchers' tags, which end in a colon or sit in brackets.
static Words splitWords(const std::string &line) {
  Words words;
  std::istringstream in(line);
  for (std::string word; in >> word;)
    if (word.back() != ':' && word.front() != '[' && word.back() != ']' &&
        word != "|" && word != ">")
      words.push_back(word);
  return words;
}

/// Where the size, the count and the type start.
static std::optional<size_t> findRowStart(const Words &words) {
  static const RE2 type(
      R"(u?int\d*|u?char|half|float\d*|double|b?f(p|loat)?(8|16)\w*)",
      RE2::Latin1);
  constexpr size_t kMaxPrefixWords = 12;
  for (size_t i = 0; i <= kMaxPrefixWords && i + 2 < words.size(); ++i)
    if (isCount(words[i]) && isCount(words[i + 1]) &&
        RE2::FullMatch(words[i + 2], type))
      return i;
  return std::nullopt;
}

namespace {

class TextLogReader {
public:
  TextLogReader(const std::string &path, const Warn &warn)
      : path(path), warn(warn) {}

  void readLine(std::string line);
  std::vector<LogRun> finish();

private:
  std::string locate(int line) const {
    return path + ":" + std::to_string(line);
  }
  void removeOtherOutput(std::string &line) const;
  bool readHeading(const std::string &line);
  void finishRow();
  void finishRun();

  const std::string &path;
  const Warn &warn;
  std::vector<LogRun> runs;
  LogRun run;
  std::set<std::string> knownHosts;
  /// From the latest command line or title.
  std::optional<Collective> announced;
  bool isEchoed = false, isInRankList = false;
  /// Whether the latest header of a table has one.
  bool hasRootColumn = false;
  /// The row in progress, which later lines may continue.
  Words row;
  int lineNumber = 0, rowLine = 0;
};

} // namespace

void TextLogReader::removeOtherOutput(std::string &line) const {
  static const RE2 tags(
      R"(\[[\w.@-]+,\d+\]<std(out|err)>:|\d{4}-\d\d-\d\d[ T][\d:.,]+)"
      R"((Z|[+-]\d\d:?\d\d)?( std(out|err) [FP]\b)?)",
      RE2::Latin1);
  static const RE2 debug(R"((:\d+:\d+ (?:\[\d+\] )?(?:\S+ )?NCCL ))",
                         RE2::Latin1);
  RE2::GlobalReplace(&line, tags, " ");
  if (size_t version = line.find("NCCL version");
      version != std::string::npos &&
      line.find("NCCL INFO") == std::string::npos)
    line.resize(version);
  re2::StringPiece match;
  if (!RE2::PartialMatch(line, debug, &match))
    return;
  // The host's name follows the row's last word with no space.
  line.resize(match.data() - line.data());
  size_t length = 0;
  for (const std::string &host : knownHosts)
    if (line.ends_with(host))
      length = std::max(length, host.size());
  line.resize(length > 0 ? line.size() - length : line.find_last_of(" \t") + 1);
}

bool TextLogReader::readHeading(const std::string &line) {
  static const RE2 rank(
      R"(Rank\s+(\d{1,8})\s+(?:Group\s+(\d+)\s+)?Pid\s+\d+\s+on\s+(\S+)\s+device\s+(\d+)\s*(?:\[(.*?)\])?\s*(.*?)\s*$)",
      RE2::Latin1);
  static const RE2 name(
      R"((\w+?)_perf(?:_mpi)?\b|run_nccl_tests\S* .*?-t (\w+))", RE2::Latin1);
  static const RE2 aggregation(R"(agg iters:\s*(\d{1,8}))", RE2::Latin1);
  static const RE2 columns(R"(\bsize\s+count\s+type\b)", RE2::Latin1);
  static const RE2 omission(
      R"((?i)^\W*(\.\.\.|…)|(\.\.\.|…)\W*$|snip|omitted|truncated|more (ranks|lines))",
      RE2::Latin1);
  int number = 0;
  std::string group, host, device, bus, model, program, scripted;
  re2::StringPiece rest(line);
  if (RE2::PartialMatch(line, rank, &number, &group, &host, &device, &bus,
                        &model)) {
    if (!run.rows.empty() || !row.empty() || run.ranks.contains(number))
      finishRun();
    knownHosts.insert(host);
    run.addRank({number, group, host, device, bus});
    run.device = model;
    isInRankList = true;
  } else if (line.find("nThread") != std::string::npos) {
    finishRun();
    if (RE2::PartialMatch(line, aggregation, &number))
      LogRun{locate(lineNumber)}.checkAggregation(number);
  } else if (RE2::PartialMatch(line, columns)) {
    if (line.find("cputime") != std::string::npos)
      LogRun{locate(lineNumber)}.refuseCpuTime();
    hasRootColumn = line.find("root") != std::string::npos;
    isInRankList = false;
  } else if (isInRankList && line.find("NCCL") == std::string::npos &&
             RE2::PartialMatch(line, omission)) {
    run.rankProblem = "has left out some of this run's ranks";
  } else if (line.find("Out of bounds values") != std::string::npos ||
             line.find("Avg bus bandwidth") != std::string::npos) {
    finishRow();
    if (line.find("bounds") != std::string::npos &&
        line.find("FAILED") != std::string::npos)
      warn(locate(lineNumber) + ": this run reports wrong data");
    rowLine = 0;
    finishRun();
  } else if (line.find("concluded") != std::string::npos) {
    announced.reset();
  } else if (RE2::FindAndConsume(&rest, name, &program, &scripted)) {
    bool isTitle = line.find("starting") != std::string::npos;
    if (isTitle)
      finishRun();
    isEchoed = !isTitle;
    announced = findCollective(program.empty() ? scripted : program);
    // A listing, or a loop over several programs.
    if (RE2::PartialMatch(rest, name))
      announced.reset();
  } else {
    return false;
  }
  return true;
}

void TextLogReader::readLine(std::string line) {
  // No line of a table is longer.
  constexpr size_t kMaxLineBytes = 2000;
  ++lineNumber;
  line.resize(std::min(line.size(), kMaxLineBytes));
  removeOtherOutput(line);
  Words words = splitWords(line);
  if (std::optional<size_t> start = findRowStart(words)) {
    finishRow();
    row.assign(words.begin() + static_cast<ptrdiff_t>(*start), words.end());
    rowLine = lineNumber;
    isInRankList = false;
    if (run.origin.empty()) {
      run.origin = locate(lineNumber);
      run.collective = std::exchange(announced, std::nullopt);
      run.isEchoed = isEchoed;
    }
  } else if (!readHeading(line) && !row.empty() && words.size() >= 4 &&
             std::ranges::all_of(words, isValue)) {
    row.insert(row.end(), words.begin(), words.end());
  }
}

void TextLogReader::finishRow() {
  Words words = std::exchange(row, {});
  int64_t bytes = words.empty() ? 0 : std::stoll(words[0]);
  if (bytes == 0)
    return;
  size_t first = 3;
  bool reduces = false;
  if (first < words.size() && !isValue(words[first]))
    reduces = words[first++] != "none";
  std::string reduction =
      reduces && words[first - 1] != "sum" ? words[first - 1] : "";
  // A root may come before the time. That is tried first, since a small root
  // would pass for a time that was rounded to a whole number.
  bool mayHaveRoot =
      first < words.size() && (words[first] == "-1" || isCount(words[first]));
  for (size_t at : {first + 1, first}) {
    if (at + 3 >= words.size() ||
        (at > first ? !mayHaveRoot : mayHaveRoot && hasRootColumn))
      continue;
    double time = toNumber(words[at]).value_or(0),
           algorithm = toNumber(words[at + 1]).value_or(-1);
    double expected = static_cast<double>(bytes) / time / 1e3;
    if (time <= 0 || !toNumber(words[at + 2]) || !isValue(words[at + 3]) ||
        std::abs(algorithm - expected) >
            2 * getRounding(words[at + 1]) +
                2 * expected * getRounding(words[at]) / time)
      continue;
    // Older releases print the largest error, and newer ones a count.
    auto isWrong = [&](size_t column) {
      return column < words.size() && words[column] != "N/A" &&
             isValue(words[column]) &&
             toNumber(words[column]).value_or(1) >= 0.5;
    };
    if (isWrong(at + 3) || (words.size() == at + 8 && isWrong(at + 7)))
      return warn(locate(rowLine) +
                  ": this row reports wrong data, and is left out");
    run.rows.push_back({{bytes, time},
                        algorithm,
                        toNumber(words[at + 2]).value_or(0),
                        reduces,
                        at > first && words[first] != "-1",
                        words[2],
                        reduction});
    return;
  }
  warn(locate(rowLine) + ": this row is cut short, or its time does not match "
                         "its bandwidth; it is left out");
}

void TextLogReader::finishRun() {
  finishRow();
  if (int last = std::exchange(rowLine, 0))
    warn(locate(last) +
         ": the table stops here, before its summary; the log may be cut");
  if (!run.origin.empty())
    runs.push_back(run);
  run = {};
  isInRankList = hasRootColumn = false;
}

std::vector<LogRun> TextLogReader::finish() {
  finishRun();
  return std::move(runs);
}

std::vector<LogRun> readTextLog(const std::string &text,
                                const std::string &path, const Warn &warn) {
  TextLogReader reader(path, warn);
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);)
    reader.readLine(line);
  return reader.finish();
}

} // namespace mlir::prof::comm
