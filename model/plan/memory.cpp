#include "model/plan/memory.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "model/plan/addresses.h"

namespace meshwright {
namespace {

void add(MemoryUse& to, const MemoryUse& more) {
  for (int kind = 0; kind < kBufferKinds; ++kind) to.by_kind[kind] += more.by_kind[kind];
}

// Finds the peak of a list of ops relative to its start. A buffer that begins or ends its life inside a call is
// handed down to the routine, whose answer is remembered, so equal calls are worked out once.
class PeakFinder {
 public:
  PeakFinder(const Program& program, std::function<bool(const Buffer&)> counted)
      : program_(program), counted_(std::move(counted)) {
    for (const Routine& routine : program.routines) uses_.push_back(uses_in(routine.ops));
  }

  MemoryUse peak() {
    MemoryUse most;
    for (const Section section : kSections) {
      const std::vector<Op>& ops = program_.ops(section);
      const MemoryUse found = peak_of(ops, uses_in(ops), {}, /*top=*/true);
      if (found.total() > most.total()) most = found;
    }
    for (const Buffer& buffer : program_.buffers) {
      if (buffer.lifetime == Lifetime::kPersistent && counted_(buffer)) most[buffer.kind] += buffer.bytes;
    }
    return most;
  }

 private:
  struct Span {
    OpIndex first, last;
  };
  using Uses = std::unordered_map<BufferId, Span>;

  struct Life {
    std::int64_t bytes;
    BufferKind kind;
    bool begins, ends;
    std::vector<BufferId> names;  // by which the list of ops knows it

    auto operator<=>(const Life&) const = default;
  };

  Uses uses_in(const std::vector<Op>& ops) const {
    Uses uses;
    for (OpIndex index = 0; index < std::ssize(ops); ++index) {
      const auto note = [&](BufferId buffer) {
        if (buffer == kNone || program_.buffers[buffer].lifetime == Lifetime::kPersistent) return;
        uses.try_emplace(buffer, Span{index, index}).first->second.last = index;
      };
      const auto* call = std::get_if<Call>(&ops[index].action);
      if (call == nullptr) {
        for_each_buffer(ops[index], note);
        continue;
      }
      const Uses& inner = uses_[call->routine];
      for (std::size_t i = 0; i < call->arguments.size(); ++i) {
        if (inner.contains(program_.routines[call->routine].parameters[i])) note(call->arguments[i].buffer);
      }
      for (const BufferId buffer : transients_in(call->routine)) note(buffer);
    }
    return uses;
  }

  const std::vector<BufferId>& transients_in(RoutineId routine) const {
    const auto [found, fresh] = transients_.try_emplace(routine);
    if (fresh) {
      for (const auto& [buffer, span] : uses_[routine]) {
        if (program_.buffers[buffer].lifetime == Lifetime::kTransient) found->second.push_back(buffer);
      }
    }
    return found->second;
  }

  std::vector<BufferId> names_inside(const Call& call, const std::vector<BufferId>& names) const {
    std::vector<BufferId> inner;
    for (const BufferId name : names) {
      if (program_.buffers[name].lifetime == Lifetime::kTransient && uses_[call.routine].contains(name))
        inner.push_back(name);
      for (std::size_t i = 0; i < call.arguments.size(); ++i) {
        if (call.arguments[i].buffer == name) inner.push_back(program_.routines[call.routine].parameters[i]);
      }
    }
    return inner;
  }

  // The lives that begin or end at each op.
  std::vector<std::pair<OpIndex, Life>> changes(const Uses& uses, std::vector<Life> lives, bool top) const {
    for (const auto& [id, span] : uses) {
      const Buffer& buffer = program_.buffers[id];
      if ((top || buffer.lifetime == Lifetime::kLocal) && counted_(buffer))
        lives.push_back({buffer.bytes, buffer.kind, true, true, {id}});
    }
    std::vector<std::pair<OpIndex, Life>> found;
    for (Life& life : lives) {
      Span whole{INT32_MAX, -1};
      for (const BufferId name : life.names) {
        const auto use = uses.find(name);
        if (use != uses.end())
          whole = {std::min(whole.first, use->second.first), std::max(whole.last, use->second.last)};
      }
      if (life.begins && life.ends && whole.first != whole.last) {
        found.emplace_back(whole.last, Life{life.bytes, life.kind, false, true, life.names});
        life.ends = false;
      }
      found.emplace_back(life.begins ? whole.first : whole.last, std::move(life));
    }
    std::sort(found.begin(), found.end());
    return found;
  }

