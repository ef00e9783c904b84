#include "sim/store/store.h"

#include <SQLiteCpp/Statement.h>

#include <cstdlib>
#include <filesystem>

#include "model/base/absent.h"
#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/base/version.h"
#include "model/plan/serialize.h"
#include "sim/kinds/kinds.h"
#include "sim/store/database.h"
#include "sim/store/packed_timeline.h"
#include "sim/store/packing.h"

namespace meshwright {
namespace {

using SQLite::Statement;
using store::guarded;

constexpr std::string_view kFacts =
    "mode, failure, label, name, kind, ranks, plan_hash, cluster_name, backend, version, time_s, predicted_time_s";
constexpr std::string_view kDocuments = "job, cluster, summary";
constexpr std::string_view kTraceColumns =
    "class, host, device, ranks, start_ns, end_ns, cause_rank, cause_op, spread_ns";
constexpr std::string_view kTimelineColumns =
    "rank, on_gpu, host, device, legend_zstd, start_ns, end_ns, name, stream, category, op, process_group, bytes, "
    "waited_ns";

struct Blob {
  const std::string& bytes;
};

void bind_one(Statement& statement, int index, const Blob& blob) {
  statement.bindNoCopy(index, static_cast<const void*>(blob.bytes.data()), static_cast<int>(blob.bytes.size()));
}
template <typename Type>
void bind_one(Statement& statement, int index, const Type& value) {
  if constexpr (requires { value.has_value(); }) {
    value ? statement.bind(index, *value) : statement.bind(index);
  } else {
    statement.bind(index, value);
  }
}

// Users' text reaches SQL through these parameters alone.
template <typename... Values>
Statement prepared(const SQLite::Database& database, const std::string& sql, const Values&... values) {
  Statement statement(database, sql);
  int index = 0;
  (bind_one(statement, ++index, values), ...);
  return statement;
}

std::string select_runs(bool documents) {
  return fmt::format("SELECT id, created, prediction_id, {}{}{} FROM runs ", kFacts, documents ? ", " : "",
                     documents ? kDocuments : "");
}

RunRecord record_from(Statement& row, const std::string& path) {
  int next = 0;
  const auto column = [&] { return row.getColumn(next++); };
  const auto optional = [&]<typename Number>(std::optional<Number>& into) {
    const SQLite::Column value = column();
    if (!value.isNull())
      into =
          std::is_integral_v<Number> ? static_cast<Number>(value.getInt64()) : static_cast<Number>(value.getDouble());
  };
  RunRecord run;
  run.id = column().getInt64();
  run.created = column().getString();
  optional(run.prediction_id);
  for (std::string* text : {&run.mode, &run.failure, &run.label, &run.name, &run.kind}) *text = column().getString();
  run.ranks = column().getInt64();
  for (std::string* text : {&run.plan_hash, &run.cluster_name, &run.backend, &run.version})
    *text = column().getString();
  optional(run.time_s);
  optional(run.predicted_time_s);
  for (Value* document : {&run.job, &run.cluster, &run.summary}) {
    if (next == row.getColumnCount()) break;
    const std::string text = column().getString();
    try {
      *document = parse_json(text, {.name = fmt::format("{}, run {}", path, run.id)});
    } catch (const InputError& error) {
      *document = decode_text(text);
      run.damage = error.what();
    }
  }
  return run;
}

RunRecord row_of(const SQLite::Database& database, const std::string& path, RunId id) {
  Statement row = prepared(database, select_runs(true) + "WHERE id = ?", id);
  if (!row.executeStep())
    throw InputError("{}: there is no run {}; `meshwright runs list` shows those there are", path, id);
  return record_from(row, path);
}

template <typename RankTraceType>
void for_each_column(RankTraceType& ranks, auto&& visit) {
  visit(ranks.ranks);
  visit(ranks.start);
  visit(ranks.end);
  visit(ranks.cause_rank);
  visit(ranks.cause_op);
  visit(ranks.spread);
}

void insert_timeline(const SQLite::Database& database, RunId id, const Timeline& timeline,
                     const std::vector<store::PackedRank>& packed) {
  for (std::size_t i = 0; i < packed.size(); ++i) {
    const RankTimeline& rank = timeline.ranks[i];
    Statement insert = prepared(
        database,
        fmt::format("INSERT INTO timelines (run_id, {}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", kTimelineColumns), id,
        rank.ranks.front(), int{timeline.origin == Timeline::Origin::kGpuTrace}, rank.host, rank.device);
    int place = 5;
    for (const std::string& blob : packed[i]) bind_one(insert, ++place, Blob{blob});
    insert.exec();
  }
}

}  // namespace

Store::Store(const std::string& path, Access access)
    : path_(path), database_(guarded(path, [&] { return store::open_database(path, access == Access::kWrite); })) {}
Store::Store(Store&&) noexcept = default;
Store::~Store() = default;

std::string Store::default_path() {
  const char* named = std::getenv("MESHWRIGHT_DB");
  return named != nullptr && *named != '\0' ? named : user_data_folder() + "/runs.db";
}

RunId Store::add(const RunRecord& run, const Plan* plan, const Trace* trace, const Timeline* imported) {
  // Packed before the lock is taken, so that other writers wait for the disk alone.
  std::optional<std::string> plan_digest;
  std::string packed_plan;
  if (plan != nullptr) {
    store::Packed packed = store::pack_text([&](const auto& take) { write_plan_json(*plan, take); });
    plan_digest = std::move(packed.digest);
    packed_plan = std::move(packed.frame);
  }
  std::vector<std::vector<std::string>> columns(trace != nullptr ? trace->classes.size() : 0);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for_each_column(trace->classes[i], [&](const auto& column) { columns[i].push_back(store::pack_column(column)); });
  }
  std::vector<store::PackedRank> packed_ranks(imported != nullptr ? imported->ranks.size() : 0);
  for (std::size_t i = 0; i < packed_ranks.size(); ++i) packed_ranks[i] = store::pack_rank(imported->ranks[i]);
  return guarded(path_, [&] {
    store::WriteTransaction transaction(*database_);
    if (plan_digest)
      prepared(*database_, "INSERT OR IGNORE INTO plans VALUES (?, ?)", plan_digest, Blob{packed_plan}).exec();
    prepared(*database_,
             fmt::format("INSERT INTO runs ({}, {}, plan_digest, prediction_id) "
                         "VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?, (SELECT id FROM runs WHERE id = ?))",
                         kFacts, kDocuments),
             run.mode, run.failure, run.label, run.name, run.kind, run.ranks, run.plan_hash, run.cluster_name,
             run.backend, std::string(version()), run.time_s, run.predicted_time_s, to_json(run.job),
             to_json(run.cluster), to_json(run.summary), plan_digest, run.prediction_id)
        .exec();
    const RunId id = database_->getLastInsertRowid();
    Statement insert(*database_,
                     fmt::format("INSERT INTO traces (run_id, {}) VALUES (?,?,?,?,?,?,?,?,?,?)", kTraceColumns));
    for (int i = 0; i < std::ssize(columns); ++i) {
      insert.bind(1, id);
      insert.bind(2, i);
      insert.bind(3, trace->classes[i].host);
      insert.bind(4, trace->classes[i].device);
      for (int column = 0; column < std::ssize(columns[i]); ++column)
        bind_one(insert, 5 + column, Blob{columns[i][column]});
      insert.exec();
      insert.reset();
    }
    if (imported != nullptr) insert_timeline(*database_, id, *imported, packed_ranks);
    transaction.commit();
    return id;
  });
}

