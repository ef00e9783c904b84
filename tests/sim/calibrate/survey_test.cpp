#include "sim/calibrate/survey.h"

#include <gmock/gmock.h>

#include "model/base/document.h"
#include "model/cluster/description.h"
#include "model/cluster/kernel_rates.h"
#include "model/cluster/library.h"
#include "model/job/job.h"
#include "model/plan/verify.h"
#include "sim/calibrate/probes.h"
#include "sim/cost/plan_kernels.h"
#include "sim/engine/simulate.h"
#include "sim/kinds/kinds.h"
#include "sim/predict/planning.h"

namespace meshwright {
namespace {

Value yaml(const std::string& text) { return parse_document(text, {.name = "test"}); }
Cluster cluster_of(const Value& keys) { return read_cluster(Field(keys), "none"); }

Value cpu_hosts(const std::string& keys = "{}") {
  Value all = uncalibrated_local();
  all.set("shared_cores", 1);
  all.merge(yaml(keys));
  return all;
}

// The simulator plays machines whose figures the survey is not told.
Cluster survey_of(const Cluster& hidden, const Value& start, int hosts, bool kernels = false) {
  Machines machines{.hosts = hosts, .ranks_per_host = std::min(hidden.devices_per_node, 8)};
  machines.run = [&](const Plan& plan, int) {
    EXPECT_EQ(verify(plan).fault.value_or(""), "");
    const Simulation step = simulate(plan, hidden);
    return Machines::Timing{step.time_s, step.trace, step.time_s};
  };
  return cluster_of(survey_machines(start, machines, {.kernels = kernels}).description);
}

double error_on(const std::string& job, const Cluster& found, const Cluster& hidden) {
  const Plan plan = plan_job(yaml(job), {hidden, SimulatedCost(hidden), true});
  return std::abs(simulate_seconds(plan, found) / simulate_seconds(plan, hidden) - 1);
}

TEST(Survey, FindsAFlatShapedNetwork) {
  const Cluster hidden = cluster_of(
      cpu_hosts("{ranks_per_node: 1, nic: {bandwidth: 400Mb/s, latency: 10us, burst: 128KiB}, gloo: {crowding: 0.2}}"));
  const Cluster found = survey_of(hidden, cpu_hosts(), 4);
  EXPECT_NEAR(found.nic.bandwidth, 50e6, 0.5e6);
  EXPECT_NEAR(found.nic.burst_bytes, 128 << 10, 8 << 10);
  EXPECT_NEAR(found.library_costs->crowding, 0.2, 0.02);
  EXPECT_EQ(found.network.oversubscription, 1);
  EXPECT_LT(error_on("{shape: [999, 777], mesh: 2x2, src: 'P,S0', dst: 'S1,R'}", found, hidden), 0.02);
}

TEST(Survey, FindsTheSwitches) {
  for (const auto& [hosts, per_leaf, megabits] : {std::tuple{4, 2, 200}, {8, 4, 800}, {8, 2, 500}, {6, 3, 100}}) {
    const Cluster hidden = cluster_of(cpu_hosts(fmt::format(
        "{{ranks_per_node: 1, nic: {{bandwidth: 400Mb/s}}, network: {{nodes_per_leaf: {}, uplink: {}Mb/s}}}}", per_leaf,
        megabits)));
    const Cluster found = survey_of(hidden, cpu_hosts(), hosts);
    EXPECT_EQ(found.network.nodes_per_leaf, per_leaf) << hosts << " hosts, " << megabits;
    EXPECT_NEAR(found.network.oversubscription / hidden.network.oversubscription, 1, 0.02);
    EXPECT_EQ(found.nic.burst_bytes, 0);
  }
}

TEST(Survey, FindsSlowerLinksAndKernelsOnGpus) {
  const Cluster hidden = cluster_of(
      yaml("{preset: dgx-h100, nic: {bandwidth: 100Gb/s}, pcie: {bandwidth: 20GB/s}, device: {tflops: {bf16: 500}}}"));
  const Cluster preset = preset_cluster("dgx-h100"), found = survey_of(hidden, preset.description, 2, true);
  EXPECT_NEAR(found.nic.bandwidth / hidden.nic.bandwidth, 1, 0.05);
  EXPECT_NEAR(found.pcie.bandwidth / hidden.pcie.bandwidth, 1, 0.02);
  const std::string training = "{model: llama-3.2-1b, batch: {global: 2, micro: 2, seq: 4096}}";
  EXPECT_GT(error_on(training, preset, hidden), 0.15);
  EXPECT_LT(error_on(training, found, hidden), 0.07);
}

TEST(Burst, ARestedLinkPassesItAtOnce) {
  const Cluster shaped = cluster_of(yaml("{preset: ideal, nic: {bandwidth: 1MB/s, burst: 1000}}"));
  // Only the first of the four transfers finds its link's bucket empty.
  EXPECT_NEAR(simulate_seconds(ping_pong_probe(1, 5000), shaped), 5e-3 + 3 * 4e-3, 1e-8);
  // Each rests for as long as the other sends, so small ones pass in no time until the buckets run dry.
  EXPECT_NEAR(simulate_seconds(ping_pong_probe(1, 600), shaped), 2 * 0.6e-3, 1e-8);
}

TEST(SharedCores, CollectivesOverlapOnlyKernelsThatWait) {
  const Cluster host = cluster_of(cpu_hosts("{shared_cores: 2}"));
  Plan plan = plan_job(yaml("{op: all_reduce, bytes: 64MiB, ranks: 2}"), {host, SimulatedCost(host)});
  const double collective_s = simulate_seconds(plan, host);
  plan.programs[0].ops()[0].stream = 1;
  plan.programs[0].ops().push_back({Kernel{.name = "add", .work = {.bytes = host.device.memory_bandwidth}}});
  EXPECT_NEAR(simulate_seconds(plan, host), 1 + collective_s, 1e-4);
  EXPECT_NEAR(simulate_seconds(with_kernels_timed(plan, host), host), 1, 1e-4);
}

TEST(KernelRates, AMeasuredShapeKeepsItsTimeAndOthersLieBetween) {
  const auto product = [](std::int64_t side) {
    return Work{
        Work::Kind::kMatmul, DType::kFloat32, 2.0 * static_cast<double>(side * side * side), 0, 1, side, side, side};
  };
  Value keys;
  add_kernel_rates(keys, {{"matmul", product(100), 1, 9}, {"matmul", product(400), 1, 128e-6 / 4}});
  add_kernel_rates(keys, {{"matmul", product(100), 1, 2e-6}});
  ASSERT_EQ(keys["matmul"].size(), 2);
  const KernelRates rates{Field(yaml(to_yaml(keys)))};
  EXPECT_NEAR(rates.seconds("matmul", product(100), 1).value_or(0), 2e-6, 1e-10);
  EXPECT_NEAR(rates.seconds("matmul", product(200), 1).value_or(0), 16e-6 / 2, 1e-10);
  EXPECT_NEAR(rates.seconds("matmul", product(200), 4).value_or(0), 16e-6 / 8, 1e-7);
  EXPECT_FALSE(rates.seconds("attention", product(100), 1));
  Work narrow = product(100);
  narrow.dtype = DType::kBFloat16;
  EXPECT_FALSE(rates.seconds("matmul", narrow, 1));
}

TEST(KernelRates, RefusesRowsThatMeanNothing) {
  for (const char* row : {"{dtype: float32, shape: [1, 2], tflops: 1}", "{dtype: float32, bytes: 8, bandwidth: 0}",
                          "{dtype: float32, shape: [1, 2, 3, 4], bandwidth: 1GB/s}", "{bytes: 8, bandwidth: 1GB/s}"}) {
    EXPECT_THROW(KernelRates(Field(yaml(fmt::format("add: [{}]", row)))), InputError) << row;
  }
}

}  // namespace
}  // namespace meshwright
