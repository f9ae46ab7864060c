// Under a launcher each rank writes a file of its own, since appending to one
// is not safe on a network file system.

#ifndef PROF_SUPPORT_RANKFILES_H
#define PROF_SUPPORT_RANKFILES_H

#include <string>
#include <vector>

namespace mlir::prof {

/// `path` for the first rank, and else "PATH.rankN".
std::string getRankFile(const std::string &path, int rank);

/// `path`, and the other ranks' files beside it.
std::vector<std::string> findRankFiles(const std::string &path);

} // namespace mlir::prof

#endif // PROF_SUPPORT_RANKFILES_H
