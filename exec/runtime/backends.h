#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "exec/backend.h"

namespace meshwright {

/// A back end's shared library. Each is loaded once a process, and its devices' properties are read once.
struct BackendLibrary {
  std::string name;
  std::string path;
  const MwBackend* calls = nullptr;  // null if it could not be loaded
  std::vector<MwDeviceProperties> devices;
  /// Why it cannot be used, or empty.
  std::string trouble;

  /// "cuda:0"
  std::string device_name(int device) const;
  /// Live. Nothing if the back end cannot tell.
  std::optional<std::int64_t> free_bytes(int device) const;
};

/// In order of preference: those of $MESHWRIGHT_BACKEND_PATH, then cuda, then cpu.
std::vector<const BackendLibrary*> all_backends();

/// The first usable one with this name, or else with this type of device. Throws InputError for an unknown name, and
/// RunError with the reasons if none can be used.
const BackendLibrary& find_backend(const std::string& name);

struct BackendChoice {
  const BackendLibrary* library = nullptr;
  std::string reason;  // empty if it was asked for by name
};

/// `wanted` may be "auto": the first back end with a device for each of `local_ranks`, else the CPU.
BackendChoice choose_backend(const std::string& wanted, int local_ranks);

}  // namespace meshwright
