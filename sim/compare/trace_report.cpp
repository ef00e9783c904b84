#include "sim/compare/trace_report.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

constexpr double kHostBound = 0.1;
constexpr double kWorthSaying = 0.03;
constexpr double kSlowCollective = 1.5;

TracedRankTimes whole_file_times(const RankTimeline& rank, bool on_gpu) {
  std::vector<const Slice*> all, compute, communication;
  Nanoseconds end = 0;
  for (const Slice& slice : rank.slices) {
    if (!is_compute(slice.category) && slice.category != Category::kCommunication) continue;
    const bool communicates =
        slice.category == Category::kCommunication && (!on_gpu || rank.names[slice.name].starts_with("nccl"));
    (communicates ? communication : compute).push_back(&slice);
    all.push_back(&slice);
    end = std::max(end, slice.end);
  }
  TracedRankTimes times{.rank = rank.ranks.front(), .host = rank.host};
  if (all.empty()) return times;
  const double busy_s = covered_seconds(all);
  times.span_s = seconds_of(end - all.front()->start);
  times.compute_s = covered_seconds(compute);
  times.communication_s = covered_seconds(communication);
  times.exposed_communication_s = busy_s - times.compute_s;
  times.idle_s = times.span_s - busy_s;
  return times;
}

class Findings {
 public:
  Findings(const Timeline& timeline, const RankParts& mean) : timeline_(timeline), mean_(mean) {}

  void add_straggler(const std::optional<Straggler>& straggler) {
    if (straggler) return add(straggler->wait_s, straggler->sentence());
    const double waiting_s = mean_[kStragglersPart];
    if (waiting_s >= kWorthSaying * mean_.step_s) {
      add(waiting_s, fmt::format("ranks wait {} for each other, but for no one rank", share(waiting_s)));
    } else if (timeline_.ranks.size() > 1) {
      add(0, "no traced rank holds up the others");
    } else if (timeline_.world > 1) {
      add(0, "one rank's trace cannot show which rank is late, and its collectives' times include that waiting");
    }
  }

  void add_host(bool host_bound) {
    const double host_s = mean_[name_of(Category::kHost)], data_s = mean_[name_of(Category::kDataLoading)];
    const bool on_gpu = timeline_.origin == Timeline::Origin::kGpuTrace;
    if (data_s >= kWorthSaying * mean_.step_s)
      add(data_s, fmt::format("the data loader holds up each rank for {}", share(data_s)));
    if (const double stalled_s = mean_[kStallsPart]; stalled_s >= kWorthSaying * mean_.step_s) {
      add(stalled_s,
          fmt::format("the GPU stalls with work queued for {}: another process may use it, or the trace lacks kernels",
                      share(stalled_s)));
    }
    if (host_bound && data_s > host_s) return;
    const std::string culprits =
        host_s >= kWorthSaying * mean_.step_s ? ", while it is in " + host_culprits(timeline_) : "";
    add(host_bound ? host_s : 0,
        fmt::format("the host is {} limit: {} it for {}{}", host_bound ? "a" : "no",
                    on_gpu ? "the GPU waits for" : "operators wait for", share(host_s), culprits));
  }

  void add_communication(const std::vector<CollectiveSpeed>& speeds) {
    std::map<std::string, std::pair<double, double>> totals;  // measured and expected
    for (const CollectiveSpeed& speed : speeds) {
      auto& [measured_s, expected_s] = totals[speed.name];
      if (!speed.expected_time_s) continue;
      measured_s += speed.calls * speed.time_s;
      expected_s += speed.calls * *speed.expected_time_s;
    }
    for (const auto& [part, total] : totals) {
      if (mean_[part] < kWorthSaying * mean_.step_s) continue;
      const bool slow = total.first > kSlowCollective * total.second;
      const bool all_traced = std::ssize(timeline_.ranks) == timeline_.world;
      add(mean_[part], fmt::format("exposed {} takes {}{}{}", part, share(mean_[part]),
                                   slow ? fmt::format(", and runs at {:.0f}% of the speed that the cluster should give",
                                                      100 * total.second / total.first)
                                        : "",
                                   slow && !all_traced ? ", or waits for ranks that were not traced" : ""));
    }
    if (const double bubble_s = mean_[kBubblePart]; bubble_s >= kWorthSaying * mean_.step_s)
      add(bubble_s, fmt::format("a rank waits {} for the peers of its sends and receives, as in a pipeline's bubble",
                                share(bubble_s)));
  }

