#include "cli/run/measure.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "cli/job_input.h"
#include "cli/run/training.h"
#include "cli/terminal.h"
#include "exec/runtime/interpreter/rank_memory.h"
#include "exec/runtime/values/collective_bindings.h"
#include "model/base/units.h"
#include "model/plan/flatten.h"
#include "model/plan/memory.h"
#include "sim/cost/plan_kernels.h"
#include "sim/kinds/kinds.h"

namespace meshwright::cli {
namespace {

constexpr std::int64_t kMostSteps = 1'000'000;

// A file counts by what it holds, since hosts may keep it in different places.
std::string fingerprint(const std::string& word) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(word, ignored)) return word;
  std::string start(1 << 20, 0);
  start.resize(std::ifstream(word, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  return fmt::format("{} {}", std::filesystem::file_size(word, ignored), start);
}

std::int64_t most(const std::vector<std::int64_t>& numbers) {
  return *std::max_element(numbers.begin(), numbers.end());
}

// Kernels that only wait do not compete for the cores that ranks share.
Prediction predict_run(const Planned& planned, bool timed) {
  Cluster cluster = planned.cluster;
  if (!timed || cluster.shared_cores == 0) return predict(planned.plan, cluster);
  cluster.shared_cores = std::max<int>(cluster.shared_cores, planned.plan.ranks());
  return predict(with_kernels_timed(planned.plan, planned.cluster), cluster);
}

// Each kernel's calls and time in a step, on the rank that spends longest in it.
Value kernel_times(const Planned& planned, const Trace& trace) {
  struct Total {
    std::int64_t calls = 0;
    double measured_s = 0;
    double predicted_s = 0;
  };
  std::map<std::string, Total> longest;
  for (const RankTrace& rank : trace.classes) {
    const Program& program = planned.plan.program_of(rank.ranks[0]);
    const std::vector<ExecutedOp> ops = executed_ops(program);
    std::map<std::string, Total> totals;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      const auto* kernel = std::get_if<Kernel>(&ops[i].op->action);
      if (kernel == nullptr) continue;
      Total& total = totals[kernel->name];
      ++total.calls;
      total.measured_s += static_cast<double>(rank.end[i] - rank.start[i]) * 1e-9;
      total.predicted_s +=
          planned_kernel_seconds(planned.cluster, planned.plan, *kernel, kernel_space(program, *kernel));
    }
    for (const auto& [name, total] : totals) {
      if (total.measured_s >= longest[name].measured_s) longest[name] = total;
    }
  }
  Value list = Value::list();
  for (const auto& [name, total] : longest) {
    list.push(Value::map({{"name", name},
                          {"calls", total.calls},
                          {"time_s", total.measured_s},
                          {"predicted_time_s", total.predicted_s}}));
  }
  return list;
}

std::int64_t planned_bytes(const Plan& plan) {
  std::int64_t peak = 0;
  for (const Program& program : plan.programs) peak = std::max(peak, peak_memory(program).total());
  return peak;
}

Value summary_of(const Planned& planned, const Measurement& result, bool timed) {
  Value steps = Value::list();
  for (const StepResult& step : result.steps) steps.push(step.seconds);
  Value summary = Value::map({{"time_s", result.time_s},
                              {"backend", result.backend},
                              {"check", {}},
                              {"recv_bytes", most(result.received_bytes)},
                              {"allocated_bytes", most(result.device_bytes)},
                              {"planned_bytes", planned_bytes(planned.plan)},
                              {"allocated_host_bytes", most(result.host_bytes)},
                              {"step_times_s", steps}});
  if (!result.backend_reason.empty()) summary.set("backend_reason", result.backend_reason);
  if (result.shared_devices) summary.set("shared_devices", true);
  if (Value kernels = kernel_times(planned, result.trace); kernels.size() > 0) {
    summary.set("compute", timed ? "timed" : "real");
    summary.set("kernels", std::move(kernels));
  }
  Observed observed{result.trace, result.time_s};
  for (const StepResult& step : result.steps) {
    for (const auto& [name, values] : step.outputs) observed.outputs[name].push_back(values.at(0));
  }
  const AnyRecord figures = kind_named(planned.plan.kind).measured.call(planned.plan, planned.cluster, observed);
  if (!figures.empty()) summary.merge(figures.value());
  return summary;
}

void note_check(RunRecord& record, bool passed, const std::string& finding) {
  record.summary.set("check", passed ? "passed" : "failed");
  record.summary.set("check_detail", finding);
  if (!passed) record.failure = "the check failed: " + finding;
}

void run_and_check(Session& session, const Planned& planned, RunOptions options, Measured& run) {
  const Plan& plan = planned.plan;
  Progress progress;
  const bool trains = kind_named(plan.kind).check == JobKind::Check::kOneRank, checks = options.check;
  options.check = checks && !trains;
  options.progress = [&](const std::string& status) { progress.show(status); };
  options.on_step = [&, own = options.on_step](const StepResult& step) {
    if (own) own(step);
    const std::string place = fmt::format("step {} of {}", step.index + 1, options.steps);
    progress.show(trains ? place + training_status(plan, step) : place + ", " + format_seconds(step.seconds));
  };
  run.measurement = checks && kind_named(plan.kind).check == JobKind::Check::kMadeUpValues
                        ? session.run(with_checkable_bindings(plan), options)
                        : session.run(plan, options);
  run.record.backend = run.measurement.backend;
  run.record.time_s = run.measurement.time_s;
  run.record.summary = summary_of(planned, run.measurement, bool(options.kernel_seconds));
  if (checks && trains) {
    progress.show("training on one rank, to compare");
    const TrainingVerdict verdict = check_against_one_rank(session, plan, run.measurement);
    note_check(run.record, verdict.passed, verdict.finding);
  } else if (const auto& check = run.measurement.check) {
    const std::string all = format_count(check->elements, "element");
    note_check(run.record, check->wrong == 0,
               check->wrong == 0
                   ? all + " as expected"
                   : fmt::format("{} of {} wrong; {}", format_count(check->wrong), all, check->first_wrong));
  }
}

void store_both(const Arguments& arguments, const Planned& planned, Measured& run) {
  const Plan& plan = planned.plan;
  RunRecord predicted = simulated_record(planned, run.record.name, run.prediction);
  // Under the measurement's key, so that `compare` sets the two side by side.
  predicted.summary.set("allocated_bytes", planned_bytes(plan));
  run.record.mode = "executed";
  run.record.predicted_time_s = predicted.time_s;
  run.record.prediction_id = store_run(arguments, std::move(predicted), &plan, &run.prediction.simulation.trace);
  const Trace& trace = run.measurement.trace;
  run.record.id = store_run(arguments, run.record, &plan, trace.classes.empty() ? nullptr : &trace).value_or(0);
}

bool has_kernels(const Plan& plan) {
  return std::any_of(plan.programs.begin(), plan.programs.end(), [](const Program& program) {
    const std::vector<ExecutedOp> ops = executed_ops(program);
    return std::any_of(ops.begin(), ops.end(),
                       [](const ExecutedOp& op) { return std::holds_alternative<Kernel>(op.op->action); });
  });
}

}  // namespace

