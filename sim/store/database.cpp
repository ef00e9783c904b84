#include "sim/store/database.h"

#include <sqlite3.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <thread>

#include "model/base/error.h"

namespace meshwright::store {
namespace {

namespace fs = std::filesystem;

constexpr int kApplicationId = 0x4D577274;  // "MWrt"
constexpr int kBusyMilliseconds = 60'000;

// Entry i takes a file from schema version i to i + 1. Released entries never change.
constexpr const char* kMigrations[] = {R"sql(
CREATE TABLE plans (
  digest TEXT PRIMARY KEY,
  json_zstd BLOB NOT NULL
);
CREATE TABLE runs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  uid TEXT NOT NULL UNIQUE DEFAULT (lower(hex(randomblob(16)))),
  created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
  mode TEXT NOT NULL,
  failure TEXT NOT NULL,
  label TEXT NOT NULL,
  name TEXT NOT NULL,
  kind TEXT NOT NULL,
  ranks INTEGER NOT NULL,
  plan_hash TEXT NOT NULL,
  cluster_name TEXT NOT NULL,
  backend TEXT NOT NULL,
  version TEXT NOT NULL,
  time_s REAL,
  predicted_time_s REAL,
  prediction_id INTEGER REFERENCES runs ON DELETE SET NULL,
  plan_digest TEXT REFERENCES plans,
  job TEXT NOT NULL,
  cluster TEXT NOT NULL,
  summary TEXT NOT NULL
);
CREATE INDEX runs_by_time ON runs (created);
CREATE INDEX runs_by_label ON runs (label, created);
CREATE INDEX runs_by_name ON runs (name, created);
CREATE INDEX runs_by_plan ON runs (plan_digest);
CREATE INDEX runs_by_prediction ON runs (prediction_id);
CREATE TABLE traces (
  run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  class INTEGER NOT NULL,
  host TEXT NOT NULL,
  device TEXT NOT NULL,
  ranks BLOB NOT NULL,
  start_ns BLOB NOT NULL,
  end_ns BLOB NOT NULL,
  cause_rank BLOB NOT NULL,
  cause_op BLOB NOT NULL,
  spread_ns BLOB NOT NULL,
  PRIMARY KEY (run_id, class)
);
CREATE VIEW accuracy AS
  SELECT id, created, name, label, kind, ranks, backend, cluster_name, time_s AS measured_s,
         predicted_time_s AS predicted_s, predicted_time_s / time_s - 1 AS error
  FROM runs WHERE mode = 'executed' AND failure = '';
)sql",
                                       R"sql(
CREATE TABLE timelines (
  run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  rank INTEGER NOT NULL,
  on_gpu INTEGER NOT NULL,
  host TEXT NOT NULL,
  device TEXT NOT NULL,
  legend_zstd BLOB NOT NULL,
  start_ns BLOB NOT NULL,
  end_ns BLOB NOT NULL,
  name BLOB NOT NULL,
  stream BLOB NOT NULL,
  category BLOB NOT NULL,
  op BLOB NOT NULL,
  process_group BLOB NOT NULL,
  bytes BLOB NOT NULL,
  waited_ns BLOB NOT NULL,
  PRIMARY KEY (run_id, rank)
);
)sql"};
constexpr int kSchemaVersion = std::size(kMigrations);

fs::path folder_of(const std::string& path) { return fs::absolute(path).parent_path(); }

// A write-ahead log needs memory that all its users share, which machines on a network file system do not.
bool on_network_file_system(const std::string& path) {
  // NFS, SMB, SMB2, CIFS, Lustre, GPFS, BeeGFS, Ceph, PanFS, WekaFS, AFS, 9P and FUSE.
  constexpr unsigned kTypes[] = {0x6969,     0x517B,     0xFE534D42, 0xFF534D42, 0x0BD00BD0, 0x47504653, 0x19830326,
                                 0x00C36400, 0xAAD7AAEA, 0x18031977, 0x5346414F, 0x01021997, 0x65735546};
  struct statfs status {};
  return statfs(folder_of(path).c_str(), &status) == 0 &&
         std::find(std::begin(kTypes), std::end(kTypes), static_cast<unsigned>(status.f_type)) != std::end(kTypes);
}

