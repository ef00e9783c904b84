#include "model/collective/nccl_log.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "model/base/limits.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

using Words = std::span<const std::string_view>;

constexpr std::size_t kMostNotes = 20;
constexpr std::size_t kLongestRow = 1024;
constexpr std::size_t kLongestLine = 4 << 20;
constexpr std::size_t kTimingColumns = 4;

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t start = text.find_first_not_of(" \t"); start != std::string_view::npos;) {
    const std::size_t end = std::min(text.find_first_of(" \t", start), text.size());
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(" \t", end);
  }
  return words;
}

// Undoes a spreadsheet's separators and decimal commas. nccl-tests prints at most two decimals, so a comma before
// three digits is no decimal point, and leaves its row unreadable.
std::string as_printed(std::string_view line) {
  const bool commas_separate = trim(line).find_first_of(" \t;") == std::string_view::npos;
  std::string text(line);
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ';' || text[at] == '"' || (text[at] == ',' && commas_separate)) text[at] = ' ';
    if (text[at] != ',') continue;
    const std::size_t digits = std::min(text.find_first_not_of("0123456789", at + 1), text.size()) - at - 1;
    if (digits == 1 || digits == 2) text[at] = '.';
  }
  return text;
}

bool has(Words words, std::string_view word) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view each) { return same_name(each, word); });
}

// The words that follow a keyword; none if it is absent.
Words after(Words words, std::string_view keyword) {
  const auto found = std::find_if(words.begin(), words.end(), [&](auto word) { return same_name(word, keyword); });
  return found == words.end() ? Words() : Words(found + 1, words.end());
}

// A launcher's tag may touch a wide first column: "[1,0]<stdout>:171798691840".
std::string_view without_tag(std::string_view word) { return word.substr(word.find_last_of(":]|") + 1); }

// A launcher tags each piece of output that it passes on, and nccl-tests print a row in three pieces.
std::string without_inner_tags(std::string_view line) {
  const std::string_view first = trim(line).substr(0, trim(line).find_first_of(" \t"));
  const std::string_view tag = first.substr(0, first.size() - without_tag(first).size());
  if (tag.size() < 2 || line.find('#') != std::string_view::npos) return std::string(line);
  std::string text;
  for (std::size_t at = 0; (at = line.find(tag)) != std::string_view::npos; line.remove_prefix(at + tag.size()))
    text.append(line.substr(0, at)).push_back(' ');
  return text.append(line);
}

// Where a line of NCCL's own, "host:pid:tid [0] NCCL INFO ...", starts. It may break into a row.
std::size_t debug_start(std::string_view line) {
  std::size_t at = std::min({line.find("NCCL INFO"), line.find("NCCL WARN"), line.find("NCCL version")});
  if (at == std::string_view::npos || line.substr(at).starts_with("NCCL version")) return at;
  at = line.rfind(" [", at);
  if (at == std::string_view::npos || at == 0) return 0;
  return line.rfind(' ', at - 1) + 1;
}

// Where "size count type" stands, after any prefix.
std::optional<std::size_t> row_start(Words words) {
  for (std::size_t i = 0; i + 2 < words.size(); ++i) {
    if (parse_integer(words[i + 1]) && parse_nccl_type(words[i + 2]) && parse_integer(without_tag(words[i]))) return i;
  }
  return std::nullopt;
}

std::optional<LoggedRun::Timing> read_timing(Words words, double time_unit) {
  if (words.size() < kTimingColumns) return std::nullopt;
  const auto time = parse_number(words[0]);
  const auto algbw = parse_number(words[1]);
  const auto busbw = parse_number(words[2]);
  if (!time || !algbw || !busbw || !std::isfinite(*time + *algbw + *busbw) || *time <= 0) return std::nullopt;
  return LoggedRun::Timing{*time * time_unit, *algbw, *busbw, parse_number(words[3]).has_value(),
                           parse_integer(words[3]).value_or(0) > 0};
}

