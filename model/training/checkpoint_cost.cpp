#include "model/training/checkpoint_cost.h"

#include "model/base/limit_error.h"
#include "model/base/units.h"
#include "model/training/op_list.h"

namespace meshwright::training {
namespace {

/// Pieces go to the host beside the writing of those before them.
constexpr std::int64_t kPieces = 8;

Plan checkpoint_plan(Rank ranks, std::int64_t bytes, bool saves) {
  Plan plan{.programs = {Program()}, .program_of_rank = std::vector<std::int32_t>(ranks), .files = {"checkpoint"}};
  Program& program = plan.programs.front();
  const std::int64_t piece = divide_up(bytes, ranks * kPieces);
  const Address device{program.add_buffer({"state", piece * kPieces, BufferKind::kOptimizer, Lifetime::kPersistent})};
  const Address host{
      program.add_buffer({"staging", piece * kPieces, BufferKind::kScratch, Lifetime::kPersistent, Space::kHost})};
  OpList list(program, Section::kStep);
  for (std::int64_t at = 0; at < piece * kPieces; at += piece) {
    Op first{
        plain_copy((saves ? device : host) + at, (saves ? host : device) + at, piece, DType::kUInt8, DType::kUInt8)};
    Op second{FileAccess{0, saves, {{at, host + at, piece}}}, kLayerStream};
    if (!saves) std::swap(first, second);
    second.waits = {list.add(std::move(first))};
    list.add(std::move(second));
  }
  return plan;
}

}  // namespace

FailureCosts failure_costs(const StepContext& step_context, std::int64_t trained_parameters, const CostModel& cost) {
  const TrainJob& job = step_context.job;
  const auto ranks = static_cast<Rank>(job.parallel.ranks());
  const std::int64_t moments = job.optimizer.kind == Optimizer::Kind::kMuon ? 1 : 2;
  const std::int64_t master = job.dtype() == DType::kFloat32 ? 0 : size_of(DType::kFloat32);
  const std::int64_t bytes =
      trained_parameters * (size_of(job.dtype()) + master + moments * size_of(job.optimizer.moments));
  const auto seconds = [&](bool saves) {
    try {
      return bytes > 0 ? cost.step_seconds(checkpoint_plan(ranks, bytes, saves)) : 0;
    } catch (const LimitError&) {
      throw InputError("cluster.disk: at these rates, a checkpoint of {} takes too long to simulate",
                       format_bytes(bytes));
    }
  };
  return {job.budget.gpu_mtbf_s / ranks, job.budget.restart_s, seconds(true), seconds(false), bytes};
}

}  // namespace meshwright::training
