#include "api/storage.h"

#include "model/base/text.h"

namespace meshwright::api {

void Storage::require_writable() const {
  if (!no_store) write();
}

std::optional<RunId> Storage::add(RunRecord record, const Plan* plan, const Trace* trace,
                                  const Timeline* imported) const {
  if (no_store) return std::nullopt;
  record.label = label.value_or(record.label);
  return write().add(record, plan, trace, imported);
}

RunRecord find_run(const Store& store, const std::string& word, const Context& context) {
  RunRecord run = store.find(word);
  const std::vector<RunRecord> labelled = store.list({.label = word, .limit = 1});
  if (!labelled.empty() && labelled.front().id != run.id) {
    context.warn(fmt::format("note: '{}' is taken to mean run {}, but is also the label of run {}", word, run.id,
                             labelled.front().id));
  }
  return run;
}

}  // namespace meshwright::api