void Store::update(RunId id, const std::string& failure, const Value& summary) {
  guarded(path_, [&] {
    prepared(*database_, "UPDATE runs SET failure = ?, summary = ? WHERE id = ?", failure, to_json(summary), id).exec();
  });
}

void Store::remove(const std::vector<RunId>& ids) {
  guarded(path_, [&] {
    store::WriteTransaction transaction(*database_);
    for (const RunId id : ids) row_of(*database_, path_, id);
    for (const RunId id : ids) prepared(*database_, "DELETE FROM runs WHERE id = ?", id).exec();
    database_->exec("DELETE FROM plans WHERE NOT EXISTS (SELECT 1 FROM runs WHERE plan_digest = digest)");
    transaction.commit();
  });
}

std::int64_t Store::merge(const std::string& other_path) {
  if (!std::filesystem::exists(other_path)) throw InputError("{}: there is no such file", other_path);
  const Store other(other_path, Access::kRead);
  // Rows go across as they are, through SQLite's own values.
  const auto copy_row = [&](Statement& row, int first, const std::string& into, std::optional<RunId> id) {
    std::string places = id ? std::to_string(*id) + ", ?" : "?";
    for (int column = first + 1; column < row.getColumnCount(); ++column) places += ", ?";
    Statement insert(*database_, fmt::format("INSERT OR IGNORE INTO {} VALUES ({})", into, places));
    for (int column = first; column < row.getColumnCount(); ++column) {
      const SQLite::Column value = row.getColumn(column);
      const int place = column - first + 1;
      if (value.isBlob()) insert.bind(place, value.getBytes() > 0 ? value.getBlob() : "", value.getBytes());
      if (value.isText()) insert.bind(place, value.getString());
      if (value.isInteger()) insert.bind(place, value.getInt64());
      if (value.isFloat()) insert.bind(place, value.getDouble());
    }
    return insert.exec() > 0;
  };
  return guarded(path_, [&] {
    store::WriteTransaction transaction(*database_);
    const std::string columns = fmt::format("uid, created, plan_digest, {}, {}", kFacts, kDocuments);
    Statement runs(
        *other.database_,
        fmt::format("SELECT id, (SELECT uid FROM runs AS p WHERE p.id = runs.prediction_id), {} FROM runs ORDER BY id",
                    columns));
    std::int64_t added = 0;
    while (guarded(other_path, [&] { return runs.executeStep(); })) {
      // A suite may have got further since it was last merged.
      prepared(*database_,
               "UPDATE runs SET failure = ?1, summary = ?2 WHERE uid = ?3 AND mode = 'suite' AND length(summary) < "
               "length(?2)",
               runs.getColumn("failure").getString(), runs.getColumn("summary").getString(),
               runs.getColumn("uid").getString())
          .exec();
      if (prepared(*database_, "SELECT 1 FROM runs WHERE uid = ?", runs.getColumn("uid").getString()).executeStep())
        continue;
      Statement plan =
          prepared(*other.database_, "SELECT * FROM plans WHERE digest = ?", runs.getColumn("plan_digest").getString());
      if (plan.executeStep()) copy_row(plan, 0, "plans", std::nullopt);
      added += copy_row(runs, 2, fmt::format("runs ({})", columns), std::nullopt);
      const RunId id = database_->getLastInsertRowid();
      prepared(*database_, "UPDATE runs SET prediction_id = (SELECT id FROM runs WHERE uid = ?) WHERE id = ?",
               runs.getColumn(1).getString(), id)
          .exec();
      for (const auto& [table, names] : {std::pair{"traces", kTraceColumns}, {"timelines", kTimelineColumns}}) {
        Statement rows = prepared(*other.database_, fmt::format("SELECT {} FROM {} WHERE run_id = ?", names, table),
                                  runs.getColumn(0).getInt64());
        while (rows.executeStep()) copy_row(rows, 0, fmt::format("{} (run_id, {})", table, names), id);
      }
    }
    transaction.commit();
    return added;
  });
}

