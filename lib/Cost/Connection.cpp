#include "Connection.h"

#include "prof/Support/Error.h"

#include <sqlite3.h>

namespace mlir::prof {

int64_t CostDB::Connection::Row::getInteger(int column) const {
  return sqlite3_column_int64(statement, column);
}

double CostDB::Connection::Row::getReal(int column) const {
  return sqlite3_column_double(statement, column);
}

std::string CostDB::Connection::Row::getText(int column) const {
  const unsigned char *value = sqlite3_column_text(statement, column);
  return value ? reinterpret_cast<const char *>(value) : "";
}

CostDB::Connection::Connection(const std::string &file, std::string shownPath)
    : shownPath(std::move(shownPath)) {
  if (int code = sqlite3_open(file.c_str(), &database); code != SQLITE_OK) {
    sqlite3_close(database);
    database = nullptr;
    fail(code);
  }
  sqlite3_busy_timeout(database, /*ms=*/120'000);
}

CostDB::Connection::~Connection() {
  for (auto &[sql, statement] : statements)
    sqlite3_finalize(statement);
  sqlite3_close(database);
}

void CostDB::Connection::fail(int code) const {
  std::string advice = "choose another with db=";
  int detail = database ? sqlite3_extended_errcode(database) : code;
  if (detail == SQLITE_IOERR_LOCK || detail == SQLITE_IOERR_RDLOCK ||
      detail == SQLITE_IOERR_UNLOCK || detail == SQLITE_IOERR_CHECKRESERVEDLOCK)
    advice =
        "its file system has no locks, as Lustre has none without `flock`; "
        "put the database on a local disk with db= or PROF_DB";
  else if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
    advice = "move it aside to start a new one, or " + advice;
  else if (code == SQLITE_FULL)
    advice = "free some space, or " + advice;
  else if (code == SQLITE_IOERR)
    advice = "check the disk and your quota, or " + advice;
  throw Error("cannot use the cost database '" + shownPath + "': " +
              (database ? sqlite3_errmsg(database) : sqlite3_errstr(code)) +
              "; " + advice);
}

int64_t
CostDB::Connection::execute(const std::string &sql,
                            const std::vector<Parameter> &parameters,
                            const std::function<void(const Row &)> &onRow) {
  sqlite3_stmt *&statement = statements[sql];
  if (!statement)
    if (int code =
            sqlite3_prepare_v2(database, sql.c_str(), -1, &statement, nullptr))
      fail(code);
  std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> reset(statement,
                                                                sqlite3_reset);
  int position = 0;
  for (const Parameter &parameter : parameters) {
    ++position;
    if (const auto *integer = std::get_if<int64_t>(&parameter))
      sqlite3_bind_int64(statement, position, *integer);
    else if (const auto *real = std::get_if<double>(&parameter))
      sqlite3_bind_double(statement, position, *real);
    else
      sqlite3_bind_text(statement, position,
                        std::get<std::string>(parameter).c_str(), -1, nullptr);
  }
  int code = SQLITE_OK;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW)
    if (onRow)
      onRow(Row(statement));
  if (code != SQLITE_DONE)
    fail(code);
  return sqlite3_changes(database);
}

int64_t CostDB::Connection::queryInteger(const std::string &sql) {
  int64_t value = 0;
  execute(sql, {}, [&](const Row &row) { value = row.getInteger(0); });
  return value;
}

void CostDB::Connection::transact(const char *begin,
                                  const std::function<void()> &body) {
  if (!sqlite3_get_autocommit(database))
    return body();
  execute(begin);
  try {
    body();
    execute("COMMIT");
  } catch (...) {
    sqlite3_exec(database, "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

bool CostDB::Connection::isReadOnly() const {
  return sqlite3_db_readonly(database, "main") == 1;
}

} // namespace mlir::prof
