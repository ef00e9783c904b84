#include "sim/profiler/traces.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/profiler/alignment.h"
#include "sim/profiler/steps.h"
#include "sim/search/workers.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;
using profiler::TracedRank;

// Each file that is being read holds its events in memory.
constexpr unsigned kMostReaders = 8;

bool file_starts_as_trace(const std::string& path) {
  std::string start(64 << 10, '\0');
  start.resize(profiler::file_bytes(path)(start.data(), start.size()));
  return starts_as_profiler_trace(start);
}

void add_folder(const std::string& folder, std::vector<std::string>& files, std::vector<std::string>& notes) {
  std::vector<std::string> found;
  std::error_code failure;
  // torchtitan puts each profiled iteration in a folder of its own.
  for (fs::recursive_directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const std::string name = lower(entry->path().filename().string());
    if (entry.depth() >= 1 || name.starts_with('.')) entry.disable_recursion_pending();
    std::error_code ignored;
    if (!name.starts_with('.') && (name.ends_with(".json") || name.ends_with(".json.gz")) &&
        entry->is_regular_file(ignored))
      found.push_back(entry->path().string());
  }
  if (failure) throw InputError("{}: cannot list it: {}", folder, failure.message());
  std::ranges::sort(found);
  for (const std::string& file : found) {
    // A trace that is cut off may be too short to be known for one.
    if (file_starts_as_trace(file) || fs::file_size(file, failure) == 0) {
      files.push_back(file);
    } else {
      notes.push_back(fmt::format("{} is no profiler trace, and is left out", file));
    }
  }
}

std::optional<Rank> rank_in_name(const std::string& file) {
  const std::string name = lower(fs::path(file).filename().string());
  std::size_t at = name.find("rank");
  if (at != std::string::npos) at = name.find_first_not_of("-_", at + 4);
  if (at == std::string::npos) return std::nullopt;
  const auto number = parse_integer(name.substr(at, name.find_first_not_of("0123456789", at) - at));
  return number && *number < limits::kRanks ? std::optional(static_cast<Rank>(*number)) : std::nullopt;
}

Rank settle_ranks(std::vector<TracedRank>& ranks, std::vector<std::string>& notes) {
  const TracedRank* sized = nullptr;
  Rank highest = 0;
  for (TracedRank& traced : ranks) {
    if (!traced.rank) traced.rank = rank_in_name(traced.file);
    if (!traced.rank) {
      traced.rank = static_cast<Rank>(&traced - ranks.data());
      if (ranks.size() > 1) traced.notes.emplace_back("the trace names no rank, so ranks go by the order of the files");
    }
    highest = std::max(highest, *traced.rank);
    if (traced.on_gpu != ranks.front().on_gpu) {
      const auto& [with, without] = traced.on_gpu ? std::tie(traced, ranks.front()) : std::tie(ranks.front(), traced);
      throw InputError("{} has GPU kernels and {} has none; import them apart", with.file, without.file);
    }
    if (!traced.world) continue;
    if (sized != nullptr && sized->world != traced.world) {
      throw InputError("{} is from a job of {}, but {} from one of {}; import them apart", sized->file,
                       format_count(*sized->world, "rank"), traced.file, *traced.world);
    }
    sized = &traced;
  }
  if (sized == nullptr && highest > 0)
    notes.push_back(fmt::format("no trace gives the world size, so it is taken to be {}", highest + 1));
  if (sized != nullptr && highest >= *sized->world)
    throw InputError("{} is from a job of {}, but the files make {}", sized->file, format_count(*sized->world, "rank"),
                     highest + 1);
  return sized != nullptr ? *sized->world : highest + 1;
}

