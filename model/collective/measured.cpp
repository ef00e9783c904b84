#include "model/collective/measured.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/cluster/description.h"
#include "model/collective/nccl_log.h"
#include "model/collective/results.h"

namespace meshwright {
namespace {

using enum CollectiveOp;
using Row = LoggedRun::Row;

constexpr double kRounding = 0.005;  // of a printed bandwidth

const Row& largest_row(const LoggedRun& run) {
  return *std::max_element(run.rows.begin(), run.rows.end(), [](auto& a, auto& b) { return a.bytes < b.bytes; });
}

// 1, or for ops whose `count` is one rank's part, the number of ranks.
std::int64_t parts_of(const Row& row) {
  return row.count > 0 ? row.bytes / row.count / size_of(parse_nccl_type(row.type).value_or(DType::kFloat32)) : 1;
}

double bus_ratio(const Row& row) { return row.out_of_place.busbw / std::max(row.out_of_place.algbw, 1e-9); }

// Only ops that leave a rank's own part at home have a busbw below their algbw, whatever the count column says.
bool keeps_own_part(const Row& row) {
  return row.out_of_place.busbw + 2 * kRounding < row.out_of_place.algbw && bus_ratio(row) > 0.45;
}

// Old versions do not name the op, but their columns differ. All-to-all and send/receive check no in-place result.
CollectiveOp op_from_columns(const LoggedRun& run, const std::string& file) {
  const Row& row = largest_row(run);
  const bool out_of_place_only = row.out_of_place.checked && row.in_place && !row.in_place->checked;
  if (parts_of(row) > 1 || keeps_own_part(row)) {
    if (!row.redop.empty()) return kReduceScatter;
    if (row.out_of_place.checked) return out_of_place_only ? kAllToAll : kAllGather;
    const std::string name = lower(std::filesystem::path(file).filename().string());
    if (name.find("gather") != std::string::npos) return kAllGather;
    return glob_matches("*all*to*all*", name) || run.has_redop_column.value_or(false) ? kAllToAll : kAllGather;
  }
  if (row.root >= 0) return row.redop.empty() ? kBroadcast : kReduce;
  const bool one_pass = run.devices.size() > 2 && std::abs(bus_ratio(row) - 1) < 0.1;
  return out_of_place_only || one_pass || row.redop.empty() ? kSendRecv : kAllReduce;
}

// Without a list of devices, the ranks show in a row's count, or in its busbw over its algbw.
std::optional<std::int64_t> ranks_from_columns(const LoggedRun& run, CollectiveOp op) {
  const Row& row = largest_row(run);
  if (parts_of(row) > 1) return parts_of(row);
  const LoggedRun::Timing& timing = row.out_of_place;
  if ((op != kAllReduce && !keeps_own_part(row)) || timing.algbw < 1) return std::nullopt;
  const double passes = op == kAllReduce ? 2 : 1;
  const double least = passes / (passes - (timing.busbw - kRounding) / (timing.algbw + kRounding));
  const double most = passes / (passes - (timing.busbw + kRounding) / (timing.algbw - kRounding));
  if (most < least || most > limits::kRanks || std::ceil(least) != std::floor(most)) return std::nullopt;
  return static_cast<std::int64_t>(most);
}

// Under NCCL_TESTS_SPLIT each group has a communicator of its own, and the first stands for all. Returns whether the
// list is whole. If it is not, as in a log cut off at the top, the numbers of its ranks and devices tell the rest.
bool describe_devices(const LoggedRun& run, MeasuredSweep& sweep) {
  std::set<std::int64_t> listed;
  std::set<std::int64_t> groups;
  std::map<std::string, std::int64_t> on_host;
  std::int64_t ranks = 0;
  std::int64_t most = 0;
  std::int64_t last_index = 0;
  for (const LoggedRun::Device& device : run.devices) {
    groups.insert(device.group);
    if (!listed.insert(device.rank).second || device.group != run.devices.front().group) continue;
    ++ranks;
    most = std::max(most, ++on_host[device.host]);
    last_index = std::max(last_index, device.index);
  }
  const std::int64_t all = std::max(std::ssize(listed), std::min<std::int64_t>(*listed.rbegin(), limits::kRanks) + 1);
  const bool whole = all == std::ssize(listed);
  if (!whole) ranks = std::max(ranks, all / std::ssize(groups));
  if (!whole && groups.size() == 1) most = std::max(most, std::min(last_index, ranks - 1) + 1);
  sweep.listed_ranks = all;
  sweep.job.set("ranks", ranks);
  sweep.job.set("ranks_per_node", most);
  const auto preset = preset_with_device(run.devices.front().name);
  if (preset) sweep.job.set("cluster", *preset);
  if (most > preset_cluster(preset.value_or("dgx-h100")).devices_per_node) {
    sweep.job.set("cluster", Value::map({{"preset", preset.value_or("dgx-h100")}, {"devices_per_node", most}}));
  }
  return whole;
}

// The same chip as a preset's, but linked otherwise.
bool only_resembles_preset(const std::string& device) {
  const std::string name = lower(device);
  const auto patterns = {"*pcie*", "* nvl", "*gh200*", "*a800*"};
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const char* pattern) { return glob_matches(pattern, name); });
}

