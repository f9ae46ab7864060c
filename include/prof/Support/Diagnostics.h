// Notes and warnings as values. A library adds them to the list that it is
// handed, and prints nothing. Each front end shows them in its own way: a pass
// as MLIR diagnostics, a program on standard error, `CostModel` on request.

#ifndef PROF_SUPPORT_DIAGNOSTICS_H
#define PROF_SUPPORT_DIAGNOSTICS_H

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace mlir::prof {

class Diagnostics {
public:
  enum class Severity : uint8_t { Note, Warning };
  struct Entry {
    Severity severity;
    std::string text;
  };
  using Listener = std::function<void(const Entry &)>;

  /// The listener gets each entry as it is added, since measuring can take
  /// minutes.
  explicit Diagnostics(Listener listener = nullptr)
      : listener(std::move(listener)) {}
  static Diagnostics toStandardError();

  void note(std::string text) { add({Severity::Note, std::move(text)}); }
  void warn(std::string text) { add({Severity::Warning, std::move(text)}); }
  void append(const Diagnostics &other);

  const std::vector<Entry> &getEntries() const { return entries; }

private:
  void add(Entry entry);

  Listener listener;
  std::vector<Entry> entries;
};

} // namespace mlir::prof

#endif // PROF_SUPPORT_DIAGNOSTICS_H
