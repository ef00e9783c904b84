#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/mesh/dtype.h"
#include "model/mesh/region.h"

/// docs/clusters.md gives the keys behind these. Speeds are bytes a second in one direction.
namespace meshwright {

class KernelRates;
struct DeviceTuning;

/// A processor and its memory: a GPU, or a rank's share of the host's CPUs.
struct Device {
  std::string name;
  std::int64_t memory_bytes = 0;
  double memory_bandwidth = 0;
  double launch_s = 0;  // host time to issue an op
  double kernel_s = 0;  // device time of a kernel that does nothing
  double fp64_flops = 0, fp32_flops = 0, fp16_flops = 0, fp8_flops = 0, fp4_flops = 0;
  /// The shares of peak that large kernels reach.
  double matmul_efficiency = 1, attention_efficiency = 1, memory_efficiency = 1;
  int multiprocessors = 1;
  std::shared_ptr<const KernelRates> kernel_rates;  // null unless measured
  std::shared_ptr<const DeviceTuning> tuning;       // never null in a device that was read

  /// Dense, in FLOP/s.
  double peak_flops(DType dtype) const {
    const std::int64_t size = size_of(dtype);
    return size == 1 ? fp8_flops : size == 2 ? fp16_flops : size == 4 ? fp32_flops : fp64_flops;
  }
};

struct NvLink {
  double bandwidth = 0;    // of all of a device's links; 0 if there is no NVLink
  int nodes = 1;           // in one switched domain
  bool multicast = false;  // the switch can reduce, for NVLS
  /// Empty behind a switch. In a direct mesh, how many links join each pair of a node's devices.
  std::vector<std::vector<int>> mesh;
  /// Above 0, the user has fixed how many nodes a job takes from each domain, and `nodes` is that many.
  int segment = 0;
};

/// The tree between a node's devices and its host memory.
struct Pcie {
  double bandwidth = 0;
  double efficiency = 1;
  double latency_s = 0;
  int devices_per_switch = 1;
  int devices_per_socket = 0;  // 0 for one socket
  double socket_bandwidth = 0;
  /// Without it, what a device sends to another, or to a NIC, is staged in host memory.
  bool peer_to_peer = true;
};

struct Nic {
  int count = 0;  // in a node
  double bandwidth = 0;
  double latency_s = 0;
  double burst_bytes = 0;  // that a shaped link, once rested, lets through at once
};

struct Switches {
  /// On rails, the same NIC of neighbouring nodes shares a leaf switch. In a fat tree, whole nodes do.
  enum class Topology : std::uint8_t { kFatTree, kRail };

  Topology topology = Topology::kFatTree;
  int nodes_per_leaf = 32;
  double oversubscription = 1;  // a leaf's capacity down, over its capacity up
  bool pxn = false;             // sends change rail over NVLink
};

struct Disk {
  double read_bandwidth = 0;  // of a node
  double write_bandwidth = 0;
  double shared_bandwidth = 0;  // of the file system, over all nodes; 0 for no limit
  double latency_s = 0;         // for each range
};

enum class LinkKind : std::uint8_t {
  kNvLink,
  kPcie,
  kPcieSwitch,
  kSocket,
  kLoopback,
  kNic,
  kSpine,
  kDisk,
  kFileSystem
};

struct SlowDevice {
  Rank rank = 0;
  double slowdown = 1;
};

struct DegradedLink {
  LinkKind kind = LinkKind::kNic;
  int node = 0;    // for a spine link, any node below its leaf
  int index = -1;  // the device, NIC or rail within the node; -1 for all
  double speed = 1;
};

/// What prices communication.
enum class Library : std::uint8_t { kNccl, kGloo, kNone };
struct LibraryCosts;

/// Devices and links as plain data. Ranks fill the nodes in order.
struct Cluster {
  std::string name;
  bool calibrated = true;
  int nodes = 0;             // 0 for as many as the job needs
  int devices_per_node = 1;  // that ranks use: the first of those installed
  int installed_per_node = 1;
  Device device;
  Device host;  // for kernels and copies in host memory
  /// Above 0, ranks are processes that share this many cores a node, and talk through sockets at
  /// `loopback_bandwidth` for all of them together.
  int shared_cores = 0;
  double loopback_bandwidth = 0;
  NvLink nvlink;
  Pcie pcie;
  Nic nic;
  Switches network;
  Disk disk;
  std::vector<SlowDevice> slow_devices;
  std::vector<DegradedLink> degraded_links;
  Library library = Library::kNone;
  std::shared_ptr<const LibraryCosts> library_costs;  // never null in a cluster that was read
  /// Every key, presets expanded: read_cluster gives the same cluster from it.
  Value description;

  int node_of(Rank rank) const { return rank / devices_per_node; }
  /// Ranks of one domain reach each other without the network. It is the node, unless NVLink spans several.
  int domain_of(Rank rank) const { return node_of(rank) / nvlink.nodes; }
  /// A node's NICs form ports: one a device, or one a NIC where devices must share.
  int ports_per_node() const { return nic.count < installed_per_node ? nic.count : installed_per_node; }
  /// The port nearest to a rank, within its node.
  int port_of(Rank rank) const {
    return static_cast<int>(std::int64_t{rank % devices_per_node} * ports_per_node() / installed_per_node);
  }
  double port_bandwidth() const { return nic.count > 0 ? nic.bandwidth * nic.count / ports_per_node() : 0; }
};

/// Reads a job's `cluster` key: a preset, a file, or a map of overrides. An absent key gives the `fallback` preset.
Cluster read_cluster(const Field& field, std::string_view fallback);
/// As read_cluster on the job's `cluster`, with the job's `ranks_per_node` applied.
Cluster read_job_cluster(const Field& job, std::string_view fallback);
Cluster preset_cluster(std::string_view name);
/// The cluster as a job sees it that takes `nodes` nodes from each NVLink domain; 0 takes them all.
Cluster in_segments(Cluster cluster, int nodes);

/// "nvlink", "nic", "spine", ...
std::string_view name_of(LinkKind kind);

}  // namespace meshwright
