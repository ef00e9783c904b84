#include "model/plan/text.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/plan/program_ranks.h"

namespace meshwright {
namespace {

constexpr std::size_t kMostNamed = 4;

std::string shortened(std::vector<std::string> parts) {
  if (parts.size() > kMostNamed) {
    parts[kMostNamed - 1] = fmt::format("{} more", parts.size() - kMostNamed + 1);
    parts.resize(kMostNamed);
  }
  return join(parts, ", ");
}

std::string ranks_text(const std::vector<Rank>& ranks) {
  constexpr std::size_t kWidest = 40;
  const std::string text = format_ranges(ranks);
  if (text.size() <= kWidest) return text;
  return fmt::format("{},... ({} in all)", text.substr(0, text.rfind(',', kWidest)), format_count(std::ssize(ranks)));
}

class OpText {
 public:
  OpText(const Plan& plan, const Program& program, Rank rank) : plan_(plan), program_(program), rank_(rank) {}

  std::string operator()(const Copy& copy) const {
    std::int64_t count = 0;
    for (const Move& move : copy.moves) count += move.elements();
    std::string text = copy.fill ? "fill" : copy.combine ? fmt::format("combine({})", name_of(*copy.combine)) : "copy";
    text += " " + format_bytes(count * size_of(copy.to_dtype));
    if (!copy.fill && copy.from_dtype != copy.to_dtype)
      text += fmt::format(" {} to {}", name_of(copy.from_dtype), name_of(copy.to_dtype));
    if (copy.moves.size() > 1) text += fmt::format(" in {} boxes", copy.moves.size());
    if (copy.multiply != copy.divide) text += fmt::format(" times {}/{}", copy.multiply, copy.divide);
    if (copy.moves.empty()) return text;
    const Move& first = copy.moves.front();
    return fmt::format("{}: {} -> {}{}", text, copy.fill ? fmt::format("{}", *copy.fill) : place(first.from),
                       place(first.to), copy.moves.size() > 1 ? ", ..." : "");
  }

  std::string operator()(const Collective& collective) const {
    const auto kind = collective.kind;
    const bool reduces =
        kind == CollectiveKind::kAllReduce || kind == CollectiveKind::kReduceScatter || kind == CollectiveKind::kReduce;
    const bool rooted = kind == CollectiveKind::kBroadcast || kind == CollectiveKind::kReduce;
    const std::vector<Rank>& ranks = members(collective.group);
    if (const std::optional<Ragged>& ragged = collective.ragged) {
      return fmt::format("all_to_all of about {}, at most {}, on {} [{}]: {} -> {}",
                         format_bytes(collective.count * size_of(collective.dtype)),
                         format_bytes(ragged->to_rows * ragged->row * size_of(collective.dtype)),
                         plan_.groups[collective.group].name, ranks_text(ranks), place(collective.from),
                         place(collective.to));
    }
    return fmt::format("{}{} {} on {} [{}]{}: {} -> {}", name_of(kind),
                       reduces ? fmt::format("({})", name_of(collective.reduction)) : "",
                       format_bytes(collective.count * size_of(collective.dtype)), plan_.groups[collective.group].name,
                       ranks_text(ranks), rooted ? fmt::format(" root {}", ranks[collective.root]) : "",
                       place(collective.from), place(collective.to));
  }

  std::string operator()(const Exchange& exchange) const {
    const std::vector<Rank>& ranks = members(exchange.group);
    const auto size = std::ssize(ranks), own = std::find(ranks.begin(), ranks.end(), rank_) - ranks.begin();
    std::vector<std::string> halves;
    const auto describe = [&](const std::vector<Transfer>& transfers, std::string_view verb, std::string_view towards) {
      if (transfers.empty()) return;
      std::int64_t bytes = 0;
      std::vector<Rank> peers;
      for (const Transfer& transfer : transfers) {
        bytes += transfer.bytes;
        peers.push_back(ranks[exchange.relative ? (own + transfer.peer % size + size) % size : transfer.peer]);
      }
      std::sort(peers.begin(), peers.end());
      peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
      halves.push_back(fmt::format("{} {} {} {}", verb, format_bytes(bytes), towards, ranks_text(peers)));
    };
    describe(exchange.sends, "send", "to");
    describe(exchange.receives, "receive", "from");
    return halves.empty() ? "exchange nothing" : join(halves, ", ");
  }

  std::string operator()(const Kernel& kernel) const {
    const Work& work = kernel.work;
    if (work.seconds) return fmt::format("{} for {}", kernel.name, format_seconds(*work.seconds));
    if (work.kind == Work::Kind::kMemory)
      return fmt::format("{} over {}", kernel.name, format_bytes(static_cast<std::int64_t>(work.bytes)));
    return fmt::format("{} {}{}x{}x{} {}", kernel.name, work.batch > 1 ? fmt::format("{} of ", work.batch) : "", work.m,
                       work.n, work.k, name_of(work.dtype));
  }

