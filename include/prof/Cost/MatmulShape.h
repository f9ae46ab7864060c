// What identifies a matmul where its kernel is not known.

#ifndef PROF_COST_MATMULSHAPE_H
#define PROF_COST_MATMULSHAPE_H

#include <cstdint>
#include <optional>
#include <string>

namespace mlir::prof {

/// A matmul apart from its layout. Tables and traces are stored under
/// it, since they tell no more.
struct MatmulShape {
  static constexpr const char *kPrefix = "gemm:";

  /// Takes MLIR's names, or "tf32". It gives such as "bf16", or "bf16>f32" and
  /// "f8E4M3FN*f8E5M2" where a type is not the usual one.
  static std::string nameType(const std::string &lhs, const std::string &rhs,
                              const std::string &result);
  /// What a matmul of such operands gives, unless it says otherwise.
  static std::string getUsualResultType(const std::string &operand);
  /// Zero for an unknown type.
  static int getTypeBytes(std::string_view name);

  std::string getOperandType() const;

  /// From `nameType`.
  std::string type;
  int64_t batch = 1, m = 1, n = 1, k = 1;

  /// Such as "gemm:bf16:1x256x512x64".
  std::string getKey() const;
  /// Reads a key. None if it is no matmul's.
  static std::optional<MatmulShape> fromKey(const std::string &key);

  /// Whether the type is known, and the sizes are positive and not absurd.
  bool isValid() const;
  /// Zero for an unknown type.
  int getElementBytes() const;
  double getFlops() const;
  /// Each tensor counts in its own type.
  double getBytes() const;
  double getWrittenBytes() const;

  /// Such as "1x256x512x64".
  std::string formatSizes() const;

  auto operator<=>(const MatmulShape &) const = default;
};

} // namespace mlir::prof

#endif // PROF_COST_MATMULSHAPE_H
