#pragma once

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Exception.h>

#include <memory>
#include <string>

namespace meshwright::store {

/// Opens the file with the current schema, creating or migrating it as needed.
std::unique_ptr<SQLite::Database> open_database(const std::string& path, bool writable);

/// Throws our own error for SQLite's, in a user's words.
[[noreturn]] void explain(const std::string& path, const SQLite::Exception& error);

template <typename Action>
auto guarded(const std::string& path, Action&& action) {
  try {
    return action();
  } catch (const SQLite::Exception& error) {
    explain(path, error);
  }
}

/// Takes the write lock at once, so that writers queue instead of failing. Rolls back unless committed.
class WriteTransaction {
 public:
  explicit WriteTransaction(SQLite::Database& database) : database_(database) { database_.exec("BEGIN IMMEDIATE"); }
  WriteTransaction(const WriteTransaction&) = delete;
  WriteTransaction& operator=(const WriteTransaction&) = delete;
  ~WriteTransaction() { database_.tryExec("ROLLBACK"); }

  void commit() { database_.exec("COMMIT"); }

 private:
  SQLite::Database& database_;
};

}  // namespace meshwright::store
