#include "gui/models/timeline.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <unordered_map>

#include "model/base/text.h"
#include "model/plan/text.h"

namespace meshwright::gui {
namespace {

constexpr double kNarrowestWholeBar = 3;
constexpr std::size_t kMostDeliveries = 300'000;

/// Numbers the categories in the order that they are met.
class Categories {
 public:
  explicit Categories(std::vector<std::string>& names) : names_(names) {}

  std::uint16_t of(const ExecutedOp& executed, const std::string* group) {
    const bool is_kernel = std::holds_alternative<Kernel>(executed.op->action);
    const bool is_disk = std::holds_alternative<FileAccess>(executed.op->action);
    const int local = is_disk                                              ? -2
                      : !is_kernel && executed.label.phase == Phase::kNone ? -1
                                                                           : static_cast<int>(executed.label.phase);
    const auto [entry, fresh] = known_.try_emplace({group, group != nullptr ? 0 : local});
    if (!fresh) return entry->second;
    const std::string name = group != nullptr ? *group
                             : is_disk        ? "disk"
                             : local < 0      ? "copy"
                                              : phase_name(executed.label.phase);
    entry->second = static_cast<std::uint16_t>(std::find(names_.begin(), names_.end(), name) - names_.begin());
    if (entry->second == names_.size()) names_.push_back(name);
    return entry->second;
  }