bool has_wrong_values(const Row& row) { return row.out_of_place.wrong || (row.in_place && row.in_place->wrong); }

void set_results(MeasuredSweep& sweep, const std::vector<std::pair<std::int64_t, double>>& times) {
  const Field job(sweep.job);
  const auto op = parse_collective_op(job["op"].text_or(""));
  if (job["op"] && !op) job["op"].fail("'{}' is not a collective that nccl-tests time", job["op"].text());
  const auto ranks = static_cast<Rank>(job["ranks"].integer_or(0, 1, limits::kRanks));
  std::set<std::int64_t> sizes;
  sweep.results.clear();
  for (const auto& [bytes, seconds] : times) {
    CollectiveResult& row =
        sweep.results.emplace_back(result_row(op.value_or(kSendRecv), std::max(ranks, 1), bytes, seconds));
    if (!op) row.op.reset();
    if (!op || ranks == 0) row.busbw.reset();
    if (bytes > 0) sizes.insert(bytes);
  }
  if (!sizes.empty()) sweep.job.set("bytes", Value::list(sizes));
}

MeasuredSweep sweep_of(const LoggedRun& run, const std::string& file, const Value& given,
                       std::vector<std::string>& notes) {
  MeasuredSweep sweep{.origin = run.line > 0 ? fmt::format("{}:{}", file, run.line) : file,
                      .job = Value::map({{"kind", "collective"}})};
  const auto note = [&](std::string_view key, const std::string& what) {
    if (!given.contains(key))
      notes.push_back(fmt::format("{}: {}; set {}=... if that is wrong", sweep.origin, what, key));
  };
  const CollectiveOp op = parse_collective_op(run.program).value_or(op_from_columns(run, file));
  if (run.program.ends_with("_perf") && !parse_collective_op(run.program)) {
    note("op", fmt::format("{} cannot be predicted", run.program));
  } else {
    sweep.job.set("op", name_of(op));
    if (!parse_collective_op(run.program)) note("op", fmt::format("the columns look like {}", name_of(op)));
  }
  if (!run.devices.empty()) {
    if (!describe_devices(run, sweep)) {
      note("ranks", fmt::format("some devices are not listed, but the others imply {} ranks, {} a node",
                                sweep.job["ranks"].integer(), sweep.job["ranks_per_node"].integer()));
    }
  } else if (const auto ranks = ranks_from_columns(run, op)) {
    sweep.job.set("ranks", *ranks);
    note("ranks", fmt::format("no devices are listed, but the columns imply {} ranks", *ranks));
  } else {
    note("ranks", "no devices are listed, so the ranks are unknown");
  }
  const std::string device = run.devices.empty() ? "" : run.devices.front().name;
  if (const auto preset = preset_with_device(device); !preset) {
    note("cluster", "the log names no GPU of a preset, so predictions are for dgx-h100");
  } else if (only_resembles_preset(device)) {
    note("cluster",
         fmt::format("no preset has the {}, so predictions are for {}, whose links differ", device, *preset));
  }
  if (run.failed_validation || std::any_of(run.rows.begin(), run.rows.end(), has_wrong_values))
    notes.push_back(
        fmt::format("{}: this run failed its validation, so its times are those of wrong results", sweep.origin));
  sweep.job.set("dtype", name_of(parse_nccl_type(run.rows.front().type).value_or(DType::kFloat32)));
  apply_given(sweep.job, given);
  std::vector<std::pair<std::int64_t, double>> times;
  times.reserve(run.rows.size());
  for (const Row& row : run.rows) times.emplace_back(row.bytes, row.out_of_place.seconds);
  set_results(sweep, times);
  return sweep;
}

