#include "cli/measured_input.h"

#include "cli/job_input.h"
#include "cli/terminal.h"
#include "model/base/text.h"
#include "model/job/job.h"

namespace meshwright::cli {

MeasuredInput read_measured_input(const Arguments& arguments) {
  MeasuredInput input;
  for (const std::string& word : arguments.words) {
    if (names_a_file(word)) {
      input.sources.push_back(word);
    } else {
      apply_override(input.given, word);
    }
  }
  input.given = with_absolute_paths(input.given);
  return input;
}

std::string notes_text(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text += faint("note: " + printable(note)) + "\n";
  return text;
}

}  // namespace meshwright::cli
