#ifndef PROF_SUPPORT_GZIP_H
#define PROF_SUPPORT_GZIP_H

#include <cstdint>
#include <string>
#include <string_view>

namespace mlir::prof {

inline bool isGzip(std::string_view bytes) {
  return bytes.starts_with("\x1f\x8b");
}

/// Throws `Error` if so little data has inflated to more than a trace or a
/// module could. They shrink 10 to 40 times.
void checkInflation(int64_t compressed, int64_t inflated,
                    const std::string &path);

/// Throws `Error` for data that is damaged or cut short.
std::string inflateGzip(std::string_view bytes, const std::string &path);

} // namespace mlir::prof

#endif // PROF_SUPPORT_GZIP_H
