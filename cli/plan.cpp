#include "api/plan.h"

#include "cli/request.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/plan/text.h"
#include "report/checkpoint.h"
#include "report/job.h"
#include "report/style.h"

namespace meshwright::cli {
namespace {

constexpr TextLimits kGlimpse{.programs = 2, .lines = 6};

std::string shard_table(const Value& listing) {
  std::vector<std::vector<std::string>> rows{{"side", "rank", "offset", "shape"}};
  const auto dims = [](const Value& list) {
    Shape shape;
    for (const Value& size : list.items()) shape.push_back(size.integer());
    return format_shape(shape);
  };
  for (const std::string side : {"src", "dst"}) {
    for (const Value& shard : listing[side + "_shards"].items()) {
      rows.push_back({side, std::to_string(shard["rank"].integer()), dims(shard["offset"]), dims(shard["shape"])});
    }
  }
  return format_table(rows, "lr");
}

Outcome plan(const Arguments& arguments) {
  const auto request = job_request<api::PlanRequest>(arguments);
  Progress line;
  const api::PlanResult result = api::plan(request, terminal_context(line));
  const Plan& plan = result.job.plan;
  std::vector<std::string> paragraphs{report::headline(result.job), report::plan_report(result.job),
                                      report::unused_line(plan.unused)};
  if (request.shards) paragraphs.push_back(shard_table(result.shards));
  if (!arguments.has("--json")) paragraphs.push_back(plan_text(plan, arguments.has("--ops") ? TextLimits{} : kGlimpse));
  std::string closing = report::good("Verified") + ": transfers match, and nothing races or deadlocks";
  closing += result.values_proved ? "; every element arrives exactly once.\n" : ".\n";
  if (!result.verified)
    closing = "The plan is so long that only its structure was checked. `run` verifies it in full.\n";
  closing += request.output
                 ? fmt::format("Saved as {}, which any command takes as a JOB.", printable(*request.output))
                 : report::faint("--ops lists every op. Next: `sim` predicts this plan, and `run` executes it.");
  paragraphs.push_back(closing);
  return {to_value(result), report::joined_paragraphs(paragraphs)};
}

const Registration kPlan({
    .name = "plan",
    .position = 10,
    .summary = "Plan a job, verify the plan, and show or save it",
    .words = "[JOB] [key=value ...]",
    .options = {{"--shards", "List which part of a reshard's tensor each rank holds"},
                {"--ops", "List every op of every distinct program"},
                {"-o,--output", "Save the plan as JSON", Option::Takes::kOne, "PLAN.json"}},
    .examples = {"meshwright plan shape=[4,8] mesh=4 src=S0 dst=R",
                 "meshwright plan job.yaml strategy=direct -o plan.json"},
    .run = plan,
});

}  // namespace
}  // namespace meshwright::cli
