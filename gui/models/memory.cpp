#include "gui/models/memory.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "sim/kinds/train.h"

namespace meshwright::gui {
namespace {

constexpr std::size_t kMostBars = 64;

std::vector<MemoryBar> training_bars(const Analysis& analysis) {
  const TrainingPrediction& training = *analysis.predicted<TrainingPrediction>();
  const std::vector<StageMemory>& stages = training.stage_memory;
  const std::vector<std::int32_t>& programs = analysis.plan().program_of_rank;
  std::vector<MemoryBar> bars;
  for (const StageMemory& stage : stages) {
    const auto program = static_cast<std::int32_t>(bars.size() * (analysis.plan().programs.size() / stages.size()));
    MemoryBar bar{.name = stages.size() > 1 ? fmt::format("stage {}", bars.size()) : "each GPU",
                  .rank = static_cast<Rank>(std::find(programs.begin(), programs.end(), program) - programs.begin())};
    bar.parts = {{"parameters", stage.parameters},     {"gradients", stage.gradients},
                 {"optimizer state", stage.optimizer}, {"activations", stage.activations},
                 {"allocator slack", stage.allocator}, {"CUDA and NCCL", stage.overhead}};
    for (const auto& [name, bytes] : bar.parts) bar.total += bytes;
    if (!training.peak_range_bytes.empty() && std::ssize(bars) == training.fullest_stage) {
      bar.below = training.peak_bytes - training.peak_range_bytes[0];
      bar.above = training.peak_range_bytes[1] - training.peak_bytes;
    }
    bars.push_back(std::move(bar));
  }
  return bars;
}

std::string without_numbers(const std::string& name) {
  std::string general;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const bool is_number = std::isdigit(static_cast<unsigned char>(name[at])) != 0 && !general.empty() &&
                           std::string_view(".* ").find(general.back()) != std::string_view::npos;
    if (!is_number || general.back() != '*') general += is_number ? '*' : name[at];
  }
  return general;
}

bool is_resident(const Buffer& buffer) {
  return buffer.lifetime == Lifetime::kPersistent && buffer.space == Space::kDevice;
}

}  // namespace

std::string band_name(BufferKind kind) {
  static const char* const kNames[kBufferKinds] = {"input",     "output",          "scratch",    "parameters",
                                                   "gradients", "optimizer state", "activations"};
  return kNames[static_cast<int>(kind)];
}

std::vector<MemoryBar> memory_bars(const Analysis& analysis, CancelToken cancel) {
  if (analysis.predicted<TrainingPrediction>()) return training_bars(analysis);
  const Plan& plan = analysis.plan();
  std::vector<std::vector<Rank>> ranks_of(plan.programs.size());
  for (Rank rank = 0; rank < plan.ranks(); ++rank) ranks_of[plan.program_of_rank[rank]].push_back(rank);
  std::vector<MemoryBar> bars;
  for (const std::vector<Rank>& ranks : ranks_of) {
    cancel.check();
    if (ranks.empty()) continue;
    const MemoryUse use = peak_memory(plan.program_of(ranks[0]));
    MemoryBar bar{(ranks.size() > 1 ? "ranks " : "rank ") + short_ranks(ranks), ranks[0], {}, use.total()};
    for (int kind = 0; kind < kBufferKinds; ++kind)
      bar.parts.emplace_back(band_name(static_cast<BufferKind>(kind)), use.by_kind[kind]);
    bars.push_back(std::move(bar));
  }
  std::stable_sort(bars.begin(), bars.end(), [](const MemoryBar& a, const MemoryBar& b) { return a.total > b.total; });
  bars.resize(std::min(bars.size(), kMostBars));
  std::sort(bars.begin(), bars.end(), [](const MemoryBar& a, const MemoryBar& b) { return a.rank < b.rank; });
  return bars;
}

MemoryHistory::MemoryHistory(const TracedPlan& traced, Rank rank)
    : program_(&traced.plan.program_of(rank)), allocations_(allocations(*program_)) {
  const std::vector<Buffer>& buffers = program_->buffers;
  std::erase_if(allocations_, [&](const Allocation& life) { return buffers[life.buffer].space != Space::kDevice; });
  struct Change {
    OpIndex op;
    BufferKind kind;
    std::int64_t bytes;
  };
  std::vector<Change> changes;
  for (const auto& [buffer, first, last] : allocations_) {
    changes.push_back({first, buffers[buffer].kind, buffers[buffer].bytes});
    changes.push_back({last + 1, buffers[buffer].kind, -buffers[buffer].bytes});
  }
  std::sort(changes.begin(), changes.end(), [](const Change& a, const Change& b) { return a.op < b.op; });

  Sample now{.op = kNone};
  for (const Buffer& buffer : buffers) now.use[buffer.kind] += is_resident(buffer) ? buffer.bytes : 0;
  now.total = now.use.total();
  samples_.push_back(now);
  const RankTrace& times = traced.times(rank);
  auto change = changes.begin();
  for (now.op = 0; now.op < std::ssize(times.start) && change != changes.end(); ++now.op) {
    if (traced.at({rank, now.op}).op->stream == 0) now.time_s = std::max(now.time_s, to_seconds(times.start[now.op]));
    if (change->op != now.op) continue;
    for (; change != changes.end() && change->op == now.op; ++change) now.use[change->kind] += change->bytes;
    now.total = now.use.total();
    if (now.total > peak().total) peak_ = samples_.size();
    samples_.push_back(now);
  }
}

const MemoryHistory::Sample& MemoryHistory::fullest(double from_s, double to_s) const {
  auto at =
      std::partition_point(samples_.begin() + 1, samples_.end(), [&](const Sample& s) { return s.time_s < from_s; });
  const Sample* most = &*(at - 1);
  for (; at != samples_.end() && at->time_s <= to_s; ++at) {
    if (at->total > most->total) most = &*at;
  }
  return *most;
}

std::vector<LiveBuffers> MemoryHistory::live_at(const Sample& sample) const {
  std::map<std::pair<BufferKind, std::string>, LiveBuffers> groups;
  const auto add = [&](const Buffer& buffer) {
    const std::string general = without_numbers(buffer.name);
    LiveBuffers& group = groups[{buffer.kind, general}];
    group = {group.count == 0 ? buffer.name : general, buffer.kind, group.count + 1, group.bytes + buffer.bytes};
  };
  for (const Buffer& buffer : program_->buffers) {
    if (is_resident(buffer)) add(buffer);
  }
  for (const Allocation& life : allocations_) {
    if (life.first <= sample.op && sample.op <= life.last) add(program_->buffers[life.buffer]);
  }
  std::vector<LiveBuffers> live;
  for (auto& [key, group] : groups) live.push_back(std::move(group));
  std::stable_sort(live.begin(), live.end(),
                   [](const LiveBuffers& a, const LiveBuffers& b) { return a.bytes > b.bytes; });
  return live;
}

}  // namespace meshwright::gui
