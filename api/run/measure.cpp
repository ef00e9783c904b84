#include "api/run/measure.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "api/run/training.h"
#include "exec/launch/process.h"
#include "exec/runtime/interpreter/rank_memory.h"
#include "exec/runtime/values/collective_bindings.h"
#include "model/base/units.h"
#include "model/plan/flatten.h"
#include "model/plan/memory.h"
#include "sim/cost/plan_kernels.h"
#include "sim/kinds/kinds.h"
#include "sim/predict/own_kernels.h"

namespace meshwright::api {
namespace {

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
  Cluster cluster = timed ? planned.cluster : with_own_kernel_rates(planned.cluster);
  if (!timed || cluster.shared_cores == 0) return predict(planned.plan, cluster);
  cluster.shared_cores = std::max<int>(cluster.shared_cores, planned.plan.ranks());
  return predict(with_kernels_timed(planned.plan, planned.cluster), cluster);
}

std::vector<KernelTime> kernel_times(const Planned& planned, const Trace& trace, bool timed) {
  const Cluster cluster = timed ? planned.cluster : with_own_kernel_rates(planned.cluster);
  std::map<std::string, KernelTime> longest;
  for (const RankTrace& rank : trace.classes) {
    const Program& program = planned.plan.program_of(rank.ranks[0]);
    const std::vector<ExecutedOp> ops = executed_ops(program);
    std::map<std::string, KernelTime> totals;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      const auto* kernel = std::get_if<Kernel>(&ops[i].op->action);
      if (kernel == nullptr) continue;
      KernelTime& total = totals[kernel->name];
      total.name = kernel->name;
      ++total.calls;
      total.time_s += static_cast<double>(rank.end[i] - rank.start[i]) * 1e-9;
      total.predicted_time_s += planned_kernel_seconds(cluster, planned.plan, *kernel, kernel_space(program, *kernel));
    }
    for (const auto& [name, total] : totals) {
      if (total.time_s >= longest[name].time_s) longest[name] = total;
    }
  }
  std::vector<KernelTime> list;
  for (const auto& [name, total] : longest) list.push_back(total);
  return list;
}

std::int64_t planned_bytes(const Plan& plan) {
  std::int64_t peak = 0;
  for (const Program& program : plan.programs) peak = std::max(peak, peak_memory(program).total());
  return peak;
}

RunFigures figures_of(const Planned& planned, const Measurement& result, bool timed) {
  RunFigures figures{.time_s = result.time_s,
                     .backend = result.backend,
                     .recv_bytes = most(result.received_bytes),
                     .allocated_bytes = most(result.device_bytes),
                     .planned_bytes = planned_bytes(planned.plan),
                     .allocated_host_bytes = most(result.host_bytes),
                     .backend_reason = result.backend_reason,
                     .shared_devices = result.shared_devices,
                     .kernels = kernel_times(planned, result.trace, timed)};
  if (!figures.kernels.empty()) figures.compute = timed ? "timed" : "real";
  if (result.load) {
    figures.expert_tokens = result.load->rows;
    figures.routed_bytes = result.load->routed_bytes;
    figures.imbalance = result.load->imbalance;
  }
  Observed observed{result.trace, result.time_s};
  for (const StepResult& step : result.steps) {
    figures.step_times_s.push_back(step.seconds);
    for (const auto& [name, values] : step.outputs) observed.outputs[name].push_back(values.at(0));
  }
  figures.own = kind_named(planned.plan.kind).measured.call(planned.plan, planned.cluster, observed);
  return figures;
}

void note_check(Measured& run, bool passed, const std::string& finding) {
  run.figures.check = passed ? "passed" : "failed";
  run.figures.check_detail = finding;
  if (!passed) run.record.failure = "the check failed: " + finding;
}

void run_and_check(Session& session, const Planned& planned, RunOptions options, const Context& context,
                   Measured& run) {
  const Plan& plan = planned.plan;
  const JobKind::Check method = kind_named(plan.kind).check;
  const bool trains = method == JobKind::Check::kOneRank, checks = options.check;
  options.check = checks && !trains;
  options.progress = [&](const std::string& status) { context.progress({status}); };
  options.on_step = [&](const StepResult& step) {
    const std::string detail = trains ? training_status(plan, step) : ", " + format_seconds(step.seconds);
    context.progress(
        {fmt::format("step {} of {}{}", step.index + 1, options.steps, detail), step.index + 1, options.steps});
  };
  run.measurement = checks && method == JobKind::Check::kMadeUpValues
                        ? session.run(with_checkable_bindings(plan), options)
                        : session.run(plan, options);
  run.record.backend = run.measurement.backend;
  run.record.time_s = run.measurement.time_s;
  run.figures = figures_of(planned, run.measurement, bool(options.kernel_seconds));
  if (checks && trains) {
    context.progress({"training on one rank, to compare"});
    const TrainingVerdict verdict = check_against_one_rank(session, plan, run.measurement);
    note_check(run, verdict.passed, verdict.finding);
  } else if (const auto& check = run.measurement.check) {
    const std::string all = format_count(check->elements, "element");
    note_check(run, check->wrong == 0,
               check->wrong == 0
                   ? all + " as expected"
                   : fmt::format("{} of {} wrong; {}", format_count(check->wrong), all, check->first_wrong));
  }
}

