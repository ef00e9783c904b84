#include "model/pipeline/lowering.h"

#include <algorithm>

#include "model/pipeline/pairing.h"

// Every action and every crossing gets a moment on one shared clock, and each rank issues its own in that order. The
// earliest unfinished one then always has all its parties waiting for it, so nothing can deadlock.
namespace meshwright {
namespace {

struct Crossing {
  Ticks moment = 0;
  Message sent;
  Message received;
};

std::size_t gap_after(std::size_t action, const std::vector<TickSpan>& row) {
  return action + (starts_pair(row, action) ? 2 : 1);
}

/// An overlapped transfer goes as soon as its data is made. A blocking one goes as late as it can without holding up
/// either end, which pairs sends with receives as Megatron-LM's 1F1B does.
Ticks moment_of(const Message& sent, const Message& received, const Timetable& timed, TransferMode mode) {
  const std::vector<TickSpan>& sender = timed[received.peer];
  if (mode == TransferMode::kOverlapped) return sender[sent.action].end;
  const Ticks needed = timed[sent.peer][received.action].start;
  const std::size_t next = gap_after(sent.action, sender);
  return next < sender.size() ? std::min(needed, sender[next].start) : needed;
}

std::vector<Crossing> list_crossings(const Schedule& schedule, const std::vector<StageEdge>& edges,
                                     const Timetable& timed, TransferMode mode) {
  ActionTable<std::int32_t> place(schedule, kNone);
  for (const std::vector<Action>& row : schedule.rows) {
    for (std::int32_t i = 0; i < std::ssize(row); ++i) place[row[i]] = i;
  }
  std::vector<Crossing> crossings;
  crossings.reserve(2 * edges.size() * schedule.microbatches);
  const auto add = [&](std::int32_t edge, std::int32_t from, std::int32_t to, Phase phase) {
    const bool gradient = phase != Phase::kForward;
    for (std::int32_t microbatch = 0; microbatch < schedule.microbatches; ++microbatch) {
      const Message sent{edge, microbatch, gradient, place[{phase, from, microbatch}], schedule.rank_of_stage[to],
                         true};
      const Message received{edge, microbatch, gradient, place[{phase, to, microbatch}], schedule.rank_of_stage[from]};
      crossings.push_back({moment_of(sent, received, timed, mode), sent, received});
    }
  };
  for (std::int32_t i = 0; i < std::ssize(edges); ++i) {
    const StageEdge& edge = edges[i];
    if (schedule.rank_of_stage[edge.from] == schedule.rank_of_stage[edge.to]) continue;
    add(i, edge.from, edge.to, Phase::kForward);
    if (edge.gradient) add(i, edge.to, edge.from, Phase::kBackwardInput);
  }
  return crossings;
}

/// An overlapped receive goes ahead of the action that is running at its moment; a blocking one has to follow it.
std::size_t gap_at(Ticks moment, const std::vector<TickSpan>& row, TransferMode mode) {
  const auto precedes = [&](const TickSpan& action) {
    return mode == TransferMode::kOverlapped ? action.end <= moment : action.start < moment;
  };
  return std::partition_point(row.begin(), row.end(), precedes) - row.begin();
}

Label label_of(const Message& message, const std::vector<Action>& row) {
  const Action& action = row[message.action];
  return {.stage = action.stage, .microbatch = action.microbatch, .phase = action.phase};
}

}  // namespace

std::vector<StageEdge> chain_edges(std::int32_t stages) {
  std::vector<StageEdge> edges;
  for (std::int32_t stage = 0; stage + 1 < stages; ++stage) edges.push_back({stage, stage + 1});
  return edges;
}

std::vector<RankOrder> lower_schedule(const Schedule& schedule, const std::vector<StageEdge>& edges, TransferMode mode,
                                      const ActionTimes& times, bool in_pairs) {
  const Timetable timed = in_pairs ? time_in_pairs(schedule, times) : time_schedule(schedule, times);
  std::vector<Crossing> crossings = list_crossings(schedule, edges, timed, mode);
  std::stable_sort(crossings.begin(), crossings.end(),
                   [](const Crossing& a, const Crossing& b) { return a.moment < b.moment; });
  std::vector<RankOrder> orders(schedule.ranks());
  for (std::int32_t rank = 0; rank < schedule.ranks(); ++rank) {
    orders[rank].gaps.resize(schedule.rows[rank].size() + 1);
    for (std::size_t i = 0; in_pairs && i < timed[rank].size(); ++i)
      orders[rank].paired.push_back(starts_pair(timed[rank], i));
  }
  for (const auto& [moment, sent, received] : crossings) {
    orders[received.peer].gaps[gap_after(sent.action, timed[received.peer])].push_back(sent);
    orders[sent.peer].gaps[gap_at(moment, timed[sent.peer], mode)].push_back(received);
  }
  return orders;
}

PipelineEmitter::PipelineEmitter(Plan& plan, std::vector<std::vector<Rank>> lines, TransferMode mode,
                                 StreamId first_stream)
    : plan_(&plan), lines_(std::move(lines)), mode_(mode), first_stream_(first_stream) {}

GroupId PipelineEmitter::group_between(std::int32_t from, std::int32_t to) {
  const bool whole_line = mode_ == TransferMode::kBlocking;
  const auto [entry, is_new] = groups_.try_emplace(whole_line ? std::pair(kNone, kNone) : std::pair(from, to));
  if (is_new) {
    Group group{.name = "pp"};
    for (const std::vector<Rank>& line : lines_) {
      group.lists.push_back(whole_line ? line : std::vector{line[from], line[to]});
    }
    entry->second = plan_->add_group(std::move(group));
  }
  return entry->second;
}

void PipelineEmitter::emit(const std::vector<Action>& row, std::int32_t rank, const RankOrder& order,
                           const StageWork& work, std::vector<Op>& ops) {
  const bool blocking = mode_ == TransferMode::kBlocking;
  std::vector<OpIndex> computed(row.size(), kNone);
  std::vector<std::vector<OpIndex>> arrivals(row.size());
  std::map<GroupId, StreamId> streams;
  const auto add_once = [](std::vector<std::int32_t>& list, std::int32_t item) {
    if (item != kNone && (list.empty() || list.back() != item)) list.push_back(item);
  };
  const auto open_exchange = [&](const Message& message) {
    const GroupId group = message.sending ? group_between(rank, message.peer) : group_between(message.peer, rank);
    const auto unused = static_cast<StreamId>(first_stream_ + streams.size());
    ops.push_back({.action = Exchange{.group = group, .delay_s = work.delay_s},
                   .stream = blocking ? 0 : streams.try_emplace(group, unused).first->second,
                   .label = label_of(message, row)});
  };

  // Ops are large, and a long step has very many.
  std::size_t expected = ops.size() + 2 * row.size();
  for (const std::vector<Message>& messages : order.gaps) expected += messages.size();
  ops.reserve(expected + expected / 8);
  for (std::size_t gap = 0; gap < order.gaps.size(); ++gap) {
    Mark in_flight;
    for (const Message& message : order.gaps[gap]) {
      const auto [at, bytes] = work.payload(message);
      if (!blocking || &message == order.gaps[gap].data()) open_exchange(message);
      auto& exchange = std::get<Exchange>(ops.back().action);
      if (message.sending) {
        exchange.sends.push_back({blocking ? message.peer : 1, at, bytes});
        add_once(ops.back().waits, computed[message.action]);
        if (!blocking) add_once(in_flight.keeps, at.buffer);
      } else {
        exchange.receives.push_back({blocking ? message.peer : 0, at, bytes});
        add_once(arrivals[message.action], static_cast<OpIndex>(ops.size()) - 1);
      }
    }
    if (gap == row.size()) break;
    if (!order.paired.empty() && order.paired[gap]) {
      arrivals[gap].insert(arrivals[gap].end(), arrivals[gap + 1].begin(), arrivals[gap + 1].end());
      computed[gap] = computed[gap + 1] = work.compute_pair(row[gap], row[gap + 1], arrivals[gap]);
      ++gap;
    } else {
      computed[gap] = work.compute(row[gap], arrivals[gap]);
    }
    // An action that reused a sent tensor's memory would have to wait for the send, and so not overlap it.
    if (!in_flight.keeps.empty()) ops.push_back({.action = std::move(in_flight)});
  }
}

}  // namespace meshwright
