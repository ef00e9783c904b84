#pragma once

#include <functional>
#include <optional>
#include <string>

#include "exec/launch/socket.h"
#include "model/mesh/region.h"

namespace meshwright {

/// Where ranks find rank 0: at an endpoint, or else through a file that it leaves in a folder.
struct MeetingPoint {
  std::optional<Endpoint> endpoint;
  std::string folder;
};

/// What a launcher has told this process.
struct Launch {
  std::string launcher;
  Rank rank = 0;
  Rank ranks = 1;
  std::optional<int> device;  // before it is taken modulo the devices that the process sees
  bool one_host = false;
  std::string id;  // the same on all ranks, and different for another launch
  MeetingPoint meeting;
};

using Environment = std::function<std::string(const char*)>;

/// Nothing if no launcher started this process. `meet` is HOST:PORT or a folder; if it is empty, the launcher's
/// variables say where to meet. Throws InputError if they make no sense.
std::optional<Launch> read_launch(const Environment& variable, const std::string& meet);

/// The first host of a list such as "gpu[07-09,12],login1".
std::string first_slurm_host(std::string_view list);

}  // namespace meshwright
