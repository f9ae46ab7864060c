// Writing files so that nothing a user has is lost.

#ifndef PROF_SUPPORT_FILES_H
#define PROF_SUPPORT_FILES_H

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace mlir::prof {

/// From now on, no output of this process may replace the file.
void protectInput(const std::string &path);

/// Throws `Error` if two of these outputs are one file.
void requireDistinctOutputs(const std::vector<std::string> &paths);

/// Replaces the file whole, or throws `Error` and leaves it as it was. It
/// refuses to replace an input, a database or a log. An empty path or "-" is
/// standard output, and a file that a standard stream leads to is added to.
void writeOutput(const std::string &path, std::string_view content);

/// Opens a file that fills as a long run goes on. An earlier run's is renamed
/// to PATH.~N~, with a note. Throws `Error`.
std::ofstream startLog(const std::string &path);

/// prof's folder among the user's caches; empty if there is none.
std::string getCacheFolder();

} // namespace mlir::prof

#endif // PROF_SUPPORT_FILES_H
