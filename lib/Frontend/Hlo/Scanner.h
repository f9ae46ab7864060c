// The tokens of HLO text. Its grammar is regular enough to need no more than
// words, numbers, strings and brackets.

#ifndef PROF_LIB_FRONTEND_HLO_SCANNER_H
#define PROF_LIB_FRONTEND_HLO_SCANNER_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <vector>

namespace mlir::prof::xla {

using Integers = SmallVector<int64_t, 4>;

/// An array's shape, or a tuple's.
struct HloShape {
  bool isTuple() const { return element.empty(); }
  bool isOnHost() const { return memorySpace == 5; }
  /// Its arrays, in order.
  SmallVector<const HloShape *, 1> getLeaves() const;
  /// The dimensions as they lie in memory, the outermost first.
  Integers getMajorToMinor() const;

  /// Such as "f32", or "token".
  StringRef element;
  /// A bounded dimension has its bound.
  Integers sizes, minorToMajor;
  int64_t memorySpace = 0;
  std::vector<HloShape> parts;
  /// How many arrays it has, and how many come before it in its tuple.
  size_t leafCount = 1, firstLeaf = 0;
  StringRef text;
};

/// Thrown at a place in the module's text. `importHlo` finds its line.
struct HloError {
  const char *position;
  std::string message;
};

/// Reads a part of the module's text. Each method first skips white space and
/// comments, and throws `HloError` for what it does not expect.
class Scanner {
public:
  explicit Scanner(StringRef text) : rest(text) {}

  const char *getPosition();
  bool isAtEnd();
  bool sees(StringRef token);
  bool accept(StringRef token);
  void expect(StringRef token);
  [[noreturn]] void fail(const Twine &expected);

  /// A name or a keyword, without its `%`. Only `peekWord`'s may be empty.
  StringRef peekWord();
  StringRef readWord();
  bool acceptWord(StringRef word);
  bool seesInteger();
  int64_t readInteger();
  /// Separated by commas, between `open` and `close`.
  Integers readIntegers(StringRef open = "{", StringRef close = "}");
  /// In either kind of quotation marks, with C's escapes.
  std::string readString();
  bool seesShape();
  HloShape readShape(int depth = 0);
  /// Up to the first of `ends`, or closing bracket, that is outside brackets
  /// and strings.
  StringRef readUntil(StringRef ends);

private:
  void skipSpace();
  void readLayout(HloShape &shape);

  StringRef rest;
};

/// The `name=value` pairs of an instruction, or of a value in braces.
class Fields {
public:
  using Field = std::pair<StringRef, StringRef>;

  Fields() = default;
  /// Takes `{a=1 b="x",c={2}}`, or an empty text.
  explicit Fields(StringRef braced);

  /// Empty if there is none.
  StringRef get(StringRef name) const;
  /// These give an empty string or list, or `otherwise`, if there is none.
  std::string getString(StringRef name) const;
  Integers getIntegers(StringRef name) const;
  int64_t getInteger(StringRef name, int64_t otherwise) const;

  SmallVector<Field, 2> all;
};

} // namespace mlir::prof::xla

#endif // PROF_LIB_FRONTEND_HLO_SCANNER_H
