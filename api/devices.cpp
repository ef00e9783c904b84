#include "api/devices.h"

#include "exec/runtime/backends.h"

namespace meshwright::api {
namespace {

DeviceEntry entry_of(const BackendLibrary& library, int index) {
  const MwDeviceProperties& device = library.devices[index];
  DeviceEntry entry{library.device_name(index), library.name,     device.name, device.memory_bytes,
                    library.free_bytes(index),  device.processors};
  if (device.major != 0) entry.capability = fmt::format("{}.{}", device.major, device.minor);
  if (device.bus_id[0] != 0) entry.bus_id = device.bus_id;
  return entry;
}

}  // namespace

DeviceList devices(const DevicesRequest& /*request*/, const Context& /*context*/) {
  DeviceList list;
  for (const BackendLibrary* library : all_backends()) {
    const bool usable = library->trouble.empty();
    list.backends.push_back(
        {library->name, library->path, usable, usable ? std::nullopt : std::optional(library->trouble)});
    for (int index = 0; usable && index < std::ssize(library->devices); ++index)
      list.devices.push_back(entry_of(*library, index));
  }
  if (!list.devices.empty()) list.chosen = choose_backend("auto", 1).library->name;
  return list;
}

}  // namespace meshwright::api