MeasuredFile read_sweeps(const std::string& text, const std::string& path, const Value& given) {
  const Value document = parse_document(text, source_of_file(path));
  const Field root(document);
  root.allow_only({"source", "licence", "cluster", "sweeps"});
  MeasuredFile file;
  for (const Field& entry : root["sweeps"].items()) {
    entry.allow_only({"op", "ranks", "ranks_per_node", "dtype", "bytes", "time_s"});
    const std::vector<Field> sizes = entry["bytes"].items();
    const std::vector<Field> seconds = entry["time_s"].items();
    if (sizes.size() != seconds.size()) entry["time_s"].fail("has {} times for {} sizes", seconds.size(), sizes.size());
    if (sizes.empty()) entry["bytes"].fail("a sweep has at least one size");
    std::vector<std::pair<std::int64_t, double>> times;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      times.emplace_back(sizes[i].integer(0, limits::kTensorBytes), seconds[i].number(1e-12, 1e6));
    }
    MeasuredSweep sweep{path, entry.value(), {}, entry["ranks"].integer(1, limits::kRanks)};
    sweep.job.erase("time_s");
    sweep.job.set("kind", "collective");
    if (root["cluster"]) sweep.job.set("cluster", root["cluster"].value());
    apply_given(sweep.job, given);
    set_results(sweep, times);
    file.sweeps.push_back(std::move(sweep));
  }
  if (file.sweeps.empty()) root["sweeps"].fail("the file holds no results");
  return file;
}

}  // namespace

void apply_given(Value& job, const Value& given) {
  Field(given).allow_only({"op", "ranks", "ranks_per_node", "cluster"});
  if (given["cluster"].is_map() && job["cluster"].is_text())
    job.set("cluster", Value::map({{"preset", job["cluster"]}}));
  job.merge(given);
}

std::string read_log(const std::string& path) {
  constexpr std::int64_t kLogBytes = std::int64_t{1} << 30;  // NCCL_DEBUG=INFO makes them long
  return read_text_file(path, kLogBytes);
}

MeasuredFile read_measured(const std::string& path, const Value& given) {
  return parse_measured(read_log(path), path, given);
}

MeasuredFile parse_measured(const std::string& text, const std::string& path, const Value& given) {
  const bool json = trim(text).starts_with('{');
  if (json && text.find("\"sweeps\"") != std::string::npos) return read_sweeps(text, path, given);
  const std::string name = source_of_file(path).name;
  NcclLog log = json ? parse_nccl_json(text, path) : parse_nccl_log(text, name);
  MeasuredFile file{.notes = std::move(log.notes)};
  for (const LoggedRun& run : log.runs) file.sweeps.push_back(sweep_of(run, name, given, file.notes));
  return file;
}

}  // namespace meshwright