  std::vector<std::string> sorted() {
    std::ranges::stable_sort(found_, std::greater(), &std::pair<double, std::string>::first);
    std::vector<std::string> sentences;
    for (const auto& [seconds, clause] : found_) sentences.push_back(as_sentence(clause));
    return sentences;
  }

 private:
  void add(double seconds, std::string clause) { found_.emplace_back(seconds, std::move(clause)); }
  std::string share(double seconds) const {
    return fmt::format("{} a step ({:.0f}%)", format_seconds(seconds), 100 * seconds / mean_.step_s);
  }

  const Timeline& timeline_;
  const RankParts& mean_;
  std::vector<std::pair<double, std::string>> found_;
};

}  // namespace

std::string as_sentence(std::string clause) {
  if (!clause.empty()) clause[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(clause[0])));
  return clause + ".";
}

std::string host_culprits(const Timeline& timeline) {
  constexpr std::size_t kNamed = 3, kLongestName = 60;
  std::map<std::string_view, double> by_name;
  double all = 0;
  for (const RankTimeline& rank : timeline.ranks) {
    std::vector<double> waits(rank.names.size());
    const Slice* wait = nullptr;
    Nanoseconds loading_until = 0;
    for (const Slice& slice : rank.slices) {
      if (slice.category == Category::kHost && in_a_step(rank, slice)) {
        wait = &slice;
        waits[slice.name] += seconds_of(slice.end - std::clamp(loading_until, slice.start, slice.end));
      } else if (slice.category == Category::kDataLoading && slice.end > loading_until) {
        // Waiting for data is a part of its own.
        const Nanoseconds from = std::max(slice.start, loading_until);
        if (wait != nullptr && wait->end > from) waits[wait->name] -= seconds_of(std::min(wait->end, slice.end) - from);
        loading_until = slice.end;
      }
    }
    for (std::size_t name = 0; name < waits.size(); ++name) {
      if (waits[name] > 0) by_name[rank.names[name]] += waits[name];
      all += waits[name];
    }
  }
  std::vector<std::pair<std::string_view, double>> sorted(by_name.begin(), by_name.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string_view, double>::second);
  std::vector<std::string> named;
  for (std::size_t i = 0; i < std::min(kNamed, sorted.size()) && (i == 0 || sorted[i].second >= 0.05 * all); ++i)
    named.push_back(fmt::format("{} ({:.0f}%)", decode_text(std::string(sorted[i].first.substr(0, kLongestName))),
                                100 * sorted[i].second / all));
  return join(named, ", ");
}

TraceReport report_on(const ProfilerTraces& traces, const Cluster* cluster) {
  const Timeline& timeline = traces.timeline;
  const PartNames names({&timeline}, nullptr);
  TraceReport report{.device = timeline.ranks.front().device,
                     .step_times_s = step_times(timeline),
                     .collectives = collective_speeds(timeline, names, cluster)};
  std::vector<RankParts> ranks;
  for (const RankTimeline& rank : timeline.ranks) {
    TracedRankTimes& times =
        report.by_rank.emplace_back(whole_file_times(rank, timeline.origin == Timeline::Origin::kGpuTrace));
    times.clock_offset_s = seconds_of(traces.clock_offsets[ranks.size()]);
    const RankParts& parts = ranks.emplace_back(parts_of(timeline, rank, names));
    times.step_s = parts.step_s;
    times.breakdown = parts.parts;
  }
  const RankParts mean = mean_of(ranks);
  report.time_s = mean.step_s;
  report.breakdown = mean.parts;
  report.host_bound =
      mean[name_of(Category::kHost)] + mean[name_of(Category::kDataLoading)] >= kHostBound * mean.step_s;
  const std::optional<Straggler> straggler = find_straggler(ranks, mean.step_s);
  if (straggler && !straggler->part.empty()) report.slow_rank = straggler->ranks.front();
  Findings findings(timeline, mean);
  findings.add_straggler(straggler);
  findings.add_host(report.host_bound);
  findings.add_communication(report.collectives);
  report.findings = findings.sorted();
  return report;
}

}  // namespace meshwright
