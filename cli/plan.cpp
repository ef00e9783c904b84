#include "cli/job_input.h"
#include "cli/output_file.h"
#include "cli/report/checkpoint.h"
#include "cli/report/report.h"
#include "cli/terminal.h"
#include "model/base/files.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/plan/format/version1.h"
#include "model/plan/serialize.h"
#include "model/plan/text.h"
#include "model/plan/traffic.h"
#include "model/plan/verify/effort.h"
#include "model/reshard/description.h"
#include "model/weights/shards.h"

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
  require_output_file(arguments, "--output");
  JobInput input = read_job_input(arguments);
  const std::string name = input.name;
  const Planned planned = plan_input(std::move(input));
  const Plan& plan = planned.plan;
  const bool verified = is_quick_to_verify(plan);
  const Verdict verdict = verified ? require_sound(plan) : Verdict{};
  const std::string hash = plan_hash(plan);

  Outcome outcome;
  outcome.json = Value::map({{"kind", plan.kind},
                             {"plan_hash", hash},
                             {"ranks", plan.ranks()},
                             {"plan_s", planned.plan_s},
                             {"recv_bytes", most_received_bytes(plan)},
                             {"verified", verified},
                             {"values_proved", verdict.values_proved}});
  outcome.json.merge(plan_keys(plan));
  std::vector<std::string> paragraphs{bold(headline(name, planned, hash)) + "\n", plan_report(planned),
                                      unused_line(plan.unused)};
  if (arguments.has("--shards")) {
    if (!plan.description.get_if<ReshardDescription>())
      throw InputError("--shards lists a reshard's shards, and this is a {} job", plan.kind);
    const Value listing = shard_listing(plan.job);
    outcome.json.merge(listing);
    paragraphs.push_back(shard_table(listing));
  }
  if (!arguments.has("--json")) paragraphs.push_back(plan_text(plan, arguments.has("--ops") ? TextLimits{} : kGlimpse));
  std::string closing = good("Verified") + ": transfers match, and nothing races or deadlocks";
  closing += verdict.values_proved ? "; every element arrives exactly once.\n" : ".\n";
  if (!verified) closing = "The plan is so long that only its structure was checked. `run` verifies it in full.\n";
  if (arguments.has("--output")) {
    write_file(arguments["--output"].text(), plan_to_json(plan));
    closing += fmt::format("Saved as {}, which any command takes as a JOB.\n", printable(arguments["--output"].text()));
  } else {
    closing += faint("--ops lists every op. Next: `sim` predicts this plan, and `run` executes it.") + "\n";
  }
  paragraphs.push_back(closing);
  outcome.text = joined_paragraphs(paragraphs);
  return outcome;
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
