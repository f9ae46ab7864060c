#ifndef PROF_LIB_TRACE_READ_INPUT_H
#define PROF_LIB_TRACE_READ_INPUT_H

#include "prof/Support/TextInput.h"

#include <cstdint>
#include <future>
#include <optional>
#include <string>

struct gzFile_s; // NOLINT(readability-identifier-naming): zlib's.

namespace mlir::prof::trace {

/// A file's bytes, inflated if it is gzipped, and decoded if it starts as
/// marked text. A thread reads one block ahead.
class Input {
public:
  /// Throws `Error`, as does `append`.
  explicit Input(const std::string &path);
  Input(const Input &) = delete;
  Input &operator=(const Input &) = delete;
  ~Input();

  /// Adds a block to `text`. Returns false, having added none, at the end.
  bool append(std::string &text);

  /// How many bytes `append` has given.
  int64_t getPosition() const { return position; }
  /// Once at the end: why the gzip stream stopped early, if it did.
  const std::string &getDamage() const { return damage; }

  const std::string path;

private:
  void readBlock();

  gzFile_s *file;
  std::string block, damage;
  std::optional<TextDecoder> decoder;
  std::future<void> reading;
  int64_t position = 0;
};

} // namespace mlir::prof::trace

#endif // PROF_LIB_TRACE_READ_INPUT_H