  std::string operator()(const FileAccess& access) const {
    std::int64_t bytes = 0;
    for (const FileAccess::Range& range : access.ranges) bytes += range.bytes;
    const std::string& path = plan_.files[access.file];
    return fmt::format("{} {} in {} of {}", access.write ? "write" : "read", format_bytes(bytes),
                       format_count(std::ssize(access.ranges), "range"), path.substr(path.rfind('/') + 1));
  }

  std::string operator()(const Call& call) const {
    std::vector<std::string> arguments;
    for (const Address& argument : call.arguments) arguments.push_back(place(argument));
    return fmt::format("call {}({})", program_.routines[call.routine].name, shortened(arguments));
  }

  std::string operator()(const Mark&) const { return "mark"; }

 private:
  std::string place(const Address& address) const {
    if (address.buffer == kNone) return "-";
    std::string text = program_.buffers[address.buffer].name;
    if (address.offset != 0) text += fmt::format("{:+}", address.offset);
    if (address.shift == kNone) return text;
    for (const Shift::Term& term : program_.shifts[address.shift].terms) {
      text += fmt::format("{:+}*{}", term.stride, plan_.groups[term.group].name);
    }
    return text;
  }

  const std::vector<Rank>& members(GroupId group) const {
    for (const auto& list : plan_.groups[group].lists) {
      if (std::find(list.begin(), list.end(), rank_) != list.end()) return list;
    }
    return plan_.groups[group].lists.front();
  }

  const Plan& plan_;
  const Program& program_;
  Rank rank_;
};

std::string ops_text(const Plan& plan, Rank rank, std::string_view title, const std::vector<Op>& ops,
                     std::size_t most) {
  std::string text = fmt::format("  {}:\n", title);
  for (std::size_t index = 0; index < std::min(ops.size(), most); ++index) {
    const Op& op = ops[index];
    text += fmt::format("  {:4}  s{}  {}", index, op.stream, op_text(plan, plan.program_of(rank), op, rank));
    if (!op.waits.empty()) text += "  after " + format_ranges(op.waits);
    const std::string label = label_text(plan, op.label);
    text += label.empty() ? "\n" : "  # " + label + "\n";
  }
  if (ops.size() > most) text += fmt::format("        ... {} more\n", format_count(std::ssize(ops) - most));
  return text;
}

}  // namespace

std::string label_text(const Plan& plan, const Label& label) {
  std::vector<std::string> parts;
  if (label.stage != kNone) parts.push_back(fmt::format("stage {}", label.stage));
  if (label.microbatch != kNone) parts.push_back(fmt::format("microbatch {}", label.microbatch));
  if (label.phase != Phase::kNone) parts.emplace_back(name_of(label.phase));
  if (label.name != kNone) parts.push_back(plan.names[label.name]);
  return join(parts, " ");
}

std::string op_text(const Plan& plan, const Program& program, const Op& op, Rank rank) {
  return std::visit(OpText(plan, program, rank), op.action) + (op.condition ? " (conditional)" : "");
}

std::string plan_text(const Plan& plan, TextLimits limits) {
  std::vector<std::vector<Rank>> ranks_of = ranks_by_program(plan);
  std::erase_if(ranks_of, [](const auto& ranks) { return ranks.empty(); });
  std::sort(ranks_of.begin(), ranks_of.end());
  std::string text;
  for (std::size_t shown = 0; shown < std::min(ranks_of.size(), limits.programs); ++shown) {
    const std::vector<Rank>& ranks = ranks_of[shown];
    const Program& program = plan.program_of(ranks.front());
    text += ranks.size() == 1 ? fmt::format("rank {}\n", ranks.front())
                              : fmt::format("ranks {}, as rank {} sees it\n", ranks_text(ranks), ranks.front());
    if (program.ops().empty()) text += "  step: nothing\n";
    for (const Section section : kSections) {
      if (!program.ops(section).empty())
        text += ops_text(plan, ranks.front(), name_of(section), program.ops(section), limits.lines);
    }
    if (program.routines.empty()) continue;
    if (limits.lines != SIZE_MAX) {
      text += fmt::format("  and {}\n", format_count(std::ssize(program.routines), "routine"));
      continue;
    }
    for (const Routine& routine : program.routines)
      text += ops_text(plan, ranks.front(), "routine " + routine.name, routine.ops, limits.lines);
  }
  if (ranks_of.size() > limits.programs)
    text += fmt::format("... and {}\n", format_count(std::ssize(ranks_of) - limits.programs, "more program"));
  return printable(text);
}

}  // namespace meshwright
