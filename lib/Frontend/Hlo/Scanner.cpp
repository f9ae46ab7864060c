#include "Scanner.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::prof::xla {

SmallVector<const HloShape *, 1> HloShape::getLeaves() const {
  if (!isTuple())
    return {this};
  SmallVector<const HloShape *, 1> leaves;
  for (const HloShape &part : parts)
    leaves.append(part.getLeaves());
  return leaves;
}

Integers HloShape::getMajorToMinor() const {
  return minorToMajor.empty() ? llvm::to_vector<4>(llvm::seq(std::ssize(sizes)))
                              : llvm::to_vector<4>(llvm::reverse(minorToMajor));
}

void Scanner::skipSpace() {
  while (true) {
    rest = rest.drop_while(llvm::isSpace);
    StringRef end = rest.starts_with("/*")   ? "*/"
                    : rest.starts_with("//") ? "\n"
                                             : "";
    if (end.empty())
      return;
    rest = rest.substr(rest.find(end, 2)).substr(end.size());
  }
}

const char *Scanner::getPosition() {
  skipSpace();
  return rest.data();
}

bool Scanner::isAtEnd() {
  skipSpace();
  return rest.empty();
}

bool Scanner::sees(StringRef token) {
  skipSpace();
  return rest.starts_with(token);
}

bool Scanner::accept(StringRef token) {
  skipSpace();
  return rest.consume_front(token);
}

void Scanner::expect(StringRef token) {
  if (!accept(token))
    fail("'" + token + "'");
}

void Scanner::fail(const Twine &expected) {
  skipSpace();
  StringRef found = rest.take_front(24).take_until(llvm::isSpace);
  throw HloError{rest.begin(),
                 ("expected " + expected + ", and found " +
                  (found.empty() ? "nothing more" : "'" + found + "'"))
                     .str()};
}

StringRef Scanner::peekWord() {
  skipSpace();
  StringRef word = rest.substr(rest.starts_with("%")).take_while([](char c) {
    return llvm::isAlnum(c) || c == '_' || c == '.' || c == '-';
  });
  return word;
}

StringRef Scanner::readWord() {
  StringRef word = peekWord();
  if (word.empty())
    fail("a name");
  rest = rest.substr(word.end() - rest.begin());
  return word;
}

bool Scanner::acceptWord(StringRef word) {
  return peekWord() == word && rest.consume_front(word);
}

bool Scanner::seesInteger() {
  return !isAtEnd() && (llvm::isDigit(rest.front()) || rest.front() == '-');
}

int64_t Scanner::readInteger() {
  skipSpace();
  int64_t value = 0;
  if (StringRef after = rest; !after.consumeInteger(10, value))
    rest = after;
  else
    fail("an integer of 64 bits");
  return value;
}

Integers Scanner::readIntegers(StringRef open, StringRef close) {
  expect(open);
  Integers values;
  while (!accept(close)) {
    if (!values.empty())
      expect(",");
    values.push_back(readInteger());
  }
  return values;
}

/// Of the string that `text` starts with; `npos` if it does not end.
static size_t findClosingQuote(StringRef text) {
  for (size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1)
    if (text[at] == text.front())
      return at;
  return StringRef::npos;
}

/// `rest` starts after a backslash.
static char readEscape(StringRef &rest) {
  unsigned code = 0;
  bool isHex = rest.consume_front("x");
  if (StringRef digits = rest.take_front(isHex ? 2 : 3), after = digits;
      !after.consumeInteger(isHex ? 16 : 8, code)) {
    rest = rest.drop_front(digits.size() - after.size());
    return static_cast<char>(code);
  }
  char c = isHex ? 'x' : rest.front();
  rest = rest.drop_front(!isHex);
  return c == 'n' ? '\n' : c == 't' ? '\t' : c == 'r' ? '\r' : c;
}

std::string Scanner::readString() {
  size_t end = sees("\"") || sees("'") ? findClosingQuote(rest) : 0;
  if (end == 0 || end == StringRef::npos)
    fail("a string in quotation marks");
  std::string value;
  for (StringRef inside = rest.slice(1, end); !inside.empty();) {
    StringRef plain = inside.substr(0, inside.find('\\'));
    value += plain;
    inside = inside.substr(plain.size() + 1);
    if (!inside.empty())
      value += readEscape(inside);
  }
  rest = rest.drop_front(end + 1);
  return value;
}

