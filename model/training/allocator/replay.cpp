#include "model/training/allocator/replay.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "model/plan/addresses.h"
#include "model/training/allocator/caching_allocator.h"
#include "model/training/process_groups.h"

namespace meshwright {
namespace {

/// Below this many tensors, a second step is played too: it meets the first one's cache.
constexpr std::size_t kMostForTwoSteps = 20'000;

/// Bytes `first` to `end` of a buffer, in use from one op to another.
struct Life {
  BufferId buffer = kNone;  // kNone once the routine that it is local to has returned
  std::int64_t first = 0, end = 0;
  std::int64_t born = 0, dies = 0;
  StreamId stream = 0;
};

struct Summary {
  std::vector<Life> lives;
  std::int64_t ops = 0;
};

/// Frameworks allocate on streams of their own for data parallelism. Other collectives get memory from their caller's.
StreamId pool_of(StreamId stream) {
  return stream == training::kGatherStream || stream == training::kReduceStream ? stream : training::kComputeStream;
}

std::int64_t extent(const Move& move, std::int64_t Move::Axis::*stride) {
  std::int64_t elements = move.run;
  for (const Move::Axis& axis : move.axes) elements += (axis.count - 1) * axis.*stride;
  return elements;
}

/// Calls visit(address, bytes). Where the op does not state a size, its first byte stands for the tensor.
template <typename Visit>
void for_each_range(const Op& op, const Program& program, const Visit& visit) {
  if (const auto* kernel = std::get_if<Kernel>(&op.action)) {
    for (const Operand& operand : kernel->operands) visit(operand.at, operand.bytes);
  } else if (const auto* copy = std::get_if<Copy>(&op.action)) {
    for (const Move& move : copy->moves) {
      visit(move.from, extent(move, &Move::Axis::from_stride) * size_of(copy->from_dtype));
      visit(move.to, extent(move, &Move::Axis::to_stride) * size_of(copy->to_dtype));
    }
  } else if (const auto* mark = std::get_if<Mark>(&op.action)) {
    for (const BufferId buffer : mark->keeps) visit(Address{buffer}, program.buffers[buffer].bytes);
  } else {
    for_each_address(op, [&](const Address& address) { visit(address, 1); });
  }
}

/// Once a step is in its stride, each microbatch repeats the allocations of the one before.
class MicrobatchFilter {
 public:
  explicit MicrobatchFilter(const std::vector<Op>& ops) {
    std::map<std::int32_t, std::pair<std::size_t, std::size_t>> spans;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      if (ops[i].label.microbatch != kNone) spans.try_emplace(ops[i].label.microbatch, i, i).first->second.second = i;
    }
    if (spans.empty()) return;
    last_ = spans.rbegin()->first;
    const std::size_t first_ends = spans.begin()->second.second;
    const auto in_flight =
        std::ranges::count_if(spans, [&](const auto& span) { return span.second.first <= first_ends; });
    played_ = static_cast<std::int32_t>(in_flight) + 2;
  }

  bool plays(const Op& op) const { return op.label.microbatch < played_ || op.label.microbatch == last_; }

 private:
  std::int32_t played_ = 0, last_ = kNone;
};

class LifeFinder {
 public:
  explicit LifeFinder(const Program& program) : program_(program) {
    for (const Routine& routine : program.routines)
      routines_.push_back(summarize(routine.ops, [](const Op&) { return true; }));
  }

  std::vector<Life> of_step() const {
    const MicrobatchFilter filter(program_.ops());
    return summarize(program_.ops(), [&](const Op& op) { return filter.plays(op); }).lives;
  }

 private:
  /// Only activations are packed, and an argument may turn out to be some.
  void add(Life life, bool shifted, std::vector<Life>& lives) const {
    if (life.buffer != kNone) {
      const Buffer& buffer = program_.buffers[life.buffer];
      if (buffer.lifetime == Lifetime::kPersistent || buffer.space == Space::kHost) return;
      const bool packed = buffer.lifetime == Lifetime::kArgument ||
                          (buffer.lifetime == Lifetime::kTransient && buffer.kind == BufferKind::kActivation);
      if (!packed || shifted) std::tie(life.first, life.end) = std::pair{0, buffer.bytes};
    }
    if (life.end > life.first) lives.push_back(life);
  }

