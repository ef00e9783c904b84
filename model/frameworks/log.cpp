#include "model/frameworks/log.h"

#include <algorithm>

#include "model/base/statistics.h"
#include "model/base/units.h"
#include "model/cluster/description.h"
#include "model/frameworks/megatron/log.h"
#include "model/frameworks/torchtitan/log.h"
#include "model/training/job/measured.h"

namespace meshwright {
namespace {

using exchange::Attempt;

constexpr double kWarmUpSlowdown = 1.1;

/// Warm-up is the first report after each start, and those after it that are still slower than the second half.
std::vector<double> steady_times(const Attempt& attempt) {
  std::vector<double> times;
  for (const auto& [step, by_rank] : attempt.reports) times.push_back(median(by_rank));
  if (times.size() < 2) return {};
  const double usual = median({times.begin() + std::ssize(times) / 2, times.end()});
  return {std::find_if(times.begin() + 1, times.end(), [&](double time) { return time <= kWarmUpSlowdown * usual; }),
          times.end()};
}

/// From torchtitan's own line, or from what nvidia-smi or NCCL printed.
std::optional<std::string> preset_in(std::string_view text) {
  constexpr std::size_t kLongestName = 32;
  for (std::size_t at = 0; (at = text.find("NVIDIA ", at)) != std::string_view::npos; ++at) {
    const std::string_view name = text.substr(at, kLongestName);
    if (const auto preset = preset_with_device(name.substr(0, name.find('\n')))) return preset;
  }
  return std::nullopt;
}

[[noreturn]] void fail_for_lack(const std::vector<Attempt>& attempts, const Source& source, bool megatron) {
  if (std::ranges::all_of(attempts, [](const Attempt& attempt) { return attempt.settings.empty(); })) {
    throw InputError("{}: the log lacks the job's settings, which {}; give the log from its start", source.name,
                     megatron ? "Megatron lists as its arguments on rank 0"
                              : "torchtitan prints as its device mesh, its model's size and its batch sizes");
  }
  throw InputError("{}: the log ends before any step past warm-up was timed{}", source.name,
                   megatron ? "; Megatron prints iterations on its last rank, so give that rank's log too" : "");
}

}  // namespace

bool looks_like_training_log(std::string_view text) {
  return exchange::looks_like_megatron_log(text) || exchange::looks_like_torchtitan_log(text);
}

TrainingLog read_training_log(std::string_view text, const Source& source, const Value& given) {
  if (!looks_like_training_log(text))
    throw InputError("{}: this is no Megatron or torchtitan training log", source.name);
  const bool megatron = exchange::looks_like_megatron_log(text);
  std::vector<std::string> notes;
  const std::vector<Attempt> attempts =
      megatron ? exchange::read_megatron_log(text, source, notes) : exchange::read_torchtitan_log(text, source);
  const auto last = std::find_if(attempts.rbegin(), attempts.rend(), [](const Attempt& attempt) {
    return !attempt.settings.empty() && !steady_times(attempt).empty();
  });
  if (last == attempts.rend()) fail_for_lack(attempts, source, megatron);

  TrainingLog log{megatron ? "megatron" : "torchtitan", last->import(given)};
  MeasuredStep measured;
  std::int64_t starts = 0, reports = 0, others = 0;
  for (const Attempt& attempt : attempts) {
    if (attempt.settings != last->settings) {
      others += attempt.settings.empty() && attempt.reports.empty() ? 0 : 1;
      continue;
    }
    ++starts;
    reports += std::ssize(attempt.reports);
    std::ranges::copy(steady_times(attempt), std::back_inserter(log.step_times_s));
    if (attempt.peak_bytes > measured.peak_bytes.value_or(0)) measured.peak_bytes = attempt.peak_bytes;
  }
  measured.time_s = median(log.step_times_s);
  notes.push_back(fmt::format("measured.time is the median of {}{}, with {} more left out as warm-up.",
                              format_count(std::ssize(log.step_times_s), "report"),
                              starts > 1 ? fmt::format(" from {} starts", starts) : "",
                              reports - std::ssize(log.step_times_s)));
  if (others > 0)
    notes.push_back(fmt::format("The job is that of line {}, and leaves out {} with other settings.", last->line,
                                format_count(others, "start")));
  if (const auto preset = preset_in(text)) {
    log.imported.job.set("cluster", *preset);
    if (!given.contains("cluster"))
      notes.push_back(fmt::format("The cluster is taken to be {}, by its GPU; cluster=... sets it.", *preset));
  } else if (!given.contains("cluster")) {
    notes.emplace_back("The log names no GPU of a preset, so predictions are for dgx-h100; cluster=... sets it.");
  }
  log.imported.job.set("measured", measured_keys(measured));
  log.imported.notes.insert(log.imported.notes.end(), notes.begin(), notes.end());
  return log;
}

}  // namespace meshwright
