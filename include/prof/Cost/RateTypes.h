// Which type's peak rate a matmul runs at.

#ifndef PROF_COST_RATETYPES_H
#define PROF_COST_RATETYPES_H

#include <string>
#include <string_view>

namespace mlir::prof {

/// The two fp8 types share their cores.
inline std::string getRateType(std::string_view type) {
  return std::string(type == "f8E5M2" ? "f8E4M3FN" : type);
}

} // namespace mlir::prof

#endif // PROF_COST_RATETYPES_H