  MemoryUse peak_of(const std::vector<Op>& ops, const Uses& uses, std::vector<Life> handed_down, bool top) {
    const auto events = changes(uses, std::move(handed_down), top);
    MemoryUse live, most;
    auto next = events.begin();
    for (OpIndex index = 0; index < std::ssize(ops); ++index) {
      const auto* call = std::get_if<Call>(&ops[index].action);
      std::pair<RoutineId, std::vector<Life>> key{call != nullptr ? call->routine : kNone, {}};
      MemoryUse during = live;
      for (; next != events.end() && next->first == index; ++next) {
        const Life& life = next->second;
        live[life.kind] += life.bytes * (life.begins - life.ends);
        if (call != nullptr) {
          key.second.push_back({life.bytes, life.kind, life.begins, life.ends, names_inside(*call, life.names)});
        } else if (life.begins) {
          during[life.kind] += life.bytes;
        }
      }
      if (call != nullptr) {
        auto known = known_.find(key);
        if (known == known_.end()) {
          const MemoryUse inner =
              peak_of(program_.routines[call->routine].ops, uses_[call->routine], key.second, false);
          known = known_.emplace(std::move(key), inner).first;
        }
        add(during, known->second);
      }
      if (during.total() > most.total()) most = during;
    }
    return most;
  }

  const Program& program_;
  std::function<bool(const Buffer&)> counted_;
  std::vector<Uses> uses_;  // of each routine
  mutable std::map<RoutineId, std::vector<BufferId>> transients_;
  std::map<std::pair<RoutineId, std::vector<Life>>, MemoryUse> known_;
};

class AllocationWalk {
 public:
  explicit AllocationWalk(const Program& program) : program_(program) {}

  std::vector<Allocation> run(Section section) {
    walk(program_.ops(section), transient_);
    std::vector<Allocation> used;
    std::copy_if(found_.begin(), found_.end(), std::back_inserter(used),
                 [](const Allocation& life) { return life.first != kNone; });
    return used;
  }

 private:
  using Frame = std::unordered_map<BufferId, std::int64_t>;  // into found_, or kNone for persistent memory

  std::int64_t instance(BufferId buffer, Frame& frame) {
    if (buffer == kNone || program_.buffers[buffer].lifetime == Lifetime::kPersistent) return kNone;
    Frame& home = program_.buffers[buffer].lifetime == Lifetime::kTransient ? transient_ : frame;
    const auto [place, fresh] = home.try_emplace(buffer, std::ssize(found_));
    if (fresh) found_.push_back({buffer, kNone, kNone});
    return place->second;
  }

  void walk(const std::vector<Op>& ops, Frame& frame) {
    for (const Op& op : ops) {
      if (const auto* call = std::get_if<Call>(&op.action)) {
        const Routine& routine = program_.routines[call->routine];
        Frame inner;
        for (std::size_t i = 0; i < call->arguments.size(); ++i)
          inner[routine.parameters[i]] = instance(call->arguments[i].buffer, frame);
        walk(routine.ops, inner);
        continue;
      }
      for_each_buffer(op, [&](BufferId buffer) {
        const std::int64_t index = instance(buffer, frame);
        if (index == kNone) return;
        if (found_[index].first == kNone) found_[index].first = next_;
        found_[index].last = next_;
      });
      ++next_;
    }
  }

  const Program& program_;
  Frame transient_;
  std::vector<Allocation> found_;
  OpIndex next_ = 0;
};

}  // namespace

MemoryUse peak_memory(const Program& program, Space space) {
  return PeakFinder(program, [space](const Buffer& buffer) { return buffer.space == space; }).peak();
}

std::int64_t peak_scratch(const Program& program) {
  return PeakFinder(program, [](const Buffer& buffer) { return buffer.kind == BufferKind::kScratch; }).peak().total();
}

std::vector<Allocation> allocations(const Program& program, Section section) {
  return AllocationWalk(program).run(section);
}

}  // namespace meshwright