void store_both(const Storage& storage, const PlannedJob& job, Measured& run) {
  RunRecord predicted = simulated_record(job, run.prediction);
  // Under the measurement's key, so that `compare` sets the two side by side.
  predicted.summary.set("allocated_bytes", planned_bytes(job.plan));
  run.record.mode = "executed";
  run.record.predicted_time_s = predicted.time_s;
  if (run.record.time_s) run.record.summary = to_value(run.figures);
  run.record.prediction_id = storage.add(std::move(predicted), &job.plan, &run.prediction.simulation.trace);
  const Trace& trace = run.measurement.trace;
  run.record.id = storage.add(run.record, &job.plan, trace.classes.empty() ? nullptr : &trace).value_or(0);
}

bool has_kernels(const Plan& plan) {
  return std::any_of(plan.programs.begin(), plan.programs.end(), [](const Program& program) {
    const std::vector<ExecutedOp> ops = executed_ops(program);
    return std::any_of(ops.begin(), ops.end(),
                       [](const ExecutedOp& op) { return std::holds_alternative<Kernel>(op.op->action); });
  });
}

}  // namespace

Session open_session(const Execution& execution, const std::string& request, const std::vector<std::string>& words,
                     const Context& context) {
  SessionOptions options{.backend = execution.backend.value_or("auto"),
                         .meet = execution.meet.value_or(environment("MESHWRIGHT_MEET")),
                         .job = request,
                         .use_launcher = !execution.no_launcher,
                         .cancel = context.cancel};
  options.timeout_s = execution.timeout.value_or(options.timeout_s);
  for (const std::string& word : words) options.job += '\n' + fingerprint(word);
  return Session(std::move(options));
}

RunOptions run_options(const PlannedJob& job, const Execution& execution, const std::optional<std::string>& compute,
                       bool check) {
  const Plan& plan = job.plan;
  const bool timed_by_default = kind_named(plan.kind).timed_by_default;
  RunOptions options{.steps = execution.iters.value_or(RunOptions().steps), .check = check};
  const bool timed = compute ? option_choice("--compute", *compute, {"real", "timed"}) == 1 : timed_by_default;
  if (timed && has_kernels(plan)) {
    if (options.check)
      throw InputError("--check: kernels that only wait out their time compute nothing that could be checked");
    options.kernel_seconds = [&job](const Kernel& kernel, Space space) {
      return planned_kernel_seconds(job.cluster, job.plan, kernel, space);
    };
  } else if (!plan.timed_only.empty()) {
    throw InputError("--compute real: {}{}", plan.timed_only,
                     timed_by_default ? "" : "; --compute timed runs the plan without its arithmetic");
  } else if (plan.has_state()) {
    options.warm_ups = 0;
  }
  if (plan.stepping.input_steps > 0 && !execution.iters)
    options.steps = std::min(options.steps, plan.stepping.input_steps);
  if (plan.stepping.steps > 0) options.steps = plan.stepping.steps;
  return options;
}

RunOptions timing_options(const PlannedJob& job, const Execution& execution,
                          const std::optional<std::string>& compute) {
  return run_options(job, execution, compute || job.plan.timed_only.empty() ? compute : "timed");
}

Measured measure(Session& session, const PlannedJob& job, RunOptions options, const Storage& storage,
                 const Context& context) {
  storage.require_writable();
  Measured run{.prediction = predict_run(job, bool(options.kernel_seconds)), .record = record_of(job)};
  try {
    run_and_check(session, job, std::move(options), context, run);
  } catch (const RunError& error) {
    run.record.failure = error.what();
    try {
      store_both(storage, job, run);
    } catch (const std::exception& second) {
      throw RunError("{}\nThe failure could not be stored: {}", error.what(), second.what());
    }
    throw;
  }
  if (run.measurement.shared_devices)
    context.warn("warning: there are more ranks than GPUs on a host, so the measured times mean nothing");
  store_both(storage, job, run);
  return run;
}

}  // namespace meshwright::api
