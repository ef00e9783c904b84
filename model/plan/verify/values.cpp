#include "model/plan/verify/values.h"

#include <algorithm>
#include <functional>

#include "model/base/limits.h"
#include "model/plan/verify/footprint.h"
#include "model/plan/verify/rendezvous.h"
#include "model/plan/verify/structure.h"
#include "model/plan/verify/symbols.h"

namespace meshwright::verification {
namespace {

using Role = Binding::Role;
using Kind = Symbol::Kind;

constexpr int kSpentOnARow = 3;  // a read, and a write of one stretch

struct PastLimit : std::exception {};

bool only_moves_tensors(const FlatPlan& flat) {
  std::map<TensorId, std::pair<bool, bool>> taken_and_given;
  for (std::size_t index = 0; index < flat.plan.programs.size(); ++index) {
    const Program& program = flat.program(index);
    for (const Binding& binding : program.bindings) {
      if (binding.clipped || binding.tensor_shift != kNone ||
          (binding.role != Role::kInput && binding.role != Role::kOutput))
        return false;
      auto& [taken, given] = taken_and_given[binding.tensor];
      (binding.role == Role::kInput ? taken : given) = true;
    }
    const auto computes = [](const Op& op) {
      return op.condition || std::holds_alternative<Kernel>(op.action) || std::holds_alternative<FileAccess>(op.action);
    };
    for (const auto& ops : program.sections) {
      if (std::any_of(ops.begin(), ops.end(), computes)) return false;
    }
  }
  return !taken_and_given.empty() && std::all_of(taken_and_given.begin(), taken_and_given.end(), [](const auto& entry) {
    return entry.second.first && entry.second.second;
  });
}

// No more than the proof would spend, so that a plan far past the limit costs nothing.
double least_runs(const FlatPlan& flat) {
  std::vector<double> of_program;
  for (std::size_t index = 0; index < flat.plan.programs.size(); ++index) {
    double runs = 0;
    for (const Op& op : flat.program(index).ops()) {
      const auto* copy = std::get_if<Copy>(&op.action);
      for (std::size_t i = 0; copy != nullptr && i < copy->moves.size(); ++i) {
        runs += static_cast<double>(copy->moves[i].elements()) / std::max<double>(copy->moves[i].run, 1);
      }
    }
    of_program.push_back(runs);
  }
  double runs = 0;
  for (const std::int32_t program : flat.plan.program_of_rank) runs += of_program[program];
  return kSpentOnARow * runs;
}

using RunVisitor = std::function<void(std::int64_t first, std::int64_t count)>;

// Visits the region's runs of elements that are consecutive in the whole tensor, in local order.
void for_each_run(const Region& region, const Shape& shape, std::size_t dim, std::int64_t outer,
                  const RunVisitor& visit) {
  if (dim == shape.size()) return visit(0, 1);
  std::int64_t inner = 1;
  bool inner_whole = true;
  for (std::size_t later = dim + 1; later < shape.size(); ++later) {
    inner *= shape[later];
    inner_whole = inner_whole && region[later] == std::vector<Interval>{{0, shape[later]}};
  }
  for (const Interval& interval : region[dim]) {
    const std::int64_t first = outer * shape[dim] + interval.start;
    if (inner_whole && interval.size > 0) visit(first * inner, interval.size * inner);
    for (std::int64_t i = 0; !inner_whole && i < interval.size; ++i)
      for_each_run(region, shape, dim + 1, first + i, visit);
  }
}

Stretches cast(Stretches stretches, DType from, DType to) {
  for (Stretch& stretch : stretches) {
    if (stretch.bytes % size_of(from) != 0) throw PlanFault("a transfer or copy cuts through an element");
    stretch = {stretch.bytes / size_of(from) * size_of(to), stretch.symbol.cast(from, to)};
  }
  return stretches;
}

Stretches scaled(Stretches stretches, double factor) {
  for (Stretch& stretch : stretches) stretch.symbol.number *= factor;
  return stretches;
}

class ValueProof final : public Witness {
 public:
  explicit ValueProof(const FlatPlan& flat) : flat_(flat), memory_(flat.plan.ranks()) {}

  void run() {
    for_each_bound_run(Role::kInput, [&](Rank rank, const Binding& binding, const Address& at, Interval run) {
      inputs_[binding.tensor] = &binding;
      const Symbol symbol = Symbol::of_term(binding.tensor, binding.term, binding.dtype, run.start);
      write(rank, at, {{run.size * size_of(binding.dtype), symbol}});
    });
    check_rendezvous(flat_, this);
    for_each_bound_run(Role::kOutput, [&](Rank rank, const Binding& binding, const Address& at, Interval run) {
      collect(rank, binding, run.start,
              cast(read(rank, at, run.size * size_of(binding.dtype)), binding.dtype, DType::kUInt8));
    });
    for (const auto& [tensor, partial] : partials_) check_terms(tensor, partial);
  }

