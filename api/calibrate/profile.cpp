#include "api/calibrate/profile.h"

#include <filesystem>

#include "api/import/training_runs.h"
#include "api/output_file.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/compare/imported.h"
#include "sim/kinds/kinds.h"

namespace meshwright::api {
namespace {

namespace fs = std::filesystem;

enum class Form : std::uint8_t { kJob, kLog, kTrace, kStoredRun, kOther };

Form form_of(const std::string& source, const Storage& storage) {
  std::error_code ignored;
  if (source != "-" && source.find_first_of("./") == std::string::npos && !fs::exists(source, ignored))
    return is_imported_training(storage.read().find(source)) ? Form::kStoredRun : Form::kOther;
  if (names_profiler_trace(source)) return Form::kTrace;
  if (!fs::is_regular_file(source, ignored)) return Form::kOther;
  const std::string text = read_log(source), ending = lower(fs::path(source).extension().string());
  const auto has = [&](std::string_view words) { return text.find(words) != std::string::npos; };
  if (looks_like_training_log(text)) return Form::kLog;
  const bool document = ending == ".yaml" || ending == ".yml" || has("\"model\"") || has("measured:");
  return document && !has("sweeps") ? Form::kJob : Form::kOther;
}

class Gatherer {
 public:
  Gatherer(const CalibrateRequest& request, const Context& context) : request_(request), context_(context) {}

  MeasuredJob read(const std::string& source) {
    context_.progress({"reading " + source});
    const Form form = form_of(source, request_.storage);
    if (form == Form::kJob) return {source, job_in(source)};
    if (form == Form::kLog) return {source, import_log(read_log(source), source, request_.changes, context_).job.job};
    if (form == Form::kTrace)
      return {source, next_job(source), std::make_shared<Timeline>(read_traces({source}, context_).timeline)};
    const Store store = request_.storage.read();
    const RunRecord run = find_run(store, source, context_);
    MeasuredJob measured{fmt::format("run {}", run.id), run.job};
    if (run.job.contains("model")) {
      request_.changes.apply_to(measured.job);
    } else {
      measured.job = next_job(measured.origin);
    }
    if (Timeline timeline = store.timeline(run.id); !timeline.ranks.empty())
      measured.timeline = std::make_shared<Timeline>(std::move(timeline));
    return measured;
  }

  void finish() const {
    if (traces_ < request_.job.size())
      refuse_option("--job", fmt::format("is given {} times, for {} without a job", request_.job.size(),
                                         format_count(static_cast<std::int64_t>(traces_), "trace")));
  }

 private:
  Value job_in(const std::string& path) const {
    Value job = JobSource{path, request_.changes}.read(context_).job;
    if (!job_kind(Field(job)).trains)
      throw InputError("{}: a framework is fitted to training jobs, and this is none", path);
    return job;
  }

  // One job serves all the traces, and several go in their order.
  Value next_job(const std::string& origin) {
    const std::size_t index = request_.job.size() == 1 ? 0 : traces_;
    ++traces_;
    if (index >= request_.job.size())
      throw InputError("{} is a profiler trace; say which job it is of with --job", origin);
    return job_in(request_.job[index]);
  }

  const CalibrateRequest& request_;
  const Context& context_;
  std::size_t traces_ = 0;
};

}  // namespace

bool names_training_runs(const CalibrateRequest& request) {
  const std::string *training = nullptr, *other = nullptr;
  for (const std::string& source : request.sources)
    (form_of(source, request.storage) == Form::kOther ? other : training) = &source;
  if (training != nullptr && other != nullptr) {
    // A file that cannot be read has a better error of its own.
    if (other->find_first_of("./") != std::string::npos) read_measured(*other);
    throw InputError(
        "{} is a training run, which fits a framework, and {} fits a cluster; calibrate the cluster first, apart",
        *training, *other);
  }
  if (training == nullptr && !request.job.empty())
    refuse_option("--job", "says which job a profiler trace is of, and none is given");
  return training != nullptr;
}

std::string poor_fit_comment(const std::string& poor) {
  return poor.empty() ? "" : fmt::format("# The fit is poor: {}.\n", poor);
}

CalibrateResult calibrate_profile(const CalibrateRequest& request, const Context& context) {
  Gatherer gatherer(request, context);
  std::vector<MeasuredJob> jobs;
  jobs.reserve(request.sources.size());
  for (const std::string& source : request.sources) jobs.push_back(gatherer.read(source));
  gatherer.finish();
  ProfileFit fit = fit_profile(
      jobs, {request.fit, context.cancel, [&](std::string_view status) { context.progress({std::string(status)}); }});
  CalibrateResult result{
      .start = fit.profile["preset"].text(), .notes = fit.notes, .output = request.output, .poor = fit.poor};
  if (request.output) {
    fit.profile.set("name", fs::path(*request.output).stem().string());
    write_job_file(*request.output, fit.profile,
                   fmt::format("# Fitted by `meshwright calibrate` to {}.\n{}", format_count(std::ssize(jobs), "run"),
                               poor_fit_comment(fit.poor)));
  }
  result.framework = std::move(fit);
  return result;
}

}  // namespace meshwright::api
