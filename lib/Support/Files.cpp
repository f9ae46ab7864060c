#include "prof/Support/Files.h"

#include "prof/Support/Error.h"
#include "prof/Support/Terminal.h"

#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <mutex>
#include <optional>
#include <set>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace mlir::prof {

static std::mutex inputsMutex;

/// By their resolved paths. Replacing a hard link to one leaves it whole.
static std::set<fs::path> &getInputs() {
  static std::set<fs::path> inputs;
  return inputs;
}

static fs::path resolve(const std::string &path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? fs::path(path) : resolved;
}

void protectInput(const std::string &path) {
  std::scoped_lock lock(inputsMutex);
  if (!path.empty())
    getInputs().insert(resolve(path == "-" ? "/dev/stdin" : path));
}

/// The open descriptor that the path names or leads to. The shell has opened
/// its file, perhaps to add to it.
static std::optional<int> findStream(const std::string &path) {
  if (path.empty() || path == "-")
    return STDOUT_FILENO;
  struct stat named{}, opened{};
  if (stat(path.c_str(), &named) != 0)
    return std::nullopt;
  std::vector<int> streams{STDOUT_FILENO, STDERR_FILENO};
  if (path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/"))
    streams.insert(
        streams.begin(),
        static_cast<int>(std::strtol(&path[path.rfind('/') + 1], nullptr, 10)));
  for (int stream : streams)
    if (fstat(stream, &opened) == 0 && opened.st_dev == named.st_dev &&
        opened.st_ino == named.st_ino)
      return stream;
  return std::nullopt;
}

/// A device or a pipe, which cannot be renamed over.
static bool isSpecial(const std::string &path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !fs::is_regular_file(path, ignored);
}

void requireDistinctOutputs(const std::vector<std::string> &paths) {
  std::set<fs::path> files;
  for (const std::string &path : paths)
    if (!findStream(path) && !isSpecial(path) &&
        !files.insert(resolve(path)).second)
      throw Error("two outputs would both be written to '" + path + "'");
}

static constexpr std::string_view kDatabase = "a database";

/// What a file of measurements is, by its start; empty for any other file.
static std::string_view findMeasurementKind(std::string_view start) {
  if (start.starts_with("SQLite format 3"))
    return kDatabase;
  std::string_view line =
      start.substr(0, std::min<size_t>(start.find('\n'), 1 << 16));
  for (auto [mark, kind] :
       {std::pair(R"("format":"prof-costs")", "exported costs"),
        {R"("format":"prof-results")", "a job file's results"},
        {R"("format":"prof-sweep")", "a sweep"}})
    if (line.starts_with('{') && line.find(mark) != std::string::npos)
      return kind;
  return start.find("# nThread ") != std::string::npos ||
                 start.find(R"("nccl_version")") != std::string::npos
             ? "a log of nccl-tests"
             : "";
}

/// Refuses an input, and returns the kind of measurements that the file holds.
static std::string_view inspectTarget(const std::string &path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored))
    return "";
  if (std::scoped_lock lock(inputsMutex); getInputs().contains(resolve(path)))
    throw Error(
        "cannot write '" + path +
        "': it is an input, and would be overwritten; choose another name");
  std::string start(1 << 16, '\0');
  start.resize(std::ifstream(path, std::ios::binary)
                   .read(start.data(), std::ssize(start))
                   .gcount());
  return findMeasurementKind(start);
}

[[noreturn]] static void refuseToReplace(const std::string &path,
                                         std::string_view kind) {
  throw Error(
      "cannot write '" + path + "': it is " + std::string(kind) +
      ", and would be overwritten; choose another name, or remove it first");
}

/// Returns 0, or `errno`.
static int writeAll(int file, std::string_view content) {
  while (!content.empty()) {
    ssize_t count = write(file, content.data(), content.size());
    if (count < 0 && errno != EINTR)
      return errno;
    content.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return 0;
}

/// Returns 0, or `errno`.
static int writeFile(const std::string &path, std::string_view content,
                     bool isDraft) {
  int file =
      open(path.c_str(),
           O_WRONLY | O_CLOEXEC | (isDraft ? O_CREAT | O_EXCL : 0), 0666);
  if (file < 0)
    return errno;
  int error = writeAll(file, content);
  // A network file system may report a full disk only now.
  if (close(file) != 0 && error == 0)
    error = errno;
  return error;
}

/// Returns 0, or `errno`.
static int replaceFile(const std::string &path, std::string_view content) {
  std::string target = resolve(path),
              draft = target + ".tmp" + std::to_string(getpid());
  struct stat old{};
  bool exists = stat(target.c_str(), &old) == 0;
  if (exists && access(target.c_str(), W_OK) != 0)
    return errno;
  unlink(draft.c_str());
  int error = writeFile(draft, content, /*isDraft=*/true);
  if (error == 0 && exists)
    chmod(draft.c_str(), old.st_mode & ALLPERMS);
  if (error == 0 && rename(draft.c_str(), target.c_str()) != 0)
    error = errno;
  if (error != 0)
    unlink(draft.c_str());
  return error;
}

void writeOutput(const std::string &path, std::string_view content) {
  std::optional<int> stream = findStream(path);
  int error = 0;
  if (stream) {
    std::cout.flush();
    error = isatty(*stream)
                ? writeAll(*stream, makePrintable(content, /*keepsLines=*/true))
                : writeAll(*stream, content);
  } else if (isSpecial(path)) {
    error = writeFile(path, content, /*isDraft=*/false);
  } else {
    // A fresh export of a database may take the place of an earlier one.
    if (std::string_view kind = inspectTarget(path);
        !kind.empty() &&
        kind != findMeasurementKind(content.substr(0, content.find('\n'))))
      refuseToReplace(path, kind);
    error = replaceFile(path, content);
  }
  if (error != 0)
    throw Error((stream == STDOUT_FILENO ? "cannot write to standard output: "
                                         : "cannot write '" + path + "': ") +
                std::strerror(error));
}

std::ofstream startLog(const std::string &path) {
  std::error_code ignored, error;
  if (!findStream(path) && fs::is_regular_file(path, ignored) &&
      !fs::is_empty(path, ignored)) {
    if (inspectTarget(path) == kDatabase)
      refuseToReplace(path, kDatabase);
    std::string target = fs::canonical(path), backup;
    for (int number = 1; backup.empty() || fs::exists(backup, ignored);)
      backup = target + ".~" + std::to_string(number++) + "~";
    if (fs::rename(target, backup, error); error)
      throw Error("cannot set the earlier '" + path +
                  "' aside: " + error.message());
    printNote("the earlier '" + path + "' is now '" + backup + "'");
  }
  std::ofstream out(path, std::ios::binary | std::ios::app);
  if (!out)
    throw Error("cannot write '" + path + "': " + std::strerror(errno));
  return out;
}

std::string getCacheFolder() {
  for (auto [variable, folder] :
       {std::pair("XDG_CACHE_HOME", "/prof"), {"HOME", "/.cache/prof"}})
    if (const char *value = std::getenv(variable); value && *value)
      return std::string(value) + folder;
  return "";
}

} // namespace mlir::prof