  void add_call(const Call& call, Summary& summary) const {
    const std::vector<BufferId>& parameters = program_.routines[call.routine].parameters;
    const Summary& inner = routines_[call.routine];
    for (Life life : inner.lives) {
      life.born += summary.ops;
      life.dies += summary.ops;
      bool shifted = false;
      if (life.buffer != kNone && program_.buffers[life.buffer].lifetime == Lifetime::kArgument) {
        const Address& argument = call.arguments[std::ranges::find(parameters, life.buffer) - parameters.begin()];
        life = {argument.buffer, life.first + argument.offset, life.end + argument.offset, life.born, life.dies,
                life.stream};
        shifted = argument.shift != kNone;
      }
      add(life, shifted, summary.lives);
    }
    summary.ops += inner.ops;
  }

  template <typename Plays>
  Summary summarize(const std::vector<Op>& ops, const Plays& plays) const {
    Summary summary;
    for (const Op& op : ops) {
      if (!plays(op)) continue;
      if (const auto* call = std::get_if<Call>(&op.action)) {
        add_call(*call, summary);
        continue;
      }
      for_each_range(op, program_, [&](const Address& at, std::int64_t bytes) {
        if (at.buffer == kNone) return;
        add({at.buffer, at.offset, at.offset + bytes, summary.ops, summary.ops, pool_of(op.stream)}, at.shift != kNone,
            summary.lives);
      });
      ++summary.ops;
    }
    merge(summary.lives);
    return summary;
  }

  /// Ranges that overlap are one tensor.
  void merge(std::vector<Life>& lives) const {
    const auto named =
        std::partition(lives.begin(), lives.end(), [](const Life& life) { return life.buffer == kNone; });
    std::sort(named, lives.end(),
              [](const Life& a, const Life& b) { return std::tie(a.buffer, a.first) < std::tie(b.buffer, b.first); });
    auto kept = named;
    for (auto next = named; next != lives.end(); ++kept) {
      Life whole = *next++;
      for (; next != lives.end() && next->buffer == whole.buffer && next->first < whole.end; ++next) {
        if (next->born < whole.born) whole.stream = next->stream;
        whole.end = std::max(whole.end, next->end);
        whole.born = std::min(whole.born, next->born);
        whole.dies = std::max(whole.dies, next->dies);
      }
      if (program_.buffers[whole.buffer].lifetime == Lifetime::kLocal) whole.buffer = kNone;
      *kept = whole;
    }
    lives.erase(kept, lives.end());
  }

  const Program& program_;
  std::vector<Summary> routines_;
};

}  // namespace

std::int64_t replay_allocations(const Program& program, bool expandable_segments, std::int64_t capacity) {
  std::int64_t resident = 0;
  for (const Buffer& buffer : program.buffers)
    resident += buffer.lifetime == Lifetime::kPersistent && buffer.space == Space::kDevice ? buffer.bytes : 0;

  const std::vector<Life> lives = LifeFinder(program).of_step();
  // An op's results are allocated before its inputs are freed. Ties go by size, so that no order of sorting shows.
  std::vector<std::tuple<std::int64_t, std::int64_t, std::size_t>> events;
  events.reserve(2 * lives.size());
  for (std::size_t i = 0; i < lives.size(); ++i) {
    events.emplace_back(2 * lives[i].born, lives[i].first - lives[i].end, i);
    events.emplace_back(2 * lives[i].dies + 1, 0, i);
  }
  std::sort(events.begin(), events.end());

  CachingAllocator allocator(expandable_segments, capacity - resident);
  std::vector<CachingAllocator::BlockId> blocks(lives.size());
  for (int step = lives.size() < kMostForTwoSteps ? 2 : 1; step > 0; --step) {
    for (const auto& [time, negative_bytes, life] : events) {
      if (time % 2 == 0) {
        blocks[life] = allocator.allocate(-negative_bytes, lives[life].stream);
      } else {
        allocator.free(blocks[life]);
      }
    }
  }
  return resident + allocator.most_reserved();
}

}  // namespace meshwright