int checked_version(SQLite::Database& database, const std::string& path) {
  // One statement, so that another process cannot create the schema between the three reads.
  const int version = database
                          .execAndGet(fmt::format(
                              "SELECT CASE WHEN application_id = {} THEN user_version "
                              "WHEN application_id = 0 AND NOT EXISTS (SELECT 1 FROM sqlite_schema) THEN 0 ELSE -1 END "
                              "FROM pragma_application_id, pragma_user_version",
                              kApplicationId))
                          .getInt();
  if (version < 0) throw InputError("{}: this is another program's database; name ours with --db", path);
  if (version > kSchemaVersion) {
    throw InputError(
        "{}: a newer meshwright wrote it (schema {}, and this one reads up to {}); upgrade, or name another file with "
        "--db",
        path, version, kSchemaVersion);
  }
  return version;
}

void migrate(SQLite::Database& database, const std::string& path) {
  WriteTransaction transaction(database);
  for (int version = checked_version(database, path); version < kSchemaVersion; ++version)
    database.exec(kMigrations[version]);
  database.exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, kSchemaVersion));
  transaction.commit();
}

// SQLite does not wait for its lock when it changes the journal mode.
void choose_journal(SQLite::Database& database, const std::string& path) {
  const char* pragma = on_network_file_system(path) ? "PRAGMA journal_mode = DELETE" : "PRAGMA journal_mode = WAL";
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(kBusyMilliseconds);
  while (database.tryExec(pragma) == SQLITE_BUSY && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

std::unique_ptr<SQLite::Database> open_for_reading(const std::string& path) {
  const auto copy_in_memory = [] { return std::make_unique<SQLite::Database>(":memory:", SQLite::OPEN_READWRITE); };
  auto database = copy_in_memory();
  if (fs::exists(path)) {
    std::string uri = "file:";
    for (const unsigned char c : fs::absolute(path).string()) uri += c == '/' ? "/" : fmt::format("%{:02x}", c);
    // A reader must make the log's index beside the file. Where it cannot, and no log is there, the file is whole.
    const bool sealed = access(folder_of(path).c_str(), W_OK) != 0 && !fs::exists(path + "-wal");
    // Opened for writing where that is allowed, so that it can recover after a killed writer.
    database = std::make_unique<SQLite::Database>(uri + (sealed ? "?immutable=1" : ""),
                                                  SQLite::OPEN_READWRITE | SQLite::OPEN_URI, kBusyMilliseconds);
    if (checked_version(*database, path) == kSchemaVersion) return database;
    database = copy_in_memory();
    database->backup(fs::absolute(path).c_str(), SQLite::Database::Load);
  }
  migrate(*database, path);
  return database;
}

}  // namespace

std::unique_ptr<SQLite::Database> open_database(const std::string& path, bool writable) {
  std::error_code failure;
  if (path.empty()) throw InputError("the run database has an empty name");
  if (fs::exists(path, failure) && !fs::is_regular_file(path, failure))
    throw InputError("{}: the run database must be a file", path);
  if (!writable) return open_for_reading(path);
  fs::create_directories(folder_of(path), failure);
  auto database = std::make_unique<SQLite::Database>(fs::absolute(path).string(),
                                                     SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, kBusyMilliseconds);
  const int version = checked_version(*database, path);
  if (sqlite3_db_readonly(database->getHandle(), "main") != 0) throw SQLite::Exception("read-only", SQLITE_READONLY);
  choose_journal(*database, path);
  database->exec("PRAGMA foreign_keys = ON");
  if (version < kSchemaVersion) migrate(*database, path);
  return database;
}

void explain(const std::string& path, const SQLite::Exception& error) {
  constexpr std::string_view kWaysOut = "name another file with --db, or give --no-store";
  switch (error.getErrorCode() & 0xFF) {
    case SQLITE_NOTADB:
      throw InputError("{}: this is not a run database; {}", path, kWaysOut);
    case SQLITE_CORRUPT:
      throw InputError("{}: the run database is damaged; sqlite3's .recover may save its runs", path);
    case SQLITE_READONLY:
    case SQLITE_PERM:
      throw InputError("{}: the run database is read-only; {}", path, kWaysOut);
    case SQLITE_CANTOPEN:
      throw InputError("{}: cannot open the run database; {}", path, kWaysOut);
    case SQLITE_FULL:
    case SQLITE_IOERR:
      throw RunError("{}: the disk is full or failing ({}); the stored runs are unchanged", path, error.what());
    case SQLITE_BUSY:
      throw RunError("{}: another process has kept the run database locked for {} s", path, kBusyMilliseconds / 1000);
    default:
      throw RunError("{}: {}", path, error.what());
  }
}

}  // namespace meshwright::store
