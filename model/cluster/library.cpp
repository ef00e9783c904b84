#include "model/cluster/library.h"

#include "model/base/text.h"

namespace meshwright {
namespace {

using Costs = LibraryCosts;
using enum LibraryConstant::Unit;

constexpr LibraryConstant kNcclConstants[] = {
    {"call", &Costs::call_s, kSeconds, 0.5, "starting and ending the kernel"},
    {"hop_ll", &Costs::hop_ll_s, kSeconds, 0.5, "one step inside a node under LL"},
    {"hop_ll128", &Costs::hop_ll128_s, kSeconds, 0.5, "the same under LL128"},
    {"hop", &Costs::hop_s, kSeconds, 0.5, "the same under Simple"},
    {"network_hop_ll", &Costs::network_hop_ll_s, kSeconds, 0.5, "one step between nodes under LL, beside nic.latency"},
    {"network_hop", &Costs::network_hop_s, kSeconds, 0.5, "the same under Simple"},
    {"proxy", &Costs::proxy_s, kSeconds, 0.5, "the proxy thread's time for one message"},
    {"efficiency_ll", &Costs::efficiency_ll, kShare, 0.2, "the share of NVLink that a ring reaches under LL"},
    {"efficiency", &Costs::efficiency, kShare, 0.2, "the same under Simple"},
    {"nic_efficiency_ll", &Costs::nic_efficiency_ll, kShare, 0.2, "the share of a NIC that a ring reaches under LL"},
    {"nic_efficiency", &Costs::nic_efficiency, kShare, 0.2, "the same under Simple"},
    {"channel_bandwidth", &Costs::channel_bandwidth, kBandwidth, 0.5,
     "one LL channel, which carries small messages alone"},
    {"copy_bandwidth", &Costs::copy_bandwidth, kBandwidth, 0.5, "the step of a ring that moves a rank's own part"},
    {"ramp", &Costs::ramp_s, kSeconds, 0.5, "the NVLink time of a message that reaches half of full speed"},
    {"overlap", &Costs::overlap, kFactor, 0.5, "how well NVLink and NIC stages overlap: 1 is not at all"},
    {"pipelining", &Costs::pipelining, kFactor, 0.3, "how well streaming hides the latency of steps: 1 is not at all"},
    {"tree_efficiency", &Costs::tree_efficiency, kShare, 0.2, "a tree's speed on NVLink, against a ring's"},
    {"tree_fill", &Costs::tree_fill, kFactor, 0.5, "the cost of filling and draining a tree's pipeline"},
    {"tree_nic_efficiency", &Costs::tree_nic_efficiency, kShare, 0.2,
     "the share of a NIC that a tree over many nodes reaches"},
    {"nvls_ramp", &Costs::nvls_ramp_s, kSeconds, 1, "as ramp, for reducing in the switch"},
    {"nvls_tree_ranks", &Costs::nvls_tree_ranks, kFactor, 0, "the most ranks of a domain under an NVLS tree"},
    {"nvls_tree_bandwidth", &Costs::nvls_tree_bandwidth, kBandwidth, 0,
     "the most bus bandwidth that each of them gives it"},
    {"ring_channel_bandwidth", &Costs::ring_channel_bandwidth, kBandwidth, 0.5,
     "each of a ring's 32 channels, where it crosses the network"},
    {"nvls_efficiency", &Costs::nvls_efficiency, kShare, 0.2,
     "the share of NVLink that reducing in the switch reaches"},
    {"send_hop", &Costs::send_hop_s, kSeconds, 0.5, "a small send inside a node"},
    {"send_latency", &Costs::send_s, kSeconds, 0.5, "one channel's time for a whole chunk of a send"},
    {"send_proxy", &Costs::send_proxy_s, kSeconds, 0.5, "the proxy thread's time for each peer of an exchange"},
    {"send_channel_bandwidth", &Costs::send_channel_bandwidth, kBandwidth, 0.5, "one channel to a peer on the network"},
    {"send_efficiency", &Costs::send_efficiency, kShare, 0.2, "the share of NVLink that sends reach"},
    {"send_nic_efficiency", &Costs::send_nic_efficiency, kShare, 0.2, "the share of a NIC that sends reach"},
    {"send_copy_bandwidth", &Costs::send_copy_bandwidth, kBandwidth, 0.5, "an all-to-all's send to the rank itself"},
    {"tuner_ll", &Costs::tuner_ll, kBandwidth, 0, "the most that NCCL expects of LL inside a node"},
    {"tuner_network_ll", &Costs::tuner_network_ll, kBandwidth, 0, "the same on two nodes"},
    {"tuner_hop", &Costs::tuner_hop_s, kSeconds, 0, "the least that it expects a step of a ring over nodes to take"},
    {"tuner_nvlink", &Costs::tuner_nvlink, kBandwidth, 0, "what it expects of a ring on this generation's NVLink"},
    {"tuner_nic", &Costs::tuner_nic, kBandwidth, 0, "the same of a GPU's NIC"},
    {"tuner_ll128", &Costs::tuner_ll128, kBandwidth, 0, "the most that it expects of one LL128 channel"},
};

constexpr LibraryConstant kGlooConstants[] = {
    {"call", &Costs::call_s, kSeconds, 1.5, "starting and ending a call"},
    {"hop", &Costs::hop_s, kSeconds, 1.5, "one message inside a host"},
    {"network_hop", &Costs::network_hop_s, kSeconds, 1.5, "one message between hosts, beside nic.latency"},
    {"network_peer", &Costs::network_peer_s, kSeconds, 2,
     "what each further member adds to a collective between hosts"},
    {"message_cpu", &Costs::message_cpu_s, kSeconds, 1.5, "the time for which a message holds all of a host's cores"},
    {"efficiency", &Costs::efficiency, kShare, 0.2, "the share of the loopback that reducing collectives reach"},
    {"nic_efficiency", &Costs::nic_efficiency, kShare, 0.2, "the share of a NIC that is payload"},
    {"crowding", &Costs::crowding, kFactor, 0, "what a send loses each time that the peers of its exchange double"},
    {"copy_bandwidth", &Costs::copy_bandwidth, kBandwidth, 1.5, "copying a rank's own part"},
};

double read_constant(const Field& field, LibraryConstant::Unit unit) {
  if (unit == kSeconds) return field.seconds();
  if (unit == kBandwidth) return field.bytes_per_second();
  if (unit == kFactor) return field.number(0, 100);
  const double share = field.fraction();
  if (share < 1e-6 || share > 1) field.fail("must be above 0 and at most 100%");
  return share;
}

}  // namespace

std::span<const LibraryConstant> constants_of(Library library) {
  if (library == Library::kNccl) return kNcclConstants;
  if (library == Library::kGloo) return kGlooConstants;
  return {};
}

std::string_view name_of(Library library) {
  constexpr std::string_view kNames[] = {"nccl", "gloo", "none"};
  return kNames[static_cast<int>(library)];
}

LibraryCosts read_library_costs(const Field& field, Library library) {
  std::vector<std::string> keys;
  for (const LibraryConstant& constant : constants_of(library)) keys.emplace_back(constant.key);
  field.allow_only(keys);
  LibraryCosts costs;
  for (const LibraryConstant& constant : constants_of(library)) {
    if (const Field given = field[constant.key]) costs.*constant.member = read_constant(given, constant.unit);
  }
  if (costs.overlap < 1) field["overlap"].fail("must be at least 1");
  if (costs.pipelining < 1) field["pipelining"].fail("must be at least 1");
  return costs;
}

Value describe_constant(LibraryConstant::Unit unit, double value) {
  if (unit == kSeconds) return fmt::format("{:.4g}us", value * 1e6);
  if (unit == kBandwidth) return fmt::format("{:.4g}GB/s", value / 1e9);
  return parse_number(fmt::format("{:.4g}", value)).value_or(value);
}

}  // namespace meshwright
