#include "api/plan.h"

#include "api/output_file.h"
#include "model/base/files.h"
#include "model/nn/network.h"
#include "model/plan/arithmetic.h"
#include "model/plan/serialize.h"
#include "model/plan/traffic.h"
#include "model/plan/verify/effort.h"
#include "model/reshard/description.h"
#include "model/weights/shards.h"

namespace meshwright::api {

PlanResult plan(const PlanRequest& request, const Context& context) {
  require_output_file("--output", request.output, request.storage, request.job.words());
  PlanResult result{plan_input(request.job.read(context), false, context.cancel)};
  const Plan& made = result.job.plan;
  result.recv_bytes = most_received_bytes(made);
  if (const std::int64_t routed = most_routed_bytes(made); routed > 0) result.routed_bytes = routed;
  if (const double flops = matmul_flops(made.program_of(0)); flops > 0) result.matmul_flops = flops;
  result.verified = is_quick_to_verify(made);
  if (result.verified) result.values_proved = require_sound(made, context.cancel).values_proved;
  if (request.shards) {
    if (made.description.get_if<ReshardDescription>() == nullptr)
      throw InputError("--shards lists a reshard's shards, and this is a {} job", made.kind);
    result.shards = shard_listing(made.job);
  }
  if (request.output) write_file(*request.output, plan_to_json(made));
  return result;
}

std::vector<std::string> block_names(const Plan& plan) {
  const Network network = read_network(Field(plan.job)["model"]);
  std::vector<std::string> names;
  for (const Layer& layer : network.layers) {
    if (layer.is_block()) names.push_back(layer.name);
  }
  return names;
}

}  // namespace meshwright::api
