#include "sim/regress/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "model/base/absent.h"
#include "model/base/document.h"
#include "model/base/statistics.h"
#include "model/base/text.h"
#include "model/links/links.h"
#include "sim/engine/simulate.h"
#include "sim/kinds/kinds.h"
#include "sim/store/run_summary.h"

namespace meshwright {
namespace {

// Steps that have become unsteady are a change too, so their spread excuses only this share of the expected time.
constexpr double kMostNoise = 0.25;

Finding held_against(const SuiteCase& job, double expected_s, double measured_s, double spread_s,
                     double usual_spread_s = 0) {
  const double limit_s =
      expected_s * (1 + job.tolerance) + std::max(usual_spread_s, std::min(spread_s, kMostNoise * expected_s));
  Finding finding{job.name, measured_s <= limit_s, false, expected_s, measured_s, limit_s};
  if (measured_s < expected_s - (limit_s - expected_s)) finding.note = "Faster than expected.";
  return finding;
}

Finding judge_total(const SuiteCase& job, const LoadedRun* reference, const std::vector<LoadedRun>& attempts) {
  const LoadedRun& best = *std::min_element(
      attempts.begin(), attempts.end(), [](const auto& a, const auto& b) { return a.record.time_s < b.record.time_s; });
  if (reference == nullptr) return {.job = job.name, .measured_s = best.record.time_s, .note = "Recorded."};
  const RunRecord& before = reference->record;
  Finding finding = held_against(job, before.time_s.value_or(0), best.record.time_s.value_or(0), spread_of(best.record),
                                 spread_of(before));
  if (!finding.passed) {
    const Comparison comparison = compare_runs(*reference, best);
    finding.host = comparison.slow_host;
    finding.link = comparison.slow_link;
    finding.rank = comparison.slow_rank;
    const bool unsteady = comparison.second_s - comparison.first_s <= comparison.spread_s;
    finding.note =
        unsteady ? "The step times vary widely: something else may be using the machines." : comparison.cause;
  } else if (read_summary(before).fits == true && read_summary(best.record).fits == false) {
    finding.passed = false;
    finding.note = "The baseline fitted in memory, and this does not.";
  }
  return finding;
}

// Empty if the reference ran the same plan on the same cluster.
std::string what_differs(const RunRecord& before, const RunRecord& now) {
  constexpr std::size_t kLongestShown = 24;
  if (before.plan_hash == now.plan_hash && before.cluster_name == now.cluster_name) return "";
  std::set<std::string> keys(before.job.keys().begin(), before.job.keys().end());
  keys.insert(now.job.keys().begin(), now.job.keys().end());
  keys.erase("measured");
  std::vector<std::string> changes;
  for (const std::string& key : keys) {
    const Value& value = before.job[key];
    if (to_json(value) == to_json(now.job[key])) continue;
    const std::string was = value.is_null() ? "unset" : value.is_text() ? value.text() : to_json(value);
    changes.push_back(fmt::format("{} was {}", key, was.size() > kLongestShown ? "different" : was));
  }
  if (changes.empty()) return "The plan has changed.";
  const std::string suite = read_summary(before).marks.suite;
  return fmt::format("The baseline, run {}{}, is of a different job: {}.", before.id,
                     suite.empty() ? "" : " of suite " + suite, join(changes, ", "));
}

Cluster cluster_of(const LoadedRun& run) { return read_cluster(Field(run.record.cluster, "cluster"), "local"); }

// The CPU ranks of a host share one loopback device, and differ only in how they were scheduled. The median stands for
// it.
std::vector<LinkTime> with_one_loopback_per_host(std::vector<LinkTime> links, const Cluster& cluster) {
  std::map<int, std::vector<LinkTime>> by_node;
  for (const LinkTime& link : links) {
    if (!link.leaves_node) by_node[cluster.node_of(link.rank)].push_back(link);
  }
  std::erase_if(links, [](const LinkTime& link) { return !link.leaves_node; });
  for (auto& [node, ranks] : by_node) {
    std::ranges::sort(ranks, {}, &LinkTime::seconds);
    links.emplace_back(ranks[(ranks.size() - 1) / 2]).link = "loopback";
  }
  return links;
}

std::vector<LinkTime> links_of(const LoadedRun& run) {
  if (!run.plan || !kind_named(run.plan->kind).judged_by_link)
    throw InputError("run {} of '{}' is not of a links job", run.record.id, run.record.name);
  const Cluster cluster = cluster_of(run);
  std::vector<LinkTime> links = link_times(*run.plan, run.trace, cluster);
  return cluster.shared_cores > 0 ? with_one_loopback_per_host(std::move(links), cluster) : links;
}

// Links may differ by design, as in an NVLink mesh. This gives each pair of places in a node its time over that of the
// median link: in the reference if that paired the ranks alike, else in a simulation of the cluster without faults.
class Proportions {
 public:
  Proportions(const LoadedRun* reference, const LoadedRun& run) {
    // The ranks of a host's CPUs differ by noise alone.
    if (run.record.backend == "cpu" || !run.plan) return;
    Cluster sound = cluster_of(run);
    sound.degraded_links.clear();
    sound.slow_devices.clear();
    const auto per_node = [](const LoadedRun& of) {
      return std::min<std::int64_t>(of.record.ranks, cluster_of(of).devices_per_node);
    };
    const bool alike = reference != nullptr && per_node(*reference) == per_node(run) &&
                       reference->record.job["peers"] == run.record.job["peers"];
    std::map<bool, std::vector<double>> by_kind;
    std::map<Place, std::vector<double>> by_place;
    for (const LinkTime& link :
         alike ? links_of(*reference) : link_times(*run.plan, simulate(*run.plan, sound).trace, sound)) {
      by_kind[link.leaves_node].push_back(link.seconds);
      for (const auto& [peer, seconds] : link.seconds_by_peer)
        by_place[{link.leaves_node, link.link, peer}].push_back(seconds);
    }
    for (const auto& [place, seconds] : by_place) {
      const double usual_s = median(by_kind[std::get<bool>(place)]);
      if (usual_s > 0 && median(seconds) > 0) ratios_[place] = median(seconds) / usual_s;
    }
  }