  void copy(Rank rank, const Copy& copy) override {
    for (const Move& move : copy.moves) {
      if (move.elements() > 0) copy_box(rank, copy, move, 0, move.from, move.to);
    }
  }

  void transfer(Rank sender, const Transfer& send, Rank receiver, const Transfer& receive) override {
    const Stretches data = read(sender, send.at, send.bytes);
    if (receive.at.buffer != kNone &&
        flat_.program_of(receiver).buffers[receive.at.buffer].kind == BufferKind::kOutput) {
      zip(data, read(receiver, receive.at, receive.bytes), [&](std::int64_t, const Symbol& sent, const Symbol& held) {
        if (sent.kind != Kind::kData || !sent.same_as(held)) return;
        throw PlanFault("rank {} receives the same part of {} twice", receiver, flat_.plan.tensors[sent.tensor].name);
      });
    }
    write(receiver, receive.at, data);
  }

  void collective(const std::vector<Rank>& members, const std::vector<const Collective*>& parts) override {
    const Collective& shared = *parts.front();
    const auto size = static_cast<std::int32_t>(members.size());
    const bool exchanges = shared.kind == CollectiveKind::kAllToAll;
    const bool gathers = exchanges || shared.kind == CollectiveKind::kAllGather;
    const std::int64_t whole = shared.count * size_of(shared.dtype);
    const std::int64_t share = whole / size;
    SymbolicMemory pool;
    if (gathers) {
      for (std::int32_t from = 0; from < size; ++from) {
        for (std::int32_t to = 0; to < (exchanges ? size : 1); ++to) {
          pool.write(to * whole + from * share, read(members[from], parts[from]->from + to * share, share));
        }
      }
    } else if (shared.kind == CollectiveKind::kBroadcast) {
      pool.write(0, read(members[shared.root], parts[shared.root]->from, whole));
    } else {
      pool.write(0, reduced(members, parts));
    }
    const std::int64_t step = exchanges ? whole : shared.kind == CollectiveKind::kReduceScatter ? share : 0;
    for (std::int32_t to = 0; to < size; ++to) {
      write(members[to], parts[to]->to, pool.read(to * step, collective_bytes(shared, size, to).to));
    }
  }

 private:
  // The terms of an output that is left partial, each laid out as the whole tensor with a byte an element.
  struct Partial {
    const Binding* binding = nullptr;
    std::map<std::int32_t, SymbolicMemory> terms;
  };

  void spend(std::size_t runs) {
    runs_ += static_cast<std::int64_t>(runs) + 1;
    if (runs_ > limits::kProvedRuns) throw PastLimit();
  }
  Stretches held(Rank rank, const Address& at, std::int64_t bytes) {
    if (at.buffer == kNone) return bytes > 0 ? Stretches{{bytes, {}}} : Stretches{};
    return memory_[rank][at.buffer].read(flat_.membership.offset(flat_.program_of(rank), at, rank), bytes);
  }
  Stretches read(Rank rank, const Address& at, std::int64_t bytes) {
    Stretches stretches = held(rank, at, bytes);
    const bool zeroed =
        at.buffer != kNone && flat_.program_of(rank).buffers[at.buffer].lifetime == Lifetime::kPersistent;
    for (Stretch& stretch : stretches) {
      if (zeroed && stretch.symbol.kind == Kind::kUnwritten) stretch.symbol = Symbol::constant(0, DType::kUInt8);
    }
    spend(stretches.size() / 4);
    return stretches;
  }
  void write(Rank rank, const Address& at, const Stretches& stretches) {
    spend(stretches.size());
    if (at.buffer == kNone) return;
    memory_[rank][at.buffer].write(flat_.membership.offset(flat_.program_of(rank), at, rank), stretches);
  }

  void copy_box(Rank rank, const Copy& copy, const Move& move, std::size_t depth, Address from, Address to) {
    if (depth < move.axes.size()) {
      const Move::Axis& axis = move.axes[depth];
      for (std::int64_t i = 0; i < axis.count; ++i) {
        copy_box(rank, copy, move, depth + 1, from + i * axis.from_stride * size_of(copy.from_dtype),
                 to + i * axis.to_stride * size_of(copy.to_dtype));
      }
      return;
    }
    const std::int64_t bytes = move.run * size_of(copy.to_dtype);
    Stretches data = copy.fill ? Stretches{{bytes, Symbol::constant(*copy.fill, copy.to_dtype)}}
                               : read(rank, from, move.run * size_of(copy.from_dtype));
    const bool plain = copy.from_dtype == copy.to_dtype && !copy.combine && copy.multiply == 1 && copy.divide == 1;
    if (!plain && !copy.fill) data = cast(data, copy.from_dtype, copy.to_dtype);
    // Memory that starts as zeros does not count as written here: the second step would find the first one's sum.
    if (copy.combine) data = combined(cast(held(rank, to, bytes), copy.to_dtype, copy.to_dtype), data, *copy.combine);
    write(rank, to, scaled(data, copy.multiply / copy.divide));
  }

