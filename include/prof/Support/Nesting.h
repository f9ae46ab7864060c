// Parsers recurse, so input that nests too deeply is refused before it reaches
// one.

#ifndef PROF_SUPPORT_NESTING_H
#define PROF_SUPPORT_NESTING_H

#include <string_view>

namespace mlir::prof {

/// Parsers, printers and destructors recurse, so more would overflow the stack.
inline constexpr int kMaxNesting = 1000;

/// Throws `Error` if the brackets of JSON or MLIR text nest deeper than that.
void checkNesting(std::string_view text);

} // namespace mlir::prof

#endif // PROF_SUPPORT_NESTING_H
