#pragma once

#include "api/job.h"
#include "api/storage.h"
#include "model/plan/format/version1.h"

namespace meshwright::api {

struct PlanRequest {
  JobSource job;
  /// List which part of a reshard's tensors each rank holds.
  bool shards = false;
  std::optional<std::string> output;  // to save the plan as
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("shards", self.shards);
    f("output", self.output);
    f("", self.storage);
  }
};

struct PlanResult {
  PlannedJob job;
  std::int64_t recv_bytes = 0;               // on the rank that receives most
  std::optional<std::int64_t> routed_bytes;  // see most_routed_bytes
  /// Of rank 0, if it has any.
  std::optional<double> matmul_flops;
  /// Off, the plan is so long that only its structure was checked.
  bool verified = false;
  bool values_proved = false;
  Value shards;  // src_shards and dst_shards, if they were asked for

  static void fields(auto& self, auto&& f) {
    f("", self.job);
    f("plan_s", self.job.plan_s);
    f("recv_bytes", self.recv_bytes);
    f("routed_bytes", self.routed_bytes);
    f("matmul_flops", self.matmul_flops);
    f("verified", self.verified);
    f("values_proved", self.values_proved);
    f("", plan_keys(self.job.plan));
    f("", self.shards);
  }
};

/// Plans a job, and verifies the plan.
PlanResult plan(const PlanRequest& request, const Context& context = {});

/// The layers of a training plan that `pipeline.split_spec` counts.
std::vector<std::string> block_names(const Plan& plan);

}  // namespace meshwright::api
