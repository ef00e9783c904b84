#include "model/cluster/cluster.h"

#include <algorithm>

#include "model/base/limits.h"
#include "model/cluster/description.h"
#include "model/cluster/kernel_rates.h"
#include "model/cluster/library.h"
#include "model/cluster/tuning.h"

namespace meshwright {
namespace {

constexpr int kMostMeshDevices = 64;
constexpr int kMostNics = 1024;

const std::vector<std::string>& link_kind_names() {
  static const std::vector<std::string> kNames = {"nvlink", "pcie",  "pcie-switch", "socket",     "loopback",
                                                  "nic",    "spine", "disk",        "file-system"};
  return kNames;
}

int count_or(const Field& field, int fallback, int least = 1, int most = limits::kRanks) {
  return static_cast<int>(field.integer_or(fallback, least, most));
}

double speed(const Field& field) {
  const double rate = field.bytes_per_second();
  if (rate < 1) field.fail("the bandwidth is zero, so nothing could cross this link; give a speed such as 50GB/s");
  return rate;
}

double speed_or(const Field& field, double fallback) { return field ? speed(field) : fallback; }

double delay(const Field& field) {
  constexpr double kLongestS = 60;
  const double seconds = field ? field.seconds() : 0;
  if (seconds > kLongestS) field.fail("{} is over a minute; a bare number is seconds, so give a unit", field.text());
  return seconds;
}

double share(const Field& field) {
  const double fraction = field ? field.fraction() : 1;
  if (fraction < 1e-6 || fraction > 1) field.fail("must be above 0 and at most 100%");
  return fraction;
}

Device read_device(const Field& field) {
  field.allow_only({"name", "memory", "memory_bandwidth", "tflops", "efficiency", "multiprocessors", "launch", "kernel",
                    "kernels", "generation", "group", "burst", "softmax_share", "power", "rated_power",
                    "power_exponent", "introduced", "early_slowdown", "host_slowdown"});
  const Field tflops = field["tflops"];
  const Field efficiency = field["efficiency"];
  tflops.allow_only({"fp64", "fp32", "bf16", "fp8", "fp4"});
  efficiency.allow_only(
      {"matmul", "attention", "memory", "fp8", "blockwise", "mxfp8", "nvfp4", "fp8_attention", "wide_attention"});
  const auto flops = [&](std::string_view key) {
    return (tflops[key] ? tflops[key] : tflops["bf16"]).number(1e-9) * 1e12;
  };
  return {.name = field["name"].text_or("device"),
          .memory_bytes = field["memory"].bytes(),
          .memory_bandwidth = speed(field["memory_bandwidth"]),
          .launch_s = delay(field["launch"]),
          .kernel_s = delay(field["kernel"]),
          .fp64_flops = flops("fp64"),
          .fp32_flops = flops("fp32"),
          .fp16_flops = flops("bf16"),
          .fp8_flops = flops("fp8"),
          .fp4_flops = flops(tflops["fp4"] ? "fp4" : "fp8"),
          .matmul_efficiency = share(efficiency["matmul"]),
          .attention_efficiency = share(efficiency["attention"]),
          .memory_efficiency = share(efficiency["memory"]),
          .multiprocessors = count_or(field["multiprocessors"], 1),
          .kernel_rates = field["kernels"] ? std::make_shared<KernelRates>(field["kernels"]) : nullptr,
          .tuning = std::make_shared<DeviceTuning>(read_tuning(field))};
}

std::vector<std::vector<int>> read_mesh(const Field& field, int devices) {
  const std::vector<Field> rows = field.items();
  if (rows.empty()) return {};
  if (devices > kMostMeshDevices) field.fail("a direct mesh has at most {} devices", kMostMeshDevices);
  if (std::ssize(rows) != devices) field.fail("has {} rows for the node's {} devices", rows.size(), devices);
  std::vector<std::vector<int>> mesh;
  for (const Field& row : rows) {
    const std::size_t from = mesh.size();
    std::vector<int>& links = mesh.emplace_back();
    for (const Field& entry : row.items()) links.push_back(count_or(entry, 0, 0, 1024));
    if (std::ssize(links) != devices) row.fail("has {} entries for the node's {} devices", links.size(), devices);
    if (links[from] != 0) row.fail("device {} has links to itself", from);
    for (std::size_t to = 0; to < from; ++to) {
      if (links[to] != mesh[to][from]) row.fail("devices {} and {} disagree on the links between them", to, from);
    }
  }
  return mesh;
}

NvLink read_nvlink(const Field& field, int devices) {
  if (!field || field.value() == Value(false) || field.value() == Value("none")) return {};
  field.allow_only({"bandwidth", "links", "nodes", "multicast", "mesh", "segment"});
  NvLink nvlink{.bandwidth = speed(field["bandwidth"]),
                .nodes = count_or(field["nodes"], 1),
                .multicast = field["multicast"].flag_or(false),
                .mesh = read_mesh(field["mesh"], devices)};
  if (!nvlink.mesh.empty() && nvlink.nodes > 1)
    field["mesh"].fail("a direct mesh cannot span nodes; set nvlink.nodes to 1");
  if (field["segment"] && field["segment"].text() != "auto") nvlink.segment = count_or(field["segment"], 0);
  if (nvlink.segment > nvlink.nodes)
    field["segment"].fail("a job cannot take {} nodes from an NVLink domain of {}", nvlink.segment, nvlink.nodes);
  return nvlink;
}

Pcie read_pcie(const Field& field, const Device& host) {
  field.allow_only({"bandwidth", "efficiency", "latency", "devices_per_switch", "devices_per_socket",
                    "socket_bandwidth", "peer_to_peer"});
  const double bandwidth = speed_or(field["bandwidth"], host.memory_bandwidth);
  return {.bandwidth = bandwidth,
          .efficiency = share(field["efficiency"]),
          .latency_s = delay(field["latency"]),
          .devices_per_switch = count_or(field["devices_per_switch"], 1),
          .devices_per_socket = count_or(field["devices_per_socket"], 0, 0),
          .socket_bandwidth = speed_or(field["socket_bandwidth"], bandwidth),
          .peer_to_peer = field["peer_to_peer"].flag_or(true)};
}

Nic read_nic(const Field& field) {
  field.allow_only({"count", "bandwidth", "latency", "burst"});
  const int count = count_or(field["count"], field ? 1 : 0, 0, kMostNics);
  return {count, count > 0 ? speed(field["bandwidth"]) : 0, delay(field["latency"]),
          field["burst"] ? static_cast<double>(field["burst"].bytes()) : 0};
}

Switches read_switches(const Field& field, const Nic& nic) {
  field.allow_only({"topology", "nodes_per_leaf", "oversubscription", "uplink", "pxn"});
  Switches network;
  if (field["topology"])
    network.topology = static_cast<Switches::Topology>(field["topology"].choice({"fat-tree", "rail"}));
  network.nodes_per_leaf = count_or(field["nodes_per_leaf"], network.nodes_per_leaf);
  if (field["oversubscription"]) network.oversubscription = field["oversubscription"].number(1, 1e6);
  if (field["uplink"]) {
    const bool rails = network.topology == Switches::Topology::kRail;
    const double below = nic.bandwidth * (rails ? 1 : nic.count) * network.nodes_per_leaf;
    network.oversubscription = std::max(1.0, below / speed(field["uplink"]));
  }
  network.pxn = field["pxn"].flag_or(network.topology == Switches::Topology::kRail);
  return network;
}

Disk read_disk(const Field& field) {
  constexpr double kOneDrive = 2e9;
  field.allow_only({"read", "write", "shared", "latency"});
  const double read = speed_or(field["read"], kOneDrive);
  return {read, speed_or(field["write"], read), speed_or(field["shared"], 0), delay(field["latency"])};
}

DegradedLink read_degraded_link(const Field& field, const Cluster& cluster) {
  field.allow_only({"link", "node", "index", "speed"});
  DegradedLink link{.kind = static_cast<LinkKind>(field["link"].choice(link_kind_names()))};
  link.node = static_cast<int>(field["node"].integer(0, (cluster.nodes > 0 ? cluster.nodes : limits::kRanks) - 1));
  const bool on_network = link.kind == LinkKind::kNic || link.kind == LinkKind::kSpine;
  if ((on_network && cluster.nic.count == 0) || (link.kind == LinkKind::kNvLink && cluster.nvlink.bandwidth == 0)) {
    field["link"].fail("this cluster has no {} links", name_of(link.kind));
  }
  link.index = count_or(field["index"], -1, 0, (on_network ? cluster.nic.count : cluster.installed_per_node) - 1);
  if (field["speed"].fraction() == 0) {
    field["speed"].fail("node {}'s {} link would have zero bandwidth, leaving no route", link.node, name_of(link.kind));
  }
  link.speed = share(field["speed"]);
  return link;
}

void read_faults(const Field& root, Cluster& cluster) {
  for (const Field& entry : root["slow_devices"].items()) {
    entry.allow_only({"rank", "slowdown"});
    cluster.slow_devices.push_back(
        {static_cast<Rank>(entry["rank"].integer(0, limits::kRanks - 1)), entry["slowdown"].number(1, 1e6)});
  }
  for (const Field& entry : root["degraded_links"].items())
    cluster.degraded_links.push_back(read_degraded_link(entry, cluster));
}

}  // namespace

int ranks_per_node(const Field& field, const Cluster& cluster) {
  const int used = count_or(field, cluster.devices_per_node);
  if (used > cluster.installed_per_node) {
    field.fail("too few devices: a node of {} has {}, not {}", cluster.name, cluster.installed_per_node, used);
  }
  // A machine with no network is the only node there is, whatever a job written for a cluster says.
  return cluster.shared_cores > 0 && cluster.nic.count == 0 ? cluster.devices_per_node : used;
}

Cluster read_cluster(const Field& field, std::string_view fallback) {
  Cluster cluster{.description = expand_cluster(field, fallback)};
  const Field root(cluster.description, field.key());
  root.allow_only({"preset",         "name",           "calibrated", "nodes",        "devices_per_node",
                   "ranks_per_node", "device",         "host",       "shared_cores", "loopback",
                   "nvlink",         "pcie",           "nic",        "network",      "disk",
                   "slow_devices",   "degraded_links", "library",    "nccl",         "gloo"});
  cluster.name = root["name"].text_or("custom");
  cluster.calibrated = root["calibrated"].flag_or(true);
  cluster.nodes = count_or(root["nodes"], 0);
  cluster.installed_per_node = cluster.devices_per_node = count_or(root["devices_per_node"], 1);
  cluster.device = read_device(root["device"]);
  cluster.host = root["host"] ? read_device(root["host"]) : cluster.device;
  cluster.shared_cores = count_or(root["shared_cores"], 0, 0);
  if (cluster.shared_cores > 0) cluster.loopback_bandwidth = speed(root["loopback"]);
  cluster.nvlink = read_nvlink(root["nvlink"], cluster.installed_per_node);
  cluster.pcie = read_pcie(root["pcie"], cluster.host);
  cluster.nic = read_nic(root["nic"]);
  cluster.network = read_switches(root["network"], cluster.nic);
  cluster.disk = read_disk(root["disk"]);
  cluster.devices_per_node = ranks_per_node(root["ranks_per_node"], cluster);
  read_faults(root, cluster);
  if (root["library"]) cluster.library = static_cast<Library>(root["library"].choice({"nccl", "gloo", "none"}));
  cluster.library_costs =
      std::make_shared<LibraryCosts>(read_library_costs(root[name_of(cluster.library)], cluster.library));
  const int segment = cluster.nvlink.segment;
  return in_segments(std::move(cluster), segment);
}

Cluster read_job_cluster(const Field& job, std::string_view fallback) {
  Cluster cluster = read_cluster(job["cluster"], fallback);
  cluster.devices_per_node = ranks_per_node(job["ranks_per_node"], cluster);
  if (job["ranks_per_node"]) cluster.description.set("ranks_per_node", cluster.devices_per_node);
  return cluster;
}

Cluster preset_cluster(std::string_view name) { return read_cluster(Field(Value(), "cluster"), name); }

Cluster in_segments(Cluster cluster, int nodes) {
  if (nodes <= 0 || nodes >= cluster.nvlink.nodes) return cluster;
  // A leaf switch serves the same domains as before, and so fewer of the job's nodes.
  if (int& per_leaf = cluster.network.nodes_per_leaf; per_leaf % cluster.nvlink.nodes == 0)
    per_leaf = per_leaf / cluster.nvlink.nodes * nodes;
  cluster.nvlink.nodes = nodes;
  return cluster;
}

std::string_view name_of(LinkKind kind) { return link_kind_names()[static_cast<int>(kind)]; }

}  // namespace meshwright
