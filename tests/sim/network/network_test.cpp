#include <gmock/gmock.h>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/cluster/description.h"
#include "model/plan/verify.h"
#include "sim/network/alone.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/support/property.h"
#include "tests/support/temporary_folder.h"

namespace meshwright {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum CollectiveOp;

constexpr std::int64_t kGiB = 1 << 30;
constexpr CollectiveOp kOps[] = {kAllReduce, kAllGather, kReduceScatter, kAllToAll, kBroadcast, kReduce, kSendRecv};

Value yaml(const std::string& text) { return parse_document(text, {.name = "job.yaml"}); }
Cluster cluster_of(const std::string& text) { return read_cluster(Field(yaml(text), "cluster"), "dgx-h100"); }

Value summary_of(const std::string& job) {
  const Planned planned = plan_on_cluster(yaml(job));
  return to_value(predict(planned.plan, planned.cluster));
}

double seconds(const std::string& cluster, CollectiveOp op, Rank ranks, std::int64_t bytes = kGiB) {
  return run_alone(Fabric(cluster_of(cluster), ranks), op, ranks, bytes).seconds();
}

Cluster random_cluster(testing::Random& random) {
  const std::vector<std::string> presets = bundled_names("clusters");
  const std::vector<std::string> changes = {"", "nvlink: none", "nic: {count: 2, bandwidth: 1GB/s}",
                                            "ranks_per_node: 1", "network: {nodes_per_leaf: 2, oversubscription: 4}"};
  return cluster_of(fmt::format("{{preset: {}, {}}}", random.pick(presets), random.pick(changes)));
}

TEST(Collectives, OnBareLinksTakeTheTextbookTimes) {
  const double one_pass = kGiB / 50e9;
  EXPECT_DOUBLE_EQ(seconds("ideal", kAllReduce, 8), 2 * 7.0 / 8 * one_pass);
  for (const CollectiveOp op : {kAllGather, kReduceScatter, kAllToAll})
    EXPECT_DOUBLE_EQ(seconds("ideal", op, 8), 7.0 / 8 * one_pass);
  for (const CollectiveOp op : {kBroadcast, kReduce, kSendRecv}) EXPECT_DOUBLE_EQ(seconds("ideal", op, 8), one_pass);
}

TEST(Collectives, NeverTakeLessTimeForMoreBytes) {
  testing::for_all(300, [](testing::Random& random) {
    const Rank ranks = random.between(2, random.chance() ? 9 : 130);
    const Fabric fabric(random_cluster(random), ranks);
    const CollectiveOp op = random.pick(kOps);
    double last_s = 0;
    for (std::int64_t bytes = 1; bytes < 64 * kGiB; bytes += 1 + bytes / 3) {
      const double time_s = run_alone(fabric, op, ranks, bytes).seconds();
      ASSERT_GE(time_s, last_s * (1 - 1e-12)) << name_of(op) << " of " << bytes << " on " << ranks;
      last_s = time_s;
    }
  });
}

TEST(Collectives, NeverTakeMoreTimeOnAFasterLink) {
  testing::for_all(400, [](testing::Random& random) {
    Cluster cluster = random_cluster(random);
    if (cluster.library != Library::kNccl) return;
    const Rank ranks = random.between(2, random.chance() ? 20 : 200);
    const CollectiveOp op = random.pick(kOps);
    const std::int64_t bytes = std::int64_t{1} << random.between(8, 33);
    double& speed =
        *random.pick(std::vector{&cluster.nic.bandwidth, &cluster.nvlink.bandwidth, &cluster.pcie.bandwidth});
    speed /= 16;
    // Local and remote sends share PCIe links, where a faster one takes from the others and hides less latency.
    const double slack = (op == kSendRecv || op == kAllToAll) && cluster.nvlink.bandwidth == 0 ? 0.02 : 1e-9;
    double last_s = 1e9;
    for (int step = 0; step < 16; ++step, speed *= 1.5) {
      const double time_s = run_alone(Fabric(cluster, ranks), op, ranks, bytes).seconds();
      ASSERT_LE(time_s, last_s * (1 + slack))
          << name_of(op) << " of " << bytes << " on " << ranks << " of " << cluster.name << " at " << speed;
      last_s = time_s;
    }
  });
}

TEST(Nccl, LeavesTheSwitchAndPatWhatTheyCannotCompute) {
  const Fabric node(preset_cluster("dgx-h100"), 8), spread(cluster_of("{ranks_per_node: 1}"), 64);
  EXPECT_EQ(run_alone(node, kAllReduce, 8, kGiB, {DType::kBFloat16, Reduction::kMax}).algorithm, "NVLS");
  for (const Arithmetic arithmetic : {Arithmetic{DType::kFloat32, Reduction::kAvg},
                                      {DType::kFloat32, Reduction::kProd},
                                      {DType::kFloat32, Reduction::kMax},
                                      {DType::kUInt8, Reduction::kSum}})
    EXPECT_EQ(run_alone(node, kAllReduce, 8, kGiB, arithmetic).algorithm, "ring Simple");
  EXPECT_EQ(run_alone(spread, kReduceScatter, 64, 1 << 20).algorithm, "PAT");
  EXPECT_NE(run_alone(spread, kReduceScatter, 64, 1 << 20, {.reduction = Reduction::kAvg}).algorithm, "PAT");
}

// Two neighbours under one switch each send a gibibyte up its one link, at the 80% that host copies reach.
TEST(Clusters, WithoutPeerToPeerTrafficGoesThroughTheHost) {
  const std::string bare = "{preset: rtx-4090, library: none, pcie: {peer_to_peer: ";
  EXPECT_NEAR(seconds(bare + "true}}", kSendRecv, 2), kGiB / 32e9, 1e-4);
  EXPECT_NEAR(seconds(bare + "false}}", kSendRecv, 2), 2 * kGiB / (0.8 * 32e9), 1e-4);
}

TEST(Collectives, PlansVerifyAndSimulateToTheClosedForm) {
  testing::for_all(150, [](testing::Random& random) {
    const Cluster cluster = random_cluster(random);
    CollectiveJob job{.op = random.pick(kOps), .ranks = random.between(1, 40)};
    job.sizes = {job.whole_size(std::int64_t{1} << random.between(0, 32))};
    const Plan plan = collective_plan(job);
    EXPECT_EQ(verify(plan).fault, std::nullopt);
    const double closed_s = run_alone(Fabric(cluster, job.ranks), job.op, job.ranks, job.sizes[0]).seconds();
    // Sends with different latencies do not share their links for the whole time.
    const double tolerance = job.op == kSendRecv ? 0.1 : 1e-6;
    EXPECT_NEAR(simulate(plan, cluster).time_s, closed_s, tolerance * closed_s + 2e-9) << name_of(job.op);
  });
}

// By hand from NCCL's tables: on two A100, 7.8 us + size / 87.7 GB/s meets 15.2 us + size / 240 GB/s at 1.02 MB.
TEST(Nccl, ChangesProtocolWhereItsTablesSay) {
  const Fabric fabric(preset_cluster("dgx-a100"), 2);
  EXPECT_EQ(run_alone(fabric, kAllReduce, 2, 1'010'000).algorithm, "ring LL");
  EXPECT_EQ(run_alone(fabric, kAllReduce, 2, 1'030'000).algorithm, "ring Simple");
}

TEST(Nccl, ChoosesAlgorithmsByShape) {
  const auto algorithm = [](const char* preset, Rank ranks, std::int64_t bytes) {
    return std::string(run_alone(Fabric(preset_cluster(preset), ranks), kAllReduce, ranks, bytes).algorithm);
  };
  EXPECT_EQ(algorithm("dgx-h100", 8, kGiB), "NVLS");
  EXPECT_EQ(algorithm("dgx-h100", 16, kGiB), "NVLS tree");
  EXPECT_EQ(algorithm("dgx-a100", 8, kGiB), "ring Simple");
  EXPECT_EQ(algorithm("dgx-a100", 256, 1024), "tree LL");
}

TEST(Nccl, SendsChangeRailOverNvLinkWithPxn) {
  const auto route = [](const std::string& pxn) {
    const Fabric fabric(cluster_of("{network: {oversubscription: 2, pxn: " + pxn + "}}"), 16);
    std::vector<std::string> names;
    for (const Demand::Load& load : fabric.transfer(0, 11, kGiB, 1).loads) names.push_back(fabric.link_name(load.link));
    return names;
  };
  EXPECT_THAT(route("true"), ::testing::ElementsAre("node 0 GPU 0 NVLink out", "node 0 GPU 3 NVLink in",
                                                    "node 0 NIC 3 out", "node 1 NIC 3 in"));
  EXPECT_THAT(route("false"),
              ::testing::ElementsAre("node 0 NIC 0 out", "node 1 NIC 3 in", "leaf 0 of rail 0 to the spine",
                                     "leaf 0 of rail 3 from the spine"));
}

TEST(Nccl, TwoCollectivesAtOnceSlowEachOther) {
  Plan plan = collective_plan({.op = kAllGather, .ranks = 8, .sizes = {8 * kGiB, 8 * kGiB}});
  const Cluster cluster = preset_cluster("ideal");
  const double in_turn_s = simulate(plan, cluster).time_s;
  Op& second = plan.programs[0].ops()[1];
  second.stream = 1;
  std::get<Collective>(second.action).group = plan.add_group({"other", {{7, 6, 5, 4, 3, 2, 1, 0}}});
  EXPECT_NEAR(simulate(plan, cluster).time_s, in_turn_s, 1e-6 * in_turn_s);
}

TEST(Clusters, ADegradedLinkIsNamedAsTheLimit) {
  const std::string job = "{op: all_gather, bytes: 16GiB, ranks: 32";
  const Value degraded = summary_of(job + ", cluster: {degraded_links: [{link: nic, node: 2, index: 5, speed: 25%}]}}");
  EXPECT_THAT(degraded["limit"].text(), HasSubstr("node 2 NIC 5"));
  EXPECT_NEAR(degraded["busbw"].number(), 8 * 50e9 / 4, 0.06 * 100e9);
  EXPECT_EQ(Fabric(cluster_of("{slow_devices: [{rank: 3, slowdown: 1.5}]}"), 8).slowdown(3), 1.5);
}

// Each of a switch's two hosts sends a quarter of the buffer to each of two hosts beyond the uplink, or in a
// ring three quarters cross it.
TEST(Clusters, NetworkTrafficCrossesPcie) {
  const std::string slow_slot = "{degraded_links: [{link: pcie, node: 1, speed: 1%}]}";
  // Each of a node's eight GPUs takes in an eighth of what its node lacks, at least.
  EXPECT_GT(seconds(slow_slot, kAllGather, 16), kGiB / 16.0 / 0.64e9);
  EXPECT_GT(seconds(slow_slot, kAllToAll, 16), kGiB / 2.0 / 0.64e9);
  EXPECT_GT(seconds(slow_slot, kSendRecv, 16), kGiB / 0.64e9);
  EXPECT_EQ(seconds(slow_slot, kAllGather, 8), seconds("dgx-h100", kAllGather, 8));
  EXPECT_GT(seconds("{devices_per_node: 1}", kAllGather, 2), kGiB / 2.0 / 64e9);
}

TEST(Nccl, ALongRingDoesNotRepeatWhatOneNodeAddsToLl128) {
  const auto with_hop = [](const char* hop, Rank ranks) {
    return seconds(fmt::format("{{nccl: {{hop: 4us, hop_ll128: {}}}}}", hop), kAllGather, ranks, 64 << 20);
  };
  EXPECT_NEAR(with_hop("14us", 1024) - with_hop("4us", 1024), 7 * 10e-6, 20e-6);
}

TEST(Clusters, CpuHostsShareTheirUplink) {
  const std::string bed =
      "{preset: local, devices_per_node: 1, nic: {bandwidth: 10MB/s}, gloo: {nic_efficiency: 1, crowding: 0}";
  EXPECT_NEAR(seconds(bed + "}", kAllGather, 4, 100'000'000), 7.5, 0.01);
  EXPECT_NEAR(seconds(bed + ", network: {nodes_per_leaf: 2, uplink: 5MB/s}}", kAllToAll, 4, 100'000'000), 20, 0.01);
  EXPECT_NEAR(seconds(bed + ", network: {nodes_per_leaf: 2, uplink: 5MB/s}}", kAllGather, 4, 100'000'000), 15, 0.01);
}

TEST(Clusters, ADescriptionReadsBackAsTheSameCluster) {
  for (const std::string& name : bundled_names("clusters")) {
    const std::string saved = to_yaml(preset_cluster(name).description);
    EXPECT_EQ(seconds(saved, kAllReduce, 16), seconds(name, kAllReduce, 16)) << name;
  }
}

TEST(Jobs, ImpossibleOnesNameTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"bytes: 8, cluster: {nodes: 1}", "too few devices"},
      {"bytes: 8, ranks_per_node: 9", "job.yaml:1: ranks_per_node: too few devices"},
      {"bytes: 8, cluster: {nic: {count: 0}}", "no route from node 0 to node 1"},
      {"bytes: 8, cluster: {nic: {bandwidth: 0}}", "cluster.nic.bandwidth: the bandwidth is zero"},
      {"bytes: 8, cluster: {degraded_links: [{link: nic, node: 1, speed: 0}]}", "node 1's nic link"},
      {"bytes: 8, cluster: {nvlink: {mesh: [[0, 1], [1, 0]]}}", "2 rows for the node's 8 devices"},
      {"bytes: 8, cluster: dgx-h10", "dgx-h100"},
      {"bytes: 8, root: 16", "root"},
      {"bytes: 0", "bytes"},
      {"bytes: 1GiB..8", "ends below its first size"}};
  for (const auto& [keys, cause] : cases) {
    const std::string job = fmt::format("{{op: all_reduce, ranks: 16, {}}}", keys);
    EXPECT_THAT([&] { summary_of(job); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

TEST(Jobs, ASweepHasTheRowsOfItsSingleSizes) {
  const Value sweep = summary_of("{op: all_gather, ranks: 3, bytes: 4..64}")["results"];
  std::vector<std::int64_t> sizes;
  for (const Value& row : sweep.items()) sizes.push_back(row["bytes"].integer());
  EXPECT_THAT(sizes, ::testing::ElementsAre(12, 24, 60));
  const Value single = summary_of("{op: all_gather, ranks: 3, bytes: 64}");
  EXPECT_EQ(sweep.items().back(), single["results"].items().front());
  EXPECT_DOUBLE_EQ(single["busbw"].number(), 60 / single["time_s"].number() * 2 / 3);
}

Cluster with_topology(const std::string& text, const std::string& preset = "dgx-a100") {
  const testing::TemporaryFolder folder;
  return cluster_of(fmt::format("{{preset: {}, topology: '{}'}}", preset, folder.write("topo.txt", text)));
}

TEST(Topology, ReadsADirectMeshAndItsComputeNics) {
  const Cluster cluster = with_topology(
      "$ nvidia-smi topo -m\r\n"
      "\t\x1b[4mGPU0\tGPU1\tGPU2\tGPU3\tNIC0\tNIC1\tNIC2\tCPU Affinity\tNUMA Affinity\x1b[0m\r\n"
      "GPU0\t X \tNV2\tNV1\tSYS\tPXB\tSYS\tNODE\t0-7\t0\r\n"
      "GPU1\tNV2\t X \tSYS\tNV1\tPXB\tSYS\tNODE\t0-7\t0\r\n"
      "GPU2\tNV1\tSYS\t X \tNV2\tSYS\tPIX\tSYS\t8-15\t1\r\n"
      "GPU3\tSYS\tNV1\tNV2\t X \tSYS\tPIX\tSYS\t8-15\t1\r\n");
  EXPECT_EQ(cluster.nvlink.mesh,
            (std::vector<std::vector<int>>{{0, 2, 1, 0}, {2, 0, 0, 1}, {1, 0, 0, 2}, {0, 1, 2, 0}}));
  EXPECT_EQ(cluster.nic.count, 2);
  EXPECT_EQ(cluster.pcie.devices_per_switch, 2);
  EXPECT_EQ(cluster.pcie.devices_per_socket, 2);
  const Fabric fabric(cluster, 4);
  EXPECT_EQ(fabric.capacity(fabric.raw_transfer(0, 1, 1).loads.at(0).link), 50e9);
  EXPECT_EQ(fabric.capacity(fabric.raw_transfer(2, 0, 1).loads.at(0).link), 25e9);
  EXPECT_EQ(fabric.raw_transfer(0, 3, 1).loads.size(), 2);
}

TEST(Topology, TellsASwitchFromAFullMeshAndFromPcie) {
  const auto three = [](const char* link) {
    return with_topology(fmt::format("GPU0 GPU1 GPU2\nGPU0 X {0} {0}\nGPU1 {0} X {0}\nGPU2 {0} {0} X\n", link),
                         "dgx-b200")
        .nvlink;
  };
  EXPECT_EQ(three("NV18").bandwidth, 900e9);
  EXPECT_TRUE(three("NV18").mesh.empty());
  EXPECT_EQ(three("NV6").bandwidth, 600e9);
  EXPECT_EQ(three("NV6").mesh.size(), 3);
  EXPECT_EQ(three("PHB").bandwidth, 0);
}

TEST(Topology, ReadsNcclXml) {
  const std::string gpu = R"(<pci busid="{}" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="8">
      <gpu sm="80"><nvlink target="s0" count="2" tclass="0x068000"/><nvlink target="s1" count="4" tclass="0x068000"/></gpu></pci>)";
  const Cluster cluster =
      with_topology(R"(<system version="1"><cpu numaid="0"><pci busid="b" class="0x060400">)" +
                    fmt::format(fmt::runtime(gpu), "g0") + fmt::format(fmt::runtime(gpu), "g1") +
                    R"(<pci busid="n" class="0x020700"><nic><net speed="100000"/></nic></pci></pci></cpu></system>)");
  EXPECT_EQ(cluster.devices_per_node, 2);
  EXPECT_EQ(cluster.nvlink.bandwidth, 150e9);
  EXPECT_EQ(cluster.pcie.bandwidth, 16e9);
  EXPECT_EQ(cluster.pcie.devices_per_switch, 2);
  EXPECT_EQ(cluster.nic.count, 1);
  EXPECT_EQ(cluster.nic.bandwidth, 12.5e9);
}

TEST(Topology, ABadFileNamesItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"GPU0 GPU1\nGPU0 X NV2\nGPU1 NV4 X\n", "topo.txt:3: GPU0 and GPU1 disagree"},
      {"GPU0 GPU1\nGPU0 X WIFI\n", "topo.txt:2: GPU0 has the unknown link"},
      {"GPU0 GPU1\nGPU0 X NV2", "topo.txt:2: the matrix ends"},
      {"<system>\n<cpu>\n</system>", "topo.txt:3: bad XML"},
      {"<system/>", "0 GPUs"},
      {"hello", "neither"}};
  for (const auto& bad : cases)
    EXPECT_THAT([&] { with_topology(bad.first); }, ThrowsMessage<InputError>(HasSubstr(bad.second)));
}

TEST(Presets, AreFoundByTheNameOfTheirGpu) {
  EXPECT_EQ(preset_with_device("NVIDIA A100-SXM4-40GB"), "dgx-a100-40g");
  EXPECT_EQ(preset_with_device("NVIDIA A100-SXM4-80GB"), "dgx-a100");
  EXPECT_EQ(preset_with_device("NVIDIA GB200"), "gb200-nvl72");
  EXPECT_EQ(preset_with_device("NVIDIA B200"), "dgx-b200");
  EXPECT_EQ(preset_with_device("Tesla T4"), std::nullopt);
}

}  // namespace
}  // namespace meshwright
