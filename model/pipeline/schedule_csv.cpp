#include "model/pipeline/schedule_csv.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "model/base/text.h"
#include "model/pipeline/timetable.h"

namespace meshwright {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::pair<std::string_view, Phase> kComputeWords[] = {{"f", Phase::kForward},
                                                                {"b", Phase::kBackward},
                                                                {"bw", Phase::kBackward},
                                                                {"i", Phase::kBackwardInput},
                                                                {"w", Phase::kBackwardWeight}};
constexpr std::string_view kSkippedWords[] = {"send_f",      "recv_f",           "send_b",  "recv_b",  "wait_send_f",
                                              "wait_send_b", "wait_reduce_grad", "unshard", "reshard", "reduce_grad"};

/// Spreadsheets also save with semicolons or tabs, and may quote any cell. An overlapped pair has a semicolon inside.
std::vector<std::string> split_cells(std::string_view line) {
  std::vector<std::string> cells(1);
  bool in_pair = false;
  for (const char letter : line) {
    if (letter == '(' || letter == ')') in_pair = letter == '(';
    if (!in_pair && (letter == ',' || letter == ';' || letter == '\t')) {
      cells.emplace_back();
    } else if (letter != '"') {
      cells.back() += letter;
    }
  }
  return cells;
}

/// Its phase is kNone for a step that does not compute.
std::optional<Action> parse_action(std::string_view text) {
  const std::size_t word_start = text.find_first_not_of(kDigits);
  if (word_start == 0 || word_start == std::string_view::npos) return std::nullopt;
  const std::size_t word_end = text.find_last_not_of(kDigits) + 1;
  const std::string_view word = text.substr(word_start, word_end - word_start);
  if (std::count(std::begin(kSkippedWords), std::end(kSkippedWords), word) > 0) return Action{Phase::kNone};
  const auto* known = std::find_if(std::begin(kComputeWords), std::end(kComputeWords),
                                   [&](const auto& entry) { return entry.first == word; });
  if (known == std::end(kComputeWords)) return std::nullopt;
  const auto stage = parse_integer(text.substr(0, word_start));
  const auto microbatch = parse_integer(text.substr(word_end));
  if (!stage || !microbatch) return std::nullopt;
  const auto clamped = [](std::int64_t number) {
    return static_cast<std::int32_t>(std::min(number, kMostPipelinePasses));
  };
  return Action{known->second, clamped(*stage), clamped(*microbatch)};
}

bool append_cell(std::string_view cell, std::vector<Action>& row) {
  constexpr std::string_view kPairEnd = ")overlap_f_b";
  const bool pair = cell.starts_with('(') && cell.ends_with(kPairEnd);
  for (const std::string_view part : split(pair ? cell.substr(1, cell.size() - 1 - kPairEnd.size()) : cell, ';')) {
    const std::optional<Action> action = parse_action(part);
    if (!action) return false;
    if (action->phase != Phase::kNone) row.push_back(*action);
  }
  return true;
}

/// What may stand before a rank's actions: "3", "rank 3" or "GPU3".
bool is_row_label(std::string_view cell) {
  return parse_integer(cell) || kDigits.find(cell.front()) == std::string_view::npos;
}

class CsvReader {
 public:
  explicit CsvReader(std::string file) : file_(std::move(file)) {}

  Schedule read(std::string_view text) {
    int line = 0;
    for (const std::string_view content : split(text, '\n')) read_line(content, ++line);
    if (schedule_.rows.empty()) throw InputError("{}: has no actions; expected a line a rank, such as 0F0,0B0", file_);
    place_stages();
    check_passes();
    try {
      time_schedule(schedule_);
    } catch (const InputError& error) {
      throw InputError("{}: {}", file_, error.what());
    }
    schedule_.name = printable(std::filesystem::path(file_).filename().string());
    return std::move(schedule_);
  }

 private:
  [[noreturn]] void fail(int line, const std::string& cause) const {
    throw InputError("{}:{}: {}", file_, line, cause);
  }

  [[noreturn]] void fail_size(int line) const {
    fail(line, fmt::format("stages times microbatches is past the limit of {}", kMostPipelinePasses));
  }

