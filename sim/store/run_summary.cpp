#include "sim/store/run_summary.h"

namespace meshwright {

RunSummary read_summary(const RunRecord& run) {
  const Field stored(run.summary, fmt::format("the summary of run {}", run.id));
  RunSummary summary;
  record::read_members([&](std::string_view key) { return stored[key]; }, summary);
  return summary;
}

void add_marks(RunRecord& run, const SuiteMarks& marks) { run.summary.merge(to_value(marks)); }

}  // namespace meshwright
