#include "model/plan/verify/accesses.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "model/plan/addresses.h"
#include "model/plan/program_ranks.h"
#include "model/plan/verify/footprint.h"
#include "model/plan/verify/structure.h"

namespace meshwright::verification {
namespace {

// Up to this many ops, every rank of a shared program is checked; beyond, those at the extremes of its shifts.
constexpr std::int64_t kOpsOnAllRanks = 200'000;

class ByteSet {
 public:
  void add(std::int64_t start, std::int64_t end) {
    auto next = ends_.upper_bound(end);
    while (next != ends_.begin() && std::prev(next)->second >= start) {
      start = std::min(start, std::prev(next)->first);
      end = std::max(end, std::prev(next)->second);
      ends_.erase(std::prev(next));
    }
    ends_[start] = end;
  }
  bool covers(const Span& span) const {
    const auto next = ends_.upper_bound(span.start);
    return next != ends_.begin() && std::prev(next)->second >= span.end();
  }
  bool touches(const Span& span) const {
    const auto next = ends_.lower_bound(span.end());
    return next != ends_.begin() && std::prev(next)->second > span.start;
  }

 private:
  std::map<std::int64_t, std::int64_t> ends_;
};

class SectionCheck {
 public:
  SectionCheck(const FlatPlan& flat, Rank rank, Section section)
      : flat_(flat), program_(flat.program_of(rank)), ops_(program_.ops(section)), rank_(rank), section_(section) {
    std::vector<StreamId> last_user(program_.buffers.size(), kNone);
    shared_.resize(program_.buffers.size());
    for (const Op& op : ops_) {
      stream_numbers_.try_emplace(op.stream, stream_numbers_.size());
      for (const OpIndex wait : op.waits) ++awaited_[wait].waiters;
      for_each_address(op, [&](const Address& at) {
        const StreamId before = std::exchange(last_user[at.buffer], op.stream);
        if (before != kNone && before != op.stream) shared_[at.buffer] = true;
      });
      computes_ = computes_ || std::holds_alternative<Kernel>(op.action);
    }
  }

  void run() {
    clocks_.resize(stream_numbers_.size());
    for (index_ = 0; index_ < std::ssize(ops_); ++index_) {
      const Op& op = ops_[index_];
      std::vector<Span> spans = footprint(flat_, rank_, op);
      for (const Span& span : spans) {
        check_bounds(span);
        if (span.reads()) check_written(op, span);
      }
      if (std::holds_alternative<Exchange>(op.action)) check_apart(spans);
      if (const auto* collective = std::get_if<Collective>(&op.action)) check_collective(*collective, spans);
      for (const Span& span : spans) {
        if (span.writes() && !persistent(span)) written_[span.buffer].add(span.start, span.end());
      }
      if (stream_numbers_.size() > 1) check_races(op, std::move(spans));
    }
  }

 private:
  struct Use {
    OpIndex op;
    Span span;
  };
  // For each stream, its latest op that is sure to have ended.
  using Clock = std::map<std::size_t, OpIndex>;
  struct Awaited {
    int waiters = 0;  // still to come
    Clock clock;
  };

  [[noreturn]] void fail(const std::string& what) const {
    throw PlanFault("{} {}", flat_.describe(rank_, section_, index_), what);
  }
  std::string text(const Span& span) const {
    return fmt::format("bytes {} to {} of {}", span.start, span.end(), program_.buffers[span.buffer].name);
  }
  bool persistent(const Span& span) const { return program_.buffers[span.buffer].lifetime == Lifetime::kPersistent; }

  void check_bounds(const Span& span) const {
    const std::int64_t bytes = program_.buffers[span.buffer].bytes;
    if (span.start < 0 || span.end() > bytes) fail(fmt::format("touches {}, which has {}", text(span), bytes));
  }

  // A transfer may carry padding, and a rank with an empty shard gives a collective nothing else.
  void check_written(const Op& op, const Span& span) {
    if (persistent(span) || (!computes_ && std::holds_alternative<Collective>(op.action))) return;
    const ByteSet& written = written_[span.buffer];
    if (std::holds_alternative<Kernel>(op.action) ? written.covers(span) : written.touches(span)) return;
    fail(fmt::format("reads {} before they are written", text(span)));
  }

  void check_apart(std::vector<Span>& spans) const {
    const auto place = [](const Span& span) { return std::pair(span.buffer, span.start); };
    std::sort(spans.begin(), spans.end(), [&](const Span& a, const Span& b) { return place(a) < place(b); });
    std::pair<BufferId, std::int64_t> used_to{kNone, 0};
    std::pair<BufferId, std::int64_t> written_to{kNone, 0};
    for (const Span& span : spans) {
      if (place(span) < (span.writes() ? used_to : written_to)) {
        fail(fmt::format("receives into {} while another of its transfers uses them", text(span)));
      }
      used_to = std::max(used_to, {span.buffer, span.end()});
      if (span.writes()) written_to = std::max(written_to, {span.buffer, span.end()});
    }
  }

  void check_collective(const Collective& collective, const std::vector<Span>& spans) const {
    const auto members = std::ssize(flat_.membership.members(collective.group, rank_));
    const bool exchanges = collective.kind == CollectiveKind::kAllToAll;
    const bool in_shares =
        exchanges || collective.kind == CollectiveKind::kAllGather || collective.kind == CollectiveKind::kReduceScatter;
    if (in_shares && collective.count % members != 0) fail(fmt::format("does not divide among {} members", members));
    if (spans.size() < 2 || members == 1 || !overlap(spans[0], spans[1])) return;
    const auto [share, whole] = std::minmax(spans[0], spans[1], [](auto& a, auto& b) { return a.run < b.run; });
    const std::int64_t position = in_shares ? flat_.membership.seat(collective.group, rank_).position : 0;
    if (exchanges || share.start != whole.start + position * share.run) {
      fail("has an input and an output that overlap, but not as its in-place form");
    }
  }

