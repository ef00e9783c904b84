#include "api/search.h"

#include <algorithm>

#include "api/export.h"
#include "api/output_file.h"
#include "api/run/hosts.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/predict/own_kernels.h"

namespace meshwright::api {
namespace {

SearchOptions options_of(const SearchRequest& request, const Context& context) {
  SearchOptions options{.top = std::max(request.top, request.measure.value_or(1)),
                        .threads = request.threads.value_or(0),
                        .prune = !request.no_prune,
                        .headroom = request.headroom,
                        .for_execution = request.measure.has_value(),
                        .cancel = context.cancel};
  for (const std::string& keys : request.free) {
    for (const std::string_view key : split(keys, ',')) options.free.emplace_back(key);
  }
  options.progress = [&](const SearchProgress& state) {
    if (request.watch) request.watch(state);
    const std::string best =
        state.best ? fmt::format("; best {}: {}", format_seconds(state.best->time_s), state.best->name) : "";
    const std::string done =
        state.on_front
            ? fmt::format("looking for layouts that need less memory, {} simulated", format_count(state.simulated))
            : fmt::format("{} of {}", format_count(state.covered), format_count(state.layouts, "layout"));
    context.progress({done + best, state.covered, state.layouts});
  };
  return options;
}

SearchAnswer search_each(const std::vector<Value>& jobs, SearchOptions options) {
  options.top = 1;
  options.front = false;
  options.sweeping = true;
  SearchAnswer answer;
  SearchResult& all = answer.found;
  for (std::size_t i = 0; i < jobs.size() && (i == 0 || !options.cancel.requested()); ++i) {
    const SearchResult& result = answer.sweep.emplace_back(search_layouts(jobs[i], options));
    all.layouts += result.layouts;
    all.covered += result.covered;
    all.simulated += result.simulated;
    all.wall_s += result.wall_s;
    all.best.insert(all.best.end(), result.best.begin(), result.best.end());
  }
  all.complete = !options.cancel.requested();
  if (all.layouts == 0 && all.complete) throw InputError(answer.sweep.front().notes.back());
  std::ranges::stable_sort(all.best, {}, &FoundLayout::time_s);
  return answer;
}

void measure_best(Session& session, const SearchRequest& request, const JobInput& input, const Context& context,
                  SearchAnswer& answer) {
  std::vector<MeasuredLayout>& measured = answer.measured.emplace();
  const std::int64_t count = std::min<std::int64_t>(*request.measure, std::ssize(answer.found.best));
  for (int place = 1; place <= count && answer.error.empty(); ++place) {
    const FoundLayout& layout = answer.found.best[place - 1];
    PlannedJob job = plan_input({fmt::format("{} ({})", input.name, layout.name), layout.job}, true, context.cancel);
    const bool own_kernels = own_kernels_stand_for(input.job, job.cluster);
    if (!own_kernels) job.cluster.device.kernel_rates = job.cluster.host.kernel_rates = nullptr;
    const bool asks_real = request.compute && option_choice("--compute", *request.compute, {"real", "timed"}) == 0;
    if (place == 1 && asks_real && !own_kernels) {
      context.warn(
          "warning: --compute real would rank a framework's layouts by meshwright's slower kernels, so they are "
          "timed; add framework=meshwright to rank layouts for `meshwright run`");
    }
    RunOptions options = timing_options(job, request.execution, own_kernels ? request.compute : "timed");
    // The first step pays for first touches.
    options.warm_ups = job.plan.stepping.steps == 0 ? std::max<std::int64_t>(options.warm_ups, 1) : 0;
    try {
      const Measured run = measure(session, job, options, request.storage, context);
      measured.push_back({layout, run.measurement.time_s, place, options.kernel_seconds ? "timed" : "real",
                          run.record.id != 0 ? std::optional(run.record.id) : std::nullopt});
    } catch (const RunError& error) {
      answer.error = fmt::format("Layout {} failed: {}", place, error.what());
    }
  }
  std::ranges::stable_sort(measured, {}, &MeasuredLayout::measured_time_s);
}

/// The layout suits the framework, but that may have no such model.
void note_if_not_exportable(SearchAnswer& answer) {
  if (answer.winner() == nullptr || !answer.found.complete || !has_export_target(answer.found.framework)) return;
  try {
    export_job({.job = {.document = answer.winner()->job}});
  } catch (const InputError& error) {
    answer.found.notes.push_back(fmt::format("The winner cannot be exported as it is: {}", error.what()));
  }
}

/// `session` is null unless the best are to be measured.
SearchAnswer answer_with(Session* session, const SearchRequest& request, const Context& context) {
  const SearchOptions options = options_of(request, context);
  JobInput input = request.job.read(context);
  if (session) input.job = on_hosts(std::move(input.job), session->hosts());
  require_output_file("--output", request.output, request.storage, request.job.words());
  const std::vector<Value> jobs = sweep_jobs(input.job);
  if (jobs.size() > 1 && session)
    throw InputError("--measure: runs on one cluster and one number of GPUs, not a sweep");
  SearchAnswer answer =
      jobs.size() > 1 ? search_each(jobs, options) : SearchAnswer{search_layouts(jobs.front(), options)};
  if (session && answer.found.complete) measure_best(*session, request, input, context, answer);
  if (!session) note_if_not_exportable(answer);
  if (request.output && answer.winner() != nullptr) write_job_file(*request.output, answer.winner()->job);
  return answer;
}

}  // namespace

const FoundLayout* SearchAnswer::winner() const {
  if (measured && !measured->empty()) return &measured->front().layout;
  return found.best.empty() ? nullptr : &found.best.front();
}

Value SearchAnswer::totals() const {
  Value keys = to_value(found);
  for (const std::string_view key : {"cluster", "framework", "gpus", "front", "why", "margin"}) keys.erase(key);
  return keys;
}

SearchAnswer search(const SearchRequest& request, const Context& context) {
  if (!request.measure) return answer_with(nullptr, request, context);
  Session session = open_session(request.execution, "search", request.job.words(), context);
  return answer_with(&session, request, context);
}

}  // namespace meshwright::api
