#include "prof/Support/RankFiles.h"

#include <algorithm>
#include <filesystem>

namespace mlir::prof {

namespace fs = std::filesystem;

static constexpr const char *kSuffix = ".rank";

std::string getRankFile(const std::string &path, int rank) {
  return rank == 0 ? path : path + kSuffix + std::to_string(rank);
}

std::vector<std::string> findRankFiles(const std::string &path) {
  std::vector<std::string> files;
  std::string stem = fs::path(path).filename().string() + kSuffix;
  std::error_code ignored;
  for (const fs::directory_entry &entry : fs::directory_iterator(
           fs::absolute(path, ignored).parent_path(), ignored))
    if (std::string name = entry.path().filename();
        name.size() > stem.size() && name.starts_with(stem) &&
        name.find_first_not_of("0123456789", stem.size()) == std::string::npos)
      files.push_back(path + kSuffix + name.substr(stem.size()));
  std::ranges::sort(files);
  files.insert(files.begin(), path);
  return files;
}

} // namespace mlir::prof
