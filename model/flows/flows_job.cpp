#include "model/flows/flows_job.h"

#include <algorithm>
#include <numeric>

#include "model/base/limits.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

constexpr BufferId kSent = 0, kReceived = 1;
constexpr double kLatestStartSeconds = 1e6;

Flow read_flow(const Field& field) {
  static const std::vector<std::string> kKeys = {"src", "dst", "bytes", "start"};
  field.allow_only(kKeys);
  const Flow flow{static_cast<Rank>(field["src"].integer(0, limits::kRanks - 1)),
                  static_cast<Rank>(field["dst"].integer(0, limits::kRanks - 1)), field["bytes"].bytes(),
                  field["start"] ? field["start"].seconds() : 0};
  if (flow.src == flow.dst) field["dst"].fail("rank {} is also the src, so the flow would cross no link", flow.dst);
  if (flow.start_s > kLatestStartSeconds) field["start"].fail("later than the limit of {} s", kLatestStartSeconds);
  return flow;
}

// Program 0 stays empty, for the ranks that no flow names.
Program& own_program(Plan& plan, Rank rank) {
  if (plan.program_of_rank[rank] == 0) {
    plan.program_of_rank[rank] = static_cast<std::int32_t>(plan.programs.size());
    plan.programs.push_back({.buffers = {{"sent", 0, BufferKind::kInput, Lifetime::kPersistent},
                                         {"received", 0, BufferKind::kOutput, Lifetime::kPersistent}}});
  }
  return plan.programs[plan.program_of_rank[rank]];
}

Exchange& add_exchange(Program& program, const Flow& flow, NameId name) {
  std::vector<Op>& ops = program.ops();
  ops.push_back({.action = Exchange{.group = 0, .start_s = flow.start_s},
                 .stream = static_cast<StreamId>(ops.size()),
                 .label = {.name = name}});
  return std::get<Exchange>(ops.back().action);
}

void add_flow(Plan& plan, const Flow& flow, NameId name) {
  Program& sender = own_program(plan, flow.src);
  add_exchange(sender, flow, name).sends = {{flow.dst, {kSent}, flow.bytes}};
  sender.buffers[kSent].bytes = std::max(sender.buffers[kSent].bytes, flow.bytes);
  Program& receiver = own_program(plan, flow.dst);
  std::int64_t& filled = receiver.buffers[kReceived].bytes;
  add_exchange(receiver, flow, name).receives = {{flow.src, Address{kReceived} + filled, flow.bytes}};
  filled += flow.bytes;
}

}  // namespace

std::vector<Flow> read_flows(const Field& job) {
  job.allow_only(with_common_keys({"flows"}));
  std::vector<Flow> flows;
  std::int64_t total = 0;
  for (const Field& field : job["flows"].items()) {
    flows.push_back(read_flow(field));
    if (flows.back().bytes > limits::kTensorBytes - total) {
      field["bytes"].fail("too large: the flows pass the limit of {} in all", format_bytes(limits::kTensorBytes));
    }
    total += flows.back().bytes;
  }
  if (flows.empty()) job["flows"].fail("missing or empty; give a list such as [{src: 0, dst: 1, bytes: 1MB}]");
  return flows;
}

Plan plan_of_flows(const std::vector<Flow>& flows) {
  Rank ranks = 1;
  std::int64_t bytes = 0;
  for (const Flow& flow : flows) {
    ranks = std::max({ranks, flow.src + 1, flow.dst + 1});
    bytes += flow.bytes;
  }
  std::vector<Rank> everyone(ranks);
  std::iota(everyone.begin(), everyone.end(), 0);
  Plan plan{.description = FlowsDescription{std::ssize(flows), bytes},
            .programs = {Program{}},
            .program_of_rank = std::vector<std::int32_t>(ranks),
            .groups = {{"flows", {std::move(everyone)}}},
            .runtime = {.bare = true}};
  for (const Flow& flow : flows) add_flow(plan, flow, plan.add_name(fmt::format("flow {}", plan.names.size())));
  return plan;
}

Plan plan_flows(const Field& job, const PlanContext& context) {
  const std::vector<Flow> flows = read_flows(job);
  if (context.for_execution) {
    job["flows"].fail("raw flows can only be simulated; use `sim`, or run a collective job with op: send_recv");
  }
  return plan_of_flows(flows);
}

}  // namespace meshwright