  struct Scaled {
    double seconds = 0;
    double ratio = 1;
    double level() const { return seconds / ratio; }
  };

  // With the peer that does best for its place.
  Scaled of(const LinkTime& link) const {
    std::optional<Scaled> best;
    for (const auto& [peer, seconds] : link.seconds_by_peer) {
      const auto found = ratios_.find({link.leaves_node, link.link, peer});
      const Scaled scaled{seconds, found != ratios_.end() ? found->second : 1};
      if (!best || scaled.level() < best->level()) best = scaled;
    }
    return best.value_or(Scaled{link.seconds});
  }

 private:
  using Place = std::tuple<bool, std::string, int>;
  std::map<Place, double> ratios_;
};

// The time of the median link within a node (false), and of that between nodes (true).
std::map<bool, double> typical_of(const std::vector<LinkTime>& links, const Proportions& proportions) {
  std::map<bool, std::vector<double>> by_kind;
  for (const LinkTime& link : links) by_kind[link.leaves_node].push_back(proportions.of(link).level());
  std::map<bool, double> typical;
  for (const auto& [kind, seconds] : by_kind) typical[kind] = median(seconds);
  return typical;
}

// A link is held against the typical link in its place, so the reference may come from other hosts.
std::vector<Finding> judge_links(const SuiteCase& job, const LoadedRun* reference,
                                 const std::vector<LoadedRun>& attempts) {
  const Proportions proportions(reference, attempts.front());
  std::vector<LinkTime> best = links_of(attempts.front());
  for (std::size_t attempt = 1; attempt < attempts.size(); ++attempt) {
    const std::vector<LinkTime> again = links_of(attempts[attempt]);
    for (std::size_t i = 0; i < std::min(best.size(), again.size()); ++i) {
      if (proportions.of(again[i]).level() < proportions.of(best[i]).level()) best[i] = again[i];
    }
  }
  std::map<bool, double> typical = typical_of(reference != nullptr ? links_of(*reference) : best, proportions);
  typical.merge(typical_of(best, proportions));

  std::vector<Finding> findings;
  for (const LinkTime& link : best) {
    const auto [seconds, ratio] = proportions.of(link);
    Finding& finding =
        findings.emplace_back(held_against(job, typical[link.leaves_node] * ratio, seconds, link.spread_s));
    finding.host = link.host;
    finding.link = link.link;
    finding.rank = link.rank;
    const std::string peers =
        link.peers > 1 ? fmt::format("each of {} peers", link.peers) : "its only peer, so either end may be at fault";
    if (!finding.passed)
      finding.note = fmt::format("{} of {} {} slow with {}.", link.link, link.host,
                                 link.link.starts_with("NICs") ? "are" : "is", peers);
  }
  const auto excess = [](const Finding& finding) {
    return finding.measured_s.value_or(0) / finding.limit_s.value_or(1);
  };
  std::stable_sort(findings.begin(), findings.end(),
                   [&](const auto& a, const auto& b) { return excess(a) > excess(b); });
  if (findings.empty() || !all_passed(findings)) {
    std::erase_if(findings, [](const Finding& finding) { return finding.passed; });
    return findings;
  }
  const Finding& worst = findings.front();
  return {{job.name,
           true,
           false,
           worst.expected_s,
           worst.measured_s,
           worst.limit_s,
           "",
           "",
           {},
           findings.size() > 1 ? fmt::format("The slowest of {} links.", findings.size()) : "The only link."}};
}

}  // namespace

std::vector<Finding> judge(const SuiteCase& job, const LoadedRun* reference, const std::vector<LoadedRun>& attempts) {
  const RunRecord& run = attempts.front().record;
  std::vector<Finding> findings = kind_named(run.kind).judged_by_link
                                      ? judge_links(job, reference, attempts)
                                      : std::vector{judge_total(job, reference, attempts)};
  if (const std::string differs = reference != nullptr ? what_differs(reference->record, run) : ""; !differs.empty()) {
    for (Finding& finding : findings) finding.note += (finding.note.empty() ? "" : " ") + differs;
  }
  return findings;
}

bool slow_links_repeat(const SuiteCase& job, const std::vector<Finding>& findings,
                       const std::vector<LoadedRun>& attempts) {
  if (!kind_named(attempts.front().record.kind).judged_by_link) return true;
  std::map<std::pair<std::string, std::string>, std::vector<double>> seconds;
  for (const LoadedRun& attempt : attempts) {
    for (const LinkTime& link : links_of(attempt)) seconds[{link.host, link.link}].push_back(link.seconds);
  }
  return std::ranges::all_of(findings, [&](const Finding& finding) {
    std::vector<double>& times = seconds[{finding.host, finding.link}];
    std::ranges::sort(times);
    return finding.passed || times.size() < 2 || times[1] <= times[0] * (1 + job.tolerance);
  });
}

bool all_passed(const std::vector<Finding>& findings) {
  return std::all_of(findings.begin(), findings.end(), [](const Finding& finding) { return finding.passed; });
}

std::string_view status_of(const Finding& finding) {
  return finding.passed ? "passed" : finding.errored ? "error" : "failed";
}

Value to_value(const std::vector<Finding>& findings) {
  Value list = Value::list();
  for (const Finding& finding : findings) {
    list.push(Value::map({{"job", finding.job},
                          {"passed", finding.passed},
                          {"errored", finding.errored},
                          {"expected_s", or_null(finding.expected_s)},
                          {"measured_s", or_null(finding.measured_s)},
                          {"limit_s", or_null(finding.limit_s)},
                          {"host", or_null(finding.host)},
                          {"link", or_null(finding.link)},
                          {"rank", or_null(finding.rank)},
                          {"note", finding.note}}));
  }
  return list;
}

std::vector<Finding> findings_from(const Value& verdicts) {
  const auto number = [](const Value& value) {
    return value.is_number() ? std::optional(value.number()) : std::nullopt;
  };
  std::vector<Finding> findings;
  for (const Value& verdict : verdicts.items()) {
    findings.push_back({verdict["job"].text(), verdict["passed"].flag(), verdict["errored"].flag(),
                        number(verdict["expected_s"]), number(verdict["measured_s"]), number(verdict["limit_s"]),
                        verdict["host"].text(), verdict["link"].text(), number(verdict["rank"]),
                        verdict["note"].text()});
  }
  return findings;
}

}  // namespace meshwright
