#pragma once

#include <string>
#include <string_view>

#include "model/base/value.h"

namespace meshwright {

/// Whether text is the output of `nvidia-smi topo -m`, or an NCCL topology in XML.
bool looks_like_topology(std::string_view text);

/// The cluster keys that such a text decides: devices_per_node, nvlink, pcie and nic. It counts NVLinks, and
/// `nvlink_speed` is that of one. Throws InputError with the line if it cannot be read.
Value read_topology(std::string_view text, const std::string& file, double nvlink_speed);

}  // namespace meshwright
