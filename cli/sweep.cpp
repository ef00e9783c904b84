#include "report/sweep.h"

#include "api/sweep_axis.h"
#include "cli/request.h"
#include "model/base/text.h"
#include "report/style.h"

namespace meshwright::cli {
namespace {

constexpr std::size_t kRowsShown = 100, kRowsShownBesideFile = 10;

Outcome sweep(const Arguments& arguments) {
  auto request = job_request<api::SweepRequest>(arguments);
  for (const Field& word : arguments["--vary"].items()) request.grid.push_back(api::read_sweep_axis(word));
  Progress line;
  const api::SweepResult result = api::sweep(request, terminal_context(line));
  return {to_value(result), report::sweep_table(result, request.output ? kRowsShownBesideFile : kRowsShown) +
                                (request.output ? fmt::format("Wrote {}.\n", printable(*request.output))
                                                : report::faint("-o sweep.csv writes every row and column.") + "\n")};
}

const Registration kSweep({
    .name = "sweep",
    .position = 25,
    .summary = "Predict a job for every combination of some keys' values",
    .words = "[JOB] [key=value ...]",
    .options = {{"--vary", "Each key, with the values that it takes", Option::Takes::kMany, "key=a,b"},
                {"-o,--output", "Write the rows as CSV", Option::Takes::kOne, "FILE.csv"},
                {"--threads", "All cores by default", Option::Takes::kOne, "N"}},
    .examples = {"meshwright sweep llama-70b --vary batch.micro=1,2 recompute=none,full -o sweep.csv"},
    .run = sweep,
});

}  // namespace
}  // namespace meshwright::cli