std::vector<RunRecord> Store::list(const RunFilter& filter) const {
  return guarded(path_, [&] {
    std::string sql = select_runs(filter.documents) + "WHERE 1";
    std::vector<std::string> wanted;
    for (const auto& [column, text] :
         {std::pair{"label", filter.label}, {"name", filter.name}, {"kind", filter.kind}, {"mode", filter.mode}}) {
      if (text.empty()) continue;
      sql += fmt::format(" AND {} = ?", column);
      wanted.push_back(text);
    }
    Statement rows(*database_, fmt::format("{} ORDER BY created DESC, id DESC LIMIT {}", sql,
                                           filter.limit > 0 ? filter.limit : -1));
    for (int i = 0; i < std::ssize(wanted); ++i) rows.bind(i + 1, wanted[i]);
    std::vector<RunRecord> runs;
    while (rows.executeStep()) runs.push_back(record_from(rows, path_));
    return runs;
  });
}

RunRecord Store::get(RunId id) const {
  RunRecord run = guarded(path_, [&] { return row_of(*database_, path_, id); });
  if (!run.damage.empty()) throw InputError(run.damage);
  return run;
}

RunRecord Store::find(const std::string& word) const {
  const std::vector<RunRecord> runs = list({.label = word == "last" ? "" : word, .limit = 1});
  if (const auto id = parse_integer(word)) {
    const auto exists = [&] { return prepared(*database_, "SELECT 1 FROM runs WHERE id = ?", *id).executeStep(); };
    if (runs.empty() || guarded(path_, exists)) return get(*id);
  }
  if (runs.empty() || word.empty()) {
    throw InputError("{}: '{}' names no run; give an id from `meshwright runs list`, a label, or last", path_, word);
  }
  return get(runs.front().id);
}

