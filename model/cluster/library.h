#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "model/cluster/cluster.h"

namespace meshwright {

/// What a communication library adds to the bare links. The defaults add nothing, and a speed of 0 means no limit.
/// constants_of says what each means, and which of them a library has.
struct LibraryCosts {
  double call_s = 0;
  double hop_ll_s = 0, hop_ll128_s = 0, hop_s = 0;
  double network_hop_ll_s = 0, network_hop_s = 0;
  double proxy_s = 0;
  double efficiency_ll = 1, efficiency = 1;
  double nic_efficiency_ll = 1, nic_efficiency = 1;
  double channel_bandwidth = 0;
  double copy_bandwidth = 0;
  double ramp_s = 0;
  double overlap = 1, pipelining = 1;
  double tree_efficiency = 1, tree_fill = 0, tree_nic_efficiency = 0;
  double nvls_efficiency = 1, nvls_ramp_s = 0, nvls_tree_ranks = 0, nvls_tree_bandwidth = 0;
  double ring_channel_bandwidth = 0;
  double send_hop_s = 0, send_proxy_s = 0, send_channel_bandwidth = 0;
  double send_s = 0, send_efficiency = 1, send_nic_efficiency = 1, send_copy_bandwidth = 0;
  double tuner_ll = 0, tuner_network_ll = 0, tuner_hop_s = 0;
  double tuner_nvlink = 0, tuner_nic = 0, tuner_ll128 = 0;
  double message_cpu_s = 0, network_peer_s = 0;
  double crowding = 0;
};

struct LibraryConstant {
  enum class Unit : std::uint8_t { kSeconds, kBandwidth, kShare, kFactor };

  std::string_view key;
  double LibraryCosts::*member;
  Unit unit;
  double spread;  // how far a fit may expect it to move, as the logarithm of a factor; 0 if it is given
  std::string_view meaning;
};

std::span<const LibraryConstant> constants_of(Library library);
/// Also the cluster key that holds its constants.
std::string_view name_of(Library library);

LibraryCosts read_library_costs(const Field& field, Library library);
/// A constant as a cluster file spells it, to four digits.
Value describe_constant(LibraryConstant::Unit unit, double value);

}  // namespace meshwright
