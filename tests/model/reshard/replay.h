#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "model/mesh/numeric.h"
#include "model/plan/plan.h"

namespace meshwright::testing {

/// Runs a reshard plan on one thread, an element at a time, so that a test can afford thousands.
class Replay {
 public:
  explicit Replay(const Plan& plan) : plan_(plan), memory_(plan.ranks()), next_(plan.ranks()), sent_(plan.ranks()) {
    for (Rank rank = 0; rank < plan.ranks(); ++rank) {
      for (const Buffer& buffer : plan.program_of(rank).buffers) memory_[rank].emplace_back(buffer.bytes, 0x5b);
    }
  }

  double get(Rank rank, Address at, std::int64_t index, DType dtype) const {
    return visit_dtype(dtype, [&](auto element) {
      std::memcpy(&element, &memory_[rank][at.buffer].at(at.offset + index * sizeof element), sizeof element);
      return convert<double>(element);
    });
  }

  void set(Rank rank, Address at, std::int64_t index, DType dtype, double value) {
    visit_dtype(dtype, [&](auto element) {
      element = fill_element<decltype(element)>(value);
      std::memcpy(&memory_[rank][at.buffer].at(at.offset + index * sizeof element), &element, sizeof element);
    });
  }

  /// False if some rank never finishes.
  bool run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (Rank rank = 0; rank < plan_.ranks(); ++rank) {
        while (current(rank) != nullptr && advance(rank)) moved = true;
        if (current(rank) != nullptr && post_sends(rank)) moved = true;
      }
    }
    for (Rank rank = 0; rank < plan_.ranks(); ++rank) {
      if (current(rank) != nullptr) return false;
    }
    return true;
  }

 private:
  const Op* current(Rank rank) const {
    const std::vector<Op>& ops = plan_.program_of(rank).ops();
    return next_[rank] < ops.size() ? &ops[next_[rank]] : nullptr;
  }

  bool advance(Rank rank) {
    if (const auto* collective = std::get_if<Collective>(&current(rank)->action)) return meet(rank, *collective);
    if (const auto* exchange = std::get_if<Exchange>(&current(rank)->action)) {
      if (!sent_[rank] || !receive(rank, *exchange)) return false;
    } else {
      const auto& copy = std::get<Copy>(current(rank)->action);
      for (const Move& move : copy.moves) run_move(rank, copy, move);
    }
    ++next_[rank];
    sent_[rank] = false;
    return true;
  }

  void run_move(Rank rank, const Copy& copy, const Move& move) {
    for (std::int64_t index = 0; index < move.elements(); ++index) {
      std::int64_t from = index % move.run, to = from, rest = index / move.run;
      for (auto axis = move.axes.rbegin(); axis != move.axes.rend(); rest /= axis++->count) {
        from += rest % axis->count * axis->from_stride;
        to += rest % axis->count * axis->to_stride;
      }
      double value = copy.fill ? *copy.fill : get(rank, move.from, from, copy.from_dtype);
      if (copy.combine) value = combine(*copy.combine, get(rank, move.to, to, copy.to_dtype), value);
      set(rank, move.to, to, copy.to_dtype, value * copy.multiply / copy.divide);
    }
  }

  bool post_sends(Rank rank) {
    const auto* exchange = std::get_if<Exchange>(&current(rank)->action);
    if (exchange == nullptr || sent_[rank]) return false;
    for (const Transfer& send : exchange->sends) {
      const auto start = memory_[rank][send.at.buffer].begin() + send.at.offset;
      mail_[{rank, members(exchange->group, rank)[send.peer]}].emplace_back(start, start + send.bytes);
    }
    return sent_[rank] = true;
  }

  bool receive(Rank rank, const Exchange& exchange) {
    const std::vector<Rank>& peers = members(exchange.group, rank);
    std::map<Rank, std::size_t> expected;
    for (const Transfer& transfer : exchange.receives) {
      if (++expected[transfer.peer] > mail_[{peers[transfer.peer], rank}].size()) return false;
    }
    for (const Transfer& transfer : exchange.receives) {
      auto& queue = mail_[{peers[transfer.peer], rank}];
      std::memcpy(&memory_[rank][transfer.at.buffer][transfer.at.offset], queue.front().data(), queue.front().size());
      queue.pop_front();
    }
    return true;
  }

  const std::vector<Rank>& members(GroupId group, Rank rank) const {
    const auto& lists = plan_.groups[group].lists;
    return *std::find_if(lists.begin(), lists.end(),
                         [&](const auto& list) { return std::count(list.begin(), list.end(), rank) > 0; });
  }

  bool meet(Rank rank, const Collective& shared) {
    const std::vector<Rank>& ranks = members(shared.group, rank);
    const auto size = std::ssize(ranks);
    std::vector<const Collective*> ops;
    for (const Rank member : ranks) {
      ops.push_back(current(member) != nullptr ? std::get_if<Collective>(&current(member)->action) : nullptr);
      if (ops.back() == nullptr || ops.back()->group != shared.group) return false;
    }
    const auto input = [&](std::int64_t member, std::int64_t index) {
      return get(ranks[member], ops[member]->from, index, shared.dtype);
    };
    const std::int64_t part = shared.count / size;
    const auto output = [&](std::int64_t member, std::int64_t index) {
      if (shared.kind == CollectiveKind::kAllGather) return input(index / part, index % part);
      if (shared.kind == CollectiveKind::kAllToAll) return input(index / part, member * part + index % part);
      if (shared.kind == CollectiveKind::kBroadcast) return input(shared.root, index);
      index += shared.kind == CollectiveKind::kReduceScatter ? member * part : 0;
      double value = input(0, index);
      for (std::int64_t term = 1; term < size; ++term) value = combine(shared.reduction, value, input(term, index));
      return shared.reduction == Reduction::kAvg ? value / static_cast<double>(size) : value;
    };
    std::vector<std::vector<double>> results(size);
    for (std::int64_t member = 0; member < size; ++member) {
      if (shared.kind == CollectiveKind::kReduce && member != shared.root) continue;
      results[member].resize(shared.kind == CollectiveKind::kReduceScatter ? part : shared.count);
      for (std::int64_t index = 0; double& value : results[member]) value = output(member, index++);
    }
    for (std::int64_t member = 0; member < size; ++member) {
      for (std::int64_t index = 0; const double value : results[member]) {
        set(ranks[member], ops[member]->to, index++, shared.dtype, value);
      }
      ++next_[ranks[member]];
    }
    return true;
  }

  const Plan& plan_;
  std::vector<std::vector<std::vector<std::uint8_t>>> memory_;  // by rank and buffer
  std::vector<std::size_t> next_;
  std::vector<bool> sent_;
  std::map<std::pair<Rank, Rank>, std::deque<std::vector<std::uint8_t>>> mail_;
};

}  // namespace meshwright::testing
