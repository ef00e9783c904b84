#pragma once

#include <string>
#include <vector>

#include "model/base/value.h"

namespace meshwright::api {

/// How many of the first ranks share a host, given each rank's.
int ranks_on_first_host(const std::vector<std::string>& hosts);

/// A job that names no cluster but `local`, with that cluster laid out as the ranks really are. `hosts` is empty
/// without a launcher. Any other job comes back as it is.
Value on_hosts(Value job, const std::vector<std::string>& hosts);
/// Whether on_hosts had to give the job a network that was never measured.
bool guesses_network(const Value& job);

}  // namespace meshwright::api