std::optional<Plan> Store::plan(RunId id) const {
  return guarded(path_, [&]() -> std::optional<Plan> {
    Statement row =
        prepared(*database_, "SELECT json_zstd FROM plans JOIN runs ON plan_digest = digest WHERE id = ?", id);
    if (!row.executeStep()) return std::nullopt;
    return read_saved_plan(store::decompress(row.getColumn(0).getString()),
                           {.name = fmt::format("{}, run {}", path_, id)});
  });
}

Trace Store::trace(RunId id) const {
  return guarded(path_, [&] {
    Statement row =
        prepared(*database_, fmt::format("SELECT {} FROM traces WHERE run_id = ? ORDER BY class", kTraceColumns), id);
    Trace trace;
    while (row.executeStep()) {
      RankTrace& ranks = trace.classes.emplace_back();
      ranks.host = row.getColumn(1).getString();
      ranks.device = row.getColumn(2).getString();
      int next = 3;
      for_each_column(ranks, [&](auto& column) { store::unpack_column(row.getColumn(next++).getString(), column); });
    }
    return trace;
  });
}

Timeline Store::timeline(RunId id) const {
  return guarded(path_, [&] {
    Statement row = prepared(
        *database_,
        fmt::format("SELECT {}, (SELECT ranks FROM runs WHERE id = ?1) FROM timelines WHERE run_id = ?1 ORDER BY rank",
                    kTimelineColumns),
        id);
    Timeline timeline;
    while (row.executeStep()) {
      store::PackedRank packed;
      int next = 4;
      for (std::string& blob : packed) blob = row.getColumn(next++).getString();
      timeline.world = row.getColumn(next).getInt();
      timeline.origin = row.getColumn(1).getInt() != 0 ? Timeline::Origin::kGpuTrace : Timeline::Origin::kCpuTrace;
      RankTimeline& rank = timeline.ranks.emplace_back(
          store::unpack_rank(packed, row.getColumn(0).getInt(), timeline.world, fmt::format("{}, run {}", path_, id)));
      rank.host = row.getColumn(2).getString();
      rank.device = row.getColumn(3).getString();
    }
    return timeline;
  });
}

Value to_value(const RunRecord& run) {
  Value value = Value::map({{"id", run.id},
                            {"created", run.created},
                            {"mode", run.mode},
                            {"status", run.failure.empty() ? "ok" : "failed"},
                            {"failure", run.failure},
                            {"label", run.label},
                            {"name", run.name},
                            {"kind", run.kind},
                            {"ranks", run.ranks},
                            {"plan_hash", run.plan_hash},
                            {"cluster_name", run.cluster_name},
                            {"backend", run.backend},
                            {"version", run.version},
                            {"time_s", or_null(run.time_s)},
                            {"predicted_time_s", or_null(run.predicted_time_s)},
                            {"prediction_id", or_null(run.prediction_id)}});
  if (!run.job.is_null()) value.set("job", run.job);
  if (!run.cluster.is_null()) value.set("cluster", run.cluster);
  if (!run.summary.is_null()) value.set("summary", run.summary);
  return value;
}

}  // namespace meshwright
