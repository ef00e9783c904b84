#pragma once

#include <cstdint>

#include "model/plan/plan.h"

/// Plans that each show one property of the machines.
namespace meshwright {

/// Each rank of the first `hosts` sends `bytes` to the same rank of the host half-way round them.
Plan shift_probe(int hosts, int ranks_per_host, std::int64_t bytes);
/// Every rank sends `bytes` to every other, all at once.
Plan crowd_probe(Rank ranks, std::int64_t bytes);
/// Rank 0 and `peer` pass `bytes` there and back, twice. Each way rests while the other sends.
Plan ping_pong_probe(Rank peer, std::int64_t bytes);
/// Every rank makes `large` copies of `bytes` from that space to its device, and then `tiny` ones of a byte.
Plan copy_probe(Rank ranks, Space from, std::int64_t bytes, int large, int tiny);
/// A one-rank plan on each of `ranks`, which compete for the host and never communicate.
Plan side_by_side(Plan plan, Rank ranks);

}  // namespace meshwright
