#include "exec/runtime/interpreter/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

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
    for (const Interval& taken : taken_during(life)) {
      if (offset + bytes <= taken.start) break;
      offset = std::max(offset, aligned(taken.end(), bytes));
    }
    offsets_[life.buffer] = offset;
    for (OpIndex period = life.first / kPeriod; period <= life.last / kPeriod; ++period)
      by_period_[period].push_back(life);
    return offset + bytes;
  }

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
};

// No one order packs best: the largest first suits mixed sizes, and the longest-lived first suits stacks of
// activations. Returns the end of the memory used.
std::int64_t pack(const Program& program, Section section, Space space, std::int64_t floor,
                  std::vector<std::int64_t>& offsets) {
  std::vector<Allocation> lives = allocations(program, section);
  std::erase_if(lives, [&](const Allocation& life) {
    return program.buffers[life.buffer].space != space || program.buffers[life.buffer].bytes == 0;
  });
  std::int64_t best = INT64_MAX;
  for (const bool by_size : {true, false}) {
    const auto weight = [&](const Allocation& life) {
      const std::int64_t bytes = program.buffers[life.buffer].bytes, length = life.last - life.first;
      return by_size ? std::pair(bytes, length) : std::pair(length, bytes);
    };
    std::stable_sort(lives.begin(), lives.end(), [&](const auto& a, const auto& b) { return weight(a) > weight(b); });
    std::vector<std::int64_t> tried = offsets;
    Packer packer(program, program.ops(section).size(), floor, tried);
    std::int64_t end = floor;
    for (const Allocation& life : lives) end = std::max(end, packer.place(life));
    if (end < best) offsets = std::move(tried);
    best = std::min(best, end);
  }
  return best;
}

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
      arena.bytes[index] = std::max(arena.bytes[index], pack(flat, section, space, persistent[index], offsets));
    }
    std::vector<Op>& ops = flat.ops(section);
    ReuseGuard guard(flat, offsets);
    for (OpIndex index = 0; index < std::ssize(ops); ++index) guard.visit(ops[index], index, ops);
  }
  return arena;
}

}  // namespace meshwright
