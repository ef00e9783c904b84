#include "model/plan/arithmetic.h"

#include "model/plan/kernels.h"

namespace meshwright {
namespace {

/// By shape, since Work::flops may hold only the share of a product that does not overlap a collective.
double flops_of(const Kernel& kernel) {
  const Work& work = kernel.work;
  if (work.kind != Work::Kind::kMatmul || kernel.name == "batched_matmul" || kernel.name == kernels::kOverlappedMatmul)
    return 0;
  return 2 * static_cast<double>(work.batch * work.m) * static_cast<double>(work.n) * static_cast<double>(work.k);
}

}  // namespace

double matmul_flops(const Program& program) {
  std::vector<double> of_routine;
  const auto sum = [&](const std::vector<Op>& ops) {
    double flops = 0;
    for (const Op& op : ops) {
      if (const auto* kernel = std::get_if<Kernel>(&op.action)) flops += flops_of(*kernel);
      if (const auto* call = std::get_if<Call>(&op.action)) flops += of_routine[call->routine];
    }
    return flops;
  };
  for (const Routine& routine : program.routines) of_routine.push_back(sum(routine.ops));
  return sum(program.ops());
}

}  // namespace meshwright