  /// Lines without any action above the first rank's are titles or headers.
  void read_line(std::string_view content, int line) {
    if (content.starts_with('#') || lower(content.substr(0, 4)) == "sep=") return;
    std::vector<Action> row;
    int column = 0;
    std::string fault;
    for (const std::string& cell : split_cells(content)) {
      ++column;
      if (trim(cell).empty() || append_cell(lower(trim(cell)), row)) continue;
      if (column == 1 && is_row_label(trim(cell))) continue;
      if (fault.empty()) {
        fault =
            fmt::format("cell {}: '{}' is not an action; expected a stage, F, B, I or W, and a microbatch, as in 2F7",
                        column, printable(trim(cell).substr(0, 40)));
      }
    }
    if (!fault.empty() && !(row.empty() && schedule_.rows.empty())) fail(line, fault);
    if (row.empty()) return;
    if ((actions_ += std::ssize(row)) > 3 * kMostPipelinePasses) fail_size(line);
    if (schedule_.ranks() == kMostPipelineRanks) fail(line, fmt::format("the limit is {} ranks", kMostPipelineRanks));
    schedule_.rows.push_back(std::move(row));
    lines_.push_back(line);
  }

  void place_stages() {
    std::vector<std::int32_t>& owners = schedule_.rank_of_stage;
    for (std::int32_t rank = 0; rank < schedule_.ranks(); ++rank) {
      for (const Action& action : schedule_.rows[rank]) {
        schedule_.microbatches = std::max(schedule_.microbatches, action.microbatch + 1);
        if (action.stage >= schedule_.stages()) owners.resize(action.stage + 1, kNone);
        if (std::int64_t{schedule_.stages()} * schedule_.microbatches > kMostPipelinePasses) fail_size(lines_[rank]);
        std::int32_t& owner = owners[action.stage];
        if (owner != kNone && owner != rank) {
          fail(lines_[rank],
               fmt::format("stage {} is also on line {}; a stage lives on one rank", action.stage, lines_[owner]));
        }
        owner = rank;
      }
    }
    if (const auto gap = std::find(owners.begin(), owners.end(), kNone); gap != owners.end()) {
      throw InputError("{}: no line has stage {}; stages are numbered from 0", file_, gap - owners.begin());
    }
  }

  void check_passes() {
    ActionTable<Action*> found(schedule_, nullptr);
    for (std::int32_t rank = 0; rank < schedule_.ranks(); ++rank) {
      for (Action& action : schedule_.rows[rank]) {
        if (const Action* earlier = std::exchange(found[action], &action)) {
          fail(lines_[rank], fmt::format("{} repeats the work of {}", format_action(action), format_action(*earlier)));
        }
      }
    }
    for (std::int32_t stage = 0; stage < schedule_.stages(); ++stage) {
      const auto require = [&](const Action& action) {
        if (found[action] == nullptr)
          fail(lines_[schedule_.rank_of_stage[stage]], format_action(action) + " is missing");
        return found[action];
      };
      for (std::int32_t microbatch = 0; microbatch < schedule_.microbatches; ++microbatch) {
        const Action weight{Phase::kBackwardWeight, stage, microbatch};
        const bool split_backward = found[weight] != nullptr;
        require({Phase::kForward, stage, microbatch});
        Action* backward = require({split_backward ? Phase::kBackwardInput : Phase::kBackward, stage, microbatch});
        // Early files write B for the input gradient.
        if (split_backward) backward->phase = Phase::kBackwardInput;
        if (backward->phase == Phase::kBackwardInput) require(weight);
      }
    }
  }

  std::string file_;
  Schedule schedule_;
  std::int64_t actions_ = 0;
  std::vector<int> lines_;  // of each rank
};

}  // namespace

Schedule parse_schedule_csv(std::string_view text, const std::string& file) { return CsvReader(file).read(text); }

std::string format_schedule_csv(const Schedule& schedule) {
  std::string text;
  for (const std::vector<Action>& row : schedule.rows) {
    for (const Action& action : row) text += format_action(action) + (&action == &row.back() ? '\n' : ',');
  }
  return text;
}

}  // namespace meshwright