StringRef Scanner::readUntil(StringRef ends) {
  skipSpace();
  size_t at = 0;
  for (int depth = 0; depth > 0 || at < rest.size(); ++at) {
    if (at >= rest.size())
      throw HloError{rest.begin(), "a bracket is not closed"};
    char c = rest[at];
    bool closes = c == ')' || c == ']' || c == '}';
    if (depth == 0 && (closes || ends.contains(c)))
      break;
    depth += c == '(' || c == '[' || c == '{' ? 1 : closes ? -1 : 0;
    if (c != '"' && c != '\'')
      continue;
    size_t length = findClosingQuote(rest.substr(at));
    if (length == StringRef::npos)
      throw HloError{rest.data() + at, "a string is not closed"};
    at += length;
  }
  StringRef value = rest.take_front(at);
  rest = rest.drop_front(at);
  return value.rtrim();
}

bool Scanner::seesShape() {
  StringRef word = peekWord();
  return rest.starts_with("(") || rest.substr(word.size()).starts_with("[");
}

void Scanner::readLayout(HloShape &shape) {
  const char *start = getPosition();
  expect("{");
  while (seesInteger()) {
    shape.minorToMajor.push_back(readInteger());
    accept(",");
  }
  Integers sorted = shape.minorToMajor;
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq(std::ssize(shape.sizes))))
    throw HloError{start, "the layout is no order of the shape's dimensions"};
  // Tiles and element sizes follow. Only the memory space changes a cost.
  if (StringRef space = readUntil("").split("S(").second; !space.empty())
    shape.memorySpace = Scanner(space).readInteger();
  expect("}");
}

HloShape Scanner::readShape(int depth) {
  constexpr int kMaxDepth = 100;
  const char *start = getPosition();
  HloShape shape;
  if (depth > kMaxDepth)
    throw HloError{start, "tuples nest more than 100 deep, which is the limit"};
  if (!seesShape())
    fail("a shape");
  if (accept("(")) {
    for (shape.leafCount = 0; !accept(")");) {
      if (!shape.parts.empty())
        expect(",");
      HloShape &part = shape.parts.emplace_back(readShape(depth + 1));
      part.firstLeaf = shape.leafCount;
      shape.leafCount += part.leafCount;
    }
  } else {
    shape.element = readWord();
    expect("[");
    for (double elements = 1; !accept("]");) {
      if (!shape.sizes.empty())
        expect(",");
      accept("<=");
      if (!seesInteger() || sees("-"))
        fail("a size or a bound");
      elements *= static_cast<double>(
          std::max<int64_t>(shape.sizes.emplace_back(readInteger()), 1));
      if (elements > 0x1p48)
        throw HloError{start, "the shape has more than 2^48 elements"};
    }
    // After a space, a brace opens a computation or a literal.
    if (rest.starts_with("{"))
      readLayout(shape);
  }
  shape.text = StringRef(start, rest.data() - start);
  return shape;
}

Fields::Fields(StringRef braced) {
  Scanner scanner(braced);
  if (scanner.isAtEnd())
    return;
  scanner.expect("{");
  while (!scanner.accept("}")) {
    StringRef name = scanner.readUntil("=, ");
    scanner.expect("=");
    all.emplace_back(name, scanner.readUntil(", \n"));
    scanner.accept(",");
  }
}

StringRef Fields::get(StringRef name) const {
  for (auto [own, value] : all)
    if (own == name)
      return value;
  return "";
}

std::string Fields::getString(StringRef name) const {
  StringRef value = get(name);
  return value.starts_with("\"") ? Scanner(value).readString() : value.str();
}

Integers Fields::getIntegers(StringRef name) const {
  StringRef value = get(name);
  return value.empty() ? Integers() : Scanner(value).readIntegers();
}

int64_t Fields::getInteger(StringRef name, int64_t otherwise) const {
  StringRef value = get(name);
  return value.empty() ? otherwise : Scanner(value).readInteger();
}

} // namespace mlir::prof::xla
