#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "exec/runtime/session.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "sim/store/run_record.h"

/// What every command that runs plans on real ranks shares.
namespace meshwright::cli {

/// `own`, and --backend, --iters, --timeout and --meet.
std::vector<Option> with_session_options(std::vector<Option> own);

/// Call it before reading or printing anything: under a launcher it returns on rank 0 alone.
Session open_session(const Arguments& arguments, const std::string& command);

/// Steps, warm-ups and kernels as the plan and --iters, --compute and --check ask. `planned` must outlive them.
/// `timed` is for a command without --compute that wants no arithmetic.
RunOptions run_options(const Arguments& arguments, const Planned& planned, bool timed = false);

struct Measured {
  Prediction prediction;
  Measurement measurement;
  /// Of the real run. Its summary has the JSON keys of `run`, and its id is 0 under --no-store.
  RunRecord record;
};

/// Predicts the plan, runs it, checks it if asked, and stores both runs, linked. A run that fails is stored with its
/// cause before the RunError goes on; one that fails its check is returned, with RunRecord::failure.
Measured measure(Session& session, const Arguments& arguments, const std::string& name, const Planned& planned,
                 RunOptions options);

}  // namespace meshwright::cli