  Stretches reduced(const std::vector<Rank>& members, const std::vector<const Collective*>& parts) {
    const Collective& shared = *parts.front();
    Stretches total;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const Stretches part =
          cast(read(members[i], parts[i]->from, shared.count * size_of(shared.dtype)), shared.dtype, shared.dtype);
      total = i == 0 ? part : combined(total, part, shared.reduction);
    }
    return scaled(total, shared.reduction == Reduction::kAvg ? 1.0 / static_cast<double>(members.size()) : 1);
  }

  template <typename Visit>
  void for_each_bound_run(Role role, Visit&& visit) {
    for (Rank rank = 0; rank < flat_.plan.ranks(); ++rank) {
      const Program& program = flat_.program_of(rank);
      for (const Binding& binding : program.bindings) {
        if (binding.role != role || elements(local_shape(binding.region)) == 0) continue;
        Address at = binding.at;
        const Region region = flat_.membership.region(program, binding, rank);
        for_each_run(region, flat_.plan.tensors[binding.tensor].shape, 0, 0,
                     [&](std::int64_t first, std::int64_t count) {
                       visit(rank, binding, at, Interval{first, count});
                       at = at + count * size_of(binding.dtype);
                     });
      }
    }
  }

  // What the tensor's first element must come to.
  const Symbol& goal(TensorId tensor) {
    const auto [entry, added] = goals_.try_emplace(tensor, Symbol::of_term(tensor, 0, DType::kUInt8, 0));
    const Binding* input = inputs_[tensor];
    if (!added || input == nullptr) return entry->second;
    for (std::int32_t term = 1; term < input->terms; ++term) {
      entry->second = entry->second.combined(Symbol::of_term(tensor, term, DType::kUInt8, 0), input->reduction);
    }
    if (input->reduction == Reduction::kAvg) entry->second.number /= input->terms;
    return entry->second;
  }

  void check_whole(const std::string& holder, TensorId tensor, std::int64_t element, const Stretches& stretches) {
    for (const auto& [count, symbol] : stretches) {
      const Symbol wanted = goal(tensor).after(element);
      if (!symbol.same_as(wanted)) {
        const bool misplaced = symbol.tensor != tensor || symbol.position != element;
        const std::string cause =
            symbol.kind != Kind::kData ? "does not get its value"
            : misplaced ? fmt::format("holds element {} of {}", symbol.position, flat_.plan.tensors[symbol.tensor].name)
                        : "does not get each contribution exactly once";
        throw PlanFault("{}, element {} of {} {}", holder, element, flat_.plan.tensors[tensor].name, cause);
      }
      element += count;
    }
  }

  void collect(Rank rank, const Binding& binding, std::int64_t element, const Stretches& stretches) {
    if (binding.terms == 1) return check_whole("on rank " + std::to_string(rank), binding.tensor, element, stretches);
    partials_[binding.tensor].binding = &binding;
    SymbolicMemory& term = partials_[binding.tensor].terms[binding.term];
    for (const Stretch& stretch : stretches) {
      zip({stretch}, term.read(element, stretch.bytes), [&](std::int64_t, const Symbol& mine, const Symbol& known) {
        if (known.kind == Kind::kUnwritten || known.same_as(mine)) return;
        throw PlanFault("on rank {}, element {} of {} differs from its replica", rank, element,
                        flat_.plan.tensors[binding.tensor].name);
      });
      term.write(element, {stretch});
      element += stretch.bytes;
    }
  }

  void check_terms(TensorId tensor, const Partial& partial) {
    const Binding& binding = *partial.binding;
    Stretches total;
    for (const auto& [term, memory] : partial.terms) {
      const Stretches part = memory.read(0, elements(flat_.plan.tensors[tensor].shape));
      total = total.empty() ? part : combined(total, part, binding.reduction);
    }
    check_whole("over its partial values", tensor, 0,
                scaled(total, binding.reduction == Reduction::kAvg ? 1.0 / binding.terms : 1));
  }

  const FlatPlan& flat_;
  std::vector<std::map<BufferId, SymbolicMemory>> memory_;
  std::map<TensorId, const Binding*> inputs_;
  std::map<TensorId, Symbol> goals_;
  std::map<TensorId, Partial> partials_;
  std::int64_t runs_ = 0;
};

}  // namespace

bool prove_values(const FlatPlan& flat) {
  if (!only_moves_tensors(flat) || least_runs(flat) > limits::kProvedRuns) return false;
  try {
    ValueProof(flat).run();
    return true;
  } catch (const PastLimit&) {
    return false;
  }
}

}  // namespace meshwright::verification
