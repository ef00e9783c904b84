#pragma once

#include <cstdint>
#include <string>

#include "model/base/field.h"
#include "model/mesh/region.h"

namespace meshwright {

struct Device {
  std::string name;
  std::int64_t memory_bytes = 0;
  double memory_bandwidth = 0;
  double launch_s = 0;  // host time to issue an op
};

/// Devices and links as plain data. Ranks fill the nodes in order.
struct Cluster {
  std::string name;
  int devices_per_node = 1;
  Device device;
  /// Every key, presets expanded: read_cluster gives the same cluster from it.
  Value description;

  int node_of(Rank rank) const { return rank / devices_per_node; }
};

/// Reads a job's `cluster` key: a preset, a file, or a map of overrides. An absent key gives the `fallback` preset.
Cluster read_cluster(const Field& field, std::string_view fallback);

}  // namespace meshwright