  void check_races(const Op& op, std::vector<Span> spans) {
    const std::size_t stream = stream_numbers_[op.stream];
    Clock& clock = clocks_[stream];
    for (const OpIndex wait : op.waits) {
      Awaited& awaited = awaited_[wait];
      for (const auto& [other, ended] : awaited.clock) clock[other] = std::max(clock[other], ended);
      if (--awaited.waiters == 0) awaited_.erase(wait);
    }
    clock[stream] = index_;
    std::erase_if(spans, [&](const Span& span) { return !shared_[span.buffer]; });
    for (const Span& span : spans) check_ordered(span, clock);
    for (Span& span : spans) {
      auto& uses = uses_[span.buffer][{stream, span.writes()}];
      uses.push_back({index_, std::move(span)});
    }
    if (const auto awaited = awaited_.find(index_); awaited != awaited_.end()) awaited->second.clock = clock;
  }

  void check_ordered(const Span& span, const Clock& clock) {
    for (const auto& [key, uses] : uses_[span.buffer]) {
      const auto [stream, writes] = key;
      if (!writes && !span.writes()) continue;
      const auto known = clock.find(stream);
      const OpIndex ended = known == clock.end() ? kNone : known->second;
      for (auto use = uses.rbegin(); use != uses.rend() && use->op > ended; ++use) {
        if (!overlap(use->span, span)) continue;
        fail(fmt::format("races for {} with {}", text(span), flat_.describe(rank_, section_, use->op)));
      }
    }
  }

  const FlatPlan& flat_;
  const Program& program_;
  const std::vector<Op>& ops_;
  Rank rank_;
  Section section_;
  OpIndex index_ = 0;
  bool computes_ = false;
  std::unordered_map<StreamId, std::size_t> stream_numbers_;
  std::vector<bool> shared_;   // by buffer: whether several streams use it
  std::vector<Clock> clocks_;  // by stream
  std::unordered_map<OpIndex, Awaited> awaited_;
  std::unordered_map<BufferId, ByteSet> written_;
  std::unordered_map<BufferId, std::map<std::pair<std::size_t, bool>, std::vector<Use>>> uses_;
};

void check_bindings(const FlatPlan& flat, Rank rank) {
  const Program& program = flat.program_of(rank);
  for (const Binding& binding : program.bindings) {
    const std::int64_t id = binding.tensor + flat.membership.shift(program, binding.tensor_shift, rank);
    if (id < 0 || id >= std::ssize(flat.plan.tensors) ||
        flat.plan.tensors[id].shape != flat.plan.tensors[binding.tensor].shape)
      throw PlanFault("rank {}: its binding of {} is shifted to no tensor of that shape", rank,
                      flat.plan.tensors[binding.tensor].name);
    const Tensor& tensor = flat.plan.tensors[id];
    const Region region = flat.membership.region(program, binding, rank);
    const std::int64_t bytes = elements(local_shape(region)) * size_of(binding.dtype);
    if (bytes == 0) continue;
    const std::int64_t start = flat.membership.offset(program, binding.at, rank);
    if (!binding.clipped && (start < 0 || start + bytes > program.buffers[binding.at.buffer].bytes)) {
      throw PlanFault("rank {}: its part of {} does not fit in {}", rank, tensor.name,
                      program.buffers[binding.at.buffer].name);
    }
    if (binding.role == Binding::Role::kStepOutput) continue;
    const std::size_t skipped = tensor.shape.size() - region.size();
    for (std::size_t dim = 0; dim < region.size(); ++dim) {
      for (const Interval& interval : region[dim]) {
        if (interval.size == 0 || (interval.start >= 0 && interval.end() <= tensor.shape[dim + skipped])) continue;
        throw PlanFault("rank {}: its part of {} leaves the tensor in dim {}", rank, tensor.name, dim + skipped);
      }
    }
  }
}

std::set<Rank> ranks_to_check(const FlatPlan& flat, const Program& program, const std::vector<Rank>& ranks) {
  auto ops = std::ssize(program.bindings);
  for (const auto& section : program.sections) ops += std::ssize(section);
  if (ops * std::ssize(ranks) <= kOpsOnAllRanks) return {ranks.begin(), ranks.end()};
  std::set<Rank> chosen{ranks.front(), ranks.back()};
  for (ShiftId shift = 0; shift < std::ssize(program.shifts); ++shift) {
    const auto less = [&](Rank a, Rank b) {
      return flat.membership.shift(program, shift, a) < flat.membership.shift(program, shift, b);
    };
    const auto [least, most] = std::minmax_element(ranks.begin(), ranks.end(), less);
    chosen.insert({*least, *most});
  }
  return chosen;
}

}  // namespace

void check_accesses(const FlatPlan& flat) {
  const std::vector<std::vector<Rank>> ranks_of = ranks_by_program(flat.plan);
  for (std::size_t program = 0; program < ranks_of.size(); ++program) {
    for (const Rank rank : ranks_to_check(flat, flat.program(program), ranks_of[program])) {
      flat.cancel.check();
      check_bindings(flat, rank);
      for (const Section section : kSections) SectionCheck(flat, rank, section).run();
    }
  }
}

}  // namespace meshwright::verification
