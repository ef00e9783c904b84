#include "exec/runtime/interpreter/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "model/plan/addresses.h"
#include "model/plan/memory.h"

namespace meshwright {
namespace {

// Libraries are fastest on large buffers that start at a multiple of 256 bytes. Small ones only need wide accesses.
std::int64_t aligned(std::int64_t offset, std::int64_t bytes) {
  const std::int64_t unit = bytes >= (64 << 10) ? 256 : 16;
  return (offset + unit - 1) / unit * unit;
}

// Gives each buffer the lowest place that is free for its whole life.
class Packer {
 public:
  Packer(const Program& program, std::size_t ops, std::int64_t floor, std::vector<std::int64_t>& offsets)
      : program_(program), floor_(floor), offsets_(offsets), by_period_(ops / kPeriod + 1) {}

  std::int64_t place(const Allocation& life) {
    const std::int64_t bytes = program_.buffers[life.buffer].bytes;
    std::int64_t offset = aligned(floor_, bytes);
    const std::vector<Interval> others = taken_during(life);
    comparisons_ += std::ssize(others);
    for (const Interval& taken : others) {
      if (offset + bytes <= taken.start) break;
      offset = std::max(offset, aligned(taken.end(), bytes));
    }
    offsets_[life.buffer] = offset;
    for (OpIndex period = life.first / kPeriod; period <= life.last / kPeriod; ++period)
      by_period_[period].push_back(life);
    return offset + bytes;
  }

  std::int64_t comparisons() const { return comparisons_; }

 private:
  static constexpr OpIndex kPeriod = 64;

  std::vector<Interval> taken_during(const Allocation& life) const {
    std::vector<Interval> taken;
    for (OpIndex period = life.first / kPeriod; period <= life.last / kPeriod; ++period) {
      for (const Allocation& other : by_period_[period]) {
        const OpIndex both_live = std::max(life.first, other.first);
        if (both_live / kPeriod != period || both_live > std::min(life.last, other.last)) continue;
        taken.push_back({offsets_[other.buffer], program_.buffers[other.buffer].bytes});
      }
    }
    std::sort(taken.begin(), taken.end());
    return taken;
  }

