#include "model/plan/memory.h"

#include <algorithm>
#include <functional>
#include <map>
#include <unordered_map>
#include <utility>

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
      : program_(program), counted_(std::move(counted)), spans_(program.buffers.size()) {
    for (const Routine& routine : program.routines) {
      Callee callee{uses_in(routine.ops)};
      for (const BufferId parameter : routine.parameters)
        callee.uses_parameter.push_back(find(callee.uses, parameter) != nullptr);
      for (const Use& use : callee.uses) {
        if (program.buffers[use.buffer].lifetime == Lifetime::kTransient) callee.transients.push_back(use.buffer);
      }
      callees_.push_back(std::move(callee));
    }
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
    OpIndex first = kNone, last = kNone;
  };
  struct Use {
    BufferId buffer;
    Span span;
  };

  /// A buffer under one of the names by which a list of ops knows it. Its other names follow it, as aliases.
  struct Life {
    std::int64_t bytes;
    BufferId name;
    BufferKind kind;
    bool begins, ends, alias;

    auto operator<=>(const Life&) const = default;
  };
  struct Change {
    OpIndex op;
    std::int32_t life;
    bool begins, ends;

    auto operator<=>(const Change&) const = default;
  };

  struct Callee {
    std::vector<Use> uses;
    std::vector<char> uses_parameter;
    std::vector<BufferId> transients;
    std::map<std::vector<Life>, MemoryUse> peaks;  // by what is handed down
  };

  static const Span* find(const std::vector<Use>& uses, BufferId buffer) {
    const auto found = std::ranges::lower_bound(uses, buffer, {}, &Use::buffer);
    return found != uses.end() && found->buffer == buffer ? &found->span : nullptr;
  }

  /// In the order of the buffers.
  std::vector<Use> uses_in(const std::vector<Op>& ops) {
    std::vector<BufferId> used;
    for (OpIndex index = 0; index < std::ssize(ops); ++index) {
      const auto note = [&](BufferId buffer) {
        if (buffer == kNone) return;
        Span& span = spans_[buffer];
        if (std::exchange(span.last, index) != kNone) return;
        span.first = index;
        used.push_back(buffer);
      };
      const auto* call = std::get_if<Call>(&ops[index].action);
      if (call == nullptr) {
        for_each_buffer(ops[index], note);
        continue;
      }
      const Callee& callee = callees_[call->routine];
      for (std::size_t i = 0; i < call->arguments.size(); ++i) {
        if (callee.uses_parameter[i] != 0) note(call->arguments[i].buffer);
      }
      for (const BufferId buffer : callee.transients) note(buffer);
    }
    std::ranges::sort(used);
    std::vector<Use> uses;
    uses.reserve(used.size());
    for (const BufferId buffer : used) {
      const Span span = std::exchange(spans_[buffer], {});
      if (program_.buffers[buffer].lifetime != Lifetime::kPersistent) uses.push_back({buffer, span});
    }
    return uses;
  }

  /// Adds the list's own buffers to `lives`, and gives the ops at which each begins or ends.
  std::vector<Change> changes(const std::vector<Use>& uses, std::vector<Life>& lives, bool top) const {
    std::vector<Change> found;
    const auto note = [&](std::size_t index, Span span) {
      const Life& life = lives[index];
      const auto number = static_cast<std::int32_t>(index);
      const bool apart = life.begins && life.ends && span.first != span.last;
      if (apart) found.push_back({span.last, number, false, true});
      found.push_back({life.begins ? span.first : span.last, number, life.begins, life.ends && !apart});
    };
    for (std::size_t first = 0, next = 0; first < lives.size(); first = next) {
      Span whole{INT32_MAX, kNone};
      do {
        if (const Span* span = find(uses, lives[next].name))
          whole = {std::min(whole.first, span->first), std::max(whole.last, span->last)};
      } while (++next < lives.size() && lives[next].alias);
      note(first, whole);
    }
    for (const auto& [id, span] : uses) {
      const Buffer& buffer = program_.buffers[id];
      if ((!top && buffer.lifetime != Lifetime::kLocal) || !counted_(buffer)) continue;
      lives.push_back({buffer.bytes, id, buffer.kind, true, true, false});
      note(lives.size() - 1, span);
    }
    std::ranges::sort(found);
    return found;
  }

  void hand_down(const Call& call, const std::vector<Life>& lives, const Change& change,
                 std::vector<Life>& inner) const {
    const std::size_t before = inner.size();
    auto index = static_cast<std::size_t>(change.life);
    do {
      const Life& life = lives[index];
      const auto add_name = [&](BufferId name) {
        inner.push_back({life.bytes, name, life.kind, change.begins, change.ends, inner.size() > before});
      };
      if (std::ranges::binary_search(callees_[call.routine].transients, life.name)) add_name(life.name);
      for (std::size_t i = 0; i < call.arguments.size(); ++i) {
        if (call.arguments[i].buffer == life.name) add_name(program_.routines[call.routine].parameters[i]);
      }
    } while (++index < lives.size() && lives[index].alias);
  }

  const MemoryUse& peak_of(const Call& call, const std::vector<Life>& handed_down) {
    Callee& callee = callees_[call.routine];
    const auto [entry, fresh] = callee.peaks.try_emplace(handed_down);
    if (fresh) entry->second = peak_of(program_.routines[call.routine].ops, callee.uses, handed_down, false);
    return entry->second;
  }

  MemoryUse peak_of(const std::vector<Op>& ops, const std::vector<Use>& uses, std::vector<Life> lives, bool top) {
    const std::vector<Change> events = changes(uses, lives, top);
    MemoryUse live, most;
    std::vector<Life> handed_down;
    auto next = events.begin();
    for (OpIndex index = 0; index < std::ssize(ops); ++index) {
      const auto* call = std::get_if<Call>(&ops[index].action);
      MemoryUse during = live;
      handed_down.clear();
      for (; next != events.end() && next->op == index; ++next) {
        const Life& life = lives[next->life];
        live[life.kind] += life.bytes * (next->begins - next->ends);
        if (call != nullptr) {
          hand_down(*call, lives, *next, handed_down);
        } else if (next->begins) {
          during[life.kind] += life.bytes;
        }
      }
      if (call != nullptr) add(during, peak_of(*call, handed_down));
      if (during.total() > most.total()) most = during;
    }
    return most;
  }

  const Program& program_;
  std::function<bool(const Buffer&)> counted_;
  std::vector<Span> spans_;      // by buffer; empty but within uses_in
  std::vector<Callee> callees_;  // by routine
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