std::optional<LoggedRun::Row> read_row(Words words, double time_unit) {
  LoggedRun::Row row{.bytes = parse_integer(without_tag(words[0])).value_or(-1),
                     .count = parse_integer(words[1]).value_or(-1),
                     .type = std::string(words[2])};
  if (row.bytes < 0 || row.bytes > limits::kTensorBytes || row.count < 0 || row.count > row.bytes) return std::nullopt;
  words = words.subspan(3);
  if (!words.empty() && !parse_number(words[0])) {
    if (!same_name(words[0], "none")) row.redop = lower(words[0]);
    words = words.subspan(1);
  }
  // A time may be whole too. After a root, the fourth word is a busbw, where it would be a count of errors.
  const auto root = words.empty() ? std::nullopt : parse_integer(words[0]);
  if (root && (*root <= 0 || (words.size() > 3 && words[3].find('.') != std::string_view::npos))) {
    row.root = static_cast<int>(std::clamp<std::int64_t>(*root, -1, limits::kRanks));
    words = words.subspan(1);
  }
  const auto out_of_place = read_timing(words, time_unit);
  if (!out_of_place) return std::nullopt;
  row.out_of_place = *out_of_place;
  row.in_place = read_timing(words.subspan(kTimingColumns), time_unit);
  return row;
}

// "Rank 3 [Group 0] Pid 17 on HOST device 3 [0x10] NAME"
std::optional<LoggedRun::Device> read_device(Words words) {
  const Words rank = after(words, "Rank");
  const Words group = after(rank, "Group");
  const Words host = after(rank, "on");
  if (host.empty() || !has(rank, "device") || !parse_integer(rank[0])) return std::nullopt;
  LoggedRun::Device device{.rank = parse_integer(rank[0]).value_or(0),
                           .group = group.empty() ? 0 : parse_integer(group[0]).value_or(0),
                           .host = std::string(host[0])};
  const Words rest = after(host, "device");
  if (!rest.empty()) device.index = parse_integer(rest[0]).value_or(0);
  if (rest.size() > 2) device.name = join({rest.begin() + 2, rest.end()}, " ");
  return device;
}

// Without a header, a new run shows in its columns, or in sizes that were rising and start again.
bool starts_another_run(const LoggedRun& run, const LoggedRun::Row& row) {
  if (run.rows.empty() || run.has_redop_column.has_value() || !run.devices.empty()) return false;
  const LoggedRun::Row& last = run.rows.back();
  const auto checks_in_place = [](const LoggedRun::Row& of) { return of.in_place && of.in_place->checked; };
  return row.redop != last.redop || row.type != last.type || (row.root < 0) != (last.root < 0) ||
         (row.in_place && last.in_place && checks_in_place(row) != checks_in_place(last)) ||
         (row.bytes == last.bytes && row.count != last.count) ||
         (row.bytes < last.bytes && run.rows.front().bytes < last.bytes);
}

class Reader {
 public:
  explicit Reader(std::string file) : file_(std::move(file)) {}

  void read(std::string_view whole_line) {
    ++line_;
    const std::string_view text = whole_line.substr(0, debug_start(whole_line));
    const std::string printed = as_printed(without_inner_tags(text));
    const std::vector<std::string_view> words = words_of(printed);
    if (const auto start = row_start(words)) {
      drop_partial_row();
      partial_line_ = line_;
      continue_row(Words(words).subspan(*start));
    } else if (text.find('#') != std::string_view::npos && read_comment(words)) {
      return;
    } else if (text.find("Test") != std::string_view::npos && text.find("failure") != std::string_view::npos) {
      if (failure_.empty())
        failure_ = fmt::format("{}:{}: the test failed: {}", file_, line_, trim(text).substr(0, 200));
    } else if (!partial_.empty()) {
      continue_broken_row(words);
    } else {
      note_program(words);
    }
  }

  NcclLog finish() {
    end_run();
    if (!failure_.empty()) log_.notes.insert(log_.notes.begin(), failure_);
    if (!log_.runs.empty()) return std::move(log_);
    if (!log_.notes.empty()) throw InputError("{}; the file holds no results", log_.notes.front());
    throw InputError("{}:{}: the file ends with no nccl-tests results: no row has a size, count, type and time", file_,
                     std::max(line_, 1));
  }

 private:
  void note(int line, std::string_view what) {
    if (log_.notes.size() < kMostNotes) log_.notes.push_back(fmt::format("{}:{}: {}", file_, line, what));
  }

