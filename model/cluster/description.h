#pragma once

#include <string>
#include <string_view>

#include "model/base/field.h"

namespace meshwright {

/// A cluster's keys with every preset and file that they name laid in. Values keep their places, for messages.
Value expand_cluster(const Field& field, std::string_view fallback);

/// Where calibration leaves this machine's figures, which the `local` preset takes up.
std::string local_cluster_path();

}  // namespace meshwright
