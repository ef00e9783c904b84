#include "cli/find_run.h"

#include <fmt/core.h>

#include "model/base/text.h"

namespace meshwright::cli {

RunRecord find_run(const Store& store, const std::string& word) {
  RunRecord run = store.find(word);
  const std::vector<RunRecord> labelled = store.list({.label = word, .limit = 1});
  if (!labelled.empty() && labelled.front().id != run.id) {
    fmt::print(stderr, "note: '{}' is taken to mean run {}, but is also the label of run {}\n", printable(word), run.id,
               labelled.front().id);
  }
  return run;
}

}  // namespace meshwright::cli
