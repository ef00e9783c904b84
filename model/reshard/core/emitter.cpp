#include "model/reshard/core/emitter.h"

#include <algorithm>
#include <numeric>

#include "model/base/units.h"

namespace meshwright::reshard {

void Copies::add(const Slice& slice, const Place& from, const Place& to, int layer, std::optional<Reduction> combine,
                 int divide) {
  if (slice.count == 0) return;
  append_moves(launches_[{layer, from.dtype, to.dtype, combine, divide, std::nullopt}], slice, from, to);
}

void Copies::fill(const Slice& slice, const Place& to, double value) {
  if (slice.count == 0) return;
  std::vector<Move>& moves = launches_[{0, to.dtype, to.dtype, std::nullopt, 1, value}];
  const std::size_t before = moves.size();
  append_moves(moves, slice, to, to);
  for (std::size_t index = before; index < moves.size(); ++index) moves[index].from = {};
}

void Copies::absorb(Copies& other) {
  for (auto& [key, moves] : other.launches_) std::move(moves.begin(), moves.end(), std::back_inserter(launches_[key]));
  other.launches_.clear();
}

Emitter::Emitter(Plan& plan, const TransferOptions& given) : options(given), plan_(plan), held_(plan.ranks()) {
  for (GroupId group = 0; group < std::ssize(plan.groups); ++group) {
    if (plan.groups[group].name != options.group_name) continue;
    for (const std::vector<Rank>& list : plan.groups[group].lists) groups_.emplace(list, group);
  }
}

std::int64_t Emitter::room(Rank rank) const {
  return std::max(kLeastScratch, options.max_scratch[options.max_scratch.size() == 1 ? 0 : rank]) - held_[rank];
}

Address Emitter::scratch(Rank rank, BufferId& buffer, std::int64_t bytes) {
  if (buffer == kNone) buffer = program(rank).add_buffer({.name = "scratch", .space = options.space});
  std::int64_t& size = program(rank).buffers[buffer].bytes;
  size = std::max(size, bytes);
  return {.buffer = buffer};
}

void Emitter::count_transfers(std::int64_t count) {
  transfers_ += count;
  refuse_beyond_limit(transfers_);
}

void Emitter::refuse_beyond_limit(std::int64_t count) const {
  options.cancel.check();
  if (count <= options.max_transfers) return;
  throw TooManyTransfers("the plan needs more than {} transfers; use fewer ranks, more max_scratch or another strategy",
                         format_count(options.max_transfers));
}

GroupId Emitter::group_of(const std::vector<Rank>& list) {
  if (const auto known = groups_.find(list); known != groups_.end()) return known->second;
  const bool joins = open_group_ != kNone && plan_.groups[open_group_].lists.front().size() == list.size() &&
                     std::none_of(list.begin(), list.end(), [&](Rank rank) { return in_open_group_.contains(rank); });
  if (!joins) {
    open_group_ = plan_.add_group({.name = options.group_name});
    in_open_group_.clear();
  }
  plan_.groups[open_group_].lists.push_back(list);
  in_open_group_.insert(list.begin(), list.end());
  return groups_[list] = open_group_;
}

GroupId Emitter::everyone() {
  if (everyone_ == kNone) {
    std::vector<Rank> all(ranks());
    std::iota(all.begin(), all.end(), 0);
    everyone_ = group_of(all);
  }
  return everyone_;
}

void Emitter::append(Rank rank, decltype(Op::action) action) {
  program(rank).ops(options.section).push_back({std::move(action), options.stream, {}, options.label});
}

void Emitter::append(Rank rank, Copies& copies) {
  for (auto& [key, moves] : copies.launches_) {
    const auto& [layer, from, to, combine, divide, fill] = key;
    append(rank, Copy{std::move(moves), from, to, combine, fill, 1, static_cast<double>(divide)});
  }
  copies.launches_.clear();
}

}  // namespace meshwright::reshard
