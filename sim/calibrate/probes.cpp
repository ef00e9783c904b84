#include "sim/calibrate/probes.h"

#include <numeric>

namespace meshwright {
namespace {

constexpr GroupId kAll = 0;
constexpr BufferId kFrom = 0, kTo = 1;

Plan blank_probe(Rank ranks, int programs, std::int64_t bytes, Space from = Space::kDevice) {
  Plan plan{.kind = "probe", .program_of_rank = std::vector<std::int32_t>(ranks)};
  std::vector<Rank> all(ranks);
  std::iota(all.begin(), all.end(), 0);
  plan.groups = {{"probe", {all}}};
  plan.programs.assign(programs, {.buffers = {{"from", bytes, BufferKind::kInput, Lifetime::kPersistent, from},
                                              {"to", bytes, BufferKind::kOutput, Lifetime::kPersistent}}});
  return plan;
}

}  // namespace

Plan shift_probe(int hosts, int ranks_per_host, std::int64_t bytes) {
  const Rank ranks = hosts * ranks_per_host, distance = hosts / 2 * ranks_per_host;
  Plan plan = blank_probe(ranks, 1, bytes);
  plan.programs[0].ops() = {{Exchange{kAll, {{distance, {kFrom}, bytes}}, {{ranks - distance, {kTo}, bytes}}, true}}};
  return plan;
}

Plan crowd_probe(Rank ranks, std::int64_t bytes) {
  Plan plan = blank_probe(ranks, 1, bytes * ranks);
  Exchange exchange{.group = kAll, .relative = true};
  for (Rank distance = 1; distance < ranks; ++distance) {
    exchange.sends.push_back({distance, Address{kFrom} + distance * bytes, bytes});
    exchange.receives.push_back({ranks - distance, Address{kTo} + distance * bytes, bytes});
  }
  plan.programs[0].ops() = {{exchange}};
  return plan;
}

Plan ping_pong_probe(Rank peer, std::int64_t bytes) {
  Plan plan = blank_probe(peer + 1, 3, bytes);
  plan.program_of_rank.front() = 1;
  plan.program_of_rank.back() = 2;
  const auto send = [&](Rank to) { return Op{Exchange{kAll, {{to, {kFrom}, bytes}}, {}}}; };
  const auto receive = [&](Rank from) { return Op{Exchange{kAll, {}, {{from, {kTo}, bytes}}}}; };
  plan.programs[1].ops() = {send(peer), receive(peer), send(peer), receive(peer)};
  plan.programs[2].ops() = {receive(0), send(0), receive(0), send(0)};
  return plan;
}

Plan copy_probe(Rank ranks, Space from, std::int64_t bytes, int large, int tiny) {
  Plan plan = blank_probe(ranks, 1, bytes, from);
  for (int i = 0; i < large + tiny; ++i)
    plan.programs[0].ops().push_back({Copy{.moves = {{{kFrom}, {kTo}, i < large ? bytes : 1}}}});
  return plan;
}

Plan side_by_side(Plan plan, Rank ranks) {
  plan.program_of_rank.assign(ranks, plan.program_of_rank.front());
  for (Group& group : plan.groups) {
    for (Rank rank = 1; rank < ranks; ++rank) group.lists.push_back({rank});
  }
  return plan;
}

}  // namespace meshwright
