#include "python/native/requests.h"

#include "api/calibrate.h"
#include "api/checkpoint.h"
#include "api/compare.h"
#include "api/devices.h"
#include "api/export.h"
#include "api/import.h"
#include "api/import_job.h"
#include "api/live.h"
#include "api/plan.h"
#include "api/regress.h"
#include "api/runs.h"
#include "report/checkpoint.h"
#include "report/job.h"
#include "report/run.h"
#include "report/search.h"
#include "report/sim.h"
#include "report/style.h"
#include "report/sweep.h"
#include "sim/kinds/kinds.h"

namespace meshwright::python {
namespace {

constexpr std::size_t kSweepRowsShown = 30;

std::string words(const api::PlanResult& result) {
  return report::joined_paragraphs(
      {report::headline(result.job), report::plan_report(result.job), report::unused_line(result.job.plan.unused)});
}
std::string words(const api::SimResult& result) { return report::simulation_report(result); }
std::string words(const api::SweepResult& result) { return report::sweep_table(result, kSweepRowsShown); }
std::string words(const api::SearchAnswer& result) { return report::search_report(result); }
std::string words(const api::RunResult& result) { return report::run_report(result); }
std::string words(const api::ExportResult& result) { return result.text; }
std::string words(const api::Inspection& result) { return report::inspection_report(result, false); }

/// `own` gives the type of the record that each kind of job adds to the result.
template <Record Asked, Record Result>
Request bind(std::string name, Result (*function)(const Asked&, const api::Context&),
             Value (*own)(const JobKind&) = nullptr) {
  const auto answer = [function](const Value& request, const api::Context& context) {
    Result result = function(read_record<Asked>(Field(request)), context);
    Answer answered{to_value(result)};
    // The words are taken at once, so that a notebook's results do not each keep a plan and its trace.
    if constexpr (requires { words(result); }) answered.text = words(result);
    return answered;
  };
  Request request{std::move(name), answer, record::type_of<Asked>(), record::type_of<Result>()};
  for (const JobKind& kind : own != nullptr ? job_kinds() : std::vector<JobKind>())
    record::put_type(*request.result_type.find("members"), "", own(kind), false);
  return request;
}

}  // namespace

const std::vector<Request>& requests() {
  static const std::vector<Request> kRequests = {
      bind("plan", api::plan, [](const JobKind& kind) { return kind.description.type(); }),
      bind("sim", api::simulate, [](const JobKind& kind) { return kind.predicted.type(); }),
      bind("run", api::run, [](const JobKind& kind) { return kind.measured.type(); }),
      bind("sweep", api::sweep),
      bind("search", api::search),
      bind("export", api::export_job),
      bind("compare", api::compare),
      bind("regress", api::regress),
      bind("calibrate", api::calibrate),
      bind("import_runs", api::import_runs),
      bind("import_job", api::import_job),
      bind("inspect", api::inspect),
      bind("convert", api::convert),
      bind("devices", api::devices),
      bind("list_runs", api::list_runs),
      bind("show_run", api::show_run),
      bind("delete_runs", api::delete_runs),
      bind("export_runs", api::export_runs),
      bind("merge_runs", api::merge_runs),
      bind("rank_step", api::rank_step),
      bind("store_measurement", api::store_measurement),
  };
  return kRequests;
}

}  // namespace meshwright::python