/// A profiler with a repeating schedule writes a file for each round.
void keep_latest_of_each_rank(std::vector<TracedRank>& ranks, std::vector<std::string>& notes) {
  std::ranges::stable_sort(ranks, {}, [](const TracedRank& traced) { return std::pair(*traced.rank, -traced.origin); });
  const auto repeats = std::ranges::unique(ranks, {}, &TracedRank::rank);
  if (!repeats.empty()) {
    notes.push_back(fmt::format("where a rank has several traces the latest counts, which leaves out {}",
                                format_count(std::ssize(repeats), "file")));
  }
  ranks.erase(repeats.begin(), repeats.end());
}

ProfilerTraces assemble(std::vector<TracedRank> ranks, std::vector<std::string> notes) {
  ProfilerTraces result;
  result.timeline.world = settle_ranks(ranks, notes);
  result.timeline.origin = ranks.front().on_gpu ? Timeline::Origin::kGpuTrace : Timeline::Origin::kCpuTrace;
  keep_latest_of_each_rank(ranks, notes);
  result.clock_offsets = profiler::align_ranks(ranks);
  std::map<std::string, std::vector<Rank>> noted;
  for (TracedRank& traced : ranks) {
    for (const std::string& note : traced.notes) noted[note].push_back(*traced.rank);
    traced.timeline.ranks = {*traced.rank};
    result.timeline.ranks.push_back(std::move(traced.timeline));
  }
  for (const auto& [note, of] : noted) {
    notes.push_back(of.size() == ranks.size()
                        ? note
                        : fmt::format("rank{} {}: {}", of.size() > 1 ? "s" : "", format_ranges(of), note));
  }
  profiler::keep_steady_steps(result.timeline, notes);
  result.notes = std::move(notes);
  return result;
}

}  // namespace

bool starts_as_profiler_trace(std::string_view text) {
  text = trim(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0, 64 << 10));
  if (text.starts_with('['))
    return trim(text.substr(1)).starts_with('{') && text.find("\"ph\"") != std::string_view::npos;
  const auto keys = {"\"traceEvents\"", "\"schemaVersion\"", "\"deviceProperties\"", "\"distributedInfo\""};
  return text.starts_with('{') &&
         std::ranges::any_of(keys, [&](const char* key) { return text.find(key) != std::string_view::npos; });
}

bool holds_profiler_traces(const std::string& folder) {
  std::vector<std::string> files, notes;
  add_folder(folder, files, notes);
  return !files.empty();
}

bool names_profiler_trace(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return true;
  return fs::is_regular_file(path, ignored) && (lower(path).ends_with(".json.gz") || file_starts_as_trace(path));
}

ProfilerTraces read_profiler_traces(const std::vector<std::string>& paths, CancelToken cancel,
                                    const std::function<void(std::string_view)>& progress) {
  std::vector<std::string> files, notes;
  for (const std::string& path : paths) {
    std::error_code ignored;
    const std::size_t before = files.size();
    fs::is_directory(path, ignored) ? add_folder(path, files, notes) : files.push_back(path);
    if (files.size() == before)
      throw InputError("{}: the folder holds no PyTorch profiler trace, as .json or .json.gz", path);
  }
  if (files.empty()) throw InputError("give the profiler traces to read");
  std::vector<TracedRank> ranks(files.size());
  std::mutex mutex;
  std::size_t done = 0;
  const auto readers = static_cast<int>(std::min(std::thread::hardware_concurrency(), kMostReaders));
  search::share_out(files.size(), readers, [&](std::size_t i) {
    ranks[i] = profiler::trace_rank(profiler::read_events(profiler::file_bytes(files[i]), files[i], cancel), files[i]);
    const std::scoped_lock lock(mutex);
    if (progress) progress(fmt::format("read {} of {}", ++done, format_count(std::ssize(files), "trace")));
    return true;
  });
  cancel.check();
  return assemble(std::move(ranks), std::move(notes));
}

ProfilerTraces parse_profiler_trace(std::string_view text, const std::string& name) {
  std::vector<TracedRank> ranks;
  ranks.push_back(profiler::trace_rank(profiler::read_events(profiler::text_bytes(text), name), name));
  return assemble(std::move(ranks), {});
}

}  // namespace meshwright