 private:
  std::vector<std::string>& names_;
  std::map<std::pair<const std::string*, int>, std::uint16_t> known_;
};

bool is_track_for(const Track& track, const Op& op, const std::string* group) {
  return track.stream == op.stream && track.communicates == (group != nullptr) &&
         (group == nullptr || track.name == *group);
}

std::vector<Track> tracks_of(const TracedPlan& traced, int rank_class, Categories& categories) {
  const Rank rank = traced.rank_of(rank_class);
  const RankTrace& times = traced.times(rank);
  std::vector<Track> tracks;
  for (OpIndex index = 0; index < std::ssize(times.end); ++index) {
    const ExecutedOp& executed = traced.at({rank, index});
    const Op& op = *executed.op;
    if (std::holds_alternative<Mark>(op.action)) continue;
    const std::string* group = traced.group_name(op);
    auto track = std::find_if(tracks.begin(), tracks.end(), [&](const Track& t) { return is_track_for(t, op, group); });
    if (track == tracks.end()) {
      const std::string name = group != nullptr ? *group : op.stream == 0 ? "compute" : "other work";
      track = tracks.insert(track, {rank_class, op.stream, name, group != nullptr});
    }
    const Nanoseconds start = times.start[index], busy = group != nullptr ? traced.busy_from({rank, index}) : start;
    const std::uint16_t category = categories.of(executed, group);
    if (busy > start) track->waits.add({start, busy, index, category});
    track->work.add({busy, times.end[index], index, category, group == nullptr && executed.label.microbatch % 2 == 1});
  }
  std::sort(tracks.begin(), tracks.end(), [](const Track& a, const Track& b) {
    return std::tie(a.communicates, a.stream, a.name) < std::tie(b.communicates, b.stream, b.name);
  });
  std::map<std::string, int> bands;
  for (Track& track : tracks)
    track.band = bands.try_emplace(track.communicates ? track.name : "", bands.size()).first->second;
  for (Track& track : tracks) track.bands = static_cast<int>(bands.size());
  return tracks;
}

/// A rank's receiving ops in order, by group and sender.
using Inbox = std::map<std::pair<GroupId, Rank>, std::deque<OpIndex>>;

template <typename Visit>
void for_each_exchange(const TracedPlan& traced, Rank rank, Visit visit) {
  for (OpIndex index = 0; index < std::ssize(traced.times(rank).end); ++index) {
    if (const auto* exchange = std::get_if<Exchange>(&traced.at({rank, index}).op->action)) visit(index, *exchange);
  }
}

Inbox inbox_of(const TracedPlan& traced, Rank rank) {
  Inbox inbox;
  for_each_exchange(traced, rank, [&](OpIndex index, const Exchange& exchange) {
    for (const Transfer& receive : exchange.receives)
      inbox[{exchange.group, traced.membership.peer(exchange, receive, rank)}].push_back(index);
  });
  return inbox;
}

}  // namespace

void Lane::add(Slice slice) {
  if (!slices_.empty()) slice.start = std::max(slice.start, slices_.back().end);
  slice.end = std::max(slice.end, slice.start + 1);
  slices_.push_back(slice);
  busy_before_.push_back(busy_before_.back() + slice.end - slice.start);
}

// The answer is usually close to `from`, so it gallops there.
std::size_t Lane::first_ending_after(double time, std::size_t from) const {
  const auto is_over = [&](const Slice& slice) { return static_cast<double>(slice.end) <= time; };
  std::size_t stride = 1;
  for (; from + stride < slices_.size() && is_over(slices_[from + stride]); stride *= 2) from += stride;
  const auto limit = slices_.begin() + std::min(from + stride, slices_.size());
  return std::partition_point(slices_.begin() + from, limit, is_over) - slices_.begin();
}

std::vector<Bar> Lane::bars(const TimeWindow& window, int width) const {
  const double origin = window.begin() * 1e9, step = window.span() * 1e9 / std::max(width, 1);
  const auto column_of = [&](Nanoseconds time) {
    return static_cast<int>(std::clamp((static_cast<double>(time) - origin) / step, 0.0, static_cast<double>(width)));
  };
  std::vector<Bar> bars;
  std::size_t first = 0;
  for (int x = 0; x < width;) {
    const double from = origin + x * step, to = from + step;
    first = first_ending_after(from, first);
    if (first == slices_.size()) break;
    const Slice& slice = slices_[first];
    if (column_of(slice.start) > x) {
      x = column_of(slice.start);
      continue;
    }
    if (static_cast<double>(slice.end - slice.start) >= kNarrowestWholeBar * step && column_of(slice.end) > x) {
      bars.push_back({x, column_of(slice.end), &slice, true, kFullBar});
      x = bars.back().right;
      continue;
    }
    const std::size_t last = first_ending_after(to, first);
    const double into_last = last < slices_.size() ? std::max(0.0, to - static_cast<double>(slices_[last].start)) : 0;
    const double busy = static_cast<double>(busy_before_[last] - busy_before_[first]) + into_last -
                        std::max(0.0, from - static_cast<double>(slice.start));
    // The slice at half of the busy time, so that many short kernels do not outvote a long one.
    const double half =
        static_cast<double>(busy_before_[first]) + std::max(0.0, from - static_cast<double>(slice.start)) + busy / 2;
    const auto past_half = std::partition_point(
        busy_before_.begin() + first + 1, busy_before_.begin() + std::min(last + 1, slices_.size()),
        [&](Nanoseconds before) { return static_cast<double>(before) <= half; });
    const Slice* shown = &slices_[past_half - busy_before_.begin() - 1];
    const int fullness = std::clamp(static_cast<int>(std::ceil(kFullBar * busy / step)), 1, kFullBar);
    Bar* before = bars.empty() ? nullptr : &bars.back();
    if (before != nullptr && !before->whole && before->right == x && before->fullness == fullness &&
        before->slice->category == shown->category && before->slice->odd == shown->odd) {
      ++before->right;
    } else {
      bars.push_back({x, x + 1, shown, false, fullness});
    }
    ++x;
  }
  return bars;
}

const Slice* Lane::near(double time_s, double reach_s) const {
  const std::size_t after = first_ending_after(time_s * 1e9, 0);
  const Slice* nearest = nullptr;
  for (std::size_t at = after - std::min<std::size_t>(after, 1); at <= after && at < slices_.size(); ++at) {
    const double gap = std::max(to_seconds(slices_[at].start) - time_s, time_s - to_seconds(slices_[at].end));
    if (gap > reach_s) continue;
    reach_s = gap;
    nearest = &slices_[at];
  }
  return nearest;
}

Timeline::Timeline(const TracedPlan& traced, CancelToken cancel) {
  Categories numbering(categories);
  for (int rank_class = 0; rank_class < traced.classes(); ++rank_class) {
    cancel.check();
    first_track.push_back(tracks.size());
    for (Track& track : tracks_of(traced, rank_class, numbering)) {
      ops += std::ssize(track.work.slices());
      tracks.push_back(std::move(track));
    }
  }
  first_track.push_back(tracks.size());
}

const Track* Timeline::track_of(const TracedPlan& traced, OpRef ref) const {
  const Op& op = *traced.at(ref).op;
  const int rank_class = traced.class_of(ref.rank);
  for (std::size_t at = first_track[rank_class]; at < first_track[rank_class + 1]; ++at) {
    if (is_track_for(tracks[at], op, traced.group_name(op))) return &tracks[at];
  }
  return nullptr;
}

std::vector<Lane> Timeline::filtered(const TracedPlan& traced, const std::function<bool(OpRef)>& passes) const {
  std::vector<Lane> lanes(tracks.size());
  for (std::size_t at = 0; at < tracks.size(); ++at) {
    for (const Slice& slice : tracks[at].work.slices()) {
      if (passes({traced.rank_of(tracks[at].rank_class), slice.op})) lanes[at].add(slice);
    }
  }
  return lanes;
}

std::vector<Delivery> deliveries(const TracedPlan& traced, CancelToken cancel) {
  std::vector<Delivery> found;
  std::map<Rank, Inbox> inboxes;
  for (int rank_class = 0; rank_class < traced.classes(); ++rank_class) {
    const Rank rank = traced.rank_of(rank_class);
    for_each_exchange(traced, rank, [&](OpIndex index, const Exchange& exchange) {
      for (const Transfer& send : exchange.sends) {
        const Rank peer = traced.membership.peer(exchange, send, rank);
        if (!traced.has(peer) || traced.class_of(peer) == rank_class || found.size() > kMostDeliveries) continue;
        cancel.check();
        if (!inboxes.contains(peer)) inboxes[peer] = inbox_of(traced, peer);
        std::deque<OpIndex>& receives = inboxes[peer][{exchange.group, rank}];
        if (receives.empty()) continue;
        found.push_back({{rank, index},
                         {peer, receives.front()},
                         traced.busy_from({rank, index}),
                         traced.times(peer).end[receives.front()]});
        receives.pop_front();
      }
    });
    if (found.size() > kMostDeliveries) return {};
  }
  std::stable_sort(found.begin(), found.end(), [](const Delivery& a, const Delivery& b) { return a.start < b.start; });
  return found;
}

std::vector<Lane> search_ops(const TracedPlan& traced, const Timeline& timeline, const std::string& query) {
  const std::string lowered = lower(query);
  std::vector<std::string_view> words = split(lowered, ' ');
  words.resize(std::min<std::size_t>(words.size(), 31));
  // A bit for each word. A number matches only itself, so that "microbatch 1" does not find 10.
  const auto found_in = [&](const std::string& text) {
    const std::string padded = " " + lower(text) + " ";
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < words.size(); ++i) {
      const std::string word =
          parse_integer(words[i]) ? fmt::format("{} {} ", i > 0 ? words[i - 1] : "", words[i]) : std::string(words[i]);
      if (padded.find(word) != std::string::npos) bits |= 1U << i;
    }
    return bits;
  };
  std::unordered_map<const Op*, std::uint32_t> in_op;
  std::optional<Label> label;
  std::uint32_t in_label = 0;
  return timeline.filtered(traced, [&](OpRef ref) {
    const ExecutedOp& executed = traced.at(ref);
    const auto [own, fresh] = in_op.try_emplace(executed.op);
    const std::string* group = traced.group_name(*executed.op);
    if (fresh) own->second = found_in(fmt::format("{} {}", kind_of(*executed.op), group != nullptr ? *group : ""));
    if (label != executed.label) in_label = found_in(label_text(traced.plan, executed.label));
    label = executed.label;
    return (own->second | in_label) == (1U << words.size()) - 1;
  });
}

std::vector<Lane> critical_ops(const Analysis& analysis, const Timeline& timeline) {
  const TracedPlan& traced = analysis.traced;
  std::vector<std::vector<bool>> critical;
  for (const RankTrace& times : traced.trace.classes) critical.emplace_back(times.end.size());
  for (const Explanation::Stretch& stretch : analysis.explanation().critical_path) {
    if (traced.has({stretch.rank, stretch.op})) critical[traced.class_of(stretch.rank)][stretch.op] = true;
  }
  return timeline.filtered(traced, [&](OpRef ref) -> bool { return critical[traced.class_of(ref.rank)][ref.index]; });
}

std::string phase_name(Phase phase) {
  if (phase == Phase::kBackwardInput) return "input gradient";
  if (phase == Phase::kBackwardWeight) return "weight gradient";
  return phase == Phase::kNone ? "compute" : std::string(name_of(phase));
}

}  // namespace meshwright::gui
