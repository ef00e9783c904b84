#include "model/plan/flatten.h"

#include <algorithm>
#include <map>
#include <utility>

#include "model/base/error.h"
#include "model/base/limit_error.h"
#include "model/base/limits.h"
#include "model/base/units.h"
#include "model/plan/addresses.h"

namespace meshwright {
namespace {

std::int64_t length_of(const std::vector<Op>& ops, const std::vector<std::int64_t>& routines) {
  std::int64_t length = 0;
  for (const Op& op : ops) {
    const auto* call = std::get_if<Call>(&op.action);
    length += call != nullptr ? routines.at(call->routine) : 1;
  }
  if (length > limits::kExecutedOps) {
    throw LimitError("a rank would execute more than the limit of {} ops a step", format_count(limits::kExecutedOps));
  }
  return length;
}

void list_ops(const Program& program, const std::vector<Op>& ops, const Label& outer, std::vector<ExecutedOp>& out) {
  for (const Op& op : ops) {
    if (const auto* call = std::get_if<Call>(&op.action)) {
      list_ops(program, program.routines[call->routine].ops, op.label.within(outer), out);
    } else {
      out.push_back({&op, op.label.within(outer)});
    }
  }
}

class Flattener {
 public:
  /// `flat` gains a buffer of the lifetime `locals` for each local one of each call. It may be the program itself.
  Flattener(const Program& program, Program& flat, Lifetime locals) : program_(program), flat_(flat), locals_(locals) {}

  std::vector<Op> of_section(Section section) {
    out_.reserve(executed_length(program_, section));
    Frame top;
    expand(program_.ops(section), top, {}, {});
    return std::move(out_);
  }

  std::vector<Op> of_call(const Call& call, const Label& label) {
    Frame top;
    for (const Address& argument : call.arguments) top[argument.buffer] = {argument.buffer};
    enter(call, top, label, {});
    return std::move(out_);
  }

 private:
  // A set of flat ops, with only the latest of each stream kept: waiting for it covers the others. It is sorted.
  using Frontier = std::vector<std::pair<StreamId, OpIndex>>;
  using Frame = std::map<BufferId, Address>;

  /// Returns whether the op is later than any of its stream in the set.
  static bool include(Frontier& into, StreamId stream, OpIndex index) {
    const auto place = std::ranges::lower_bound(into, std::pair(stream, kNone));
    if (place == into.end() || place->first != stream) {
      into.emplace(place, stream, index);
      return true;
    }
    return std::exchange(place->second, std::max(place->second, index)) < index;
  }

  static void include(Frontier& into, const Frontier& more) {
    for (const auto& [stream, index] : more) include(into, stream, index);
  }

  // Returns what must have ended for all of `ops` to have ended.
  Frontier expand(const std::vector<Op>& ops, Frame& frame, const Label& outer, const Frontier& gate) {
    std::vector<Frontier> ends;
    ends.reserve(ops.size());
    Frontier all = gate, after;
    for (const Op& op : ops) {
      after = gate;
      include(after, tails_[op.stream]);
      for (const OpIndex wait : op.waits) include(after, ends[wait]);
      const auto* call = std::get_if<Call>(&op.action);
      ends.push_back(call != nullptr ? enter(*call, frame, op.label.within(outer), after)
                                     : emit(op, frame, outer, after));
      tails_[op.stream] = ends.back();
      include(all, ends.back());
    }
    return all;
  }

  Frontier enter(const Call& call, Frame& frame, const Label& label, const Frontier& after) {
    const Routine& routine = program_.routines[call.routine];
    Frame inner;
    for (std::size_t i = 0; i < routine.parameters.size(); ++i) {
      inner[routine.parameters[i]] = resolve(call.arguments[i], frame);
    }
    return expand(routine.ops, inner, label, after);
  }

  Frontier emit(const Op& op, Frame& frame, const Label& outer, const Frontier& after) {
    Op flat = op;
    flat.label = op.label.within(outer);
    for_each_address(flat, [&](Address& address) { address = resolve(address, frame); });
    if (auto* mark = std::get_if<Mark>(&flat.action)) {
      for (BufferId& buffer : mark->keeps) buffer = resolve({buffer}, frame).buffer;
      std::erase(mark->keeps, kNone);
    }
    flat.waits.clear();
    Frontier& seen = waited_[op.stream];
    for (const auto& [stream, index] : after) {
      if (stream != op.stream && include(seen, stream, index)) flat.waits.push_back(index);
    }
    out_.push_back(std::move(flat));
    return {{op.stream, static_cast<OpIndex>(out_.size() - 1)}};
  }

  Address resolve(const Address& address, Frame& frame) {
    if (address.buffer == kNone) return address;
    const Lifetime lifetime = program_.buffers[address.buffer].lifetime;
    if (lifetime != Lifetime::kLocal && lifetime != Lifetime::kArgument) return address;
    const auto [entry, fresh] = frame.try_emplace(address.buffer);
    if (fresh) {
      Buffer buffer = program_.buffers[address.buffer];
      if (lifetime == Lifetime::kArgument) throw InputError("argument {} is used outside its routine", buffer.name);
      buffer.lifetime = locals_;
      entry->second = {flat_.add_buffer(std::move(buffer))};
    }
    const Address& base = entry->second;
    return {base.buffer, sum_of(base.shift, address.shift), base.offset + address.offset};
  }

  ShiftId sum_of(ShiftId a, ShiftId b) {
    if (a == kNone || b == kNone) return std::max(a, b);
    Shift sum = flat_.shifts[a];
    sum.terms.insert(sum.terms.end(), flat_.shifts[b].terms.begin(), flat_.shifts[b].terms.end());
    return flat_.add_shift(sum);
  }

  const Program& program_;
  Program& flat_;
  Lifetime locals_;
  std::vector<Op> out_;
  std::map<StreamId, Frontier> tails_;   // the last op or call of each stream
  std::map<StreamId, Frontier> waited_;  // what each stream has already waited for
};

std::vector<std::int64_t> routine_lengths(const Program& program) {
  std::vector<std::int64_t> lengths;
  for (const Routine& routine : program.routines) lengths.push_back(length_of(routine.ops, lengths));
  return lengths;
}

}  // namespace

std::int64_t executed_length(const Program& program, Section section) {
  return length_of(program.ops(section), routine_lengths(program));
}

std::vector<ExecutedOp> executed_ops(const Program& program, Section section) {
  std::vector<ExecutedOp> ops;
  ops.reserve(executed_length(program, section));
  list_ops(program, program.ops(section), {}, ops);
  return ops;
}

Program flatten(const Program& program) {
  Program flat{.buffers = program.buffers, .shifts = program.shifts, .bindings = program.bindings};
  for (const Section section : kSections)
    flat.ops(section) = Flattener(program, flat, Lifetime::kTransient).of_section(section);
  return flat;
}

std::vector<Op> inline_call(Program& program, const Call& call, const Label& label) {
  return Flattener(program, program, Lifetime::kLocal).of_call(call, label);
}

}  // namespace meshwright