std::vector<Option> with_session_options(std::vector<Option> own) {
  constexpr auto kOne = Option::Takes::kOne;
  own.insert(
      own.begin(),
      {{"--backend", "auto (the default), cuda, cpu, or a plug-in's name", kOne, "NAME"},
       {"--iters", "Timed steps; 5 by default", kOne, "N"},
       {"--timeout", "End all ranks if one is silent, or none gets further, for this long; 60 s by default", kOne, "S"},
       {"--meet", "Under a launcher, where ranks find rank 0; else $MESHWRIGHT_MEET, else as the launcher says", kOne,
        "HOST:PORT|DIR"}});
  return own;
}

Session open_session(const Arguments& arguments, const std::string& command) {
  const char* meet = std::getenv("MESHWRIGHT_MEET");
  SessionOptions options{.backend = arguments["--backend"].text_or("auto"),
                         .meet = arguments["--meet"].text_or(meet != nullptr ? meet : ""),
                         .job = command};
  if (const Field timeout = arguments["--timeout"]) {
    options.timeout_s = timeout.seconds();
    if (options.timeout_s < 0.1 || options.timeout_s > 1e6) timeout.fail("must be from 0.1 to 1,000,000 seconds");
  }
  for (const std::string& word : arguments.words) options.job += '\n' + fingerprint(word);
  return Session(std::move(options));
}

RunOptions run_options(const Arguments& arguments, const Planned& planned, bool timed) {
  const Plan& plan = planned.plan;
  RunOptions options{.steps = arguments["--iters"].integer_or(RunOptions().steps, 1, kMostSteps),
                     .check = arguments.has("--check")};
  const Field compute = arguments["--compute"];
  timed = compute ? compute.choice({"real", "timed"}) == 1 : timed || kind_named(plan.kind).timed_by_default;
  if (timed && has_kernels(plan)) {
    if (options.check)
      throw InputError("--check: kernels that only wait out their time compute nothing that could be checked");
    options.kernel_seconds = [&planned](const Kernel& kernel, Space space) {
      return planned_kernel_seconds(planned.cluster, planned.plan, kernel, space);
    };
  } else if (!plan.timed_only.empty()) {
    const bool points = kind_named(plan.kind).timed_by_default;
    throw InputError("--compute real: {}{}", plan.timed_only,
                     points ? "" : "; --compute timed runs the plan without its arithmetic");
  } else if (plan.has_state()) {
    options.warm_ups = 0;
  }
  if (const std::int64_t most = plan.stepping.input_steps; most > 0 && !arguments.has("--iters"))
    options.steps = std::min(options.steps, most);
  if (plan.stepping.steps > 0) options.steps = plan.stepping.steps;
  return options;
}

Measured measure(Session& session, const Arguments& arguments, const std::string& name, const Planned& planned,
                 RunOptions options) {
  require_store(arguments);
  Measured run{.prediction = predict_run(planned, bool(options.kernel_seconds)), .record = record_of(planned, name)};
  try {
    run_and_check(session, planned, std::move(options), run);
  } catch (const RunError& error) {
    run.record.failure = error.what();
    try {
      store_both(arguments, planned, run);
    } catch (const std::exception& second) {
      throw RunError("{}\nThe failure could not be stored: {}", error.what(), second.what());
    }
    throw;
  }
  if (run.measurement.shared_devices) {
    fmt::print(stderr, "warning: there are more ranks than GPUs on a host, so the measured times mean nothing\n");
  }
  store_both(arguments, planned, run);
  return run;
}

}  // namespace meshwright::cli
