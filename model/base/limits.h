#pragma once

#include <cstdint>

/// The limits that docs/jobs.md states. Input past one is refused before any work starts.
namespace meshwright::limits {

inline constexpr int kRanks = 1 << 20;
inline constexpr int kLocalRanks = 256;  // that `run` starts on one machine
inline constexpr int kTensorDims = 16;
inline constexpr int kMeshAxes = 16;
inline constexpr std::int64_t kTensorBytes = std::int64_t{1} << 50;
inline constexpr std::int64_t kTextFileBytes = std::int64_t{64} << 20;
inline constexpr std::int64_t kPlanFileBytes = std::int64_t{4} << 30;
inline constexpr int kNesting = 64;
inline constexpr std::int64_t kDocumentValues = 5'000'000;
inline constexpr std::int64_t kPlanTransfers = 20'000'000;
inline constexpr std::int64_t kExecutedOps = 200'000'000;
inline constexpr std::int64_t kSimulatedOps = 40'000'000;  // over all classes of equivalent ranks
/// Not a refusal: past this many contiguous runs of data, the verifier leaves out its proof of values.
inline constexpr std::int64_t kProvedRuns = 4'000'000;

}  // namespace meshwright::limits
