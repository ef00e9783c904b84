#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "model/plan/trace.h"
#include "model/plan/verify.h"
#include "sim/predict/job_source.h"
#include "sim/predict/prediction.h"
#include "sim/store/run_record.h"

namespace meshwright::cli {

/// Whether a word is not key=value. A file that exists may have a = in its name.
bool names_a_file(const std::string& word);
/// What the words [JOB] [key=value ...] stand for.
JobInput read_job_input(const Arguments& arguments);
/// Plans the job, or verifies the saved plan. A plan for execution is always verified.
Planned plan_input(JobInput input, bool for_execution = false);
/// Throws RunError if the verifier rejects a planner's plan.
Verdict require_sound(const Plan& plan);
/// The first line of what `plan`, `sim` and `run` print.
std::string headline(const std::string& name, const Planned& planned, const std::string& hash);

/// A record of a run of this plan, lacking only its mode and results.
RunRecord record_of(const Planned& planned, const std::string& name);
RunRecord simulated_record(const Planned& planned, const std::string& name, const Prediction& prediction);
/// The file that --db names, or the default one.
std::string store_path(const Arguments& arguments);
/// Fails before long work if its result could not be stored.
void require_store(const Arguments& arguments);
/// Stores it as --db, --no-store and --label ask. Nothing under --no-store.
std::optional<RunId> store_run(const Arguments& arguments, RunRecord record, const Plan* plan = nullptr,
                               const Trace* trace = nullptr);
/// Writes the file that --trace names, if it was given.
void write_trace_if_asked(const Arguments& arguments, const Plan& plan, const Trace& trace);

}  // namespace meshwright::cli