  const Program& program_;
  const std::int64_t floor_;
  std::vector<std::int64_t>& offsets_;
  std::vector<std::vector<Allocation>> by_period_;
  std::int64_t comparisons_ = 0;
};

std::int64_t most_live(const Program& program, const std::vector<Allocation>& lives, std::size_t ops) {
  std::vector<std::int64_t> live(ops + 1);
  for (const Allocation& life : lives) {
    live[life.first] += program.buffers[life.buffer].bytes;
    live[life.last + 1] -= program.buffers[life.buffer].bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return *std::max_element(live.begin(), live.end());
}

// The best packing is NP-hard to find, and no one order of placing suits every plan. So several are tried, and in each
// the buffers that stuck out above the plan's peak move up the queue for another round.
class PackingSearch {
 public:
  PackingSearch(const Program& program, Section section, Space space, std::int64_t floor,
                std::vector<std::int64_t>& offsets)
      : program_(program),
        ops_(program.ops(section).size()),
        floor_(floor),
        offsets_(offsets),
        lives_(allocations(program, section)) {
    std::erase_if(lives_, [&](const Allocation& life) {
      return program.buffers[life.buffer].space != space || bytes(life) == 0;
    });
    peak_ = floor + most_live(program, lives_, ops_);
  }

  /// Returns the end of the memory used.
  std::int64_t run() {
    for (const Order order : {Order::kLargest, Order::kFirstToBegin, Order::kLastToEnd}) improve(order);
    return best_;
  }

 private:
  enum class Order : std::uint8_t { kLargest, kFirstToBegin, kLastToEnd };

  std::int64_t bytes(const Allocation& life) const { return program_.buffers[life.buffer].bytes; }
  bool is_good_enough() const { return best_ - peak_ <= peak_ / 200 + 256; }

  void improve(Order order) {
    constexpr int kMostRounds = 256;
    constexpr std::int64_t kMostComparisons = 4'000'000;
    std::vector<double> priority(program_.buffers.size());
    for (const Allocation& life : lives_) {
      priority[life.buffer] = order == Order::kLargest        ? static_cast<double>(bytes(life))
                              : order == Order::kFirstToBegin ? -life.first
                                                              : life.last;
    }
    std::minstd_rand random;
    std::int64_t comparisons = 0;
    for (int round = 0; round < kMostRounds && comparisons < kMostComparisons && !is_good_enough(); ++round) {
      std::stable_sort(lives_.begin(), lives_.end(),
                       [&](const auto& a, const auto& b) { return priority[a.buffer] > priority[b.buffer]; });
      std::vector<std::int64_t> tried = offsets_;
      Packer packer(program_, ops_, floor_, tried);
      std::int64_t end = floor_;
      for (const Allocation& life : lives_) {
        const std::int64_t top = packer.place(life);
        end = std::max(end, top);
        if (top <= peak_) continue;
        // Equal moves every round would go in circles.
        const double share = static_cast<double>(random() % 128) / 64;
        priority[life.buffer] +=
            share * (order == Order::kLargest ? priority[life.buffer] : (life.last - life.first) / 2.0 + 8);
      }
      comparisons += packer.comparisons();
      if (end < best_) offsets_ = std::move(tried);
      best_ = std::min(best_, end);
    }
  }

  const Program& program_;
  const std::size_t ops_;
  const std::int64_t floor_;
  std::vector<std::int64_t>& offsets_;
  std::vector<Allocation> lives_;
  std::int64_t peak_ = 0;
  std::int64_t best_ = INT64_MAX;
};

// Walks a section in host order, remembering who last held each byte.
class ReuseGuard {
 public:
  ReuseGuard(const Program& program, const std::vector<std::int64_t>& offsets)
      : program_(program), offsets_(offsets), uses_(program.buffers.size()) {}

  void visit(Op& op, OpIndex index, const std::vector<Op>& ops) {
    Frontier& waited = waited_[op.stream];
    for (const OpIndex wait : op.waits) advance(waited, ops[wait].stream, wait);
    for_each_buffer(op, [&](BufferId id) {
      const Buffer& buffer = program_.buffers[id];
      if (buffer.lifetime == Lifetime::kPersistent || buffer.bytes == 0) return;
      if (uses_[id].last.empty()) take_over(id);
      uses_[id].last[op.stream] = index;
      for (const auto& [stream, earlier] : uses_[id].before) {
        if (stream != op.stream && advance(waited, stream, earlier)) op.waits.push_back(earlier);
      }
    });
  }

 private:
  using Frontier = std::map<StreamId, OpIndex>;

  struct Uses {
    Frontier before;  // the last uses of its memory by earlier buffers
    Frontier last;
  };

  static bool advance(Frontier& frontier, StreamId stream, OpIndex index) {
    const auto [entry, fresh] = frontier.try_emplace(stream, index);
    return fresh || std::exchange(entry->second, std::max(entry->second, index)) < index;
  }

  void take_over(BufferId id) {
    std::map<std::int64_t, BufferId>& holders = holders_[static_cast<int>(program_.buffers[id].space)];
    const auto cut_at = [&](std::int64_t at) {
      return holders.try_emplace(at, std::prev(holders.upper_bound(at))->second).first;
    };
    const auto first = cut_at(offsets_[id]), end = cut_at(offsets_[id] + program_.buffers[id].bytes);
    for (auto held = first; held != end; ++held) {
      if (held->second == kNone) continue;
      for (const auto& [stream, index] : uses_[held->second].last) advance(uses_[id].before, stream, index);
    }
    holders.erase(std::next(first), end);
    first->second = id;
  }

  const Program& program_;
  const std::vector<std::int64_t>& offsets_;
  std::vector<Uses> uses_;
  std::map<StreamId, Frontier> waited_;
  /// For each space, the holder from each offset up to the next.
  std::array<std::map<std::int64_t, BufferId>, 2> holders_ = {{{{0, kNone}}, {{0, kNone}}}};
};

}  // namespace

Arena lay_out(Program& flat) {
  std::array<std::int64_t, 2> persistent{};
  std::vector<std::int64_t> fixed(flat.buffers.size());
  for (std::size_t id = 0; id < flat.buffers.size(); ++id) {
    const Buffer& buffer = flat.buffers[id];
    if (buffer.lifetime != Lifetime::kPersistent) continue;
    std::int64_t& end = persistent[static_cast<int>(buffer.space)];
    fixed[id] = aligned(end, buffer.bytes);
    end = fixed[id] + buffer.bytes;
  }
  Arena arena{persistent, {fixed, fixed, fixed}};
  for (const Section section : kSections) {
    std::vector<std::int64_t>& offsets = arena.offsets[static_cast<int>(section)];
    for (const Space space : {Space::kDevice, Space::kHost}) {
      const int index = static_cast<int>(space);
      arena.bytes[index] =
          std::max(arena.bytes[index], PackingSearch(flat, section, space, persistent[index], offsets).run());
    }
    std::vector<Op>& ops = flat.ops(section);
    ReuseGuard guard(flat, offsets);
    for (OpIndex index = 0; index < std::ssize(ops); ++index) guard.visit(ops[index], index, ops);
  }
  return arena;
}

}  // namespace meshwright