  LoggedRun& run() {
    if (run_.line == 0) run_.line = line_;
    return run_;
  }

  void end_run() {
    drop_partial_row();
    if (run_.line == 0) return;
    if (run_.rows.empty()) {
      note(run_.line, "this run stops before its first result");
    } else {
      log_.runs.push_back(std::move(run_));
    }
    run_ = {};
    time_unit_ = 1e-6;
  }

  // Any part of a header starts a run, unless it belongs to the header that is being read.
  LoggedRun& header(bool comes_first) {
    if (!run_.rows.empty() || (comes_first && !run_.devices.empty())) end_run();
    if (run().program.empty()) run_.program = std::exchange(program_, {});
    return run_;
  }

  bool read_comment(Words words) {
    if (const Words name = after(words, "starting:"); !name.empty() && has(words, "Collective")) {
      header(true).program = name[0];
    } else if (has(words, "nThread")) {
      header(true);
    } else if (const auto device = read_device(words)) {
      header(false).devices.push_back(*device);
    } else if (has(words, "algbw") && has(words, "busbw")) {
      header(false).has_redop_column = has(words, "redop") || has(words, "op");
      // The first nccl-tests printed milliseconds.
      time_unit_ = has(words, "res") ? 1e-3 : 1e-6;
    } else if (has(words, "bounds") && has(words, "FAILED")) {
      run_.failed_validation = true;
    } else {
      return has(words, "concluded:");
    }
    return true;
  }

  // A shell's echo of the command names the program, where old versions do not.
  void note_program(Words words) {
    for (const std::string_view word : words) {
      const std::string_view name = word.substr(word.rfind('/') + 1);
      if (name.ends_with("_perf") || name.ends_with("_perf_mpi")) program_ = name;
    }
  }

  void continue_row(Words words) {
    for (const std::string_view word : words) partial_.append(word).push_back(' ');
    if (auto row = read_row(words_of(partial_), time_unit_)) {
      partial_.clear();
      if (starts_another_run(run_, *row)) {
        note(partial_line_, "no header stands here, but the rows look like those of another run");
        end_run();
      }
      if (run_.rows.empty()) header(false);
      run_.rows.push_back(std::move(*row));
    } else if (partial_.size() > kLongestRow) {
      drop_partial_row();
    }
  }

  // nccl-tests print a row's first columns before they time it, so other output can land inside the row.
  void continue_broken_row(Words words) {
    for (std::size_t prefix = 0; prefix < words.size(); ++prefix) {
      const Words rest = words.subspan(prefix);
      if (read_timing(rest, time_unit_) && rest[1].find('.') != std::string_view::npos) return continue_row(rest);
    }
  }

  void drop_partial_row() {
    if (!partial_.empty()) note(partial_line_, "this row is cut off or garbled, and is left out");
    partial_.clear();
  }

  std::string file_;
  int line_ = 0;
  NcclLog log_;
  LoggedRun run_;
  std::string program_;
  double time_unit_ = 1e-6;
  std::string partial_;
  int partial_line_ = 0;
  std::string failure_;
};

}  // namespace

std::optional<DType> parse_nccl_type(std::string_view name) {
  using enum DType;
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"float", kFloat32},     {"double", kFloat64},    {"half", kFloat16},        {"bfloat16", kBFloat16},
      {"int8", kInt8},         {"char", kInt8},         {"uint8", kUInt8},         {"int", kInt32},
      {"int32", kInt32},       {"uint32", kInt32},      {"int64", kInt64},         {"uint64", kInt64},
      {"f8e4m3", kFloat8E4M3}, {"f8e5m2", kFloat8E5M2}, {"fp8_e4m3", kFloat8E4M3}, {"fp8_e5m2", kFloat8E5M2}};
  for (const auto& [known, dtype] : kTypes) {
    if (same_name(name, known)) return dtype;
  }
  return std::nullopt;
}

NcclLog parse_nccl_log(std::string_view text, const std::string& file) {
  Reader reader(file);
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    reader.read(text.substr(0, std::min(end, kLongestLine)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return reader.finish();
}

}  // namespace meshwright
