#include "api/sweep.h"

#include <algorithm>
#include <mutex>

#include "api/output_file.h"
#include "model/base/files.h"
#include "model/base/stopwatch.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/doubts.h"
#include "model/job/job.h"
#include "sim/search/workers.h"
#include "sim/store/export.h"

namespace meshwright::api {
namespace {

std::int64_t count_points(const SweepRequest& request) {
  if (request.grid.empty()) refuse_option("--vary", "give a key and its values, such as batch.micro=1,2,4");
  std::int64_t points = 1;
  for (const auto& [key, values] : request.grid) {
    if (!is_override(key + "=") || key.find_first_of("=,\"\n") != std::string::npos)
      refuse_option("--vary", fmt::format("'{}' is not a job's key", key));
    if (values.empty()) refuse_option(key, "a sweep needs at least one value");
    if (std::ranges::count(request.grid, key, [](const auto& entry) { return entry.first; }) > 1)
      refuse_option(key, "this key is varied twice");
    if ((points *= std::ssize(values)) > kMostSweepPoints)
      refuse_option(key, fmt::format("the sweep is past the limit of {}", format_count(kMostSweepPoints, "job")));
  }
  return points;
}

Value settings_at(const Named<std::vector<Value>>& grid, std::int64_t point, std::int64_t points) {
  Value settings = Value::map();
  for (const auto& [key, values] : grid) {
    points /= std::ssize(values);
    settings.append(key, values[point / points % values.size()]);
  }
  return settings;
}

Value row_of(JobInput input, Value settings, CancelToken cancel) {
  Value figures = Value::map();
  try {
    Changes{settings}.apply_to(input.job);
    const Planned planned = plan_job_input(std::move(input), false, cancel);
    const Prediction prediction = predict(planned.plan, planned.cluster, {.trace = false, .cancel = cancel});
    figures = Value::map({{"valid", true}, {"ranks", planned.plan.ranks()}, {"time_s", prediction.simulation.time_s}});
    const Value own = prediction.figures.value();
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (own.items()[i].is_number() || own.items()[i].type() == Value::Type::kBool)
        figures.set(own.keys()[i], own.items()[i]);
    }
    if (const Value& goodput = own["failures"]["goodput"]; goodput.is_number()) figures.set("goodput", goodput);
    std::vector<std::string> notes = doubts_about(planned.plan.job, planned.cluster, planned.plan.ranks());
    for (const Value& note : own["notes"].items()) notes.push_back(note.text());
    if (!notes.empty()) figures.set("notes", join(notes, "\n"));
  } catch (const FieldError& error) {
    figures =
        Value::map({{"valid", false}, {"reason", error.key.empty() ? error.cause : error.key + ": " + error.cause}});
  } catch (const InputError& error) {
    figures = Value::map({{"valid", false}, {"reason", error.what()}});
  }
  // A described model is too long for a cell.
  if (settings.contains("model") && settings["model"].contains("layers") && settings["model"].contains("name"))
    settings.set("model", Value(settings["model"]["name"]));
  // A key of the grid, such as a collective's ranks, keeps the value that was given.
  for (std::size_t i = 0; i < figures.size(); ++i) {
    if (!settings.contains(figures.keys()[i])) settings.append(figures.keys()[i], figures.items()[i]);
  }
  return settings;
}

std::vector<std::string> columns_of(const SweepRequest& request, const std::vector<Value>& rows) {
  std::vector<std::string> columns;
  const auto add = [&](const std::string& key) {
    if (std::ranges::count(columns, key) == 0) columns.push_back(key);
  };
  for (const auto& [key, values] : request.grid) add(key);
  for (const char* key : {"valid", "reason", "ranks", "time_s"}) add(key);
  for (const Value& row : rows) std::ranges::for_each(row.keys(), add);
  std::ranges::stable_partition(columns, [](const std::string& key) { return key != "notes"; });
  return columns;
}

}  // namespace

SweepResult sweep(const SweepRequest& request, const Context& context) {
  const Stopwatch stopwatch;
  const std::int64_t points = count_points(request);
  require_output_file("--output", request.output, request.storage, request.job.words());
  // The grid may hold the very keys that make the job's kind plain.
  JobSource source = request.job;
  if (!source.path) {
    for (const auto& [key, values] : request.grid) source.changes.keys.set(key, values.front());
  }
  JobInput base = source.read(context);
  if (!source.path) {
    // Those first values must not stay, or they would merge with the later ones.
    base.job = source.document.is_null() ? Value::map() : source.document;
    request.job.changes.apply_to(base.job);
  }
  for (const auto& [key, values] : request.grid) require_changeable(base, key);

  SweepResult result{.rows = std::vector<Value>(points), .varied = std::ssize(request.grid)};
  std::mutex mutex;
  std::int64_t done = 0;
  search::share_out(points, request.threads.value_or(search::usable_cores()), [&](std::size_t point) {
    context.cancel.check();
    result.rows[point] =
        row_of(base, settings_at(request.grid, static_cast<std::int64_t>(point), points), context.cancel);
    const std::scoped_lock lock(mutex);
    ++done;
    context.progress({fmt::format("{} of {}", format_count(done), format_count(points, "job")), done, points});
    return true;
  });
  context.cancel.check();
  result.columns = columns_of(request, result.rows);
  if (request.output) write_file(*request.output, to_csv(result.columns, result.rows));
  result.wall_s = stopwatch.seconds();
  return result;
}

}  // namespace meshwright::api
