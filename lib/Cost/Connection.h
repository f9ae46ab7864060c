#ifndef PROF_LIB_COST_CONNECTION_H
#define PROF_LIB_COST_CONNECTION_H

#include "prof/Cost/CostDB.h"

#include <functional>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace mlir::prof {

/// A SQLite connection whose failures are `Error`s that say what to do.
class CostDB::Connection {
public:
  using Parameter = std::variant<int64_t, double, std::string>;

  class Row {
  public:
    explicit Row(sqlite3_stmt *statement) : statement(statement) {}
    int64_t getInteger(int column) const;
    double getReal(int column) const;
    std::string getText(int column) const;
    /// From a whole row of `costs`, the columns that every version has.
    CostRecord getRecord(const std::string &path, int64_t version) const;

  private:
    sqlite3_stmt *statement;
  };

  /// `shownPath` is the name that messages use.
  Connection(const std::string &file, std::string shownPath);
  Connection(const Connection &) = delete;
  Connection &operator=(const Connection &) = delete;
  ~Connection();

  /// Runs one statement, and returns the number of rows that it changed.
  int64_t execute(const std::string &sql,
                  const std::vector<Parameter> &parameters = {},
                  const std::function<void(const Row &)> &onRow = nullptr);

  int64_t queryInteger(const std::string &sql);

  /// Runs `body` under the write lock, wholly or not at all. May be nested.
  void transact(const std::function<void()> &body) {
    transact("BEGIN IMMEDIATE", body);
  }
  /// Runs `body` while no other process changes the file.
  void read(const std::function<void()> &body) { transact("BEGIN", body); }

  bool isReadOnly() const;

private:
  void transact(const char *begin, const std::function<void()> &body);
  [[noreturn]] void fail(int code) const;

  sqlite3 *database = nullptr;
  std::string shownPath;
  std::map<std::string, sqlite3_stmt *> statements;
};

} // namespace mlir::prof

#endif // PROF_LIB_COST_CONNECTION_H
